// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {AccountView, Stage, Terms} from "contracts/Types.sol";
import {vm} from "../support/Vm.sol";
import {Market} from "./Market.sol";

contract EscrowInvariantsTest is Market {
    struct Target {
        address handler;
        bytes4[] selectors;
    }

    function targetContracts() external view returns (address[] memory targets) {
        targets = new address[](1);
        targets[0] = address(this);
    }

    /// @dev Calls that lead deeper into a deal are listed twice, so that runs reach disputes and rulings.
    function targetSelectors() external view returns (Target[] memory targets) {
        bytes4[16] memory calls = [
            this.tryOpen.selector,
            this.tryOpen.selector,
            this.trySubmit.selector,
            this.trySubmit.selector,
            this.tryDispute.selector,
            this.tryDispute.selector,
            this.passTime.selector,
            this.passTime.selector,
            this.tryRelease.selector,
            this.tryDecline.selector,
            this.tryRefund.selector,
            this.tryClaim.selector,
            this.tryRule.selector,
            this.tryLapse.selector,
            this.tryStakeOrCredit.selector,
            this.changeToken.selector
        ];
        targets = new Target[](1);
        targets[0] = Target({handler: address(this), selectors: new bytes4[](calls.length)});
        for (uint256 i; i < calls.length; ++i) {
            targets[0].selectors[i] = calls[i];
        }
    }

    function invariant_holdsExactlyWhatItOwes() public view {
        uint256 owed;
        for (uint256 i; i < jobs.length; ++i) {
            if (jobs[i].stage <= Stage.Disputed) owed += jobs[i].amount;
        }
        for (uint256 i; i < people.length; ++i) {
            owed += _heldFor(people[i]);
        }
        vm.assertEq(usdc.balanceOf(address(escrow)), owed);
    }

    /// @dev The books take in each milestone once, so a second payout, or one to the wrong party, shows here.
    function invariant_eachMilestonePaysOnceAsTheTableSays() public view {
        for (uint256 i; i < people.length; ++i) {
            address who = people[i];
            AccountView memory held = escrow.account(who);
            vm.assertEq(usdc.balanceOf(who) + _heldFor(who), books[who].wealth, "wealth");
            vm.assertEq(held.lockedStake, books[who].lockedStake, "locked stake");
            vm.assertEq(held.misses, books[who].misses, "misses");
            vm.assertEq(held.losses, books[who].losses, "losses");
        }
    }

    /// @dev From wherever a run ended, with any one party gone and the blocklist as it is, the others get everything
    /// out. All that stays is the absent party's own free stake and credit, and with those the balance is zero.
    function afterInvariant() public {
        for (uint256 gone; gone < people.length; ++gone) {
            uint256 snapshot = vm.snapshotState();
            vm.warp(time() + 30 days);
            for (uint256 i; i < jobs.length; ++i) {
                _finish(jobs[i], people[(gone + 1) % 3]);
            }
            setPaused(false);
            _withdrawAll(people[(gone + 1) % 3]);
            _withdrawAll(people[(gone + 2) % 3]);
            vm.assertEq(usdc.balanceOf(address(escrow)), _heldFor(people[gone]), "left for the absent party");

            _withdrawAll(people[gone]);
            vm.assertEq(usdc.balanceOf(address(escrow)), 0, "left at the end");
            vm.revertToStateAndDelete(snapshot);
        }
    }

    function _finish(Job storage job, address caller) private {
        Terms memory terms = termsOf(job);
        assertStage(terms, job.index, job.stage);
        if (job.stage > Stage.Disputed) return;
        vm.prank(caller);
        if (job.stage == Stage.Funded) escrow.refund(terms, job.index);
        else if (job.stage == Stage.Submitted) escrow.claim(terms, job.index);
        else escrow.lapse(terms, job.index);
    }

    function _withdrawAll(address who) private {
        AccountView memory held = escrow.account(who);
        if (held.freeStake != 0) {
            vm.prank(who);
            escrow.withdrawStake(held.freeStake, stranger);
        }
        if (held.credit != 0) {
            vm.prank(who);
            escrow.withdrawCredit(stranger);
        }
    }

    function _heldFor(address who) private view returns (uint256) {
        AccountView memory held = escrow.account(who);
        return held.credit + held.freeStake + held.lockedStake;
    }
}
