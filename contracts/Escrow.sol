// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {IERC20Permit} from "@openzeppelin/contracts/token/ERC20/extensions/IERC20Permit.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {LowLevelCall} from "@openzeppelin/contracts/utils/LowLevelCall.sol";
import {ReentrancyGuardTransient} from "@openzeppelin/contracts/utils/ReentrancyGuardTransient.sol";
import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {SignatureChecker} from "@openzeppelin/contracts/utils/cryptography/SignatureChecker.sol";
import {IEscrow} from "./interfaces/IEscrow.sol";
import {Deal, DealBits} from "./libraries/Deal.sol";
import {TermsHash} from "./libraries/TermsHash.sol";
import {AccountView, DealView, Milestone, MilestoneView, Offer, Permit, Release, Stage, Terms} from "./Types.sol";

/// @title The escrow of agent-swarm
/// @dev Terms are not stored. Each call brings them, and they are trusted because their hash names an opened deal.
contract Escrow is IEscrow, ReentrancyGuardTransient {
    using SafeERC20 for IERC20;
    using TermsHash for Terms;

    /// @dev Written only once a milestone is submitted on chain.
    struct Submission {
        bytes32 resultHash;
        uint40 since;
        uint96 ruled;
    }

    /// @dev `freeStake + lockedStake` fits in 96 bits, so moving stake between the two cannot overflow.
    struct Account {
        uint96 freeStake;
        uint96 lockedStake;
        uint32 misses;
        uint32 losses;
        uint256 credit;
    }

    uint256 private constant MIN_WINDOW = 1 hours;
    uint256 private constant MAX_WINDOW = 30 days;
    /// @dev Several times the cost of a USDC transfer. One that fails with this much was refused, not starved.
    uint256 private constant PAYOUT_GAS = 150_000;

    /// @inheritdoc IEscrow
    address public immutable token;

    mapping(bytes32 id => Deal) private _deals;
    mapping(bytes32 id => mapping(uint256 index => Submission)) private _submissions;
    mapping(address who => Account) private _accounts;

    constructor(address token_) {
        if (token_.code.length == 0) revert TokenHasNoCode(token_);
        token = token_;
    }

    /// @inheritdoc IEscrow
    function open(Offer[] calldata offers) external nonReentrant {
        _pull(_openAll(offers));
    }

    /// @inheritdoc IEscrow
    function openWithPermit(Offer[] calldata offers, Permit calldata permit) external nonReentrant {
        _pullWithPermit(_openAll(offers), permit);
    }

    /// @inheritdoc IEscrow
    function release(Release[] calldata items) external nonReentrant {
        if (items.length == 0) revert EmptyBatch();
        bytes32 domain = TermsHash.domainSeparator();
        for (uint256 i; i < items.length; ++i) {
            _release(items[i], domain);
        }
    }

    /// @inheritdoc IEscrow
    function submit(Terms calldata terms, uint8 index, bytes32 resultHash) external nonReentrant {
        _requireWorker(terms);
        if (resultHash == 0) revert ZeroResultHash();
        (bytes32 id, Stage stage) = _findUnsettled(terms, index);
        if (stage == Stage.Disputed) revert WrongStage(stage, Stage.Funded);
        _requireBeforeDeadline(id, terms, index);

        _submissions[id][index].resultHash = resultHash;
        _startWindow(id, index, Stage.Submitted);
        emit Submitted(id, index, resultHash);
    }

    /// @inheritdoc IEscrow
    function decline(Terms calldata terms, uint8 index) external nonReentrant {
        _requireWorker(terms);
        (bytes32 id, Stage stage) = _findUnsettled(terms, index);
        if (stage == Stage.Funded) {
            // Any later, and declining would dodge the miss.
            _requireBeforeDeadline(id, terms, index);
            _settle(id, terms, index, Stage.Declined, 0);
        } else {
            _settle(id, terms, index, Stage.Conceded, 0);
        }
    }

    /// @inheritdoc IEscrow
    function refund(Terms calldata terms, uint8 index) external nonReentrant {
        bytes32 id = _findAt(terms, index, Stage.Funded);
        uint256 deadline = _deadline(id, terms, index);
        if (_now() < deadline) revert DeadlineNotReached(deadline, _now());

        _settle(id, terms, index, Stage.Missed, 0);
    }

    /// @inheritdoc IEscrow
    function dispute(Terms calldata terms, uint8 index) external nonReentrant {
        _requireRequestor(terms);
        bytes32 id = _findAt(terms, index, Stage.Submitted);
        uint256 end = _windowEnd(id, index, terms.reviewWindow);
        if (_now() >= end) revert ReviewWindowClosed(end, _now());

        _startWindow(id, index, Stage.Disputed);
        emit Disputed(id, index);
        if (terms.arbiter == address(0)) _settle(id, terms, index, Stage.Lapsed, 0);
    }

    /// @inheritdoc IEscrow
    function claim(Terms calldata terms, uint8 index) external nonReentrant {
        bytes32 id = _findAt(terms, index, Stage.Submitted);
        uint256 end = _windowEnd(id, index, terms.reviewWindow);
        if (_now() < end) revert ReviewWindowStillOpen(end, _now());

        _settle(id, terms, index, Stage.Claimed, terms.milestones[index].amount);
    }

    /// @inheritdoc IEscrow
    function rule(Terms calldata terms, uint8 index, uint96 workerAmount) external nonReentrant {
        if (msg.sender != terms.arbiter) revert NotArbiter(msg.sender, terms.arbiter);
        bytes32 id = _findAt(terms, index, Stage.Disputed);
        uint256 end = _windowEnd(id, index, terms.disputeWindow);
        if (_now() >= end) revert DisputeWindowClosed(end, _now());
        uint96 amount = terms.milestones[index].amount;
        if (workerAmount > amount) revert RulingExceedsAmount(workerAmount, amount);

        _submissions[id][index].ruled = workerAmount;
        _settle(id, terms, index, Stage.Ruled, workerAmount);
    }

    /// @inheritdoc IEscrow
    function lapse(Terms calldata terms, uint8 index) external nonReentrant {
        bytes32 id = _findAt(terms, index, Stage.Disputed);
        uint256 end = _windowEnd(id, index, terms.disputeWindow);
        if (_now() < end) revert DisputeWindowStillOpen(end, _now());

        _settle(id, terms, index, Stage.Lapsed, 0);
    }

    /// @inheritdoc IEscrow
    function deposit(uint96 amount) external nonReentrant {
        _addStake(amount);
        _pull(amount);
    }

    /// @inheritdoc IEscrow
    function depositWithPermit(uint96 amount, Permit calldata permit) external nonReentrant {
        _addStake(amount);
        _pullWithPermit(amount, permit);
    }

    /// @inheritdoc IEscrow
    function withdrawStake(uint96 amount, address to) external nonReentrant {
        if (amount == 0) revert ZeroAmount();
        _requirePayable(to);

        _takeFreeStake(msg.sender, amount);
        emit StakeWithdrawn(msg.sender, to, amount);
        IERC20(token).safeTransfer(to, amount);
    }

    /// @inheritdoc IEscrow
    function withdrawCredit(address to) external nonReentrant {
        uint256 amount = _accounts[msg.sender].credit;
        if (amount == 0) revert NoCredit(msg.sender);
        _requirePayable(to);

        _accounts[msg.sender].credit = 0;
        emit CreditWithdrawn(msg.sender, to, amount);
        IERC20(token).safeTransfer(to, amount);
    }

    /// @inheritdoc IEscrow
    function dealId(Terms calldata terms) external view returns (bytes32) {
        return terms.digest(TermsHash.domainSeparator());
    }

    /// @inheritdoc IEscrow
    function deals(bytes32[] calldata ids)
        external
        view
        returns (DealView[] memory views, uint64 blockNumber, uint64 timestamp)
    {
        views = new DealView[](ids.length);
        for (uint256 i; i < ids.length; ++i) {
            views[i] = _view(ids[i]);
        }
        return (views, uint64(block.number), _now());
    }

    /// @inheritdoc IEscrow
    function account(address who) external view returns (AccountView memory) {
        Account storage held = _accounts[who];
        return AccountView({
            freeStake: held.freeStake,
            lockedStake: held.lockedStake,
            credit: held.credit,
            misses: held.misses,
            losses: held.losses
        });
    }

    // Opening

    function _openAll(Offer[] calldata offers) private returns (uint256 total) {
        if (offers.length == 0) revert EmptyBatch();
        bytes32 domain = TermsHash.domainSeparator();
        for (uint256 i; i < offers.length; ++i) {
            Offer calldata offer = offers[i];
            total += _open(offer.terms, offer.signature, domain);
        }
    }

    function _open(Terms calldata terms, bytes calldata signature, bytes32 domain) private returns (uint256 total) {
        _requireRequestor(terms);
        _checkParties(terms.worker, terms.arbiter);
        _checkWindow(terms.reviewWindow);
        _checkWindow(terms.disputeWindow);
        Milestone[] calldata milestones = terms.milestones;
        total = _checkedTotal(milestones);
        bytes32 id = terms.digest(domain);
        if (_deals[id].exists()) revert DealAlreadyOpened(id);

        bool signed = signature.length != 0;
        if (signed) _bindWorker(id, terms, signature);
        _deals[id] = DealBits.create(_now(), milestones.length, signed);
        emit Opened(id, msg.sender, terms.worker, terms);
    }

    function _checkParties(address worker, address arbiter) private view {
        _requirePayable(worker);
        if (worker == msg.sender || arbiter == msg.sender || arbiter == worker) {
            revert PartiesMustDiffer(msg.sender, worker, arbiter);
        }
    }

    function _checkWindow(uint256 window) private pure {
        if (window < MIN_WINDOW || window > MAX_WINDOW) revert WindowOutOfRange(window, MIN_WINDOW, MAX_WINDOW);
    }

    function _checkedTotal(Milestone[] calldata milestones) private pure returns (uint256 total) {
        if (milestones.length == 0 || milestones.length > DealBits.MAX_MILESTONES) {
            revert MilestoneCountOutOfRange(milestones.length, DealBits.MAX_MILESTONES);
        }
        for (uint256 i; i < milestones.length; ++i) {
            Milestone calldata milestone = milestones[i];
            uint256 amount = milestone.amount;
            if (amount == 0) revert ZeroAmount();
            if (milestone.duration == 0) revert ZeroDuration();
            total += amount;
        }
    }

    /// @dev Holds the worker to its offer: checks the signature and locks the stake.
    function _bindWorker(bytes32 id, Terms calldata terms, bytes calldata signature) private {
        if (_now() >= terms.expiry) revert OfferExpired(id, terms.expiry, _now());
        address worker = terms.worker;
        if (!_isSignedBy(worker, id, signature)) revert InvalidWorkerSignature(id, worker);

        uint96 stake = terms.stake;
        if (stake != 0) {
            _takeFreeStake(worker, stake);
            _accounts[worker].lockedStake += stake;
        }
    }

    /// @dev The key comes first, since an EIP-7702 account has code yet still signs with it. A failed recovery gives
    /// the zero address, which is never a worker. ERC-1271 is asked by static call, so it can change nothing.
    function _isSignedBy(address worker, bytes32 id, bytes calldata signature) private view returns (bool) {
        (address signer,,) = ECDSA.tryRecoverCalldata(id, signature);
        return signer == worker || SignatureChecker.isValidERC1271SignatureNowCalldata(worker, id, signature);
    }

    // Settling

    function _release(Release calldata item, bytes32 domain) private {
        Terms calldata terms = item.terms;
        uint8 index = item.index;
        _requireRequestor(terms);
        (bytes32 id, Stage stage) = _find(terms, index, domain);
        // Otherwise anyone could make a whole batch fail by claiming one of its milestones first.
        if (DealBits.isSettled(stage)) return;

        _close(id, terms, index, Stage.Released);
        emit Released(id, index, item.resultHash);
        _pay(terms.worker, terms.milestones[index].amount);
    }

    /// @dev Ends a milestone in any way but a release. The requestor gets all that the worker does not.
    function _settle(bytes32 id, Terms calldata terms, uint8 index, Stage outcome, uint96 workerAmount) private {
        uint256 requestorAmount = terms.milestones[index].amount - workerAmount;
        if (outcome == Stage.Missed || outcome == Stage.Conceded || (outcome == Stage.Ruled && workerAmount == 0)) {
            requestorAmount += _forfeit(id, terms, outcome);
        }
        _close(id, terms, index, outcome);
        emit Settled(id, index, outcome, workerAmount);
        _pay(terms.worker, workerAmount);
        _pay(terms.requestor, requestorAmount);
    }

    /// @dev Marks the worker and takes its stake, at most once a deal and only if it signed.
    function _forfeit(bytes32 id, Terms calldata terms, Stage outcome) private returns (uint96 stake) {
        Deal deal = _deals[id];
        if (!deal.canForfeit()) return 0;

        _deals[id] = deal.withForfeit();
        stake = terms.stake;
        Account storage worker = _accounts[terms.worker];
        worker.lockedStake -= stake;
        if (outcome == Stage.Missed) ++worker.misses;
        else ++worker.losses;
        emit Forfeited(id, terms.worker, stake);
    }

    /// @dev Records the outcome, and frees the stake with the last milestone.
    function _close(bytes32 id, Terms calldata terms, uint8 index, Stage outcome) private {
        Deal deal = _deals[id].withStage(index, outcome);
        _deals[id] = deal;
        uint96 stake = terms.stake;
        if (stake != 0 && deal.isFinished() && deal.canForfeit()) {
            Account storage worker = _accounts[terms.worker];
            worker.lockedStake -= stake;
            worker.freeStake += stake;
        }
    }

    function _startWindow(bytes32 id, uint8 index, Stage stage) private {
        _deals[id] = _deals[id].withStage(index, stage);
        _submissions[id][index].since = _now();
    }

    // Stake and tokens

    function _addStake(uint96 amount) private {
        if (amount == 0) revert ZeroAmount();
        Account storage worker = _accounts[msg.sender];
        uint256 total = uint256(worker.freeStake) + worker.lockedStake + amount;
        if (total > type(uint96).max) revert StakeTooLarge(total, type(uint96).max);

        worker.freeStake += amount;
        emit StakeDeposited(msg.sender, amount);
    }

    function _takeFreeStake(address worker, uint96 amount) private {
        uint96 free = _accounts[worker].freeStake;
        if (free < amount) revert NotEnoughFreeStake(worker, free, amount);
        _accounts[worker].freeStake = free - amount;
    }

    /// @dev Only ever the caller's money, so an allowance is of no use to anyone else.
    function _pull(uint256 amount) private {
        IERC20(token).safeTransferFrom(msg.sender, address(this), amount);
    }

    function _pullWithPermit(uint256 amount, Permit calldata permit) private {
        try IERC20Permit(token)
            .permit(msg.sender, address(this), amount, permit.deadline, permit.v, permit.r, permit.s) {}
        catch (bytes memory reason) {
            // Anyone can submit a permit first, which leaves the allowance in place.
            if (IERC20(token).allowance(msg.sender, address(this)) < amount) LowLevelCall.bubbleRevert(reason);
        }
        _pull(amount);
    }

    /// @dev A payout that the token refuses becomes a credit, so that it holds up nobody else.
    function _pay(address payee, uint256 amount) private {
        if (amount == 0) return;
        uint256 gasBefore = gasleft();
        if (IERC20(token).trySafeTransfer(payee, amount)) return;
        if (gasBefore < PAYOUT_GAS) revert NotEnoughGasForPayout(gasBefore, PAYOUT_GAS);

        _accounts[payee].credit += amount;
        emit Credited(payee, amount);
    }

    // Lookups and checks

    function _find(Terms calldata terms, uint8 index, bytes32 domain) private view returns (bytes32 id, Stage stage) {
        id = terms.digest(domain);
        Deal deal = _deals[id];
        uint8 count = deal.milestoneCount();
        if (count == 0) revert DealNotOpened(id);
        if (index >= count) revert NoSuchMilestone(index, count);
        stage = deal.stageOf(index);
    }

    function _findUnsettled(Terms calldata terms, uint8 index) private view returns (bytes32 id, Stage stage) {
        (id, stage) = _find(terms, index, TermsHash.domainSeparator());
        if (DealBits.isSettled(stage)) revert AlreadySettled(stage);
    }

    function _findAt(Terms calldata terms, uint8 index, Stage needed) private view returns (bytes32) {
        (bytes32 id, Stage stage) = _findUnsettled(terms, index);
        if (stage != needed) revert WrongStage(stage, needed);
        return id;
    }

    function _view(bytes32 id) private view returns (DealView memory) {
        Deal deal = _deals[id];
        MilestoneView[] memory milestones = new MilestoneView[](deal.milestoneCount());
        for (uint256 i; i < milestones.length; ++i) {
            Submission storage submission = _submissions[id][i];
            milestones[i] = MilestoneView({
                stage: deal.stageOf(i),
                since: submission.since,
                resultHash: submission.resultHash,
                ruled: submission.ruled
            });
        }
        return DealView({
            openedAt: deal.openedAt(),
            workerSigned: deal.workerSigned(),
            forfeited: deal.forfeited(),
            milestones: milestones
        });
    }

    function _deadline(bytes32 id, Terms calldata terms, uint8 index) private view returns (uint256) {
        return uint256(_deals[id].openedAt()) + terms.milestones[index].duration;
    }

    function _windowEnd(bytes32 id, uint8 index, uint256 window) private view returns (uint256) {
        return _submissions[id][index].since + window;
    }

    function _requireBeforeDeadline(bytes32 id, Terms calldata terms, uint8 index) private view {
        uint256 deadline = _deadline(id, terms, index);
        if (_now() >= deadline) revert DeadlinePassed(deadline, _now());
    }

    function _requireRequestor(Terms calldata terms) private view {
        if (msg.sender != terms.requestor) revert NotRequestor(msg.sender, terms.requestor);
    }

    function _requireWorker(Terms calldata terms) private view {
        if (msg.sender != terms.worker) revert NotWorker(msg.sender, terms.worker);
    }

    /// @dev Money sent or credited to any of these could never move again.
    function _requirePayable(address payee) private view {
        if (payee == address(0) || payee == address(this) || payee == token) revert UnpayableAddress(payee);
    }

    /// @dev Forty bits of seconds last until the year 36812.
    function _now() private view returns (uint40) {
        return uint40(block.timestamp);
    }
}
