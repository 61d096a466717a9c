// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Offer, Release, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "./support/EscrowFixture.sol";
import {vm} from "./support/Vm.sol";

/// @dev Each call is a transaction of its own, and the figures are what receipts would say. This is the steady state:
/// the escrow and the workers already hold USDC, stakes are deposited, and the requestor has used a permit before.
/// forge-config: default.isolate = true
contract GasTest is EscrowFixture {
    address[20] private _workers;
    uint256 private _gasUsed;

    function setUp() public override {
        super.setUp();
        for (uint256 i; i < _workers.length; ++i) {
            _workers[i] = person(abi.encode("worker", i));
            mint(_workers[i], USDC);
            giveStake(_workers[i], DEPOSIT);
        }
        release(funded(), 0);
    }

    function test_oneMilestone() public {
        Terms memory terms = _openDeals({count: 1, milestones: 1, stake: 0})[0].terms;
        _release(only(item(terms, 0)));
        _record("one milestone", _gasUsed, 185_000);
    }

    function test_threeMilestonesReleasedOneByOne() public {
        Terms memory terms = _openDeals({count: 1, milestones: 3, stake: 0})[0].terms;
        for (uint8 i; i < 3; ++i) {
            _release(only(item(terms, i)));
        }
        _record("three milestones, released one by one", _gasUsed, 330_000);
    }

    function test_threeStakedWorkersReleasedTogether() public {
        _releaseTogether(_openDeals({count: 3, milestones: 1, stake: STAKE}));
        _record("three staked workers, released together", _gasUsed, 400_000);
    }

    /// @dev Held by the snapshot alone: the two extra transactions take this over the target of the flow above.
    function test_threeStakedWorkersReleasedOneByOne() public {
        Offer[] memory offers = _openDeals({count: 3, milestones: 1, stake: STAKE});
        for (uint256 i; i < 3; ++i) {
            _release(only(item(offers[i].terms, 0)));
        }
        vm.snapshotValue("three staked workers, released one by one", _gasUsed);
    }

    function test_twentyTasksBatched() public {
        _releaseTogether(_openDeals({count: 20, milestones: 1, stake: 0}));
        _record("twenty tasks batched, each", _gasUsed / 20, 70_000);
    }

    function _openDeals(uint256 count, uint256 milestones, uint96 stake) private returns (Offer[] memory offers) {
        offers = new Offer[](count);
        for (uint256 i; i < count; ++i) {
            Terms memory terms = newTerms(milestones);
            terms.worker = _workers[i];
            terms.stake = stake;
            offers[i] = signed(terms);
        }
        open(offers);
        _countLastCall();
    }

    function _releaseTogether(Offer[] memory offers) private {
        Release[] memory items = new Release[](offers.length);
        for (uint256 i; i < offers.length; ++i) {
            items[i] = item(offers[i].terms, 0);
        }
        _release(items);
    }

    function _release(Release[] memory items) private {
        vm.prank(requestor);
        escrow.release(items);
        _countLastCall();
    }

    function _countLastCall() private {
        _gasUsed += vm.lastCallGas().gasTotalUsed;
    }

    function _record(string memory flow, uint256 gasUsed, uint256 target) private {
        vm.snapshotValue(flow, gasUsed);
        vm.assertLe(gasUsed, target, flow);
    }
}
