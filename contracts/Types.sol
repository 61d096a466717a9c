// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

/// @notice One payment of a deal.
/// @param amount In the token's smallest unit; above zero.
/// @param duration Seconds allowed from funding; above zero.
struct Milestone {
    uint96 amount;
    uint32 duration;
}

/// @notice What the parties agree on. Its EIP-712 digest is the deal's id, and a worker's signature on it is a bid.
/// @param arbiter Rules on disputes; zero for none.
/// @param specHash Commits to the task, its brief and its acceptance criteria.
/// @param stake Locked from the worker's deposit when a signed deal opens.
/// @param reviewWindow Seconds that the requestor has to dispute a submission.
/// @param disputeWindow Seconds that the arbiter has to rule.
/// @param expiry When the worker's signature stops being good. It does not bind an unsigned deal.
/// @param salt Tells apart deals that are otherwise the same.
struct Terms {
    address requestor;
    address worker;
    address arbiter;
    bytes32 specHash;
    Milestone[] milestones;
    uint96 stake;
    uint32 reviewWindow;
    uint32 disputeWindow;
    uint40 expiry;
    uint64 salt;
}

/// @notice Terms with the worker's signature, which is empty for an unsigned deal.
struct Offer {
    Terms terms;
    bytes signature;
}

/// @notice The caller's EIP-2612 permit to the escrow, for exactly the total that the call pulls.
struct Permit {
    uint256 deadline;
    uint8 v;
    bytes32 r;
    bytes32 s;
}

/// @notice A milestone to pay, with the hash of the accepted result (zero for none).
struct Release {
    Terms terms;
    uint8 index;
    bytes32 resultHash;
}

/// @notice Where a milestone stands. Every stage from `Released` on is final.
enum Stage {
    Funded,
    Submitted,
    Disputed,
    // The requestor paid.
    Released,
    // The review window ran out, which pays the worker.
    Claimed,
    // The worker stepped back before submitting.
    Declined,
    // The deadline passed with nothing submitted.
    Missed,
    // The arbiter divided the amount.
    Ruled,
    // The worker stepped back after submitting.
    Conceded,
    // Nobody ruled on the dispute, which refunds the requestor.
    Lapsed
}

/// @notice The state of one milestone.
/// @param since When the latest review or dispute window started; zero if none did.
/// @param resultHash The last one submitted; zero if none was.
/// @param ruled The worker's amount, when the stage is `Ruled`.
struct MilestoneView {
    Stage stage;
    uint40 since;
    bytes32 resultHash;
    uint96 ruled;
}

/// @notice The state of one deal. One that never opened has `openedAt` zero and no milestones.
/// @param forfeited The worker of a signed deal missed or lost a milestone: it was marked, and any stake is gone.
struct DealView {
    uint40 openedAt;
    bool workerSigned;
    bool forfeited;
    MilestoneView[] milestones;
}

/// @notice What the escrow holds for an address outside of milestones, and its record as a worker.
/// @param credit Payouts that the token refused.
/// @param misses Signed deals forfeited by a missed deadline.
/// @param losses Signed deals forfeited by a concession or a ruling of zero.
struct AccountView {
    uint96 freeStake;
    uint96 lockedStake;
    uint256 credit;
    uint32 misses;
    uint32 losses;
}
