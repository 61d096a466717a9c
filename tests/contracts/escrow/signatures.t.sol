// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {IEscrow} from "contracts/interfaces/IEscrow.sol";
import {Offer, Terms} from "contracts/Types.sol";
import {EscrowFixture} from "../support/EscrowFixture.sol";
import {SmartWallet, WithdrawingWallet} from "../support/Mocks.sol";
import {vm} from "../support/Vm.sol";

contract SignaturesTest is EscrowFixture {
    function test_refusesSomeoneElsesSignature() public {
        Terms memory terms = newTerms(1);
        _assertRefused(Offer({terms: terms, signature: signature(requestor, escrow.dealId(terms))}));
    }

    function testFuzz_refusesBytesThatAreNoSignature(bytes memory noise) public {
        _assertRefused(Offer({terms: newTerms(1), signature: bytes.concat(noise, hex"00")}));
    }

    function test_refusesASignatureForAnotherChain() public {
        Offer memory offer = signed(newTerms(1));
        vm.chainId(8453);
        _assertRefused(offer);
    }

    function test_refusesASignatureForAnotherEscrow() public {
        Offer memory offer = signed(newTerms(1));
        escrow = deployEscrow(address(usdc));
        _assertRefused(offer);
    }

    function test_refusesWhatASmartWalletDoesNotAccept() public {
        _assertRefused(_offerFrom(address(new SmartWallet(worker)), stranger));
    }

    function test_aSmartWalletCannotActWhileItIsAsked() public {
        address wallet = address(new WithdrawingWallet());
        mint(wallet, STAKE);
        vm.prank(wallet);
        usdc.approve(address(escrow), STAKE);
        vm.prank(wallet);
        escrow.deposit(STAKE);
        _assertRefused(_offerFrom(wallet, worker));
    }

    function test_acceptsASmartWallet() public {
        Terms memory terms = open(_offerFrom(address(new SmartWallet(worker)), worker));
        vm.assertTrue(dealOf(terms).workerSigned);
    }

    function test_acceptsTheKeyOfADelegatedAccountWithoutErc1271() public {
        _delegate(worker, address(usdc));
        vm.assertTrue(dealOf(funded()).workerSigned);
    }

    function test_acceptsTheDelegateOfADelegatedAccount() public {
        _delegate(worker, address(new SmartWallet(stranger)));
        vm.assertTrue(dealOf(open(_offerFrom(worker, stranger))).workerSigned);
    }

    /// @dev The code that EIP-7702 leaves at an account.
    function _delegate(address account, address delegate) private {
        vm.etch(account, abi.encodePacked(hex"ef0100", delegate));
    }

    function _offerFrom(address wallet, address signer) private returns (Offer memory) {
        Terms memory terms = newTerms(1);
        (terms.worker, terms.stake) = (wallet, 0);
        return Offer({terms: terms, signature: signature(signer, escrow.dealId(terms))});
    }

    function _assertRefused(Offer memory offer) private {
        bytes32 id = escrow.dealId(offer.terms);
        vm.expectRevert(abi.encodeWithSelector(IEscrow.InvalidWorkerSignature.selector, id, offer.terms.worker));
        vm.prank(requestor);
        escrow.open(only(offer));
    }
}
