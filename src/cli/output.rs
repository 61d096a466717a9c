//! Results go to stdout, and everything else to stderr.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;

use super::render::{self, one_line};
use crate::domain::task::Role;
use crate::ops::Reply;
use crate::sound::Cue;
use crate::{Error, Notice};

const ERASE_LINE: &str = "\r\x1b[K";
/// A command that is quicker than this shows no progress.
const PROGRESS_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub json: bool,
    /// Whether `--silent` was given.
    pub silent: bool,
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn takes_escapes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub(super) fn takes_colour(stream: &impl IsTerminal) -> bool {
    takes_escapes(stream) && !is_set("NO_COLOR")
}

impl Output {
    /// A closed pipe is the reader's business, and no reason to stop half way through a payment.
    pub fn line(self, text: &str) {
        let _ = writeln!(std::io::stdout(), "{text}");
    }

    pub fn remark(self, text: &str) {
        let _ = writeln!(std::io::stderr(), "{}", one_line(text));
    }

    pub fn warning(self, text: &str) {
        self.labelled("warning", AnsiColor::Yellow, text);
    }

    fn labelled(self, label: &str, colour: AnsiColor, text: &str) {
        let mut stderr = std::io::stderr();
        let style = if takes_colour(&stderr) { colour.on_default().bold() } else { Style::new() };
        let _ = writeln!(stderr, "{style}{label}:{style:#} {}", one_line(text));
    }

    pub fn reply(self, operation: &str, reply: Reply<impl Serialize>) {
        self.reply_as(reply, |value| render::text(operation, &json!(value)));
    }

    /// The same, with the caller's own words for a person.
    pub fn reply_as<T: Serialize>(self, reply: Reply<T>, text: impl FnOnce(&T) -> String) {
        self.line(&if self.json { json!(reply.value).to_string() } else { text(&reply.value) });
        reply.warnings.iter().for_each(|warning| self.warning(warning));
    }

    pub fn notice(self, notice: &Notice) {
        self.line(&if self.json { json!(notice).to_string() } else { render::notice(notice) });
        let cue = Cue::of_event(&notice.event, notice.role == Some(Role::Worker));
        if let Some(cue) = cue.filter(|_| self.is_audible()) {
            // A loop has deadlines to keep, so it does not wait for the sound.
            tokio::task::spawn_blocking(move || cue.play());
        }
    }

    pub fn failure(self, error: &Error) {
        if self.json {
            self.line(&json!({ "error": error }).to_string());
        }
        let label = format!("error ({})", json!(error.code).as_str().unwrap_or_default());
        self.labelled(&label, AnsiColor::Red, &error.message);
        error.hint.iter().for_each(|hint| self.labelled("next", AnsiColor::Cyan, hint));
        self.sound(Some(Cue::of_failure(error.code)));
    }

    pub fn sound(self, cue: Option<Cue>) {
        cue.filter(|_| self.is_audible()).into_iter().for_each(Cue::play);
    }

    fn is_audible(self) -> bool {
        !self.silent && !self.json && !is_set("SWARM_SILENT") && std::io::stdout().is_terminal()
    }

    /// Shows on a terminal how long `work` has been going, and leaves no trace of that.
    pub async fn waiting<T>(self, what: &str, work: impl Future<Output = T>) -> T {
        let (started, mut stderr) = (Instant::now(), std::io::stderr());
        if !takes_escapes(&stderr) {
            return work.await;
        }
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(PROGRESS_AFTER, &mut work).await {
                Ok(done) if started.elapsed() < PROGRESS_AFTER => return done,
                Ok(done) => {
                    let _ = write!(stderr, "{ERASE_LINE}");
                    return done;
                }
                Err(_) => {
                    let _ = write!(stderr, "{ERASE_LINE}{what}… {}s", started.elapsed().as_secs());
                }
            }
        }
    }
}
