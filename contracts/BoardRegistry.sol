// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {EnumerableSet} from "@openzeppelin/contracts/utils/structs/EnumerableSet.sol";

/// @title A directory of boards (XMTP groups) and of requests to join them
/// @notice Its calls and events are those of BoardRegistryV2, so that one client serves both.
/// @dev The chain cannot tell who runs an XMTP group. So an entry is only its owner's claim, several owners may claim
/// one group, and a client must check that the owner administers it.
contract BoardRegistry {
    using EnumerableSet for EnumerableSet.Bytes32Set;

    struct Board {
        address owner;
        uint40 createdAt;
        uint48 memberCount;
        bool active;
        string xmtpGroupId;
        string name;
        string description;
        string[] skills;
    }

    struct JoinRequest {
        address agent;
        uint40 requestedAt;
        bool approved;
        bool rejected;
        string xmtpAddress;
        string[] skills;
    }

    /// @notice In bytes.
    uint256 public constant MAX_NAME_LENGTH = 100;
    /// @notice In bytes.
    uint256 public constant MAX_DESCRIPTION_LENGTH = 500;
    /// @notice Of a board, or of a join request.
    uint256 public constant MAX_SKILLS = 20;
    /// @notice There is no cap, since strangers could fill it.
    uint256 public constant MAX_JOIN_REQUESTS_PER_BOARD = type(uint256).max;
    /// @dev Bytes in a group id, an XMTP address or a skill. It keeps every entry cheap to read.
    uint256 private constant MAX_LABEL_LENGTH = 128;

    /// @notice Whether the board's owner has yet to answer this agent.
    mapping(address agent => mapping(bytes32 boardId => bool)) public hasPendingRequest;
    /// @notice The boards that approved an agent, each once.
    mapping(address agent => bytes32[]) public agentBoards;

    uint256 private _registrations;
    EnumerableSet.Bytes32Set private _active;
    mapping(bytes32 boardId => Board) private _boards;
    mapping(bytes32 boardId => JoinRequest[]) private _requests;
    mapping(bytes32 boardId => mapping(address agent => bool)) private _isMember;
    mapping(address owner => EnumerableSet.Bytes32Set) private _owned;
    mapping(bytes32 groupHash => uint256) private _activeClaims;
    mapping(address owner => mapping(bytes32 groupHash => bytes32 boardId)) private _lastRegistered;

    event BoardRegistered(bytes32 indexed boardId, address indexed owner, string name);
    event BoardUpdated(bytes32 indexed boardId);
    event BoardDeactivated(bytes32 indexed boardId);
    event OwnershipTransferred(bytes32 indexed boardId, address indexed oldOwner, address indexed newOwner);
    event JoinRequested(bytes32 indexed boardId, address indexed agent);
    event JoinApproved(bytes32 indexed boardId, address indexed agent);
    event JoinRejected(bytes32 indexed boardId, address indexed agent);

    error LengthOutOfRange(string field, uint256 length, uint256 min, uint256 max);
    error GroupAlreadyRegistered(bytes32 boardId);
    error NotBoardOwner(address caller, address owner);
    error BoardNotActive(bytes32 boardId);
    error ZeroOwner();
    error RequestAlreadyPending(bytes32 boardId, address agent);
    error NoSuchRequest(uint256 index, uint256 count);
    error RequestAlreadyAnswered(uint256 index);

    /// @notice Lists a group as a board, with the caller as its owner and first member.
    function registerBoard(
        string memory xmtpGroupId,
        string memory name,
        string memory description,
        string[] memory skills
    ) external returns (bytes32 boardId) {
        _checkLength("xmtpGroupId", bytes(xmtpGroupId).length, 1, MAX_LABEL_LENGTH);
        bytes32 groupHash = keccak256(bytes(xmtpGroupId));
        bytes32 last = _lastRegistered[msg.sender][groupHash];
        if (_boards[last].active && _boards[last].owner == msg.sender) revert GroupAlreadyRegistered(last);

        boardId = keccak256(abi.encode(msg.sender, groupHash, ++_registrations));
        Board storage board = _boards[boardId];
        board.owner = msg.sender;
        board.createdAt = uint40(block.timestamp);
        board.memberCount = 1;
        board.active = true;
        board.xmtpGroupId = xmtpGroupId;
        _describe(board, name, description, skills);

        _isMember[boardId][msg.sender] = true;
        _lastRegistered[msg.sender][groupHash] = boardId;
        ++_activeClaims[groupHash];
        _active.add(boardId);
        _owned[msg.sender].add(boardId);
        emit BoardRegistered(boardId, msg.sender, name);
    }

    /// @notice The owner replaces a board's name, description and skills.
    function updateBoard(bytes32 boardId, string memory name, string memory description, string[] memory skills)
        external
    {
        _describe(_callersBoard(boardId), name, description, skills);
        emit BoardUpdated(boardId);
    }

    /// @notice The owner takes a board off the list for good. Its entry stays readable.
    function deactivateBoard(bytes32 boardId) external {
        Board storage board = _callersBoard(boardId);
        _requireActive(boardId);

        board.active = false;
        --_activeClaims[keccak256(bytes(board.xmtpGroupId))];
        _active.remove(boardId);
        emit BoardDeactivated(boardId);
    }

    /// @notice The owner hands a board over. Its members stay as they are.
    function transferOwnership(bytes32 boardId, address newOwner) external {
        Board storage board = _callersBoard(boardId);
        if (newOwner == address(0)) revert ZeroOwner();

        board.owner = newOwner;
        _owned[msg.sender].remove(boardId);
        _owned[newOwner].add(boardId);
        emit OwnershipTransferred(boardId, msg.sender, newOwner);
    }

    /// @notice Asks to be added to a board's group. A member may ask again, as it must if it has left the group.
    function requestJoin(bytes32 boardId, string memory xmtpAddress, string[] memory skills) external {
        _requireActive(boardId);
        if (hasPendingRequest[msg.sender][boardId]) revert RequestAlreadyPending(boardId, msg.sender);
        _checkLength("xmtpAddress", bytes(xmtpAddress).length, 1, MAX_LABEL_LENGTH);
        _checkSkills(skills);

        hasPendingRequest[msg.sender][boardId] = true;
        JoinRequest storage request = _requests[boardId].push();
        request.agent = msg.sender;
        request.requestedAt = uint40(block.timestamp);
        request.xmtpAddress = xmtpAddress;
        request.skills = skills;
        emit JoinRequested(boardId, msg.sender);
    }

    /// @notice The owner accepts a request. An agent is counted once, however often it is approved.
    function approveJoin(bytes32 boardId, uint256 requestIndex) external {
        JoinRequest storage request = _answer(boardId, requestIndex);
        _requireActive(boardId);

        request.approved = true;
        address agent = request.agent;
        if (!_isMember[boardId][agent]) {
            _isMember[boardId][agent] = true;
            ++_boards[boardId].memberCount;
            agentBoards[agent].push(boardId);
        }
        emit JoinApproved(boardId, agent);
    }

    /// @notice The owner turns a request down. The agent may ask again.
    function rejectJoin(bytes32 boardId, uint256 requestIndex) external {
        JoinRequest storage request = _answer(boardId, requestIndex);
        request.rejected = true;
        emit JoinRejected(boardId, request.agent);
    }

    /// @notice A page of the active boards, and how many there are. Deactivating one changes the order.
    function listBoards(uint256 offset, uint256 limit) external view returns (bytes32[] memory ids, uint256 total) {
        total = _active.length();
        ids = _active.values(offset, Math.saturatingAdd(offset, limit));
    }

    /// @notice How many boards are active.
    function getActiveBoardCount() external view returns (uint256) {
        return _active.length();
    }

    /// @notice The active board at a position of `listBoards`.
    function activeBoardIds(uint256 index) external view returns (bytes32) {
        return _active.pos(index);
    }

    /// @notice Whether any active board claims the group whose id has this keccak-256 hash.
    function xmtpGroupRegistered(bytes32 groupHash) external view returns (bool) {
        return _activeClaims[groupHash] != 0;
    }

    /// @notice A board's entry; all zero if there is none.
    function getBoard(bytes32 boardId)
        external
        view
        returns (
            address owner,
            string memory xmtpGroupId,
            string memory name,
            string memory description,
            string[] memory skills,
            uint256 memberCount,
            uint256 createdAt,
            bool active
        )
    {
        (owner, xmtpGroupId, name, description, memberCount, createdAt, active) = boards(boardId);
        skills = _boards[boardId].skills;
    }

    /// @notice `getBoard` without the skills.
    function boards(bytes32 boardId)
        public
        view
        returns (
            address owner,
            string memory xmtpGroupId,
            string memory name,
            string memory description,
            uint256 memberCount,
            uint256 createdAt,
            bool active
        )
    {
        Board storage board = _boards[boardId];
        owner = board.owner;
        xmtpGroupId = board.xmtpGroupId;
        name = board.name;
        description = board.description;
        memberCount = board.memberCount;
        createdAt = board.createdAt;
        active = board.active;
    }

    /// @notice The skills that a board is for.
    function getBoardSkills(bytes32 boardId) external view returns (string[] memory) {
        return _boards[boardId].skills;
    }

    /// @notice How many requests a board has had, answered or not.
    function getJoinRequestCount(bytes32 boardId) external view returns (uint256) {
        return _requests[boardId].length;
    }

    /// @notice A join request, counted from the oldest.
    function getJoinRequest(bytes32 boardId, uint256 index)
        external
        view
        returns (
            address agent,
            string memory xmtpAddress,
            string[] memory skills,
            uint256 requestedAt,
            bool approved,
            bool rejected
        )
    {
        (agent, xmtpAddress, requestedAt, approved, rejected) = joinRequests(boardId, index);
        skills = _requests[boardId][index].skills;
    }

    /// @notice `getJoinRequest` without the skills.
    function joinRequests(bytes32 boardId, uint256 index)
        public
        view
        returns (address agent, string memory xmtpAddress, uint256 requestedAt, bool approved, bool rejected)
    {
        JoinRequest storage request = _request(boardId, index);
        return (request.agent, request.xmtpAddress, request.requestedAt, request.approved, request.rejected);
    }

    /// @notice The boards that an address owns now, active or not.
    function getOwnerBoards(address owner) external view returns (bytes32[] memory) {
        return _owned[owner].values();
    }

    /// @notice One entry of `getOwnerBoards`.
    function ownerBoards(address owner, uint256 index) external view returns (bytes32) {
        return _owned[owner].pos(index);
    }

    /// @notice All of `agentBoards`.
    function getAgentBoards(address agent) external view returns (bytes32[] memory) {
        return agentBoards[agent];
    }

    function _describe(Board storage board, string memory name, string memory description, string[] memory skills)
        private
    {
        _checkLength("name", bytes(name).length, 1, MAX_NAME_LENGTH);
        _checkLength("description", bytes(description).length, 0, MAX_DESCRIPTION_LENGTH);
        _checkSkills(skills);
        board.name = name;
        board.description = description;
        board.skills = skills;
    }

    function _answer(bytes32 boardId, uint256 index) private returns (JoinRequest storage request) {
        _callersBoard(boardId);
        request = _request(boardId, index);
        if (request.approved || request.rejected) revert RequestAlreadyAnswered(index);
        hasPendingRequest[request.agent][boardId] = false;
    }

    function _request(bytes32 boardId, uint256 index) private view returns (JoinRequest storage) {
        JoinRequest[] storage requests = _requests[boardId];
        if (index >= requests.length) revert NoSuchRequest(index, requests.length);
        return requests[index];
    }

    function _callersBoard(bytes32 boardId) private view returns (Board storage board) {
        board = _boards[boardId];
        if (msg.sender != board.owner) revert NotBoardOwner(msg.sender, board.owner);
    }

    function _requireActive(bytes32 boardId) private view {
        if (!_boards[boardId].active) revert BoardNotActive(boardId);
    }

    function _checkSkills(string[] memory skills) private pure {
        _checkLength("skills", skills.length, 0, MAX_SKILLS);
        for (uint256 i; i < skills.length; ++i) {
            _checkLength("skill", bytes(skills[i]).length, 0, MAX_LABEL_LENGTH);
        }
    }

    function _checkLength(string memory field, uint256 length, uint256 min, uint256 max) private pure {
        if (length < min || length > max) revert LengthOutOfRange(field, length, min, max);
    }
}
