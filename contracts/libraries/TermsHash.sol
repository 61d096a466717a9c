// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {Milestone, Terms} from "../Types.sol";

/// @title The EIP-712 encoding of terms
library TermsHash {
    bytes32 private constant DOMAIN_TYPEHASH =
        keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
    bytes32 private constant MILESTONE_TYPEHASH = keccak256("Milestone(uint96 amount,uint32 duration)");
    bytes32 private constant TERMS_TYPEHASH = keccak256(
        "Terms(address requestor,address worker,address arbiter,bytes32 specHash,Milestone[] milestones,"
        "uint96 stake,uint32 reviewWindow,uint32 disputeWindow,uint40 expiry,uint64 salt)"
        "Milestone(uint96 amount,uint32 duration)"
    );

    /// @dev Never cached in an immutable: clients compare the runtime code, so it must not vary by chain or address.
    function domainSeparator() internal view returns (bytes32) {
        return keccak256(
            abi.encode(DOMAIN_TYPEHASH, keccak256("AgentSwarmEscrow"), keccak256("1"), block.chainid, address(this))
        );
    }

    /// @dev What the worker signs, and the deal's id. Fields are copied as they lie in calldata, which is also how
    /// EIP-712 encodes them. Stray high bits are therefore not noticed here, but they give an id that no deal has:
    /// opening encodes every field for its event, and that refuses them.
    function digest(Terms calldata terms, bytes32 domain) internal pure returns (bytes32) {
        bytes32 typehash = TERMS_TYPEHASH;
        bytes32 milestonesHash = _hash(terms.milestones);
        bytes32 structHash;
        assembly ("memory-safe") {
            let start := mload(0x40)
            mstore(start, typehash)
            calldatacopy(add(start, 0x20), terms, 0x140) // all ten fields
            mstore(add(start, 0xa0), milestonesHash) // in place of the fifth, the array's offset
            structHash := keccak256(start, 0x160)
        }
        return MessageHashUtils.toTypedDataHash(domain, structHash);
    }

    function _hash(Milestone[] calldata milestones) private pure returns (bytes32 hash) {
        bytes32 typehash = MILESTONE_TYPEHASH;
        assembly ("memory-safe") {
            // One milestone's three words, and after them the hashes of all.
            let milestone := mload(0x40)
            let hashes := add(milestone, 0x60)
            mstore(milestone, typehash)
            for { let i := 0 } lt(i, milestones.length) { i := add(i, 1) } {
                calldatacopy(add(milestone, 0x20), add(milestones.offset, mul(i, 0x40)), 0x40)
                mstore(add(hashes, mul(i, 0x20)), keccak256(milestone, 0x60))
            }
            hash := keccak256(hashes, mul(milestones.length, 0x20))
        }
    }
}
