// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity 0.8.39;

import {Permit} from "contracts/Types.sol";
import {SmartWallet} from "./support/Mocks.sol";
import {TokenFixture} from "./support/TokenFixture.sol";
import {vm} from "./support/Vm.sol";

contract TestUsdcTest is TokenFixture {
    string private constant BLOCKED = "Blacklistable: account is blacklisted";
    string private constant PAUSED = "Pausable: paused";
    string private constant BAD_PERMIT = "EIP2612: invalid signature";
    string private constant SPENT = "FiatTokenV2: authorization is used or canceled";
    bytes32 private constant NONCE = keccak256("nonce");
    uint256 private constant VALID_BEFORE = START + 100;

    address private payer = person("payer");
    address private payee = person("payee");

    function setUp() public {
        mint(payer, 10 * USDC);
    }

    function test_refusesAdminCallsFromOthers() public {
        string memory notAdmin = "TestUsdc: caller is not the admin";
        expectMessage(notAdmin);
        usdc.mint(payee, 1);
        expectMessage(notAdmin);
        usdc.blacklist(payee);
        expectMessage(notAdmin);
        usdc.unBlacklist(payee);
        expectMessage(notAdmin);
        usdc.pause();
        expectMessage(notAdmin);
        usdc.unpause();
        expectMessage("TestUsdc: already initialized");
        usdc.initialize();
    }

    function test_refusesImpossibleTransfers() public {
        expectMessage("ERC20: transfer amount exceeds balance");
        _transfer(payee, 10 * USDC + 1);
        expectMessage("ERC20: transfer to the zero address");
        _transfer(address(0), 1);
        expectMessage(BLOCKED);
        _transfer(address(usdc), 1);
        expectMessage("ERC20: transfer amount exceeds allowance");
        _transferFrom(1);
    }

    function test_refusesPointlessMintsAndApprovals() public {
        expectMessage("FiatToken: mint to the zero address");
        mint(address(0), 1);
        expectMessage("FiatToken: mint amount not greater than 0");
        mint(payee, 0);
        expectMessage("ERC20: approve to the zero address");
        usdc.approve(address(0), 1);
    }

    function test_refusesEvenZeroFromToOrByABlockedAccount() public {
        address[3] memory accounts = [payer, payee, stranger];
        for (uint256 i; i < accounts.length; ++i) {
            setBlocked(accounts[i], true);
            vm.assertTrue(usdc.isBlacklisted(accounts[i]));
            expectMessage(BLOCKED);
            _transferFrom(0);
            setBlocked(accounts[i], false);
        }
        _transferFrom(0);
    }

    function test_refusesEverythingWhilePaused() public {
        Permit memory permit = signPermit(payer, payee, 1);
        setPaused(true);
        expectMessage(PAUSED);
        _transfer(payee, 1);
        expectMessage(PAUSED);
        usdc.approve(payee, 1);
        expectMessage(PAUSED);
        submitPermit(payer, payee, 1, permit);
        expectMessage(PAUSED);
        usdc.cancelAuthorization(payer, NONCE, "");
        setPaused(false);
        _transfer(payee, 1);
    }

    function test_refusesPermitSignaturesInOtherForms() public {
        Permit memory permit = signPermit(payer, payee, 1);
        expectMessage(BAD_PERMIT);
        usdc.permit(payer, payee, 1, permit.deadline, abi.encodePacked(permit.r, permit.s));
        permit.v -= 27;
        expectMessage(BAD_PERMIT);
        submitPermit(payer, payee, 1, permit);
    }

    function test_refusesThePermitOfAKeyWhoseAccountHasCode() public {
        Permit memory permit = signPermit(payer, payee, 1);
        vm.etch(payer, abi.encodePacked(hex"ef0100", address(usdc)));
        expectMessage(BAD_PERMIT);
        submitPermit(payer, payee, 1, permit);
    }

    function test_refusesAnAuthorizationAtEitherEndOfItsWindow() public {
        bytes memory signed = signature(payer, _authorization("Transfer"));
        expectMessage("FiatTokenV2: authorization is not yet valid");
        _transferAuthorized(signed);
        vm.warp(VALID_BEFORE);
        expectMessage("FiatTokenV2: authorization is expired");
        _transferAuthorized(signed);
    }

    function test_describesItselfAsUsdc() public view {
        vm.assertEq(usdc.name(), "USD Coin");
        vm.assertEq(usdc.version(), "2");
        vm.assertEq(usdc.decimals(), 6);
        vm.assertEq(usdc.totalSupply(), 10 * USDC);
        bytes32 typehash =
            keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
        vm.assertEq(
            usdc.DOMAIN_SEPARATOR(),
            keccak256(abi.encode(typehash, keccak256("USD Coin"), keccak256("2"), block.chainid, address(usdc)))
        );
    }

    function test_aTransferToOneselfChangesNothing() public {
        _transfer(payer, USDC);
        vm.assertEq(usdc.balanceOf(payer), 10 * USDC);
    }

    function test_aBlockedAccountKeepsItsBalanceAndCanApprove() public {
        setBlocked(payer, true);
        vm.prank(payer);
        usdc.approve(payee, 1);
        vm.assertEq(usdc.allowance(payer, payee), 1);
        vm.assertEq(usdc.balanceOf(payer), 10 * USDC);
    }

    function test_evenTheLargestAllowanceIsReduced() public {
        vm.prank(payer);
        usdc.approve(stranger, type(uint256).max);
        _transferFrom(USDC);
        vm.assertEq(usdc.allowance(payer, stranger), type(uint256).max - USDC);
        vm.assertEq(usdc.balanceOf(payer), 9 * USDC);
        vm.assertEq(usdc.balanceOf(payee), USDC);
    }

    function test_aPermitReplacesTheAllowanceOnceUpToItsDeadline() public {
        submitPermit(payer, payee, 5, signPermit(payer, payee, 5));
        Permit memory permit = signPermit(payer, payee, 3);
        vm.warp(permit.deadline);
        submitPermit(payer, payee, 3, permit);
        vm.assertEq(usdc.allowance(payer, payee), 3);
        expectMessage(BAD_PERMIT);
        submitPermit(payer, payee, 3, permit);
    }

    function test_aSmartWalletCanPermit() public {
        address wallet = address(new SmartWallet(payer));
        usdc.permit(wallet, payee, 3, START, signature(payer, permitDigest(wallet, payee, 3, START)));
        vm.assertEq(usdc.allowance(wallet, payee), 3);
    }

    function test_anyoneSubmitsATransferAuthorizationOnce() public {
        (uint8 v, bytes32 r, bytes32 s) = split(payer, _authorization("Transfer"));
        vm.warp(START + 1);
        usdc.transferWithAuthorization(payer, payee, USDC, START, VALID_BEFORE, NONCE, v, r, s);
        vm.assertEq(usdc.balanceOf(payee), USDC);
        expectMessage(SPENT);
        _transferAuthorized(abi.encodePacked(r, s, v));
    }

    function test_onlyThePayeeSubmitsAReceiveAuthorization() public {
        (uint8 v, bytes32 r, bytes32 s) = split(payer, _authorization("Receive"));
        bytes memory signed = abi.encodePacked(r, s, v);
        vm.warp(START + 1);
        expectMessage("FiatTokenV2: invalid signature");
        _transferAuthorized(signed);
        expectMessage("FiatTokenV2: caller must be the payee");
        usdc.receiveWithAuthorization(payer, payee, USDC, START, VALID_BEFORE, NONCE, signed);
        vm.prank(payee);
        usdc.receiveWithAuthorization(payer, payee, USDC, START, VALID_BEFORE, NONCE, v, r, s);
        vm.assertEq(usdc.balanceOf(payee), USDC);
    }

    function test_thePayerCancelsAnAuthorization() public {
        bytes memory signed = signature(payer, _authorization("Transfer"));
        bytes32 typehash = keccak256("CancelAuthorization(address authorizer,bytes32 nonce)");
        (uint8 v, bytes32 r, bytes32 s) = split(payer, tokenDigest(abi.encode(typehash, payer, NONCE)));
        usdc.cancelAuthorization(payer, NONCE, v, r, s);
        vm.warp(START + 1);
        expectMessage(SPENT);
        _transferAuthorized(signed);
    }

    function _authorization(string memory kind) private view returns (bytes32) {
        bytes32 typehash = keccak256(
            abi.encodePacked(
                kind,
                "WithAuthorization(address from,address to,uint256 value,",
                "uint256 validAfter,uint256 validBefore,bytes32 nonce)"
            )
        );
        return tokenDigest(abi.encode(typehash, payer, payee, USDC, START, VALID_BEFORE, NONCE));
    }

    function _transferAuthorized(bytes memory signed) private {
        usdc.transferWithAuthorization(payer, payee, USDC, START, VALID_BEFORE, NONCE, signed);
    }

    function _transfer(address to, uint256 value) private returns (bool) {
        vm.prank(payer);
        return usdc.transfer(to, value);
    }

    function _transferFrom(uint256 value) private returns (bool) {
        vm.prank(stranger);
        return usdc.transferFrom(payer, payee, value);
    }
}
