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

    /// @dev What the worker signs, and the deal's id.
    function digest(Terms calldata terms, bytes32 domain) internal pure returns (bytes32) {
        bytes32[11] memory words;
        words[0] = TERMS_TYPEHASH;
        words[1] = bytes32(uint256(uint160(terms.requestor)));
        words[2] = bytes32(uint256(uint160(terms.worker)));
        words[3] = bytes32(uint256(uint160(terms.arbiter)));
        words[4] = terms.specHash;
        words[5] = _hash(terms.milestones);
        words[6] = bytes32(uint256(terms.stake));
        words[7] = bytes32(uint256(terms.reviewWindow));
        words[8] = bytes32(uint256(terms.disputeWindow));
        words[9] = bytes32(uint256(terms.expiry));
        words[10] = bytes32(uint256(terms.salt));
        return MessageHashUtils.toTypedDataHash(domain, keccak256(abi.encode(words)));
    }

    function _hash(Milestone[] calldata milestones) private pure returns (bytes32) {
        bytes32[] memory hashes = new bytes32[](milestones.length);
        for (uint256 i; i < milestones.length; ++i) {
            hashes[i] = keccak256(abi.encode(MILESTONE_TYPEHASH, milestones[i]));
        }
        return keccak256(abi.encodePacked(hashes));
    }
}
