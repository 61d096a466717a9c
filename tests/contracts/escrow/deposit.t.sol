// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Permit, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract DepositTest is EscrowFixture {
    function test_refusesZero() public {
        vm.expectRevert(IEscrow.ZeroAmount.selector);
        escrow.deposit(0);
    }

    function test_refusesWithoutAnAllowance() public {
        mint(worker, USDC);
        expectMessage("ERC20: transfer amount exceeds allowance");
        vm.prank(worker);
        escrow.deposit(USDC);
    }

    function test_refusesMoreThanLockedStakeCouldBeFreedInto() public {
        Terms memory terms = funded();
        uint96 max = type(uint96).max;
        giveStake(worker, max - DEPOSIT);
        expectError(IEscrow.StakeTooLarge.selector, uint256(max) + 1, max);
        vm.prank(worker);
        escrow.deposit(1);

        release(terms, 0);
        assertStake(max, 0);
    }

    function test_addsFreeStake() public {
        mint(worker, USDC);
        vm.prank(worker);
        usdc.approve(address(escrow), USDC);
        vm.expectEmit(address(escrow));
        emit IEscrow.StakeDeposited(worker, USDC);
        vm.prank(worker);
        escrow.deposit(USDC);
        assertStake(DEPOSIT + USDC, 0);
        assertBalances(FUNDS, 0);
    }

    function test_aPermitThatSomeoneSubmittedFirstDoesNoHarm() public {
        mint(worker, USDC);
        Permit memory permit = signPermit(worker, address(escrow), USDC);
        submitPermit(worker, address(escrow), USDC, permit);
        vm.prank(worker);
        escrow.depositWithPermit(USDC, permit);
        assertStake(DEPOSIT + USDC, 0);
        vm.assertEq(usdc.allowance(worker, address(escrow)), 0);
    }
}
