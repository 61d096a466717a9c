// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity ^0.8.28;

import {Holder, Token} from "./Token.sol";

/// Stands in for TaskEscrowV3.
contract TaskEscrow is Holder {
    enum Stage {
        Active,
        Released,
        Disputed,
        Refunded
    }

    struct Task {
        address requestor;
        address worker;
        uint256 total;
        uint256 count;
        uint256 released;
        bool exists;
    }

    struct Step {
        uint256 amount;
        uint256 deadline;
        Stage stage;
        uint256 disputedAt;
    }

    mapping(bytes32 => Task) public getEscrow;
    mapping(bytes32 => Step[]) public getMilestone;

    constructor(Token token) Holder(token) {}

    function createMilestoneEscrow(bytes32 id, address worker, uint256[] memory amounts, uint256[] memory deadlines)
        external
    {
        require(!getEscrow[id].exists, "the id is taken");
        uint256 total;
        for (uint256 i; i < amounts.length; i++) {
            require(deadlines[i] > block.timestamp && (i == 0 || deadlines[i] >= deadlines[i - 1]), "bad deadline");
            getMilestone[id].push(Step(amounts[i], deadlines[i], Stage.Active, 0));
            total += amounts[i];
        }
        getEscrow[id] = Task(msg.sender, worker, total, amounts.length, 0, true);
        take(total);
    }

    function releaseMilestone(bytes32 id, uint256 index) external {
        getEscrow[id].released++;
        settle(id, index, Stage.Active, Stage.Released);
    }

    function refundMilestone(bytes32 id, uint256 index) external {
        require(block.timestamp >= getMilestone[id][index].deadline, "too early");
        settle(id, index, Stage.Active, Stage.Refunded);
    }

    function claimMilestoneTimeout(bytes32 id, uint256 index) external {
        require(block.timestamp >= getMilestone[id][index].disputedAt + disputeTimeout, "too early");
        settle(id, index, Stage.Disputed, Stage.Refunded);
    }

    function disputeMilestone(bytes32 id, uint256 index) external {
        require(msg.sender == getEscrow[id].requestor || msg.sender == getEscrow[id].worker, "a stranger");
        Step storage step = getMilestone[id][index];
        require(step.stage == Stage.Active, "wrong stage");
        (step.stage, step.disputedAt) = (Stage.Disputed, block.timestamp);
    }

    function settle(bytes32 id, uint256 index, Stage from, Stage to) private {
        Step storage step = getMilestone[id][index];
        require(msg.sender == getEscrow[id].requestor, "only the requestor");
        require(step.stage == from, "wrong stage");
        step.stage = to;
        give(to == Stage.Released ? getEscrow[id].worker : msg.sender, step.amount);
    }
}
