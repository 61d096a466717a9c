// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ERC1967Utils} from "@openzeppelin/contracts/proxy/ERC1967/ERC1967Utils.sol";
import {Proxy} from "@openzeppelin/contracts/proxy/Proxy.sol";

/// @title The address of the test token
/// @notice It cannot be upgraded. It exists because USDC is behind a proxy, and every call pays for that.
contract TestUsdcProxy is Proxy {
    /// @param implementation A deployed `TestUsdc`.
    /// @param admin May mint, blocklist and pause.
    constructor(address implementation, address admin) {
        ERC1967Utils.changeAdmin(admin);
        ERC1967Utils.upgradeToAndCall(implementation, abi.encodeWithSignature("initialize()"));
    }

    function _implementation() internal view override returns (address) {
        // Always true. USDC's proxy reads its admin on every call, and this read costs the same.
        assert(ERC1967Utils.getAdmin() != address(0));
        return ERC1967Utils.getImplementation();
    }
}
