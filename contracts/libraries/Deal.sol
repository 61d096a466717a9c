// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Stage} from "../Types.sol";

/// @notice All that is stored of a deal on the usual path. It is zero until the deal opens and never again, so that a
/// signature opens one deal only.
/// @dev A word rather than a struct, because the compiler reads and writes a struct's slot once for each field.
///
///     bits    0-79   the stage of each milestone, four bits each; all zero means all `Funded`
///            80-119  when it opened
///           120-127  how many milestones it has
///           128-135  how many of them are settled
///           136      the worker signed
///           137      the worker forfeited
type Deal is uint256;

using DealBits for Deal global;

/// @title Reads and builds `Deal` words
library DealBits {
    uint256 internal constant MAX_MILESTONES = 20;

    uint256 private constant STAGE_WIDTH = 4;
    uint256 private constant STAGE_MASK = 0xf;
    uint256 private constant OPENED_AT = 80;
    uint256 private constant COUNT = 120;
    uint256 private constant SETTLED = 128;
    uint256 private constant ONE_SETTLED = 2 ** SETTLED;
    uint256 private constant SIGNED_FLAG = 2 ** 136;
    uint256 private constant FORFEITED_FLAG = 2 ** 137;

    /// @dev `count` must be from 1 to `MAX_MILESTONES`.
    function create(uint40 time, uint256 count, bool signed) internal pure returns (Deal) {
        return Deal.wrap((uint256(time) << OPENED_AT) | (count << COUNT) | (signed ? SIGNED_FLAG : 0));
    }

    /// @dev `index` must be that of an unsettled milestone.
    function withStage(Deal deal, uint256 index, Stage stage) internal pure returns (Deal) {
        // With at most 20 milestones, neither the shift nor the count can overflow.
        unchecked {
            uint256 shift = index * STAGE_WIDTH;
            uint256 bits = (Deal.unwrap(deal) & ~(STAGE_MASK << shift)) | (uint256(stage) << shift);
            return Deal.wrap(isSettled(stage) ? bits + ONE_SETTLED : bits);
        }
    }

    function withForfeit(Deal deal) internal pure returns (Deal) {
        return Deal.wrap(Deal.unwrap(deal) | FORFEITED_FLAG);
    }

    function stageOf(Deal deal, uint256 index) internal pure returns (Stage) {
        return Stage((Deal.unwrap(deal) >> (index * STAGE_WIDTH)) & STAGE_MASK);
    }

    function exists(Deal deal) internal pure returns (bool) {
        return Deal.unwrap(deal) != 0;
    }

    // Each of these casts is meant to cut off the fields above its own.
    // forge-lint: disable-start(unsafe-typecast)
    function openedAt(Deal deal) internal pure returns (uint40) {
        return uint40(Deal.unwrap(deal) >> OPENED_AT);
    }

    function milestoneCount(Deal deal) internal pure returns (uint8) {
        return uint8(Deal.unwrap(deal) >> COUNT);
    }

    function isFinished(Deal deal) internal pure returns (bool) {
        return uint8(Deal.unwrap(deal) >> SETTLED) == milestoneCount(deal);
    }

    // forge-lint: disable-end(unsafe-typecast)

    function workerSigned(Deal deal) internal pure returns (bool) {
        return Deal.unwrap(deal) & SIGNED_FLAG != 0;
    }

    function forfeited(Deal deal) internal pure returns (bool) {
        return Deal.unwrap(deal) & FORFEITED_FLAG != 0;
    }

    /// @dev Whether the worker's record, and its stake if any, still ride on the deal.
    function canForfeit(Deal deal) internal pure returns (bool) {
        return workerSigned(deal) && !forfeited(deal);
    }

    function isSettled(Stage stage) internal pure returns (bool) {
        return stage >= Stage.Released;
    }
}
