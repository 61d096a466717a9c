//! Listings in a file, as people and spreadsheets save them: CSV, or JSON Lines.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::domain::{Invalid, clip};
use crate::error::{Code, Error, Result};
use crate::files;
use crate::ops::Files;
use crate::ops::post::{MAX_AT_ONCE, Post};

/// How far down a header may be, under a title or notes.
const HEADER_WITHIN: usize = 20;
/// Rows can name the same large file many times, and each gets its own copy.
const MAX_TOTAL_BYTES: usize = 64 * 1024 * 1024;
const TOTALS: [&str; 5] = ["total", "totals", "subtotal", "grandtotal", "sum"];
const COLUMNS: &str = "title, budget, description, skills, category, criteria, check, schema, attach, repository, milestones, \
    deadline, workers, stake, collect, expires, reviewWindow, disputeWindow, board and taskId";

/// A line number, and that line's fields by name.
type Row = (u64, Vec<(String, String)>);

pub(super) fn read(path: &Path) -> Result<Vec<Post>> {
    let text = files::read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
    let located = |line: u64, error: Error| {
        Error { message: format!("{}, line {line}: {}", path.display(), error.message), ..error }
            .hint("nothing was posted")
    };
    let rows = if text.trim_start_matches(['[', '\n', '\t', ' ']).starts_with('{') {
        json_rows(&text)
    } else {
        csv_rows(&text)
    };
    let rows = rows.map_err(|(line, why)| located(line, Invalid(why).into()))?;
    if !(1..=MAX_AT_ONCE).contains(&rows.len()) {
        return Err(Code::InvalidInput
            .because(format!("{} must hold 1 to {MAX_AT_ONCE} listings", path.display())));
    }
    let (folder, mut bytes) = (path.parent().unwrap_or(path), 0);
    let mut read_row = |fields| {
        let post = post(fields, folder)?;
        bytes += serde_json::json!(post).to_string().len();
        match bytes <= MAX_TOTAL_BYTES {
            true => Ok(post),
            false => {
                Err(Invalid("the listings and their files pass 64 MiB: split the file".into())
                    .into())
            }
        }
    };
    rows.into_iter()
        .map(|(line, fields)| read_row(fields).map_err(|error| located(line, error)))
        .collect()
}

/// A field's name, whatever its case, spaces and punctuation.
fn key(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn json_rows(text: &str) -> Result<Vec<Row>, (u64, String)> {
    let lines = (1..).zip(text.split('\n')).filter(|(_, line)| !line.trim().is_empty());
    let row = |(number, line): (u64, &str)| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(line)
            .map_err(|cause| (number, format!("each line must be one JSON object: {cause}")))?;
        // A number keeps its digits as written, so that it never passes through a float.
        let as_text = |raw: &RawValue| match serde_json::from_str(raw.get()) {
            Ok(Value::String(text)) => text,
            Ok(Value::Null) => String::new(),
            Ok(Value::Array(items)) if items.iter().all(Value::is_string) => {
                items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",")
            }
            _ => raw.get().into(),
        };
        Ok((number, fields.into_iter().map(|(name, raw)| (name, as_text(raw))).collect()))
    };
    lines.take(MAX_AT_ONCE + 1).map(row).collect()
}

