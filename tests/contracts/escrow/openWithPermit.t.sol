// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Offer, Permit, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract OpenWithPermitTest is EscrowFixture {
    function test_refusesAPermitForAnotherAmount() public {
        Offer[] memory offers = only(signed(newTerms(1)));
        Permit memory permit = signPermit(requestor, address(escrow), AMOUNT + 1);
        expectMessage("EIP2612: invalid signature");
        _open(offers, permit);
    }

    function test_refusesAnExpiredPermit() public {
        Offer[] memory offers = only(signed(newTerms(1)));
        Permit memory permit = signPermit(requestor, address(escrow), AMOUNT);
        vm.warp(permit.deadline + 1);
        expectMessage("FiatTokenV2: permit is expired");
        _open(offers, permit);
    }

    function test_refusesAStolenPermit() public {
        Terms memory terms = newTerms(1);
        terms.requestor = stranger;
        Permit memory permit = signPermit(requestor, address(escrow), AMOUNT);
        submitPermit(requestor, address(escrow), AMOUNT, permit);
        expectMessage("EIP2612: invalid signature");
        vm.prank(stranger);
        escrow.openWithPermit(only(unsigned(terms)), permit);
    }

    function test_leavesNoAllowance() public {
        open(signed(newTerms(2)));
        assertBalances(FUNDS - 2 * AMOUNT, 0);
        vm.assertEq(usdc.allowance(requestor, address(escrow)), 0);
    }

    function test_aPermitThatSomeoneSubmittedFirstDoesNoHarm() public {
        Offer[] memory offers = only(signed(newTerms(1)));
        Permit memory permit = signPermit(requestor, address(escrow), AMOUNT);
        submitPermit(requestor, address(escrow), AMOUNT, permit);
        _open(offers, permit);
        assertBalances(FUNDS - AMOUNT, 0);
        vm.assertEq(usdc.allowance(requestor, address(escrow)), 0);
    }

    function _open(Offer[] memory offers, Permit memory permit) private {
        vm.prank(requestor);
        escrow.openWithPermit(offers, permit);
    }
}
