// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {ReentrancyGuardTransient} from "@openzeppelin/contracts/utils/ReentrancyGuardTransient.sol";
import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Stage, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {CallbackToken} from "../support/Mocks.sol";
import {vm} from "../support/Vm.sol";

contract PayoutsTest is EscrowFixture {
    function test_refusesToCreditOnLittleGas() public {
        Terms memory terms = _claimable();
        setBlocked(worker, true);
        vm.expectPartialRevert(IEscrow.NotEnoughGasForPayout.selector);
        escrow.claim{gas: 140_000}(terms, 0);
    }

    function test_noGasLimitTurnsAPayoutIntoACredit() public {
        Terms memory terms = _claimable();
        bool claimed;
        for (uint256 limit; !claimed; limit += 100) {
            (claimed,) = address(escrow).call{gas: limit}(abi.encodeCall(escrow.claim, (terms, 0)));
        }
        assertEndedCleanly(terms, Stage.Claimed, AMOUNT);
    }

    function test_refusesACallFromInsideTheToken() public {
        CallbackToken token = new CallbackToken(requestor);
        escrow = deployEscrow(address(token));
        Terms memory terms = newTerms(1);
        vm.prank(requestor);
        token.approve(address(escrow), AMOUNT);
        token.callBack(address(escrow), abi.encodeCall(escrow.refund, (terms, 0)));
        vm.expectRevert(ReentrancyGuardTransient.ReentrancyGuardReentrantCall.selector);
        vm.prank(requestor);
        escrow.open(only(unsigned(terms)));
    }

    function test_aBlockedWorkerIsCredited() public {
        Terms memory terms = funded();
        setBlocked(worker, true);
        vm.expectEmit(address(escrow));
        emit IEscrow.Credited(worker, AMOUNT);
        release(terms, 0);
        assertStage(terms, 0, Stage.Released);
        assertBalances(FUNDS - AMOUNT, 0);
        vm.assertEq(escrow.account(worker).credit, AMOUNT);
    }

    function test_aBlockedRequestorDoesNotHoldUpTheWorkersShare() public {
        Terms memory terms = disputed();
        setBlocked(requestor, true);
        rule(terms, 0, USDC);
        assertBalances(FUNDS - AMOUNT, USDC);
        vm.assertEq(escrow.account(requestor).credit, AMOUNT - USDC);
    }

    function test_aForfeitedStakeIsCreditedWithTheRefund() public {
        Terms memory terms = funded();
        setBlocked(requestor, true);
        vm.warp(DEADLINE);
        escrow.refund(terms, 0);
        vm.assertEq(escrow.account(requestor).credit, AMOUNT + STAKE);
    }

    function test_aTransferThatReturnsFalseIsCredited() public {
        Terms memory terms = funded();
        vm.mockCall(address(usdc), abi.encodeCall(usdc.transfer, (worker, AMOUNT)), abi.encode(false));
        release(terms, 0);
        vm.assertEq(escrow.account(worker).credit, AMOUNT);
    }

    function _claimable() private returns (Terms memory terms) {
        terms = submitted();
        vm.warp(START + REVIEW);
    }
}
