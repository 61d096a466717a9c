// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Address} from "@openzeppelin/contracts/utils/Address.sol";
import {Create2} from "@openzeppelin/contracts/utils/Create2.sol";

/// @dev The Foundry cheatcodes that the script uses.
interface ScriptVm {
    function broadcast() external;
    function readFile(string calldata path) external view returns (string memory);
    function parseBytes(string calldata text) external pure returns (bytes memory);
}

/// @title Deploys whatever is missing on a chain
/// @notice It sends the bytecode in abi/, which the client embeds, so both arrive at the same addresses.
contract Deploy {
    ScriptVm private constant VM = ScriptVm(address(uint160(uint256(keccak256("hevm cheat code")))));
    address private constant CREATE2_DEPLOYER = 0x4e59b44847b379578588920cA78FbF26c0B4956C;
    bytes32 private constant SALT = 0;

    error ChainLacksCreate2Deployer(address deployer);
    error TokenHasNoCode(address token);

    /// @notice Deploys the escrow for `token`, and the registry.
    function run(address token) public returns (address escrow, address registry) {
        // The escrow refuses this too, but the deployer drops its reason.
        if (token.code.length == 0) revert TokenHasNoCode(token);
        escrow = _deploy("Escrow", abi.encode(token));
        registry = _deploy("BoardRegistry", "");
    }

    /// @notice For a local chain: first deploys a test USDC that `admin` may mint, blocklist and pause.
    function runWithTestUsdc(address admin) external returns (address token, address escrow, address registry) {
        token = _deploy("TestUsdcProxy", abi.encode(_deploy("TestUsdc", ""), admin));
        (escrow, registry) = run(token);
    }

    function _deploy(string memory name, bytes memory arguments) private returns (address deployed) {
        bytes memory creation = bytes.concat(VM.parseBytes(VM.readFile(string.concat("abi/", name, ".hex"))), arguments);
        deployed = Create2.computeAddress(SALT, keccak256(creation), CREATE2_DEPLOYER);
        if (deployed.code.length != 0) return deployed;
        if (CREATE2_DEPLOYER.code.length == 0) revert ChainLacksCreate2Deployer(CREATE2_DEPLOYER);

        VM.broadcast();
        Address.functionCall(CREATE2_DEPLOYER, bytes.concat(SALT, creation));
    }
}
