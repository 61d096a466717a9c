// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {AccountView, DealView, Offer, Permit, Release, Stage, Terms} from "../Types.sol";

/// @title Holds a requestor's money until a worker's milestones settle
/// @notice It has no owner, pause, upgrade or fee. A window is open while `block.timestamp` is before its end.
/// @dev For safety, the token must move exactly the amount asked or fail, and balances must change in no other way.
/// For liveness, it must at some time let the escrow send to an address that the payee chooses.
interface IEscrow {
    /// @notice A deal was funded. Every later call on it needs these terms.
    event Opened(bytes32 indexed id, address indexed requestor, address indexed worker, Terms terms);
    /// @notice The worker committed to a result, and the review window started.
    event Submitted(bytes32 indexed id, uint8 index, bytes32 resultHash);
    /// @notice The requestor objected to the submitted result.
    event Disputed(bytes32 indexed id, uint8 index);
    /// @notice The requestor paid the worker, for the result with this hash (zero for none).
    event Released(bytes32 indexed id, uint8 index, bytes32 resultHash);
    /// @notice A milestone ended in any way but a release. What the worker did not get went to the requestor.
    event Settled(bytes32 indexed id, uint8 index, Stage outcome, uint96 workerAmount);
    /// @notice The worker was marked with a miss or a loss, and its stake, if any, went to the requestor.
    event Forfeited(bytes32 indexed id, address indexed worker, uint96 stake);
    /// @notice The token refused a payout, which now waits for `withdrawCredit`.
    event Credited(address indexed payee, uint256 amount);
    /// @notice Free stake was added.
    event StakeDeposited(address indexed worker, uint96 amount);
    /// @notice Free stake was taken out.
    event StakeWithdrawn(address indexed worker, address to, uint96 amount);
    /// @notice A credit was taken out.
    event CreditWithdrawn(address indexed payee, address to, uint256 amount);

    error TokenHasNoCode(address token);
    error EmptyBatch();
    error ZeroAmount();
    error ZeroDuration();
    error ZeroResultHash();
    error UnpayableAddress(address payee);
    error PartiesMustDiffer(address requestor, address worker, address arbiter);
    error MilestoneCountOutOfRange(uint256 count, uint256 max);
    error WindowOutOfRange(uint256 window, uint256 min, uint256 max);
    error DealAlreadyOpened(bytes32 id);
    error OfferExpired(bytes32 id, uint256 expiry, uint256 currentTime);
    error InvalidWorkerSignature(bytes32 id, address worker);
    error NotEnoughFreeStake(address worker, uint256 free, uint256 needed);
    error StakeTooLarge(uint256 total, uint256 max);
    error NoCredit(address payee);
    error NotRequestor(address caller, address requestor);
    error NotWorker(address caller, address worker);
    error NotArbiter(address caller, address arbiter);
    error DealNotOpened(bytes32 id);
    error NoSuchMilestone(uint256 index, uint256 count);
    error WrongStage(Stage actual, Stage needed);
    error AlreadySettled(Stage outcome);
    error DeadlinePassed(uint256 deadline, uint256 currentTime);
    error DeadlineNotReached(uint256 deadline, uint256 currentTime);
    error ReviewWindowClosed(uint256 closedAt, uint256 currentTime);
    error ReviewWindowStillOpen(uint256 closesAt, uint256 currentTime);
    error DisputeWindowClosed(uint256 closedAt, uint256 currentTime);
    error DisputeWindowStillOpen(uint256 closesAt, uint256 currentTime);
    error RulingExceedsAmount(uint256 workerAmount, uint256 amount);
    error NotEnoughGasForPayout(uint256 gasLeft, uint256 needed);

    /// @notice Opens the caller's deals, all or none, and pulls their total under an existing allowance.
    /// @dev A signature is good if it is the worker's ECDSA signature or, failing that, ERC-1271 accepts it.
    function open(Offer[] calldata offers) external;

    /// @notice Like `open`, with a permit for the total. It does no harm if someone else submitted the permit first.
    function openWithPermit(Offer[] calldata offers, Permit calldata permit) external;

    /// @notice The requestor pays milestones at any unsettled stage. Those already settled are skipped.
    function release(Release[] calldata items) external;

    /// @notice The worker commits to a result before the deadline. The review window starts, or starts again.
    function submit(Terms calldata terms, uint8 index, bytes32 resultHash) external;

    /// @notice The worker refunds the requestor: freely before the deadline if it submitted nothing, else as a loss.
    function decline(Terms calldata terms, uint8 index) external;

    /// @notice Anyone refunds the requestor once the deadline has passed with nothing submitted. This is a miss.
    function refund(Terms calldata terms, uint8 index) external;

    /// @notice The requestor objects within the review window. With no arbiter, the dispute lapses at once.
    function dispute(Terms calldata terms, uint8 index) external;

    /// @notice Anyone pays the worker once the review window is over.
    function claim(Terms calldata terms, uint8 index) external;

    /// @notice The arbiter divides the amount within the dispute window. Zero for the worker is a loss.
    function rule(Terms calldata terms, uint8 index, uint96 workerAmount) external;

    /// @notice Anyone refunds the requestor once the dispute window is over. The worker is not marked.
    function lapse(Terms calldata terms, uint8 index) external;

    /// @notice Adds to the caller's free stake, under an existing allowance.
    function deposit(uint96 amount) external;

    /// @notice Like `deposit`, with a permit for the amount.
    function depositWithPermit(uint96 amount, Permit calldata permit) external;

    /// @notice Sends some of the caller's free stake to `to`.
    function withdrawStake(uint96 amount, address to) external;

    /// @notice Sends all of the caller's credit to `to`.
    function withdrawCredit(address to) external;

    /// @notice The token in which every amount is counted.
    function token() external view returns (address);

    /// @notice The EIP-712 digest of the terms, in the domain "AgentSwarmEscrow", version "1".
    function dealId(Terms calldata terms) external view returns (bytes32);

    /// @notice The state of each deal, with the block that it was read at.
    function deals(bytes32[] calldata ids)
        external
        view
        returns (DealView[] memory views, uint64 blockNumber, uint64 timestamp);

    /// @notice An address's stake, credit and record.
    function account(address who) external view returns (AccountView memory);
}
