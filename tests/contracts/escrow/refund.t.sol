// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract RefundTest is EscrowFixture {
    function test_refusesBeforeTheDeadline() public {
        Terms memory terms = funded();
        vm.warp(DEADLINE - 1);
        expectError(IEscrow.DeadlineNotReached.selector, DEADLINE, DEADLINE - 1);
        escrow.refund(terms, 0);
    }

    function test_refusesDuringADispute() public {
        Terms memory terms = disputed();
        vm.warp(DEADLINE);
        expectError(IEscrow.WrongStage.selector, Stage.Disputed, Stage.Funded);
        escrow.refund(terms, 0);
    }

    function test_refusesASecondTime() public {
        Terms memory terms = funded();
        vm.warp(DEADLINE);
        escrow.refund(terms, 0);
        expectError(IEscrow.AlreadySettled.selector, Stage.Missed);
        escrow.refund(terms, 0);
    }

    function test_anyoneRefundsAMissFromTheDeadlineOn() public {
        Terms memory terms = funded();
        bytes32 id = escrow.dealId(terms);
        vm.warp(DEADLINE);
        vm.expectEmit(address(escrow));
        emit IEscrow.Forfeited(id, worker, STAKE);
        vm.prank(stranger);
        escrow.refund(terms, 0);
        assertForfeited(terms, Stage.Missed);
        assertMarks(1, 0);
    }

    function test_eachMilestoneHasItsOwnDeadlineInAnyOrder() public {
        Terms memory terms = newTerms(2);
        terms.milestones[1].duration = 1 hours;
        open(signed(terms));
        vm.warp(START + 1 hours);
        escrow.refund(terms, 1);
        expectError(IEscrow.DeadlineNotReached.selector, DEADLINE, START + 1 hours);
        escrow.refund(terms, 0);
    }

    function test_aDealIsForfeitedOnce() public {
        Terms memory terms = open(signed(newTerms(4)));
        submit(terms, 2);
        vm.warp(DEADLINE);
        escrow.refund(terms, 0);
        escrow.refund(terms, 1);
        decline(terms, 2);
        release(terms, 3);
        assertBalances(FUNDS + STAKE - AMOUNT, AMOUNT);
        assertStake(DEPOSIT - STAKE, 0);
        assertMarks(1, 0);
    }

    function test_marksAWorkerWhoSignedWithoutStake() public {
        Terms memory terms = newTerms(1);
        terms.stake = 0;
        open(signed(terms));
        vm.warp(DEADLINE);
        escrow.refund(terms, 0);
        assertBalances(FUNDS, 0);
        assertMarks(1, 0);
        vm.assertTrue(dealOf(terms).forfeited);
    }

    function test_neverMarksAWorkerWhoDidNotSign() public {
        Terms memory terms = open(unsigned(newTerms(1)));
        vm.warp(DEADLINE);
        escrow.refund(terms, 0);
        assertEndedCleanly(terms, Stage.Missed, 0);
    }
}
