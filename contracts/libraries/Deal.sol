// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Stage} from "../Types.sol";

/// @notice All that is stored of a deal on the usual path. It fills one slot, which is never cleared, so that a
/// signature opens one deal only.
/// @param unsettled How many milestones still hold money.
/// @param stages Four bits for each milestone, the first one lowest. All zero means all `Funded`.
struct Deal {
    uint40 openedAt;
    bool workerSigned;
    bool forfeited;
    uint8 milestoneCount;
    uint8 unsettled;
    uint80 stages;
}

using {stageOf, setStage} for Deal global;

uint256 constant MAX_MILESTONES = 20;
uint8 constant STAGE_BITS = 4;
uint80 constant STAGE_MASK = 0xf;

function stageOf(Deal storage deal, uint8 index) view returns (Stage) {
    return Stage((deal.stages >> (index * STAGE_BITS)) & STAGE_MASK);
}

function setStage(Deal storage deal, uint8 index, Stage stage) {
    uint8 shift = index * STAGE_BITS;
    deal.stages = (deal.stages & ~(STAGE_MASK << shift)) | (uint80(stage) << shift);
}

function isSettled(Stage stage) pure returns (bool) {
    return stage >= Stage.Released;
}
