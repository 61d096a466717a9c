//! The `agent-swarm` command.

fn main() {}
