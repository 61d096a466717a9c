// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {MilestoneView, Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract SubmitTest is EscrowFixture {
    function test_refusesAnyoneButTheWorker() public {
        Terms memory terms = funded();
        expectError(IEscrow.NotWorker.selector, stranger, worker);
        vm.prank(stranger);
        escrow.submit(terms, 0, RESULT);
    }

    function test_refusesAZeroHash() public {
        Terms memory terms = funded();
        vm.expectRevert(IEscrow.ZeroResultHash.selector);
        vm.prank(worker);
        escrow.submit(terms, 0, 0);
    }

    function test_refusesFromTheDeadlineOn() public {
        Terms memory terms = funded();
        vm.warp(DEADLINE);
        expectError(IEscrow.DeadlinePassed.selector, DEADLINE, DEADLINE);
        submit(terms, 0);
    }

    function test_refusesARevisionFromTheDeadlineOn() public {
        Terms memory terms = submitted();
        vm.warp(DEADLINE);
        expectError(IEscrow.DeadlinePassed.selector, DEADLINE, DEADLINE);
        submit(terms, 0);
    }

    function test_refusesDuringADispute() public {
        Terms memory terms = disputed();
        expectError(IEscrow.WrongStage.selector, Stage.Disputed, Stage.Funded);
        submit(terms, 0);
    }

    function test_refusesASettledMilestone() public {
        Terms memory terms = funded();
        release(terms, 0);
        expectError(IEscrow.AlreadySettled.selector, Stage.Released);
        submit(terms, 0);
    }

    function test_startsTheReviewWindowUpToTheLastSecond() public {
        Terms memory terms = funded();
        bytes32 id = escrow.dealId(terms);
        vm.warp(DEADLINE - 1);
        vm.expectEmit(address(escrow));
        emit IEscrow.Submitted(id, 0, RESULT);
        submit(terms, 0);

        assertStage(terms, 0, Stage.Submitted);
        MilestoneView memory milestone = dealOf(terms).milestones[0];
        vm.assertEq(milestone.since, DEADLINE - 1);
        vm.assertEq(milestone.resultHash, RESULT);
        assertBalances(FUNDS - AMOUNT, 0);
    }

    function test_aRevisionReplacesTheResultAndRestartsTheWindow() public {
        Terms memory terms = submitted();
        vm.warp(START + 1 hours);
        vm.prank(worker);
        escrow.submit(terms, 0, keccak256("revision"));
        vm.assertEq(dealOf(terms).milestones[0].resultHash, keccak256("revision"));

        vm.warp(START + REVIEW);
        expectError(IEscrow.ReviewWindowStillOpen.selector, START + 1 hours + REVIEW, START + REVIEW);
        escrow.claim(terms, 0);
    }
}
