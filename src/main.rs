//! The `agent-swarm` command.

fn main() -> std::process::ExitCode {
    agent_swarm::cli::main()
}
