// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity ^0.8.28;

interface Token {
    function transfer(address to, uint256 amount) external returns (bool);
    function transferFrom(address from, address to, uint256 amount) external returns (bool);
}

/// What the doubles of the JavaScript agent-swarm's contracts share. They have only the calls that tests make.
abstract contract Holder {
    Token public immutable usdc;
    uint256 public constant disputeTimeout = 7 days;

    constructor(Token token) {
        usdc = token;
    }

    function take(uint256 amount) internal {
        require(usdc.transferFrom(msg.sender, address(this), amount), "not funded");
    }

    function give(address to, uint256 amount) internal {
        require(usdc.transfer(to, amount), "not paid");
    }
}
