// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract LapseTest is EscrowFixture {
    function test_refusesWithoutADispute() public {
        Terms memory terms = submitted();
        vm.warp(START + DISPUTE);
        expectError(IEscrow.WrongStage.selector, Stage.Submitted, Stage.Disputed);
        escrow.lapse(terms, 0);
    }

    function test_refusesDuringTheDisputeWindow() public {
        Terms memory terms = disputed();
        vm.warp(START + DISPUTE - 1);
        expectError(IEscrow.DisputeWindowStillOpen.selector, START + DISPUTE, START + DISPUTE - 1);
        escrow.lapse(terms, 0);
    }

    function test_anyoneRefundsWithoutPenaltyOnceTheWindowIsOver() public {
        Terms memory terms = disputed();
        vm.warp(START + DISPUTE);
        vm.prank(stranger);
        escrow.lapse(terms, 0);
        assertEndedCleanly(terms, Stage.Lapsed, 0);

        expectError(IEscrow.AlreadySettled.selector, Stage.Lapsed);
        escrow.lapse(terms, 0);
    }
}
