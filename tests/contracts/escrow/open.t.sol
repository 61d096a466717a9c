// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {DealView, Milestone, Offer, Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

contract OpenTest is EscrowFixture {
    function setUp() public override {
        super.setUp();
        vm.prank(requestor);
        usdc.approve(address(escrow), FUNDS);
    }

    function test_refusesAnEmptyBatch() public {
        vm.expectRevert(IEscrow.EmptyBatch.selector);
        _open(new Offer[](0));
    }

    function test_refusesToSpendSomeoneElsesAllowance() public {
        Offer[] memory offers = only(signed(newTerms(1)));
        expectError(IEscrow.NotRequestor.selector, worker, requestor);
        vm.prank(worker);
        escrow.open(offers);
    }

    function test_refusesAWorkerWhoCouldNeverBePaid() public {
        address[3] memory workers = [address(0), address(escrow), address(usdc)];
        for (uint256 i; i < workers.length; ++i) {
            Terms memory terms = newTerms(1);
            terms.worker = workers[i];
            expectError(IEscrow.UnpayableAddress.selector, workers[i]);
            _open(only(unsigned(terms)));
        }
    }

    function test_refusesOnePartyInTwoRoles() public {
        address[2][3] memory roles = [[requestor, arbiter], [worker, requestor], [worker, worker]];
        for (uint256 i; i < roles.length; ++i) {
            Terms memory terms = newTerms(1);
            (terms.worker, terms.arbiter) = (roles[i][0], roles[i][1]);
            vm.expectRevert(
                abi.encodeWithSelector(IEscrow.PartiesMustDiffer.selector, requestor, terms.worker, terms.arbiter)
            );
            _open(only(unsigned(terms)));
        }
    }

    function test_refusesWindowsOutOfRange() public {
        uint32[2] memory windows = [uint32(1 hours - 1), 30 days + 1];
        for (uint256 i; i < 4; ++i) {
            Terms memory terms = newTerms(1);
            uint32 window = windows[i % 2];
            if (i < 2) terms.reviewWindow = window;
            else terms.disputeWindow = window;
            vm.expectRevert(abi.encodeWithSelector(IEscrow.WindowOutOfRange.selector, window, 1 hours, 30 days));
            _open(only(unsigned(terms)));
        }
    }

    function test_refusesTooFewOrTooManyMilestones() public {
        expectError(IEscrow.MilestoneCountOutOfRange.selector, 0, 20);
        _open(only(unsigned(newTerms(0))));
        expectError(IEscrow.MilestoneCountOutOfRange.selector, 21, 20);
        _open(only(unsigned(newTerms(21))));
    }

    function test_refusesAMilestoneWithoutMoney() public {
        Terms memory terms = newTerms(2);
        terms.milestones[1].amount = 0;
        vm.expectRevert(IEscrow.ZeroAmount.selector);
        _open(only(unsigned(terms)));
    }

    function test_refusesAMilestoneWithoutTime() public {
        Terms memory terms = newTerms(2);
        terms.milestones[1].duration = 0;
        vm.expectRevert(IEscrow.ZeroDuration.selector);
        _open(only(unsigned(terms)));
    }

    function test_refusesTheSameDealTwiceInABatch() public {
        Offer[] memory offers = new Offer[](2);
        offers[0] = signed(newTerms(1));
        offers[1] = unsigned(offers[0].terms);
        _expectAlreadyOpened(offers[0].terms);
        _open(offers);
    }

    function test_refusesToReuseASignatureOnceTheDealIsOver() public {
        Offer memory offer = signed(newTerms(1));
        release(open(offer), 0);
        _expectAlreadyOpened(offer.terms);
        _open(only(offer));
    }

    function test_refusesAnOfferFromTheSecondItExpires() public {
        Offer memory offer = signed(newTerms(1));
        uint40 expiry = offer.terms.expiry;
        vm.warp(expiry);
        vm.expectRevert(
            abi.encodeWithSelector(IEscrow.OfferExpired.selector, escrow.dealId(offer.terms), expiry, expiry)
        );
        _open(only(offer));

        vm.warp(expiry - 1);
        _open(only(offer));
        vm.assertEq(dealOf(offer.terms).openedAt, expiry - 1);
    }

    function test_refusesAWholeSwarmIfOneWorkerLacksTheStake() public {
        Offer[] memory offers = new Offer[](2);
        offers[0] = signed(newTerms(1));
        offers[1] = signed(newTerms(1));
        vm.expectRevert(abi.encodeWithSelector(IEscrow.NotEnoughFreeStake.selector, worker, DEPOSIT - STAKE, STAKE));
        _open(offers);
    }

    function test_refusesADealThatTheRequestorCannotFund() public {
        Terms memory terms = newTerms(1);
        terms.milestones[0].amount = FUNDS + 1;
        expectMessage("ERC20: transfer amount exceeds allowance");
        _open(only(unsigned(terms)));
    }

    /// @dev The id is hashed from raw calldata, so a deal opened with stray bits could not be named again.
    function test_refusesStrayBitsInEveryField() public {
        bytes memory clean = abi.encodeCall(escrow.open, (only(unsigned(newTerms(1)))));
        uint256 specHashWord = 8;
        for (uint256 word; 4 + word * 32 < clean.length; ++word) {
            if (word == specHashWord) continue;
            bytes memory dirty = bytes.concat(clean);
            dirty[4 + word * 32 + 1] = 0x01;
            vm.prank(requestor);
            (bool opened,) = address(escrow).call(dirty);
            vm.assertFalse(opened);
        }
        vm.prank(requestor);
        (bool openedClean,) = address(escrow).call(clean);
        vm.assertTrue(openedClean);
    }

    function test_pullsTheTotalLocksTheStakeAndPublishesTheTerms() public {
        Terms memory terms = newTerms(3);
        terms.milestones[1] = Milestone({amount: 1, duration: 1});
        Offer[] memory offers = only(signed(terms));
        bytes32 id = escrow.dealId(terms);
        vm.expectEmit(address(escrow));
        emit IEscrow.Opened(id, requestor, worker, terms);
        _open(offers);

        assertBalances(FUNDS - 2 * AMOUNT - 1, 0);
        assertStake(DEPOSIT - STAKE, STAKE);
        DealView memory deal = dealOf(terms);
        vm.assertEq(deal.openedAt, START);
        vm.assertTrue(deal.workerSigned);
        vm.assertEq(deal.milestones.length, 3);
        assertStage(terms, 2, Stage.Funded);
    }

    function test_acceptsTheWidestTerms() public {
        Terms memory terms = newTerms(20);
        (terms.reviewWindow, terms.disputeWindow) = (1 hours, 30 days);
        for (uint256 i; i < 20; ++i) {
            terms.milestones[i] = Milestone({amount: type(uint96).max, duration: type(uint32).max});
        }
        mint(requestor, 20 * uint256(type(uint96).max));
        open(signed(terms));
        submit(terms, 19);
        decline(terms, 19);
        assertBalances(uint256(FUNDS) + type(uint96).max + STAKE, 0);
    }

    function test_anUnsignedDealIgnoresExpiryAndLocksNoStake() public {
        Terms memory terms = newTerms(1);
        vm.warp(terms.expiry + 1);
        _open(only(unsigned(terms)));
        vm.assertFalse(dealOf(terms).workerSigned);
        assertStake(DEPOSIT, 0);

        release(terms, 0);
        assertEndedCleanly(terms, Stage.Released, AMOUNT);
    }

    function test_aSwarmIsOneDealForEachWorker() public {
        Offer[] memory offers = new Offer[](2);
        offers[0] = signed(newTerms(1));
        Terms memory second = newTerms(2);
        (second.worker, second.stake) = (stranger, 0);
        offers[1] = signed(second);
        _open(offers);
        assertBalances(FUNDS - 3 * AMOUNT, 0);

        decline(second, 0);
        assertStage(offers[0].terms, 0, Stage.Funded);
        assertStake(DEPOSIT - STAKE, STAKE);
    }

    function _open(Offer[] memory offers) private {
        vm.prank(requestor);
        escrow.open(offers);
    }

    function _expectAlreadyOpened(Terms memory terms) private {
        vm.expectRevert(abi.encodeWithSelector(IEscrow.DealAlreadyOpened.selector, escrow.dealId(terms)));
    }
}
