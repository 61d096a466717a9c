// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {DealView, Milestone, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {CREATE2_DEPLOYER, vm} from "../support/Vm.sol";

contract ViewsTest is EscrowFixture {
    function test_refusesToDeployWithoutAToken() public {
        bytes memory creation = bytes.concat(vm.getCode("contracts/Escrow.sol:Escrow"), abi.encode(stranger));
        (bool deployed,) = CREATE2_DEPLOYER.call(bytes.concat(bytes32(0), creation));
        vm.assertFalse(deployed);
    }

    function test_theCodeDependsOnTheTokenAlone() public {
        vm.chainId(8453);
        vm.assertEq(address(deployEscrow(address(usdc))).codehash, address(escrow).codehash);
        vm.assertNotEq(address(deployEscrow(address(this))).codehash, address(escrow).codehash);
        vm.assertEq(escrow.token(), address(usdc));
    }

    function test_theIdIsWhatAWalletWouldSign() public {
        Terms memory terms = newTerms(2);
        (terms.requestor, terms.worker, terms.arbiter) = (address(1), address(2), address(3));
        terms.specHash = bytes32(uint256(4));
        terms.milestones[0] = Milestone({amount: 5, duration: 6});
        terms.milestones[1] = Milestone({amount: 7, duration: 8});
        (terms.stake, terms.reviewWindow, terms.disputeWindow, terms.expiry, terms.salt) = (9, 10, 11, 12, 13);
        vm.chainId(8453);
        address pinned = address(0xe5c0);
        vm.etch(pinned, address(escrow).code);

        string memory typedData = vm.readFile("tests/contracts/escrow/terms.json");
        vm.assertEq(IEscrow(pinned).dealId(terms), vm.eip712HashTypedData(typedData));
    }

    function test_dealsAnswersInOrderAndSaysWhen() public {
        bytes32[] memory ids = new bytes32[](2);
        ids[0] = escrow.dealId(newTerms(1));
        ids[1] = escrow.dealId(funded());
        vm.roll(77);
        vm.warp(START + 5);
        bytes memory answer = askDeals(ids);
        DealView[] memory views = abi.decode(answer, (DealView[]));
        (, uint64 blockNumber, uint64 timestamp) = abi.decode(answer, (uint256, uint64, uint64));

        vm.assertEq(views[0].openedAt, 0);
        vm.assertEq(views[0].milestones.length, 0);
        vm.assertEq(views[1].openedAt, START);
        vm.assertEq(views[1].milestones[0].since, 0);
        vm.assertEq(views[1].milestones[0].resultHash, bytes32(0));
        vm.assertEq(blockNumber, 77);
        vm.assertEq(timestamp, START + 5);
    }
}
