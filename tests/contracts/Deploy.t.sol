// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {BoardRegistry} from "contracts/BoardRegistry.sol";
import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Deploy} from "contracts/script/Deploy.s.sol";
import {TestUsdc} from "contracts/test-usdc/TestUsdc.sol";
import {CREATE2_DEPLOYER, vm} from "./support/Vm.sol";

contract DeployTest {
    Deploy private script = new Deploy();

    function test_refusesATokenThatIsNotThere() public {
        vm.expectRevert(abi.encodeWithSelector(Deploy.TokenHasNoCode.selector, address(0xdead)));
        script.run(address(0xdead));
    }

    function test_refusesAChainWithoutTheDeployer() public {
        vm.etch(CREATE2_DEPLOYER, "");
        vm.expectRevert(abi.encodeWithSelector(Deploy.ChainLacksCreate2Deployer.selector, CREATE2_DEPLOYER));
        script.runWithTestUsdc(address(this));
    }

    function test_deploysWorkingContracts() public {
        (address token, address escrow, address registry) = script.runWithTestUsdc(address(this));
        TestUsdc(token).mint(address(this), 5);
        vm.assertEq(TestUsdc(token).balanceOf(address(this)), 5);
        vm.assertEq(IEscrow(escrow).token(), token);
        vm.assertEq(BoardRegistry(registry).MAX_SKILLS(), 20);
    }

    function test_aSecondRunFindsTheSameAddresses() public {
        (address token, address escrow, address registry) = script.runWithTestUsdc(address(this));
        (address escrowAgain, address registryAgain) = new Deploy().run(token);
        vm.assertEq(escrowAgain, escrow);
        vm.assertEq(registryAgain, registry);
    }
}
