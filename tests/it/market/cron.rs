//! `cron`, against a fake `crontab` and `systemctl` in a temporary home.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::harness::{Market, Process, Profile, SHOUT, text};

const CRONTAB: &str = r#"#!/bin/sh
if [ "$1" != -l ]; then /bin/cp "$1" "$HOME/table"
elif [ -e "$HOME/broken" ]; then echo "crontab: I/O error" >&2; exit 1
elif [ -e "$HOME/table" ]; then /bin/cat "$HOME/table"
else echo "no crontab for you" >&2; exit 1
fi"#;
const SYSTEMCTL: &str = "#!/bin/sh\necho \"$@\" >> \"$HOME/systemctl.log\"";

fn cron(profile: &Profile, line: &str) -> Value {
    for (name, script) in [("bin/crontab", CRONTAB), ("bin/systemctl", SYSTEMCTL)] {
        if !profile.home.join(name).exists() {
            // Written by another process, since a file that a fork holds open cannot be run.
            let source = profile.write(&format!("{name}.sh"), script);
            std::fs::set_permissions(&source, PermissionsExt::from_mode(0o755)).unwrap();
            assert!(
                Command::new("cp")
                    .arg(source)
                    .arg(profile.home.join(name))
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }
    let path = format!("{}/bin:/usr/bin:/bin", profile.home.display());
    let mut command = profile.command(&format!("--json cron {line}"));
    Process::start(command.env("PATH", path).stderr(Stdio::null())).finish().1.remove(0)
}

fn read(profile: &Profile, file: &str) -> String {
    std::fs::read_to_string(profile.home.join(file)).unwrap_or_default()
}

/// Runs the table's last line as cron would, with no environment and from another folder.
fn fire(profile: &Profile) {
    let table = read(profile, "table");
    let command = table.lines().last().unwrap().splitn(6, ' ').last().unwrap();
    assert_eq!(command.matches('%').count(), command.matches(r"\%").count());
    let mut shell = Command::new("/bin/sh");
    let run = shell.args(["-c", &command.replace(r"\%", "%")]).env_clear().current_dir("/");
    let run = run.output().unwrap();
    assert!(run.stdout.is_empty() && run.stderr.is_empty(), "cron would mail this: {run:?}");
}

#[test]
fn scheduled_runs_bid_only_after_the_owner_says_yes() {
    let market = Market::start();
    let (requestor, worker) = (market.profile("boss"), market.worker("it's 100% $odd", SHOUT));
    market.board(&requestor, &[&worker]);
    let task = requestor.post("--title hi --budget 2");
    let installed = cron(&worker, "install");
    assert_eq!((&installed["installed"], &installed["autoWork"]), (&json!(true), &json!(false)));
    assert!(text(&installed["openclaw"]).starts_with("openclaw cron add --name agent-swarm-"));
    fire(&worker);
    assert_eq!(cron(&worker, "install --auto-work")["error"]["code"], "not_approved");
    fire(&worker);
    assert_eq!(
        (worker.status(&task), &cron(&worker, "status")["lastExitStatus"]),
        (String::new(), &json!(0))
    );

    worker.set("worker.autoAccept", json!(false));
    assert_eq!(cron(&worker, "install --auto-work --yes")["autoWork"], true);
    for _ in 0..2 {
        fire(&worker);
        requestor.tick();
    }
    assert_eq!(requestor.status(&task), "paid");
    assert!(read(&worker, ".swarm/swarm.config.json.cron.log").contains("delivered"));
}

#[test]
fn other_lines_of_the_crontab_are_never_lost() {
    let market = Market::start();
    let (agent, theirs) = (market.profile("agent"), "MAILTO=me\n\n0 3 * * * backup # nightly\n");
    agent.write("table", theirs);
    cron(&agent, "install");
    cron(&agent, "install --every 5m");
    let table = read(&agent, "table");
    let ours = table.strip_prefix(theirs).unwrap();
    assert!(ours.starts_with("*/5 * * * * ") && ours.lines().count() == 1, "{table}");
    assert_eq!(cron(&agent, "install --every 90s")["error"]["code"], "invalid_input");
    assert_eq!(cron(&agent, "remove")["installed"], false);
    agent.write("broken", "");
    assert!(text(&cron(&agent, "install")["error"]["message"]).contains("I/O error"));
    assert_eq!(read(&agent, "table"), theirs);
}

#[test]
fn a_key_in_the_environment_needs_an_env_file() {
    let market = Market::start();
    let agent = market.profile("agent");
    agent.set("wallet", json!({ "privateKey": "env:MY_KEY" }));
    assert!(text(&cron(&agent, "install")["error"]["hint"]).contains("--env-file"));
    let key = format!("MY_KEY={}", std::fs::read_to_string(agent.key_file()).unwrap());
    agent.write("secrets", "");
    cron(&agent, "install --env-file secrets");
    for (secrets, exit_status) in [("", 1), (&key, 0)] {
        agent.write("secrets", secrets);
        fire(&agent);
        assert_eq!(cron(&agent, "status")["lastExitStatus"], exit_status);
    }
}

#[test]
fn a_systemd_timer_replaces_the_crontab_line_and_is_removed_whole() {
    let market = Market::start();
    let agent = market.profile("100%");
    let units = || std::fs::read_dir(agent.home.join(".config/systemd/user")).unwrap();
    cron(&agent, "install");
    assert_eq!(cron(&agent, "install --with systemd --every 2m")["scheduler"], "systemd");
    assert_eq!(read(&agent, "table"), "");
    let written: String =
        units().map(|unit| std::fs::read_to_string(unit.unwrap().path()).unwrap()).collect();
    assert!(written.contains("OnCalendar=*:0/2\n"), "{written}");
    assert!(written.contains("100%%/.swarm/swarm.config.json.cron.sh\" --log\n"), "{written}");
    assert_eq!((&cron(&agent, "remove")["installed"], units().count()), (&json!(false), 0));
    let calls = read(&agent, "systemctl.log");
    assert!(
        calls.contains("--user enable --now agent-swarm-")
            && calls.contains("--user disable --now")
    );
}
