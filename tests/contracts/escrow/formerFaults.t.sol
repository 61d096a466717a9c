// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Offer, Release, Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

/// @dev One test for each fault of the contracts of agent-swarm 4.5.2, which this escrow replaces. Those of its
/// registry are in BoardRegistry.t.sol.
contract FormerFaultsTest is EscrowFixture {
    // Escrows

    function test_aWorkerIsPaidThoughRequestorAndArbiterVanish() public {
        Terms memory terms = submitted();
        vm.warp(START + REVIEW);
        vm.prank(worker);
        escrow.claim(terms, 0);
        assertEndedCleanly(terms, Stage.Claimed, AMOUNT);
    }

    function test_theRequestorCannotRefundAfterDelivery() public {
        Terms memory terms = submitted();
        vm.warp(DEADLINE);
        expectError(IEscrow.WrongStage.selector, Stage.Submitted, Stage.Funded);
        vm.prank(requestor);
        escrow.refund(terms, 0);
    }

    function test_theRequestorCannotDisputeItsWayOutOfARunningJob() public {
        Terms memory terms = funded();
        expectError(IEscrow.WrongStage.selector, Stage.Funded, Stage.Submitted);
        dispute(terms, 0);
    }

    function test_theRequestorCanPayDuringADispute() public {
        Terms memory terms = disputed();
        vm.warp(START + DISPUTE);
        release(terms, 0);
        assertEndedCleanly(terms, Stage.Released, AMOUNT);
    }

    function test_nobodyCanTakeADealsIdFirst() public {
        Terms memory terms = newTerms(1);
        Offer memory offer = signed(terms);
        expectError(IEscrow.NotRequestor.selector, stranger, requestor);
        vm.prank(stranger);
        escrow.open(only(offer));

        mint(stranger, AMOUNT);
        terms.requestor = stranger;
        open(unsigned(terms));
        terms.requestor = requestor;
        vm.assertTrue(dealOf(open(offer)).workerSigned);
    }

    function test_nobodyCanSwapTheArbiterOrShortenAWindow() public {
        Terms memory terms = disputed();
        terms.arbiter = address(this);
        _expectNotOpened(terms);
        escrow.rule(terms, 0, 0);

        (terms.arbiter, terms.disputeWindow) = (arbiter, 1 hours);
        vm.warp(START + 1 hours);
        _expectNotOpened(terms);
        escrow.lapse(terms, 0);
    }

    function test_aPauseDoesNotBlockARulingForTheWorker() public {
        Terms memory terms = disputed();
        setPaused(true);
        rule(terms, 0, AMOUNT);
        vm.warp(START + DISPUTE);
        setPaused(false);
        vm.prank(worker);
        escrow.withdrawCredit(worker);
        assertEndedCleanly(terms, Stage.Ruled, AMOUNT);
    }

    function test_aBlockedWorkerIsPaidAtAnotherAddress() public {
        Terms memory terms = funded();
        setBlocked(worker, true);
        submit(terms, 0);
        vm.warp(START + REVIEW);
        escrow.claim(terms, 0);
        vm.prank(worker);
        escrow.withdrawCredit(stranger);
        vm.assertEq(usdc.balanceOf(stranger), AMOUNT);
    }

    // Swarms

    function test_oneBlockedWorkerHoldsUpNobodyElse() public {
        (Terms memory first, Terms memory second) = _swarmOfTwo();
        setBlocked(first.worker, true);
        Release[] memory items = new Release[](2);
        (items[0], items[1]) = (item(first, 0), item(second, 0));
        vm.prank(requestor);
        escrow.release(items);
        assertBalances(FUNDS - 2 * AMOUNT, AMOUNT);
        _assertCanWithdrawDeposit();
    }

    function test_theBidPriceBindsTheRequestor() public {
        Offer memory offer = signed(newTerms(1));
        offer.terms.milestones[0].amount = 1;
        vm.expectPartialRevert(IEscrow.InvalidWorkerSignature.selector);
        vm.prank(requestor);
        escrow.open(only(offer));
    }

    function test_aMissedDeadlineInASwarmIsRefundedAtOnce() public {
        (Terms memory first, Terms memory second) = _swarmOfTwo();
        submit(first, 0);
        vm.warp(DEADLINE);
        escrow.refund(second, 0);
        assertBalances(FUNDS - AMOUNT + STAKE, 0);
        assertStage(first, 0, Stage.Submitted);
    }

    function test_aRulingOnTheLastMilestoneFinishesTheDeal() public {
        Terms memory terms = open(signed(newTerms(2)));
        release(terms, 0);
        submit(terms, 1);
        dispute(terms, 1);
        rule(terms, 1, AMOUNT);
        _assertCanWithdrawDeposit();
    }

    function test_bidsCannotFillATask() public {
        Terms memory terms = newTerms(1);
        terms.stake = 0;
        for (uint256 i; i < 51; ++i) {
            terms.worker = person(abi.encode(i));
            open(signed(terms));
        }
        assertBalances(FUNDS - 51 * AMOUNT, 0);
    }

    // Bonds and stake

    function test_aWinnersStakeComesBackAfterSuccess() public {
        release(funded(), 0);
        _assertCanWithdrawDeposit();
    }

    function test_aBidThatIsNeverTakenLocksNothing() public {
        Offer memory offer = signed(newTerms(1));
        _assertCanWithdrawDeposit();
        vm.expectPartialRevert(IEscrow.NotEnoughFreeStake.selector);
        vm.prank(requestor);
        escrow.open(only(offer));
    }

    function test_theEscrowItselfSlashesStake() public {
        Terms memory terms = funded();
        vm.warp(DEADLINE);
        escrow.refund(terms, 0);
        assertForfeited(terms, Stage.Missed);
    }

    function test_theDeployerCannotLockAndSlashFreeStake() public {
        Terms memory terms = newTerms(1);
        terms.requestor = address(this);
        mint(address(this), AMOUNT);
        usdc.approve(address(escrow), AMOUNT);
        escrow.open(only(unsigned(terms)));
        vm.warp(DEADLINE);
        escrow.refund(terms, 0);
        _assertCanWithdrawDeposit();
    }

    function test_noWaitFreesLockedStake() public {
        funded();
        vm.warp(START + 365 days);
        vm.expectPartialRevert(IEscrow.NotEnoughFreeStake.selector);
        vm.prank(worker);
        escrow.withdrawStake(DEPOSIT, worker);
    }

    function test_everyWorkerOnATaskCanLockStake() public {
        (Terms memory first, Terms memory second) = _swarmOfTwo();
        vm.assertEq(escrow.account(first.worker).lockedStake, STAKE);
        vm.assertEq(escrow.account(second.worker).lockedStake, STAKE);
    }

    // Verification

    function test_nobodyCanReplaceTheCriteria() public {
        Terms memory terms = submitted();
        terms.specHash = keccak256("other criteria");
        _expectNotOpened(terms);
        dispute(terms, 0);
    }

    function test_nobodyCanShutOutTheWorkersDelivery() public {
        Terms memory terms = funded();
        terms.worker = stranger;
        _expectNotOpened(terms);
        submit(terms, 0);
    }

    function test_aWorkerCannotPassItsOwnWorkButCanReviseIt() public {
        Terms memory terms = submitted();
        vm.prank(worker);
        escrow.submit(terms, 0, keccak256("revision"));
        dispute(terms, 0);
        vm.assertEq(dealOf(terms).milestones[0].resultHash, keccak256("revision"));

        expectError(IEscrow.NotArbiter.selector, worker, arbiter);
        vm.prank(worker);
        escrow.rule(terms, 0, AMOUNT);
    }

    function test_anInventedDealBuildsNoRecord() public {
        Terms memory terms = newTerms(1);
        _expectNotOpened(terms);
        release(terms, 0);
    }

    /// @dev Two deals for one task, the second with `worker`.
    function _swarmOfTwo() private returns (Terms memory first, Terms memory second) {
        giveStake(stranger, STAKE);
        (first, second) = (newTerms(1), newTerms(1));
        (first.worker, first.specHash) = (stranger, second.specHash);
        Offer[] memory offers = new Offer[](2);
        (offers[0], offers[1]) = (signed(first), signed(second));
        open(offers);
    }

    function _expectNotOpened(Terms memory terms) private {
        vm.expectRevert(abi.encodeWithSelector(IEscrow.DealNotOpened.selector, escrow.dealId(terms)));
    }

    function _assertCanWithdrawDeposit() private {
        uint256 before = usdc.balanceOf(worker);
        vm.prank(worker);
        escrow.withdrawStake(DEPOSIT, worker);
        vm.assertEq(usdc.balanceOf(worker), before + DEPOSIT);
    }
}
