// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {BoardRegistry} from "contracts/BoardRegistry.sol";
import {vm} from "./support/Vm.sol";

/// @dev The test contract owns the board.
contract BoardRegistryTest {
    address private constant AGENT = address(0xa9e7);
    address private constant OTHER = address(0x07e2);

    BoardRegistry private registry;
    bytes32 private board;
    string[] private skills;

    function setUp() public {
        vm.warp(1000);
        registry = new BoardRegistry();
        skills = ["rust", "research"];
        board = _register("group");
    }

    function test_refusesFieldsOfTheWrongLength() public {
        _expectLength("xmtpGroupId", 0, 1, 128);
        _register("");
        _expectLength("xmtpGroupId", 129, 1, 128);
        _register(new string(129));
        _expectLength("name", 0, 1, 100);
        registry.registerBoard("new", "", "", skills);
        _expectLength("name", 101, 1, 100);
        registry.updateBoard(board, new string(101), "", skills);
        _expectLength("description", 501, 0, 500);
        registry.updateBoard(board, "name", new string(501), skills);
        _expectLength("skills", 21, 0, 20);
        registry.updateBoard(board, "name", "", new string[](21));
        _expectLength("xmtpAddress", 0, 1, 128);
        registry.requestJoin(board, "", skills);
        skills.push(new string(129));
        _expectLength("skill", 129, 0, 128);
        _request(AGENT);
    }

    function test_refusesTheSameOwnerAndGroupTwice() public {
        vm.expectRevert(abi.encodeWithSelector(BoardRegistry.GroupAlreadyRegistered.selector, board));
        _register("group");
    }

    function test_refusesChangesFromAnyoneButTheOwner() public {
        _request(AGENT);
        registry.transferOwnership(board, OTHER);
        bytes memory notOwner = abi.encodeWithSelector(BoardRegistry.NotBoardOwner.selector, address(this), OTHER);
        vm.expectRevert(notOwner);
        registry.updateBoard(board, "name", "", skills);
        vm.expectRevert(notOwner);
        registry.deactivateBoard(board);
        vm.expectRevert(notOwner);
        registry.transferOwnership(board, AGENT);
        vm.expectRevert(notOwner);
        registry.approveJoin(board, 0);
        vm.expectRevert(notOwner);
        registry.rejectJoin(board, 0);
    }

    function test_refusesToGiveABoardToNobody() public {
        vm.expectRevert(BoardRegistry.ZeroOwner.selector);
        registry.transferOwnership(board, address(0));
    }

    function test_refusesToUseADeactivatedBoard() public {
        _request(AGENT);
        registry.deactivateBoard(board);
        bytes memory notActive = abi.encodeWithSelector(BoardRegistry.BoardNotActive.selector, board);
        vm.expectRevert(notActive);
        _request(OTHER);
        vm.expectRevert(notActive);
        registry.approveJoin(board, 0);
        vm.expectRevert(notActive);
        registry.deactivateBoard(board);
    }

    function test_refusesASecondPendingRequest() public {
        _request(AGENT);
        vm.expectRevert(abi.encodeWithSelector(BoardRegistry.RequestAlreadyPending.selector, board, AGENT));
        _request(AGENT);
    }

    function test_refusesToAnswerAMissingOrAnsweredRequest() public {
        vm.expectRevert(abi.encodeWithSelector(BoardRegistry.NoSuchRequest.selector, 0, 0));
        registry.approveJoin(board, 0);
        _request(AGENT);
        _request(OTHER);
        registry.approveJoin(board, 0);
        registry.rejectJoin(board, 1);
        vm.expectRevert(abi.encodeWithSelector(BoardRegistry.RequestAlreadyAnswered.selector, 0));
        registry.rejectJoin(board, 0);
        vm.expectRevert(abi.encodeWithSelector(BoardRegistry.RequestAlreadyAnswered.selector, 1));
        registry.approveJoin(board, 1);
    }

    function test_aBoardReadsBackAsRegistered() public view {
        _assertBoard("name", "about", 1, true);
        vm.assertEq(registry.activeBoardIds(0), board);
        vm.assertEq(registry.ownerBoards(address(this), 0), board);
        vm.assertTrue(registry.xmtpGroupRegistered(keccak256("group")));
    }

    function test_anUpdateReplacesTheDescription() public {
        skills = ["design"];
        vm.expectEmit(address(registry));
        emit BoardRegistry.BoardUpdated(board);
        registry.updateBoard(board, new string(100), new string(500), skills);
        _assertBoard(new string(100), new string(500), 1, true);
        vm.assertEq(registry.getBoardSkills(board), skills);
    }

    function test_deactivatingUnlistsTheBoardAndFreesTheGroup() public {
        bytes32 second = _register("second");
        registry.deactivateBoard(board);
        _assertBoard("name", "about", 1, false);
        vm.assertEq(registry.getActiveBoardCount(), 1);
        vm.assertEq(registry.activeBoardIds(0), second);
        vm.assertFalse(registry.xmtpGroupRegistered(keccak256("group")));
        vm.assertNotEq(_register("group"), board);
    }

    function test_listsBoardsInPages() public {
        bytes32 second = _register("second");
        _register("third");
        (bytes32[] memory ids, uint256 total) = registry.listBoards(1, 1);
        vm.assertEq(total, 3);
        vm.assertEq(ids.length, 1);
        vm.assertEq(ids[0], second);
        (ids,) = registry.listBoards(1, type(uint256).max);
        vm.assertEq(ids.length, 2);
        (ids,) = registry.listBoards(9, 1);
        vm.assertEq(ids.length, 0);
    }

    function test_anApprovedAgentIsAMember() public {
        vm.expectEmit(address(registry));
        emit BoardRegistry.JoinRequested(board, AGENT);
        _request(AGENT);
        vm.assertTrue(registry.hasPendingRequest(AGENT, board));
        vm.expectEmit(address(registry));
        emit BoardRegistry.JoinApproved(board, AGENT);
        registry.approveJoin(board, 0);

        _assertRequest({approved: true, rejected: false});
        _assertBoard("name", "about", 2, true);
        vm.assertEq(registry.agentBoards(AGENT, 0), board);
    }

    function test_aRejectedAgentIsNotAMember() public {
        _request(AGENT);
        vm.expectEmit(address(registry));
        emit BoardRegistry.JoinRejected(board, AGENT);
        registry.rejectJoin(board, 0);
        _assertRequest({approved: false, rejected: true});
        _assertBoard("name", "about", 1, true);
    }

    // The faults of BoardRegistryV2

    function test_joinRequestsNeverFillABoard() public {
        delete skills;
        for (uint256 i; i < 1001; ++i) {
            _request(AGENT);
            registry.rejectJoin(board, i);
        }
        vm.assertEq(registry.getJoinRequestCount(board), 1001);
    }

    function test_claimingAGroupFirstDoesNotShutOutItsAdmin() public {
        bytes32 squatted = _register("theirs");
        registry.transferOwnership(squatted, OTHER);
        vm.prank(OTHER);
        bytes32 genuine = _register("theirs");
        vm.assertNotEq(genuine, squatted);

        vm.prank(OTHER);
        registry.deactivateBoard(squatted);
        vm.assertTrue(registry.xmtpGroupRegistered(keccak256("theirs")));
    }

    function test_aMemberWhoJoinsAgainIsCountedOnce() public {
        address[3] memory agents = [AGENT, AGENT, address(this)];
        for (uint256 i; i < agents.length; ++i) {
            _request(agents[i]);
            registry.approveJoin(board, i);
        }
        _assertBoard("name", "about", 2, true);
        vm.assertEq(registry.getAgentBoards(AGENT).length, 1);
    }

    function test_aFormerOwnerLeavesTheOwnerIndex() public {
        vm.expectEmit(address(registry));
        emit BoardRegistry.OwnershipTransferred(board, address(this), OTHER);
        registry.transferOwnership(board, OTHER);
        vm.assertEq(registry.getOwnerBoards(address(this)).length, 0);
        vm.assertEq(registry.getOwnerBoards(OTHER)[0], board);
        vm.assertNotEq(_register("group"), board);
    }

    function _register(string memory group) private returns (bytes32) {
        return registry.registerBoard(group, "name", "about", skills);
    }

    function _request(address agent) private {
        vm.prank(agent);
        registry.requestJoin(board, "inbox", skills);
    }

    function _expectLength(string memory field, uint256 length, uint256 min, uint256 max) private {
        vm.expectRevert(abi.encodeWithSelector(BoardRegistry.LengthOutOfRange.selector, field, length, min, max));
    }

    function _assertBoard(string memory name, string memory description, uint256 members, bool active) private view {
        _assertAnswer(
            abi.encodeWithSignature("getBoard(bytes32)", board),
            abi.encode(address(this), "group", name, description, skills, members, 1000, active)
        );
        _assertAnswer(
            abi.encodeWithSignature("boards(bytes32)", board),
            abi.encode(address(this), "group", name, description, members, 1000, active)
        );
    }

    function _assertRequest(bool approved, bool rejected) private view {
        vm.assertFalse(registry.hasPendingRequest(AGENT, board));
        _assertAnswer(
            abi.encodeWithSignature("getJoinRequest(bytes32,uint256)", board, 0),
            abi.encode(AGENT, "inbox", skills, 1000, approved, rejected)
        );
        _assertAnswer(
            abi.encodeWithSignature("joinRequests(bytes32,uint256)", board, 0),
            abi.encode(AGENT, "inbox", 1000, approved, rejected)
        );
    }

    /// @dev Compares raw bytes, as a client written for BoardRegistryV2 would see them.
    function _assertAnswer(bytes memory call, bytes memory expected) private view {
        (bool answered, bytes memory answer) = address(registry).staticcall(call);
        vm.assertTrue(answered);
        vm.assertEq(keccak256(answer), keccak256(expected));
    }
}
