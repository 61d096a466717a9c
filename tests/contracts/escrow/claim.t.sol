// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract ClaimTest is EscrowFixture {
    function test_refusesWorkThatWasNotSubmitted() public {
        Terms memory terms = funded();
        vm.warp(START + REVIEW);
        expectError(IEscrow.WrongStage.selector, Stage.Funded, Stage.Submitted);
        escrow.claim(terms, 0);
    }

    function test_refusesDuringTheReviewWindow() public {
        Terms memory terms = submitted();
        vm.warp(START + REVIEW - 1);
        expectError(IEscrow.ReviewWindowStillOpen.selector, START + REVIEW, START + REVIEW - 1);
        escrow.claim(terms, 0);
    }

    function test_refusesDisputedWork() public {
        Terms memory terms = disputed();
        vm.warp(START + REVIEW);
        expectError(IEscrow.WrongStage.selector, Stage.Disputed, Stage.Submitted);
        escrow.claim(terms, 0);
    }

    function test_anyonePaysTheWorkerOnceTheWindowIsOver() public {
        Terms memory terms = submitted();
        vm.warp(START + REVIEW);
        vm.prank(stranger);
        escrow.claim(terms, 0);
        assertEndedCleanly(terms, Stage.Claimed, AMOUNT);

        expectError(IEscrow.AlreadySettled.selector, Stage.Claimed);
        escrow.claim(terms, 0);
    }
}
