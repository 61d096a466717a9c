// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract DeclineTest is EscrowFixture {
    function test_refusesAnyoneButTheWorker() public {
        Terms memory terms = funded();
        expectError(IEscrow.NotWorker.selector, requestor, worker);
        vm.prank(requestor);
        escrow.decline(terms, 0);
    }

    function test_refusesToDodgeAMiss() public {
        Terms memory terms = funded();
        vm.warp(DEADLINE);
        expectError(IEscrow.DeadlinePassed.selector, DEADLINE, DEADLINE);
        decline(terms, 0);
    }

    function test_refusesASettledMilestone() public {
        Terms memory terms = funded();
        decline(terms, 0);
        expectError(IEscrow.AlreadySettled.selector, Stage.Declined);
        decline(terms, 0);
    }

    function test_isFreeBeforeTheDeadline() public {
        Terms memory terms = funded();
        bytes32 id = escrow.dealId(terms);
        vm.warp(DEADLINE - 1);
        vm.expectEmit(address(escrow));
        emit IEscrow.Settled(id, 0, Stage.Declined, 0);
        decline(terms, 0);
        assertEndedCleanly(terms, Stage.Declined, 0);
    }

    function test_isALossAfterSubmitting() public {
        Terms memory terms = submitted();
        decline(terms, 0);
        assertForfeited(terms, Stage.Conceded);
        assertMarks(0, 1);
    }

    function test_isALossDuringADisputeEvenPastTheDeadline() public {
        Terms memory terms = disputed();
        vm.warp(DEADLINE);
        decline(terms, 0);
        assertForfeited(terms, Stage.Conceded);
        assertMarks(0, 1);
    }
}
