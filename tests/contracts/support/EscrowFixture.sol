// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Address} from "@openzeppelin/contracts/utils/Address.sol";
import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {AccountView, DealView, Milestone, Offer, Permit, Release, Stage, Terms} from "contracts/Types.sol";
import {TokenFixture} from "./TokenFixture.sol";
import {vm} from "./Vm.sol";

/// @dev An escrow, a requestor with `FUNDS`, and a worker whose only money is a deposit of `DEPOSIT`.
abstract contract EscrowFixture is TokenFixture {
    uint96 internal constant FUNDS = 1000 * USDC;
    uint96 internal constant AMOUNT = 5 * USDC;
    uint96 internal constant STAKE = 2 * USDC;
    uint96 internal constant DEPOSIT = 3 * USDC;
    uint32 internal constant DURATION = 1 days;
    uint32 internal constant REVIEW = 3 days;
    uint32 internal constant DISPUTE = 7 days;
    uint40 internal constant DEADLINE = START + DURATION;
    bytes32 internal constant RESULT = keccak256("result");

    address internal requestor = person("requestor");
    address internal worker = person("worker");
    address internal arbiter = person("arbiter");
    IEscrow internal escrow;
    uint64 private _termsMade;

    function setUp() public virtual {
        escrow = deployEscrow(address(usdc));
        mint(requestor, FUNDS);
        giveStake(worker, DEPOSIT);
    }

    function deployEscrow(address token) internal returns (IEscrow) {
        return IEscrow(vm.deployCode("contracts/Escrow.sol:Escrow", abi.encode(token)));
    }

    function giveStake(address who, uint96 amount) internal {
        mint(who, amount);
        Permit memory permit = signPermit(who, address(escrow), amount);
        vm.prank(who);
        escrow.depositWithPermit(amount, permit);
    }

    /// @dev Fresh terms with a stake, an arbiter and `count` equal milestones.
    function newTerms(uint256 count) internal returns (Terms memory terms) {
        bytes32 random = keccak256(abi.encode(++_termsMade));
        terms.requestor = requestor;
        terms.worker = worker;
        terms.arbiter = arbiter;
        terms.specHash = random;
        terms.milestones = new Milestone[](count);
        for (uint256 i; i < count; ++i) {
            terms.milestones[i] = Milestone({amount: AMOUNT, duration: DURATION});
        }
        terms.stake = STAKE;
        terms.reviewWindow = REVIEW;
        terms.disputeWindow = DISPUTE;
        terms.expiry = time() + 15 minutes;
        terms.salt = uint64(uint256(random) >> 192);
    }

    function signed(Terms memory terms) internal view returns (Offer memory) {
        return Offer({terms: terms, signature: signature(terms.worker, escrow.dealId(terms))});
    }

    function unsigned(Terms memory terms) internal pure returns (Offer memory) {
        return Offer({terms: terms, signature: ""});
    }

    function only(Offer memory offer) internal pure returns (Offer[] memory offers) {
        offers = new Offer[](1);
        offers[0] = offer;
    }

    function item(Terms memory terms, uint8 index) internal pure returns (Release memory) {
        return Release({terms: terms, index: index, resultHash: RESULT});
    }

    function only(Release memory one) internal pure returns (Release[] memory items) {
        items = new Release[](1);
        items[0] = one;
    }

    function total(Offer[] memory offers) internal pure returns (uint256 sum) {
        for (uint256 i; i < offers.length; ++i) {
            for (uint256 j; j < offers[i].terms.milestones.length; ++j) {
                sum += offers[i].terms.milestones[j].amount;
            }
        }
    }

    function open(Offer[] memory offers) internal {
        address payer = offers[0].terms.requestor;
        Permit memory permit = signPermit(payer, address(escrow), total(offers));
        vm.prank(payer);
        escrow.openWithPermit(offers, permit);
    }

    function open(Offer memory offer) internal returns (Terms memory) {
        open(only(offer));
        return offer.terms;
    }

    function release(Terms memory terms, uint8 index) internal {
        vm.prank(terms.requestor);
        escrow.release(only(item(terms, index)));
    }

    function submit(Terms memory terms, uint8 index) internal {
        vm.prank(terms.worker);
        escrow.submit(terms, index, RESULT);
    }

    function decline(Terms memory terms, uint8 index) internal {
        vm.prank(terms.worker);
        escrow.decline(terms, index);
    }

    function dispute(Terms memory terms, uint8 index) internal {
        vm.prank(terms.requestor);
        escrow.dispute(terms, index);
    }

    function rule(Terms memory terms, uint8 index, uint96 workerAmount) internal {
        vm.prank(terms.arbiter);
        escrow.rule(terms, index, workerAmount);
    }

    function funded() internal returns (Terms memory) {
        return open(signed(newTerms(1)));
    }

    function submitted() internal returns (Terms memory terms) {
        terms = funded();
        submit(terms, 0);
    }

    function disputed() internal returns (Terms memory terms) {
        terms = submitted();
        dispute(terms, 0);
    }

    function dealOf(Terms memory terms) internal view returns (DealView memory) {
        bytes32[] memory ids = new bytes32[](1);
        ids[0] = escrow.dealId(terms);
        return abi.decode(askDeals(ids), (DealView[]))[0];
    }

    /// @dev Undecoded, because without IR the compiler runs out of stack on all three results at once.
    function askDeals(bytes32[] memory ids) internal view returns (bytes memory) {
        return Address.functionStaticCall(address(escrow), abi.encodeCall(escrow.deals, (ids)));
    }

    function assertStage(Terms memory terms, uint8 index, Stage stage) internal view {
        vm.assertEq(uint8(dealOf(terms).milestones[index].stage), uint8(stage), "stage");
    }

    function assertBalances(uint256 ofRequestor, uint256 ofWorker) internal view {
        vm.assertEq(usdc.balanceOf(requestor), ofRequestor, "requestor's balance");
        vm.assertEq(usdc.balanceOf(worker), ofWorker, "worker's balance");
    }

    function assertStake(uint256 free, uint256 locked) internal view {
        AccountView memory held = escrow.account(worker);
        vm.assertEq(held.freeStake, free, "free stake");
        vm.assertEq(held.lockedStake, locked, "locked stake");
    }

    function assertMarks(uint256 misses, uint256 losses) internal view {
        AccountView memory held = escrow.account(worker);
        vm.assertEq(held.misses, misses, "misses");
        vm.assertEq(held.losses, losses, "losses");
    }

    /// @dev The only deal ended with `paid` for the worker, whose stake and record are intact.
    function assertEndedCleanly(Terms memory terms, Stage outcome, uint256 paid) internal view {
        assertStage(terms, 0, outcome);
        assertBalances(FUNDS - paid, paid);
        assertStake(DEPOSIT, 0);
        assertMarks(0, 0);
        vm.assertFalse(dealOf(terms).forfeited);
    }

    /// @dev The only deal ended with the requestor refunded and holding the stake.
    function assertForfeited(Terms memory terms, Stage outcome) internal view {
        assertStage(terms, 0, outcome);
        assertBalances(FUNDS + STAKE, 0);
        assertStake(DEPOSIT - STAKE, 0);
        vm.assertTrue(dealOf(terms).forfeited);
    }

    function expectError(bytes4 selector, uint256 first, uint256 second) internal {
        vm.expectRevert(abi.encodeWithSelector(selector, first, second));
    }

    function expectError(bytes4 selector, address first, address second) internal {
        vm.expectRevert(abi.encodeWithSelector(selector, first, second));
    }

    function expectError(bytes4 selector, Stage first, Stage second) internal {
        vm.expectRevert(abi.encodeWithSelector(selector, first, second));
    }

    function expectError(bytes4 selector, Stage stage) internal {
        vm.expectRevert(abi.encodeWithSelector(selector, stage));
    }

    function expectError(bytes4 selector, address who) internal {
        vm.expectRevert(abi.encodeWithSelector(selector, who));
    }
}
