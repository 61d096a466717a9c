// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {MilestoneView, Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract DisputeTest is EscrowFixture {
    function test_refusesAnyoneButTheRequestor() public {
        Terms memory terms = submitted();
        expectError(IEscrow.NotRequestor.selector, worker, requestor);
        vm.prank(worker);
        escrow.dispute(terms, 0);
    }

    function test_refusesOnceTheReviewWindowIsOver() public {
        Terms memory terms = submitted();
        vm.warp(START + REVIEW);
        expectError(IEscrow.ReviewWindowClosed.selector, START + REVIEW, START + REVIEW);
        dispute(terms, 0);
    }

    function test_refusesToRestartADispute() public {
        Terms memory terms = disputed();
        expectError(IEscrow.WrongStage.selector, Stage.Disputed, Stage.Submitted);
        dispute(terms, 0);
    }

    function test_startsTheDisputeWindowUpToTheLastSecond() public {
        Terms memory terms = submitted();
        bytes32 id = escrow.dealId(terms);
        vm.warp(START + REVIEW - 1);
        vm.expectEmit(address(escrow));
        emit IEscrow.Disputed(id, 0);
        dispute(terms, 0);

        assertStage(terms, 0, Stage.Disputed);
        MilestoneView memory milestone = dealOf(terms).milestones[0];
        vm.assertEq(milestone.since, START + REVIEW - 1);
        vm.assertEq(milestone.resultHash, RESULT);
        assertBalances(FUNDS - AMOUNT, 0);
    }

    function test_lapsesAtOnceWithNoArbiter() public {
        Terms memory terms = newTerms(1);
        terms.arbiter = address(0);
        submit(open(signed(terms)), 0);
        dispute(terms, 0);
        assertEndedCleanly(terms, Stage.Lapsed, 0);
    }
}
