// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract RuleTest is EscrowFixture {
    function test_refusesAnyoneButTheArbiter() public {
        Terms memory terms = disputed();
        expectError(IEscrow.NotArbiter.selector, requestor, arbiter);
        vm.prank(requestor);
        escrow.rule(terms, 0, 0);
    }

    function test_refusesWithoutADispute() public {
        Terms memory terms = submitted();
        expectError(IEscrow.WrongStage.selector, Stage.Submitted, Stage.Disputed);
        rule(terms, 0, 0);
    }

    function test_refusesOnceTheWindowIsOver() public {
        Terms memory terms = disputed();
        vm.warp(START + DISPUTE);
        expectError(IEscrow.DisputeWindowClosed.selector, START + DISPUTE, START + DISPUTE);
        rule(terms, 0, AMOUNT);
    }

    function test_refusesMoreThanTheMilestoneHolds() public {
        Terms memory terms = disputed();
        expectError(IEscrow.RulingExceedsAmount.selector, AMOUNT + 1, AMOUNT);
        rule(terms, 0, AMOUNT + 1);
    }

    function test_refusesASecondRuling() public {
        Terms memory terms = disputed();
        rule(terms, 0, 1);
        expectError(IEscrow.AlreadySettled.selector, Stage.Ruled);
        rule(terms, 0, AMOUNT);
    }

    function testFuzz_dividesTheAmount(uint96 seed) public {
        uint96 workerAmount = 1 + seed % AMOUNT;
        Terms memory terms = disputed();
        rule(terms, 0, workerAmount);
        assertEndedCleanly(terms, Stage.Ruled, workerAmount);
        vm.assertEq(dealOf(terms).milestones[0].ruled, workerAmount);
    }

    function test_paysInFullUpToTheLastSecond() public {
        Terms memory terms = disputed();
        vm.warp(START + DISPUTE - 1);
        rule(terms, 0, AMOUNT);
        assertEndedCleanly(terms, Stage.Ruled, AMOUNT);
    }

    function test_zeroIsALoss() public {
        Terms memory terms = disputed();
        rule(terms, 0, 0);
        assertForfeited(terms, Stage.Ruled);
        assertMarks(0, 1);
    }
}
