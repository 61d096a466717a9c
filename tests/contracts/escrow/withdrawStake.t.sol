// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract WithdrawStakeTest is EscrowFixture {
    function test_refusesZero() public {
        vm.expectRevert(IEscrow.ZeroAmount.selector);
        _withdraw(0, worker);
    }

    function test_refusesTheEscrowAsPayee() public {
        expectError(IEscrow.UnpayableAddress.selector, address(escrow));
        _withdraw(1, address(escrow));
    }

    function test_refusesLockedStake() public {
        Terms memory terms = funded();
        uint96 free = DEPOSIT - terms.stake;
        vm.expectRevert(abi.encodeWithSelector(IEscrow.NotEnoughFreeStake.selector, worker, free, free + 1));
        _withdraw(free + 1, worker);
    }

    function test_refusesABlockedPayee() public {
        setBlocked(worker, true);
        expectMessage("Blacklistable: account is blacklisted");
        _withdraw(1, worker);
    }

    function test_sendsFreeStakeAtOnceToAnyAddress() public {
        funded();
        vm.expectEmit(address(escrow));
        emit IEscrow.StakeWithdrawn(worker, stranger, DEPOSIT - STAKE);
        _withdraw(DEPOSIT - STAKE, stranger);
        vm.assertEq(usdc.balanceOf(stranger), DEPOSIT - STAKE);
        assertStake(0, STAKE);
    }

    function _withdraw(uint96 amount, address to) private {
        vm.prank(worker);
        escrow.withdrawStake(amount, to);
    }
}
