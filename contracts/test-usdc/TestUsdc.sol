// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ERC1967Utils} from "@openzeppelin/contracts/proxy/ERC1967/ERC1967Utils.sol";
import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {SignatureChecker} from "@openzeppelin/contracts/utils/cryptography/SignatureChecker.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";

/// @title A worthless stand-in for USDC, used through `TestUsdcProxy`
/// @notice It refuses what Circle's FiatTokenV2_2 refuses, with the same messages for holders, and touches as many
/// storage slots. One admin takes the place of Circle's minters, blocklister and pauser.
contract TestUsdc is IERC20 {
    /// @dev One slot, as in USDC, so that the blocklist costs a transfer no extra read.
    struct Holder {
        uint248 balance;
        bool blacklisted;
    }

    string public constant symbol = "USDC";
    string public constant version = "2";
    uint8 public constant decimals = 6;

    bytes32 public constant PERMIT_TYPEHASH =
        keccak256("Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)");
    bytes32 public constant TRANSFER_WITH_AUTHORIZATION_TYPEHASH = keccak256(
        "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
    );
    bytes32 public constant RECEIVE_WITH_AUTHORIZATION_TYPEHASH = keccak256(
        "ReceiveWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
    );
    bytes32 public constant CANCEL_AUTHORIZATION_TYPEHASH =
        keccak256("CancelAuthorization(address authorizer,bytes32 nonce)");
    bytes32 private constant DOMAIN_TYPEHASH =
        keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");

    string public name;
    bool public paused;
    uint256 public totalSupply;
    mapping(address owner => mapping(address spender => uint256)) public allowance;
    /// @notice The nonce of an owner's next permit.
    mapping(address owner => uint256) public nonces;
    /// @notice Whether an EIP-3009 nonce was used or cancelled.
    mapping(address authorizer => mapping(bytes32 nonce => bool)) public authorizationState;
    mapping(address account => Holder) private _holders;

    event Mint(address indexed minter, address indexed to, uint256 amount);
    event Blacklisted(address indexed account);
    event UnBlacklisted(address indexed account);
    event Pause();
    event Unpause();
    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);
    event AuthorizationCanceled(address indexed authorizer, bytes32 indexed nonce);

    /// @notice Called once, by the proxy's constructor.
    function initialize() external {
        require(bytes(name).length == 0, "TestUsdc: already initialized");
        name = "USD Coin";
        // This is how USDC refuses transfers to its own address.
        _holders[address(this)].blacklisted = true;
    }

    /// @notice The admin creates tokens.
    function mint(address to, uint256 amount) external returns (bool) {
        _requireAdmin();
        _requireUnpaused();
        _requireUnlisted(to);
        require(to != address(0), "FiatToken: mint to the zero address");
        require(amount != 0, "FiatToken: mint amount not greater than 0");
        totalSupply += amount;
        _holders[to].balance += SafeCast.toUint248(amount);
        emit Mint(msg.sender, to, amount);
        emit Transfer(address(0), to, amount);
        return true;
    }

    /// @notice The admin stops transfers from, to and by an account.
    function blacklist(address account) external {
        _requireAdmin();
        _holders[account].blacklisted = true;
        emit Blacklisted(account);
    }

    /// @notice The admin undoes `blacklist`.
    function unBlacklist(address account) external {
        _requireAdmin();
        _holders[account].blacklisted = false;
        emit UnBlacklisted(account);
    }

    /// @notice The admin stops all transfers, approvals, permits and cancellations.
    function pause() external {
        _requireAdmin();
        paused = true;
        emit Pause();
    }

    /// @notice The admin undoes `pause`.
    function unpause() external {
        _requireAdmin();
        paused = false;
        emit Unpause();
    }

    /// @inheritdoc IERC20
    function transfer(address to, uint256 value) external returns (bool) {
        _requireMovable(msg.sender, to);
        _move(msg.sender, to, value);
        return true;
    }

    /// @inheritdoc IERC20
    /// @dev Even the largest allowance is reduced, and no `Approval` is emitted.
    function transferFrom(address from, address to, uint256 value) external returns (bool) {
        _requireMovable(from, to);
        _requireUnlisted(msg.sender);
        require(value <= allowance[from][msg.sender], "ERC20: transfer amount exceeds allowance");
        allowance[from][msg.sender] -= value;
        _move(from, to, value);
        return true;
    }

    /// @inheritdoc IERC20
    function approve(address spender, uint256 value) external returns (bool) {
        _requireUnpaused();
        _approve(msg.sender, spender, value);
        return true;
    }

    /// @notice EIP-2612.
    function permit(address owner, address spender, uint256 value, uint256 deadline, uint8 v, bytes32 r, bytes32 s)
        external
    {
        permit(owner, spender, value, deadline, abi.encodePacked(r, s, v));
    }

    /// @notice EIP-2612 for any wallet. The deadline's own second is still good.
    function permit(address owner, address spender, uint256 value, uint256 deadline, bytes memory signature) public {
        _requireUnpaused();
        require(block.timestamp <= deadline, "FiatTokenV2: permit is expired");
        bytes32 message = keccak256(abi.encode(PERMIT_TYPEHASH, owner, spender, value, nonces[owner]++, deadline));
        require(_isSignedBy(owner, message, signature), "EIP2612: invalid signature");
        _approve(owner, spender, value);
    }

    /// @notice EIP-3009.
    function transferWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        uint8 v,
        bytes32 r,
        bytes32 s
    ) external {
        bytes memory signature = abi.encodePacked(r, s, v);
        transferWithAuthorization(from, to, value, validAfter, validBefore, nonce, signature);
    }

    /// @notice EIP-3009 for any wallet. Anyone may submit it.
    function transferWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        bytes memory signature
    ) public {
        _moveAuthorized(
            TRANSFER_WITH_AUTHORIZATION_TYPEHASH, from, to, value, validAfter, validBefore, nonce, signature
        );
    }

    /// @notice EIP-3009.
    function receiveWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        uint8 v,
        bytes32 r,
        bytes32 s
    ) external {
        bytes memory signature = abi.encodePacked(r, s, v);
        receiveWithAuthorization(from, to, value, validAfter, validBefore, nonce, signature);
    }

    /// @notice EIP-3009 for any wallet. Only the payee may submit it.
    function receiveWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        bytes memory signature
    ) public {
        require(msg.sender == to, "FiatTokenV2: caller must be the payee");
        _moveAuthorized(RECEIVE_WITH_AUTHORIZATION_TYPEHASH, from, to, value, validAfter, validBefore, nonce, signature);
    }

    /// @notice EIP-3009.
    function cancelAuthorization(address authorizer, bytes32 nonce, uint8 v, bytes32 r, bytes32 s) external {
        cancelAuthorization(authorizer, nonce, abi.encodePacked(r, s, v));
    }

    /// @notice EIP-3009 for any wallet.
    function cancelAuthorization(address authorizer, bytes32 nonce, bytes memory signature) public {
        _requireUnpaused();
        bytes32 message = keccak256(abi.encode(CANCEL_AUTHORIZATION_TYPEHASH, authorizer, nonce));
        _spendNonce(authorizer, nonce, message, signature);
        emit AuthorizationCanceled(authorizer, nonce);
    }

    /// @inheritdoc IERC20
    function balanceOf(address account) external view returns (uint256) {
        return _holders[account].balance;
    }

    /// @notice Whether an account is on the blocklist.
    function isBlacklisted(address account) external view returns (bool) {
        return _holders[account].blacklisted;
    }

    /// @notice The EIP-712 domain. Like USDC, the token has no `eip712Domain()`.
    function DOMAIN_SEPARATOR() public view returns (bytes32) {
        return keccak256(
            abi.encode(DOMAIN_TYPEHASH, keccak256(bytes(name)), keccak256(bytes(version)), block.chainid, address(this))
        );
    }

    function _moveAuthorized(
        bytes32 typehash,
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        bytes memory signature
    ) private {
        _requireMovable(from, to);
        require(block.timestamp > validAfter, "FiatTokenV2: authorization is not yet valid");
        require(block.timestamp < validBefore, "FiatTokenV2: authorization is expired");
        bytes32 message = keccak256(abi.encode(typehash, from, to, value, validAfter, validBefore, nonce));
        _spendNonce(from, nonce, message, signature);
        emit AuthorizationUsed(from, nonce);
        _move(from, to, value);
    }

    function _spendNonce(address authorizer, bytes32 nonce, bytes32 message, bytes memory signature) private {
        require(!authorizationState[authorizer][nonce], "FiatTokenV2: authorization is used or canceled");
        require(_isSignedBy(authorizer, message, signature), "FiatTokenV2: invalid signature");
        authorizationState[authorizer][nonce] = true;
    }

    function _move(address from, address to, uint256 value) private {
        require(to != address(0), "ERC20: transfer to the zero address");
        require(value <= _holders[from].balance, "ERC20: transfer amount exceeds balance");
        uint248 amount = SafeCast.toUint248(value);
        _holders[from].balance -= amount;
        _holders[to].balance += amount;
        emit Transfer(from, to, value);
    }

    function _approve(address owner, address spender, uint256 value) private {
        require(spender != address(0), "ERC20: approve to the zero address");
        allowance[owner][spender] = value;
        emit Approval(owner, spender, value);
    }

    /// @dev If the signer has code, as an EIP-7702 account does, only ERC-1271 counts.
    function _isSignedBy(address signer, bytes32 message, bytes memory signature) private view returns (bool) {
        bytes32 digest = MessageHashUtils.toTypedDataHash(DOMAIN_SEPARATOR(), message);
        return SignatureChecker.isValidSignatureNow(signer, digest, signature);
    }

    function _requireMovable(address from, address to) private view {
        _requireUnpaused();
        _requireUnlisted(from);
        _requireUnlisted(to);
    }

    function _requireAdmin() private view {
        require(msg.sender == ERC1967Utils.getAdmin(), "TestUsdc: caller is not the admin");
    }

    function _requireUnpaused() private view {
        require(!paused, "Pausable: paused");
    }

    function _requireUnlisted(address account) private view {
        require(!_holders[account].blacklisted, "Blacklistable: account is blacklisted");
    }
}
