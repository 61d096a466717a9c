//! What a person sees and hears: help, set-up, logs, colour and sound.

use std::process::{Command, Stdio};

use agent_swarm::cli;
use serde_json::{Value, json};

use super::harness::{Market, Profile, binary, text, words};

/// Everything that a command prints, on stdout and then on stderr.
fn printed(command: &mut Command) -> String {
    let run = command.output().unwrap();
    String::from_utf8([run.stdout, run.stderr].concat()).unwrap()
}

/// The same on a pseudo-terminal.
#[cfg(target_os = "linux")]
fn on_a_terminal(home: &std::path::Path, variables: &[(&str, &str)], line: &str) -> String {
    let line = format!("'{}' {line}", env!("CARGO_BIN_EXE_agent-swarm"));
    let mut script = Command::new("script");
    script.args(["-qec", &line, "/dev/null"]).env_clear().env("HOME", home).current_dir(home);
    printed(script.envs(variables.iter().copied()).stdin(Stdio::piped()))
}

fn examples(command: &clap::Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let own = help.lines().filter(|line| line.starts_with("  agent-swarm")).map(String::from);
    own.chain(command.get_subcommands().flat_map(examples)).collect()
}

#[test]
fn every_example_in_the_help_is_a_valid_command() {
    let (folder, examples) = (tempfile::tempdir().unwrap(), examples(&cli::command()));
    let check = folder.path().join("check.sh");
    std::fs::write(&check, "true").unwrap();
    assert!(examples.len() > 30, "{examples:#?}");
    for example in examples {
        let line =
            example.split(" > ").next().unwrap().replace("$ADDRESS", &format!("0x{:040}", 7));
        let line = line.replace("check.sh", check.to_str().unwrap());
        cli::command()
            .try_get_matches_from(words(&line))
            .unwrap_or_else(|why| panic!("{line}: {why}"));
    }
}

#[test]
fn completions_complete_a_command_in_bash() {
    let home = tempfile::tempdir().unwrap();
    let script = printed(binary(home.path()).args(["completions", "bash"]));
    std::fs::write(home.path().join("script"), script).unwrap();
    let ask = ". ./script; COMP_WORDS=(agent-swarm cron inst); COMP_CWORD=2
        $(complete -p agent-swarm | sed 's/.*-F \\([^ ]*\\).*/\\1/') agent-swarm inst cron; echo $COMPREPLY";
    assert_eq!(printed(Command::new("bash").args(["-c", ask]).current_dir(&home)), "install\n");
}

fn newcomer(market: &Market) -> Profile {
    let home = market.dir.path().to_owned();
    Profile { config: home.join("swarm.config.json"), home, address: String::new(), role: "" }
}

#[test]
fn an_rpc_url_says_which_chain_it_is() {
    let market = Market::start();
    let (agent, usdc) = (newcomer(&market), text(&market.info["contracts"]["usdc"]));
    let init = format!(
        "setup init --rpc {} --xmtp {}",
        text(&market.info["rpc"]),
        text(&market.info["xmtp"])
    );
    assert!(agent.fails(&format!("{init} --network base"), "wrong_chain").contains("31337"));
    assert!(agent.fails(&init, "invalid_input").contains("--usdc"));
    assert!(!agent.config.exists());
    let welcome = printed(&mut agent.command(&format!("{init} --usdc {usdc}")));
    for expected in ["on chain 31337", "Fund it", "0.00 USDC", "back it up", "board create"] {
        assert!(welcome.contains(expected), "{welcome}");
    }
    assert!(!welcome.contains(['█', '\x1b']), "{welcome}");
    assert_eq!(agent.ok("setup check")["ok"], true);
}

#[cfg(target_os = "linux")]
#[test]
fn a_named_network_gets_its_token_an_explorer_link_and_a_qr_code() {
    let market = Market::start();
    let (agent, rpc) = (newcomer(&market), text(&market.info["rpc"]));
    let init = format!(
        "setup init --config swarm.config.json --silent --network base-sepolia --xmtp {}",
        text(&market.info["xmtp"])
    );
    let welcome = on_a_terminal(&agent.home, &[("RPC_URL", &rpc)], &init);
    assert!(
        welcome.contains("https://sepolia.basescan.org/address/0x") && welcome.contains('█'),
        "{welcome}"
    );
    assert!(welcome.contains("serves chain 31337"), "{welcome}");
    let config: Value = serde_json::from_slice(&std::fs::read(&agent.config).unwrap()).unwrap();
    let network = (&config["network"]["chainId"], &config["network"]["usdc"]);
    assert_eq!(network, (&json!(84532), &json!("0x036CbD53842c5426634e7929541eC2318f3dCF7e")));
}

#[test]
fn logs_come_on_request_and_hold_no_secret() {
    let market = Market::start();
    let agent = market.profile("agent");
    agent.set("network.rpc", json!(format!("{}/?key=hunter2", text(&market.info["rpc"]))));
    assert!(!printed(&mut agent.command("status")).contains("INFO"));
    assert!(printed(&mut agent.command("status -v")).contains("INFO"));
    let logs = printed(agent.command("worker stake --amount 1").env("RUST_LOG", "trace"));
    let key = std::fs::read_to_string(agent.key_file()).unwrap();
    assert!(logs.contains("INFO") && logs.contains("tx hash"), "{logs}");
    assert!(!logs.contains("hunter2") && !logs.contains(&key.trim()[2..]), "{logs}");
}

#[cfg(target_os = "linux")]
#[test]
fn sound_and_colour_are_for_terminals_and_can_be_turned_off() {
    let market = Market::start();
    let agent = market.profile("agent");
    let shown = |variables, line| on_a_terminal(&agent.home, variables, line);
    assert!(shown(&[], "wallet guard-init -vv").contains("cue=GuardActive"));
    let refusal = shown(&[], "worker stake --amount 9 -vv");
    assert!(refusal.contains("cue=Blocked") && refusal.contains("\x1b[31m"), "{refusal}");
    assert!(!shown(&[("NO_COLOR", "1")], "no-such-command").contains('\x1b'));
    assert!(!shown(&[], "wallet guard-init -vv --silent").contains("cue="));
    assert!(!shown(&[("SWARM_SILENT", "1")], "wallet guard-init -vv").contains("cue="));
    assert!(!printed(&mut agent.command("wallet guard-init -vv")).contains("cue="));
}
