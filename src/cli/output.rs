//! Results go to stdout, and everything else to stderr.

use std::io::Write;

use serde::Serialize;
use serde_json::json;

use super::render::{self, one_line};
use crate::ops::Reply;
use crate::{Error, Notice};

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub json: bool,
}

impl Output {
    /// A closed pipe is the reader's business, and no reason to stop half way through a payment.
    pub fn line(self, text: &str) {
        let _ = writeln!(std::io::stdout(), "{text}");
    }

    pub fn remark(self, text: &str) {
        let _ = writeln!(std::io::stderr(), "{}", one_line(text));
    }

    pub fn reply(self, operation: &str, reply: Reply<impl Serialize>) {
        let value = json!(reply.value);
        self.line(&if self.json { value.to_string() } else { render::text(operation, &value) });
        reply.warnings.iter().for_each(|warning| self.remark(&format!("warning: {warning}")));
    }

    pub fn notice(self, notice: &Notice) {
        self.line(&if self.json { json!(notice).to_string() } else { render::notice(notice) });
    }

    pub fn failure(self, error: &Error) {
        if self.json {
            self.line(&json!({ "error": error }).to_string());
        }
        self.remark(&format!(
            "error ({}): {}",
            json!(error.code).as_str().unwrap_or_default(),
            error.message
        ));
        error.hint.iter().for_each(|hint| self.remark(&format!("next: {hint}")));
    }
}
