//! The command line. It is the only code that prints.

mod demo;
mod listings_file;
mod loops;
mod output;
mod render;
mod special;
mod tree;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{ArgMatches, FromArgMatches};

pub use tree::command;

use crate::config::Profile;
use crate::error::{Code, Error, Result};
use crate::ops::{self, Caller};
use crate::{Agent, files};
use output::Output;

pub fn main() -> ExitCode {
    let output = Output {
        json: std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json"),
    };
    let outcome = match command().try_get_matches() {
        Ok(matches) => start(&matches, output),
        Err(help)
            if matches!(
                help.kind(),
                ErrorKind::DisplayHelp
                    | ErrorKind::DisplayVersion
                    | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
            ) =>
        {
            output.line(help.render().to_string().trim_end());
            Ok(ExitCode::SUCCESS)
        }
        Err(misuse) => Err(misuse.into()),
    };
    outcome.unwrap_or_else(|error| {
        output.failure(&error);
        error.code.exit_status().into()
    })
}

impl From<clap::Error> for Error {
    fn from(misuse: clap::Error) -> Self {
        let text = files::without_keys(&misuse.render().to_string());
        let cause = text
            .split("\n\n")
            .take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
        let cause = cause.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        Code::InvalidInput.because(cause.trim_start_matches("error: ")).hint("see --help")
    }
}

fn start(matches: &ArgMatches, output: Output) -> Result<ExitCode> {
    let (name, arguments) = tree::chosen(matches);
    let level = [tracing::Level::ERROR, tracing::Level::INFO, tracing::Level::DEBUG];
    if let Some(verbosity) = usize::from(arguments.get_count("verbose")).checked_sub(1) {
        use tracing_subscriber::prelude::*;
        let ours = tracing_subscriber::filter::Targets::new()
            .with_target("agent_swarm", level[(verbosity + 1).min(2)]);
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
            .with(ours)
            .init();
    }
    // One thread starts fastest, and a profile's work is mostly waiting.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Code::Busy.because(format!("cannot start: {cause}")))?;
    runtime.block_on(dispatch(&name, arguments, output))
}

async fn dispatch(name: &str, arguments: &ArgMatches, output: Output) -> Result<ExitCode> {
    let agent = || {
        Profile::locate(arguments.get_one::<PathBuf>("config").map(PathBuf::as_path))
            .map(Agent::from)
    };
    match name {
        "demo" => demo::run(output).await?,
        "devnet" => special::DevnetArgs::from_arg_matches(arguments)?.serve(output).await?,
        "setup.init" => {
            output.reply(name, agent()?.init(ops::setup::Init::from_arg_matches(arguments)?).await?)
        }
        "task.monitor" => {
            special::Monitor::from_arg_matches(arguments)?.follow(&agent()?, output).await?
        }
        _ if loops::is_loop(name) => loops::run(&agent()?, name, arguments, output).await?,
        _ => {
            let (agent, (name, json)) = (agent()?, special::request(name, arguments)?);
            let reply = agent.call_as(Caller::owner(), name, json.clone()).await?;
            let reply = special::finish(&agent, name, json, arguments, reply, output).await?;
            let failed = reply.value["ok"] == false;
            output.reply(name, reply);
            if failed {
                return Ok(ExitCode::FAILURE);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
