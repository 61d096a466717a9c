// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC1271} from "@openzeppelin/contracts/interfaces/IERC1271.sol";
import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";
import {Address} from "@openzeppelin/contracts/utils/Address.sol";
import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {IEscrow} from "contracts/interfaces/IEscrow.sol";

/// @dev Accepts what its owner signed.
contract SmartWallet is IERC1271 {
    address private immutable OWNER;

    constructor(address owner) {
        OWNER = owner;
    }

    function isValidSignature(bytes32 digest, bytes calldata signature) external view returns (bytes4) {
        return ECDSA.recover(digest, signature) == OWNER ? this.isValidSignature.selector : bytes4(0);
    }
}

/// @dev Accepts any signature, provided that it can take its stake out while being asked.
contract WithdrawingWallet {
    function isValidSignature(bytes32, bytes calldata) external returns (bytes4) {
        IEscrow(msg.sender).withdrawStake(1, address(this));
        return this.isValidSignature.selector;
    }
}

/// @dev Makes a call of the test's choice in the middle of every transfer.
contract CallbackToken is ERC20("Callback", "CALL") {
    address private _target;
    bytes private _data;

    constructor(address holder) {
        _mint(holder, 1e12);
    }

    function callBack(address target, bytes calldata data) external {
        (_target, _data) = (target, data);
    }

    function _update(address from, address to, uint256 value) internal override {
        if (_target != address(0)) Address.functionCall(_target, _data);
        super._update(from, to, value);
    }
}
