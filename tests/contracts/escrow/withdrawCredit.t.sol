// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract WithdrawCreditTest is EscrowFixture {
    function setUp() public override {
        super.setUp();
        Terms memory terms = open(signed(newTerms(2)));
        setBlocked(worker, true);
        release(terms, 0);
        release(terms, 1);
    }

    function test_refusesSomeoneWithoutCredit() public {
        expectError(IEscrow.NoCredit.selector, stranger);
        vm.prank(stranger);
        escrow.withdrawCredit(stranger);
    }

    function test_refusesTheEscrowAsPayee() public {
        expectError(IEscrow.UnpayableAddress.selector, address(escrow));
        _withdraw(address(escrow));
    }

    function test_refusesABlockedPayee() public {
        expectMessage("Blacklistable: account is blacklisted");
        _withdraw(worker);
    }

    function test_sendsAllOfItOnceToAnyAddress() public {
        vm.expectEmit(address(escrow));
        emit IEscrow.CreditWithdrawn(worker, stranger, 2 * AMOUNT);
        _withdraw(stranger);
        vm.assertEq(usdc.balanceOf(stranger), 2 * AMOUNT);

        expectError(IEscrow.NoCredit.selector, worker);
        _withdraw(stranger);
    }

    function _withdraw(address to) private {
        vm.prank(worker);
        escrow.withdrawCredit(to);
    }
}
