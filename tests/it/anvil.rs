//! A real anvil on a free port. `scripts/foundry-env.sh` puts the native binary on PATH.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// A running anvil under Prague rules. Dropping it kills it.
pub struct Anvil {
    /// Its JSON-RPC URL.
    pub url: String,
    process: Child,
}

impl Anvil {
    /// Returns once it is listening.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        let process = Command::new("anvil")
            .args(["--port", "0", "--hardfork", "prague"])
            .args(flags)
            .stdout(Stdio::piped())
            .spawn()
            .expect("anvil is on PATH; source scripts/foundry-env.sh");
        let url = String::new();
        let mut anvil = Self { url, process };
        let stdout = anvil.process.stdout.take().expect("stdout is piped");
        let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
        anvil.url = lines
            .find_map(|line| Some(format!("http://{}", line.strip_prefix("Listening on ")?)))
            .expect("anvil says where it listens");
        // Anvil logs every call, and would stall on a full pipe.
        std::thread::spawn(move || lines.for_each(drop));
        anvil
    }
}

impl Drop for Anvil {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
