// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity ^0.8.28;

import {Holder, Token} from "./Token.sol";

/// Stands in for SwarmEscrow. Task statuses: bidding, active, completed, cancelled. Milestone statuses: unassigned,
/// active, released, disputed, refunded.
contract Swarm is Holder {
    struct Task {
        address requestor;
        uint256 budget;
        uint256 count;
        uint256 released;
        uint256 bidDeadline;
        uint256 bond;
        uint8 status;
        address coordinator;
        bool exists;
    }

    struct Bid {
        address worker;
        uint256 price;
        bool bonded;
        bool accepted;
        bool refunded;
    }

    struct Step {
        address worker;
        uint256 amount;
        uint256 deadline;
        uint8 status;
        uint256 disputedAt;
    }

    mapping(bytes32 => Task) private tasks;
    mapping(bytes32 => Bid[]) public getBid;
    mapping(bytes32 => mapping(uint256 => Step)) public getMilestone;

    constructor(Token token) Holder(token) {}

    modifier byRequestor(bytes32 id, uint8 status) {
        require(msg.sender == tasks[id].requestor && tasks[id].status == status, "not yours to do now");
        _;
    }

    function getTask(bytes32 id) external view returns (Task memory) {
        return tasks[id];
    }

    function getBidCount(bytes32 id) external view returns (uint256) {
        return getBid[id].length;
    }

    function createTask(bytes32 id, uint256 budget, uint256 count, uint256 bidDeadline, uint256 bond) external {
        tasks[id] = Task(msg.sender, budget, count, 0, bidDeadline, bond, 0, address(0), true);
    }

    function placeBid(bytes32 id, uint256 price) external {
        getBid[id].push(Bid(msg.sender, price, tasks[id].bond > 0, false, false));
        take(tasks[id].bond);
    }

    function fundAndAssign(bytes32 id, address[] memory workers, uint256[] memory amounts, uint256[] memory deadlines)
        external
        byRequestor(id, 0)
    {
        tasks[id].status = 1;
        for (uint256 i; i < workers.length; i++) {
            getMilestone[id][i] = Step(workers[i], amounts[i], deadlines[i], 1, 0);
            take(amounts[i]);
        }
    }

    function cancelTask(bytes32 id) external byRequestor(id, 0) {
        tasks[id].status = 3;
        for (uint256 i; i < getBid[id].length; i++) {
            refundBond(id, getBid[id][i].worker);
        }
    }

    function refundBond(bytes32 id, address worker) public {
        require(tasks[id].status != 0, "bidding goes on");
        for (uint256 i; i < getBid[id].length; i++) {
            Bid storage bid = getBid[id][i];
            if (bid.worker == worker && !bid.refunded) {
                bid.refunded = true;
                return give(worker, tasks[id].bond);
            }
        }
        revert("no bond is held");
    }

    function releaseMilestone(bytes32 id, uint256 index) external byRequestor(id, 1) {
        Step storage step = advance(id, index, 1, 2);
        give(step.worker, step.amount);
    }

    function disputeMilestone(bytes32 id, uint256 index) external {
        advance(id, index, 1, 3).disputedAt = block.timestamp;
    }

    function claimMilestoneTimeout(bytes32 id, uint256 index) external byRequestor(id, 1) {
        Step storage step = advance(id, index, 3, 4);
        require(block.timestamp >= step.disputedAt + disputeTimeout, "too early");
        give(msg.sender, step.amount);
    }

    function advance(bytes32 id, uint256 index, uint8 from, uint8 to) private returns (Step storage step) {
        step = getMilestone[id][index];
        require(step.status == from, "wrong stage");
        step.status = to;
    }
}

/// Stands in for WorkerStake.
contract Stakes is Holder {
    struct Stake {
        uint256 deposited;
        uint256 available;
        uint256 locked;
        uint256 slashed;
        uint256 requestedAt;
    }

    mapping(address => Stake) public getStake;

    constructor(Token token) Holder(token) {}

    function deposit(uint256 amount) external {
        getStake[msg.sender].deposited += amount;
        getStake[msg.sender].available += amount;
        take(amount);
    }

    function withdraw(uint256 amount) external {
        getStake[msg.sender].deposited -= amount;
        getStake[msg.sender].available -= amount;
        give(msg.sender, amount);
    }

    function lockForTask(bytes32, address worker, uint256 amount) external {
        getStake[worker].available -= amount;
        getStake[worker].locked += amount;
    }

    function requestEmergencyWithdraw() external {
        getStake[msg.sender].requestedAt = block.timestamp;
    }

    function executeEmergencyWithdraw() external {
        Stake memory stake = getStake[msg.sender];
        require(stake.requestedAt > 0 && block.timestamp >= stake.requestedAt + 30 days, "too early");
        delete getStake[msg.sender];
        give(msg.sender, stake.deposited);
    }
}

/// Stands in for VerificationRegistryV2.
contract Verifications {
    struct Entry {
        bytes32 deliverable;
        bytes32 criteria;
        bytes32 verification;
        address worker;
        address verifier;
        uint256 submittedAt;
        uint256 verifiedAt;
        bool verified;
        bool passed;
    }

    struct Counts {
        uint256 submissions;
        uint256 verified;
        uint256 passed;
    }

    mapping(bytes32 => Entry) private entries;
    mapping(address => Counts) public getWorkerStats;

    function getDeliverable(bytes32 id) external view returns (Entry memory) {
        return entries[id];
    }

    function submitDeliverable(bytes32 id, bytes32 hash) external {
        (entries[id].deliverable, entries[id].worker) = (hash, msg.sender);
        getWorkerStats[msg.sender].submissions++;
    }
}