fn csv_rows(text: &str) -> Result<Vec<Row>, (u64, String)> {
    let records = |separator| {
        csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes())
            .into_records()
    };
    let is_header = |record: &csv::StringRecord| {
        let names: Vec<_> = record.iter().map(key).collect();
        names.iter().any(|name| name == "title")
            && names.iter().any(|name| name.starts_with("budget") || name == "milestones")
    };
    // The separator is whichever one makes a header out of an early row.
    let found = b",;\t|".iter().find_map(|separator| {
        let mut records = records(*separator);
        let header = records.by_ref().take(HEADER_WITHIN).flatten().find(is_header)?;
        Some((header, records))
    });
    let (header, records) =
        found.ok_or((1, "there is no header row with the columns title and budget".to_owned()))?;
    let mut rows = Vec::new();
    for record in records {
        let record = record.map_err(|cause| {
            (cause.position().map_or(0, csv::Position::line), cause.to_string())
        })?;
        let line = record.position().map_or(0, csv::Position::line);
        if record
            .iter()
            .enumerate()
            .any(|(at, cell)| !cell.is_empty() && header.get(at).is_none_or(str::is_empty))
        {
            return Err((line, "a value has no column name: put quotes around text that contains the separator, and write amounts as 2.50".into()));
        }
        if record.iter().any(|cell| !cell.is_empty())
            && record != header
            && rows.len() <= MAX_AT_ONCE
        {
            rows.push((
                line,
                header.iter().zip(&record).map(|(name, cell)| (name.into(), cell.into())).collect(),
            ));
        }
    }
    Ok(rows)
}

fn post(fields: Vec<(String, String)>, folder: &Path) -> Result<Post> {
    fn parsed<T: FromStr<Err = Invalid>>(text: &str) -> Result<Option<T>> {
        Ok(Some(text.parse()?))
    }
    let (mut post, mut seen) = (Post::default(), Vec::new());
    for (name, text) in fields.iter().filter(|(_, text)| !text.trim().is_empty()) {
        let items = || text.split([',', ';', '|']).map(str::trim).filter(|item| !item.is_empty());
        let (key, text) = (key(name), text.trim());
        if seen.contains(&key) {
            return Err(Invalid(format!("{name:?} is given twice")).into());
        }
        match key.as_str() {
            "title" => post.title = text.into(),
            "budget" | "budgetusdc" | "budgetusd" => {
                post.budget = Some(text.parse::<crate::domain::money::Usdc>()?.positive("budget")?)
            }
            "description" => post.description = Some(text.into()),
            "skills" | "skill" | "skillsneeded" => post.skills = items().map(Into::into).collect(),
            "category" => post.category = Some(text.into()),
            "criteria" => post.criteria = Some(text.into()),
            "check" => post.check = Some(files::read_text(&folder.join(text))?),
            "schema" => post.schema = Some(files::read_text(&folder.join(text))?),
            "attach" => {
                post.attach =
                    items().map(|path| Files::read(folder.join(path))).collect::<Result<_>>()?
            }
            "repository" => post.repository = Some(text.into()),
            "milestones" => post.milestones = items().map(str::parse).collect::<Result<_, _>>()?,
            "deadline" => post.deadline = parsed(text)?,
            "workers" => {
                post.workers = Some(text.parse().map_err(|_| {
                    Invalid(format!("{:?} is not a number of workers", clip(text, 20)))
                })?)
            }
            "stake" => post.stake = parsed(text)?,
            "collect" => post.collect = parsed(text)?,
            "expires" => post.expires = parsed(text)?,
            "reviewwindow" => post.review_window = parsed(text)?,
            "disputewindow" => post.dispute_window = parsed(text)?,
            "board" => post.board = parsed(text)?,
            "taskid" => post.task_id = parsed(text)?,
            // A misspelt `check` must not post a job that is paid unchecked.
            _ => {
                return Err(Invalid(format!(
                    "{:?} is not a field of a listing; they are {COLUMNS}",
                    clip(name, 40)
                ))
                .into());
            }
        }
        seen.push(key);
    }
    match (post.title.is_empty(), post.budget.is_none() && post.milestones.is_empty()) {
        (true, _) => Err(Invalid("the title is missing".into()).into()),
        (_, true) => Err(Invalid("the budget is missing".into()).into()),
        _ if TOTALS.contains(&key(&post.title).as_str()) => Err(Invalid(format!("{:?} looks like a spreadsheet's total, not a job: remove the row, or give it a fuller title", post.title)).into()),
        _ => Ok(post),
    }
}
