// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Release, Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract ReleaseTest is EscrowFixture {
    function test_refusesAnEmptyBatch() public {
        vm.expectRevert(IEscrow.EmptyBatch.selector);
        escrow.release(new Release[](0));
    }

    function test_refusesAnyoneButTheRequestor() public {
        Terms memory terms = funded();
        expectError(IEscrow.NotRequestor.selector, worker, requestor);
        vm.prank(worker);
        escrow.release(only(item(terms, 0)));
    }

    function test_refusesAlteredTerms() public {
        Terms memory terms = funded();
        terms.milestones[0].amount += 1;
        vm.expectRevert(abi.encodeWithSelector(IEscrow.DealNotOpened.selector, escrow.dealId(terms)));
        release(terms, 0);
    }

    function test_refusesAMilestoneThatIsNotThere() public {
        Terms memory terms = funded();
        expectError(IEscrow.NoSuchMilestone.selector, 1, 1);
        release(terms, 1);
    }

    function test_paysAFundedMilestoneAndRecordsTheResult() public {
        Terms memory terms = funded();
        bytes32 id = escrow.dealId(terms);
        vm.expectEmit(address(escrow));
        emit IEscrow.Released(id, 0, RESULT);
        release(terms, 0);
        assertEndedCleanly(terms, Stage.Released, AMOUNT);
    }

    function test_paysASubmittedMilestone() public {
        Terms memory terms = submitted();
        release(terms, 0);
        assertEndedCleanly(terms, Stage.Released, AMOUNT);
    }

    function test_paysADisputedMilestone() public {
        Terms memory terms = disputed();
        release(terms, 0);
        assertEndedCleanly(terms, Stage.Released, AMOUNT);
    }

    function test_paysAfterTheDeadline() public {
        Terms memory terms = funded();
        vm.warp(DEADLINE);
        release(terms, 0);
        assertEndedCleanly(terms, Stage.Released, AMOUNT);
    }

    function test_skipsWhatIsSettledAndPaysTheRestOnce() public {
        Terms memory terms = open(signed(newTerms(2)));
        decline(terms, 0);
        Release[] memory items = new Release[](3);
        (items[0], items[1], items[2]) = (item(terms, 0), item(terms, 1), item(terms, 1));
        vm.prank(requestor);
        escrow.release(items);
        assertEndedCleanly(terms, Stage.Declined, AMOUNT);
        assertStage(terms, 1, Stage.Released);
    }

    function testFuzz_touchesNoOtherMilestone(uint8 index) public {
        index %= 20;
        Terms memory terms = newTerms(20);
        terms.milestones[index].amount = 7;
        release(open(signed(terms)), index);
        for (uint8 i; i < 20; ++i) {
            assertStage(terms, i, i == index ? Stage.Released : Stage.Funded);
        }
        vm.assertEq(usdc.balanceOf(worker), 7);
        vm.assertEq(dealOf(terms).openedAt, START);
    }

    function test_freesTheStakeWithTheLastMilestone() public {
        Terms memory terms = open(signed(newTerms(20)));
        for (uint8 left = 20; left > 0; --left) {
            assertStake(DEPOSIT - STAKE, STAKE);
            release(terms, left - 1);
        }
        assertEndedCleanly(terms, Stage.Released, 20 * AMOUNT);
    }
}
