// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {TestUsdc} from "contracts/test-usdc/TestUsdc.sol";
import {TestUsdcProxy} from "contracts/test-usdc/TestUsdcProxy.sol";
import {Permit} from "contracts/Types.sol";
import {vm} from "./Vm.sol";

/// @dev The test token, and people who can sign.
abstract contract TokenFixture {
    uint40 internal constant START = 1_800_000_000;
    uint96 internal constant USDC = 1e6;

    mapping(address => uint256) private _keys;
    address internal admin = person("admin");
    address internal stranger = person("stranger");
    TestUsdc internal usdc;

    constructor() {
        vm.warp(START);
        usdc = TestUsdc(address(new TestUsdcProxy(address(new TestUsdc()), admin)));
    }

    function person(bytes memory name) internal returns (address who) {
        uint256 key = uint256(keccak256(name));
        who = vm.addr(key);
        _keys[who] = key;
    }

    function time() internal view returns (uint40) {
        return uint40(vm.getBlockTimestamp());
    }

    function signature(address signer, bytes32 digest) internal view returns (bytes memory) {
        (uint8 v, bytes32 r, bytes32 s) = split(signer, digest);
        return abi.encodePacked(r, s, v);
    }

    function split(address signer, bytes32 digest) internal view returns (uint8 v, bytes32 r, bytes32 s) {
        return vm.sign(_keys[signer], digest);
    }

    function tokenDigest(bytes memory message) internal view returns (bytes32) {
        return keccak256(abi.encodePacked(hex"1901", usdc.DOMAIN_SEPARATOR(), keccak256(message)));
    }

    function permitDigest(address owner, address spender, uint256 value, uint256 deadline)
        internal
        view
        returns (bytes32)
    {
        bytes32 typehash =
            keccak256("Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)");
        return tokenDigest(abi.encode(typehash, owner, spender, value, usdc.nonces(owner), deadline));
    }

    function signPermit(address owner, address spender, uint256 value) internal view returns (Permit memory permit) {
        permit.deadline = time() + 10 minutes;
        (permit.v, permit.r, permit.s) = split(owner, permitDigest(owner, spender, value, permit.deadline));
    }

    function submitPermit(address owner, address spender, uint256 value, Permit memory permit) internal {
        vm.prank(stranger);
        usdc.permit(owner, spender, value, permit.deadline, permit.v, permit.r, permit.s);
    }

    function mint(address to, uint256 amount) internal {
        vm.prank(admin);
        usdc.mint(to, amount);
    }

    function setBlocked(address who, bool blocked) internal {
        vm.prank(admin);
        if (blocked) usdc.blacklist(who);
        else usdc.unBlacklist(who);
    }

    function setPaused(bool paused) internal {
        vm.prank(admin);
        if (paused) usdc.pause();
        else usdc.unpause();
    }

    function expectMessage(string memory message) internal {
        vm.expectRevert(bytes(message));
    }
}
