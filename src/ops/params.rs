//! Arguments with a form of their own.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::Invalid;
use crate::domain::bundle::{Bundle, File, TEXT_FILE};
use crate::domain::ids::Address;
use crate::domain::money::Usdc;
use crate::domain::time::Span;
use crate::error::{Code, Result};
use crate::{exec, files};

/// `AMOUNT[:TIME]`, with the time counted from funding.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MilestoneSpec {
    pub amount: Usdc,
    pub deadline: Option<Span>,
}

impl FromStr for MilestoneSpec {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (amount, deadline) =
            text.split_once(':').map_or((text, None), |(amount, time)| (amount, Some(time)));
        Ok(Self {
            amount: amount.parse::<Usdc>()?.positive("amount")?,
            deadline: deadline.map(str::parse).transpose()?,
        })
    }
}

/// `ADDRESS:AMOUNT[:TIME]`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub worker: Address,
    pub amount: Usdc,
    pub deadline: Option<Span>,
}

impl FromStr for Assignment {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (worker, rest) = text
            .split_once(':')
            .ok_or_else(|| Invalid("write an assignment as ADDRESS:AMOUNT:TIME".into()))?;
        let MilestoneSpec { amount, deadline } = rest.parse()?;
        Ok(Self { worker: worker.parse()?, amount, deadline })
    }
}

/// A file's content travels with the call, so that no operation opens a path that a caller names.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileData {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// For content that is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executable: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Files(pub Vec<FileData>);

impl FileData {
    pub fn text(path: &str, text: &str) -> Self {
        Self { path: path.into(), text: Some(text.into()), base64: None, executable: false }
    }
}

impl From<&File> for FileData {
    fn from(file: &File) -> Self {
        let text = std::str::from_utf8(&file.bytes).ok().map(str::to_owned);
        let base64 = text.is_none().then(|| BASE64_STANDARD.encode(&file.bytes));
        Self { path: file.path.clone(), text, base64, executable: file.executable }
    }
}

impl Files {
    /// Reads a file or a folder, for the command line.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let bundle = exec::read_paths(&[PathBuf::from(path.as_ref())])
            .map_err(|cause| Code::InvalidInput.because(cause))?;
        let text = (!bundle.text().is_empty()).then(|| FileData::text(TEXT_FILE, bundle.text()));
        Ok(Self(bundle.files().iter().map(FileData::from).chain(text).collect()))
    }

    /// `RESULT.md` among the files is the text, unless there is another.
    pub fn bundle(
        mut text: Option<String>,
        groups: impl IntoIterator<Item = Self>,
    ) -> Result<Bundle> {
        let mut files = Vec::new();
        for FileData { path, text: content, base64, executable } in
            groups.into_iter().flat_map(|group| group.0)
        {
            let bytes = match (content, base64) {
                (Some(content), None) if path == TEXT_FILE && text.is_none() => {
                    text = Some(content);
                    continue;
                }
                (Some(content), None) => Ok(content.into_bytes()),
                (None, Some(base64)) => BASE64_STANDARD.decode(base64).map_err(drop),
                _ => Err(()),
            };
            let bytes = bytes.map_err(|()| {
                Code::InvalidInput
                    .because(format!("the file {path:?} needs either `text` or valid `base64`"))
            })?;
            files.push(File { path, executable, bytes });
        }
        Bundle::new(text.unwrap_or_default(), files)
            .map_err(|cause| Code::InvalidInput.because(cause))
    }
}

pub(super) fn files_at(path: &str) -> Result<Files> {
    Files::read(path)
}

pub(super) fn text_at(path: &str) -> Result<String> {
    files::read_text(Path::new(path))
}

/// Names as people list them: padded, repeated, or with a trailing comma.
pub(super) fn tidy(names: &[String]) -> Vec<String> {
    let mut tidied = Vec::new();
    for name in names.iter().map(|name| name.trim().to_owned()) {
        if !name.is_empty() && !tidied.contains(&name) {
            tidied.push(name);
        }
    }
    tidied
}
