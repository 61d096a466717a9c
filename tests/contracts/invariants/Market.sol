// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {AccountView, Milestone, Offer, Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {vm} from "../support/Vm.sol";

/// @dev The fuzzer's handler: three people who take every role, and a token that blocks and pauses. It keeps its own
/// books from the state table, tries each call whether or not the table allows it, and requires the same answer.
contract Market is EscrowFixture {
    struct Job {
        uint256 deal;
        uint8 index;
        uint96 amount;
        uint256 deadline;
        uint256 since;
        Stage stage;
    }

    struct Bond {
        bool atRisk;
        uint256 unsettled;
    }

    /// @dev `wealth` is tokens, credit and stake together: all that a person has outside of milestones.
    struct Books {
        uint256 wealth;
        uint256 lockedStake;
        uint256 misses;
        uint256 losses;
    }

    address[3] internal people;
    Job[] internal jobs;
    mapping(address => Books) internal books;
    bytes[] private _terms;
    Bond[] private _bonds;

    function setUp() public override {
        escrow = deployEscrow(address(usdc));
        people = [requestor, worker, arbiter];
        for (uint256 i; i < people.length; ++i) {
            mint(people[i], 100 * FUNDS);
            giveStake(people[i], 5 * STAKE);
            vm.prank(people[i]);
            usdc.approve(address(escrow), type(uint256).max);
            books[people[i]].wealth = 100 * FUNDS + 5 * STAKE;
        }
        for (uint256 i; i < 4; ++i) {
            tryOpen(i);
        }
    }

    function tryOpen(uint256 seed) public {
        Terms memory terms = _randomTerms(seed);
        bool sign = _pick(seed, "sign", 4) != 0;
        Offer[] memory offers = only(sign ? signed(terms) : unsigned(terms));
        bool allowed = _canMove(terms.requestor) && (!sign || terms.stake <= escrow.account(terms.worker).freeStake);
        if (!_attempt(terms.requestor, abi.encodeCall(escrow.open, (offers)), allowed)) return;

        books[terms.requestor].wealth -= total(offers);
        if (sign) books[terms.worker].lockedStake += terms.stake;
        for (uint8 i; i < terms.milestones.length; ++i) {
            Job storage job = jobs.push();
            (job.deal, job.index, job.amount) = (_terms.length, i, terms.milestones[i].amount);
            job.deadline = time() + terms.milestones[i].duration;
        }
        _terms.push(abi.encode(terms));
        _bonds.push(Bond({atRisk: sign, unsettled: terms.milestones.length}));
    }

    function tryRelease(uint256 seed) external {
        (Job storage job, Terms memory terms) = _job(seed, Stage(_pick(seed, "stage", 3)));
        _attempt(terms.requestor, abi.encodeCall(escrow.release, (only(item(terms, job.index)))), true);
        if (job.stage <= Stage.Disputed) _book(job, Stage.Released, job.amount);
    }

    function trySubmit(uint256 seed) external {
        (Job storage job, Terms memory terms) = _job(seed, Stage.Funded);
        bool allowed = job.stage <= Stage.Submitted && time() < job.deadline;
        if (_attempt(terms.worker, abi.encodeCall(escrow.submit, (terms, job.index, RESULT)), allowed)) {
            (job.stage, job.since) = (Stage.Submitted, time());
        }
    }

    function tryDecline(uint256 seed) external {
        (Job storage job, Terms memory terms) = _job(seed, Stage(_pick(seed, "stage", 3)));
        bool untouched = job.stage == Stage.Funded;
        bool allowed = untouched ? time() < job.deadline : job.stage <= Stage.Disputed;
        if (_attempt(terms.worker, abi.encodeCall(escrow.decline, (terms, job.index)), allowed)) {
            _book(job, untouched ? Stage.Declined : Stage.Conceded, 0);
        }
    }

    function tryRefund(uint256 seed) external {
        (Job storage job, Terms memory terms) = _job(seed, Stage.Funded);
        bool allowed = job.stage == Stage.Funded && time() >= job.deadline;
        if (_attempt(stranger, abi.encodeCall(escrow.refund, (terms, job.index)), allowed)) {
            _book(job, Stage.Missed, 0);
        }
    }

    function tryDispute(uint256 seed) external {
        (Job storage job, Terms memory terms) = _job(seed, Stage.Submitted);
        bool allowed = job.stage == Stage.Submitted && time() < job.since + terms.reviewWindow;
        if (!_attempt(terms.requestor, abi.encodeCall(escrow.dispute, (terms, job.index)), allowed)) return;
        (job.stage, job.since) = (Stage.Disputed, time());
        if (terms.arbiter == address(0)) _book(job, Stage.Lapsed, 0);
    }

    function tryClaim(uint256 seed) external {
        (Job storage job, Terms memory terms) = _job(seed, Stage.Submitted);
        bool allowed = job.stage == Stage.Submitted && time() >= job.since + terms.reviewWindow;
        if (_attempt(stranger, abi.encodeCall(escrow.claim, (terms, job.index)), allowed)) {
            _book(job, Stage.Claimed, job.amount);
        }
    }

    function tryRule(uint256 seed) external {
        (Job storage job, Terms memory terms) = _job(seed, Stage.Disputed);
        uint96 share = [0, job.amount / 3, job.amount, job.amount + 1][_pick(seed, "share", 4)];
        bool allowed = job.stage == Stage.Disputed && time() < job.since + terms.disputeWindow && share <= job.amount;
        if (_attempt(terms.arbiter, abi.encodeCall(escrow.rule, (terms, job.index, share)), allowed)) {
            _book(job, Stage.Ruled, share);
        }
    }

    function tryLapse(uint256 seed) external {
        (Job storage job, Terms memory terms) = _job(seed, Stage.Disputed);
        bool allowed = job.stage == Stage.Disputed && time() >= job.since + terms.disputeWindow;
        if (_attempt(stranger, abi.encodeCall(escrow.lapse, (terms, job.index)), allowed)) _book(job, Stage.Lapsed, 0);
    }

    function tryStakeOrCredit(uint256 seed) external {
        address who = people[_pick(seed, "who", 3)];
        uint96 amount = _pick(seed, "amount", 3 * STAKE);
        AccountView memory held = escrow.account(who);
        uint256 call = _pick(seed, "call", 3);
        if (call == 0) {
            _attempt(who, abi.encodeCall(escrow.deposit, (amount)), _canMove(who) && amount != 0);
        } else if (call == 1) {
            bool allowed = _canMove(who) && amount != 0 && amount <= held.freeStake;
            _attempt(who, abi.encodeCall(escrow.withdrawStake, (amount, who)), allowed);
        } else {
            _attempt(who, abi.encodeCall(escrow.withdrawCredit, (who)), _canMove(who) && held.credit != 0);
        }
    }

    /// @dev Whole hours, like every window here, so that calls often fall on the very second that one ends.
    function passTime(uint256 seed) external {
        vm.warp(time() + (1 + _pick(seed, "hours", 2)) * 1 hours);
    }

    function changeToken(uint256 seed) external {
        setPaused(_pick(seed, "pause", 8) == 0);
        for (uint256 i; i < people.length; ++i) {
            setBlocked(people[i], _pick(seed, "block", 6) == i);
        }
    }

    function termsOf(Job storage job) internal view returns (Terms memory) {
        return abi.decode(_terms[job.deal], (Terms));
    }

    function _book(Job storage job, Stage outcome, uint256 workerAmount) private {
        Terms memory terms = termsOf(job);
        Books storage ofWorker = books[terms.worker];
        job.stage = outcome;
        ofWorker.wealth += workerAmount;
        books[terms.requestor].wealth += job.amount - workerAmount;

        Bond storage bond = _bonds[job.deal];
        bool miss = outcome == Stage.Missed;
        bool loss = outcome == Stage.Conceded || (outcome == Stage.Ruled && workerAmount == 0);
        --bond.unsettled;
        if (!bond.atRisk || !(miss || loss || bond.unsettled == 0)) return;
        bond.atRisk = false;
        ofWorker.lockedStake -= terms.stake;
        if (miss) ++ofWorker.misses;
        if (loss) ++ofWorker.losses;
        if (miss || loss) {
            ofWorker.wealth -= terms.stake;
            books[terms.requestor].wealth += terms.stake;
        }
    }

    function _attempt(address caller, bytes memory call, bool allowed) private returns (bool done) {
        vm.prank(caller);
        (done,) = address(escrow).call(call);
        vm.assertTrue(done == allowed, allowed ? "refused what the table allows" : "did what the table forbids");
    }

    /// @dev Mostly a milestone at the stage where the call can work, and sometimes any at all.
    function _job(uint256 seed, Stage wanted) private view returns (Job storage job, Terms memory) {
        uint256 first = _pick(seed, "job", jobs.length);
        job = jobs[first];
        if (_pick(seed, "any", 4) != 0) {
            for (uint256 i = 1; i < jobs.length && job.stage != wanted; ++i) {
                job = jobs[(first + i) % jobs.length];
            }
        }
        return (job, termsOf(job));
    }

    function _randomTerms(uint256 seed) private returns (Terms memory terms) {
        terms = newTerms(1 + _pick(seed, "count", 4));
        uint256 first = _pick(seed, "requestor", 3);
        uint256 step = 1 + _pick(seed, "worker", 2);
        terms.requestor = people[first];
        terms.worker = people[(first + step) % 3];
        terms.arbiter = _pick(seed, "arbiter", 4) == 0 ? address(0) : people[(first + 2 * step) % 3];
        terms.stake = STAKE * _pick(seed, "stake", 3);
        terms.reviewWindow = 2 hours;
        terms.disputeWindow = 1 hours;
        for (uint32 i; i < terms.milestones.length; ++i) {
            terms.milestones[i] =
                Milestone({amount: 1 + i + _pick(seed, "amount", AMOUNT), duration: (2 + i) * 2 hours});
        }
    }

    function _canMove(address who) private view returns (bool) {
        return !usdc.paused() && !usdc.isBlacklisted(who);
    }

    function _pick(uint256 seed, string memory what, uint256 choices) private pure returns (uint96) {
        return SafeCast.toUint96(uint256(keccak256(abi.encode(seed, what))) % choices);
    }
}
