//! Moments and lengths of time, in whole seconds, as the chain counts them.

use std::fmt;
use std::ops::{Add, Div, Sub};
use std::str::FromStr;

use super::text::{Invalid, clip, json_as_text, require};

/// Seconds since 1970; ISO 8601 in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    /// Later than any deadline: the start of the year 9999.
    pub const NEVER: Self = Self(253_370_764_800);

    /// How long after `earlier` this is, or nothing if it is not after.
    pub fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0).try_into().unwrap_or(u32::MAX))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.try_into().unwrap_or(i64::MAX);
        let moment = jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX);
        write!(to, "{moment:.0}")
    }
}

impl FromStr for Time {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let moment = text.trim().parse::<jiff::Timestamp>().ok();
        let seconds = moment.and_then(|moment| moment.as_second().try_into().ok());
        seconds.map(Self).ok_or_else(|| {
            let shown = clip(text, 40);
            Invalid(format!("{shown:?} is not a time such as 2027-01-31T12:00:00Z"))
        })
    }
}

json_as_text!(Time, "a time such as \"2027-01-31T12:00:00Z\"");

/// A length of time; `90m`, `24h` or `7d` in JSON. A bare number means hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u32);

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn minutes(count: u32) -> Self {
        Self(count.saturating_mul(60))
    }

    pub const fn hours(count: u32) -> Self {
        Self(count.saturating_mul(3600))
    }

    pub const fn days(count: u32) -> Self {
        Self(count.saturating_mul(86_400))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
        let fits = |(size, _): &(u32, char)| self.0 > 0 && self.0.is_multiple_of(*size);
        let (size, unit) = units.into_iter().find(fits).unwrap_or((1, 's'));
        write!(to, "{}{unit}", self.0 / size)
    }
}

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut written = text.trim().to_ascii_lowercase();
        if written.ends_with(|last: char| last.is_ascii_digit()) && !written.contains(':') {
            written.push('h');
        }
        let length = written
            .parse::<jiff::Span>()
            .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        let seconds = length.ok().and_then(|length| length.as_secs().try_into().ok());
        let shown = clip(text, 40);
        let Some(seconds) = seconds else {
            return Err(Invalid(format!(
                "{shown:?} is not a length of time such as 90m, 24h or 7d"
            )));
        };
        require!(Self(seconds) <= Self::days(3650), "{shown} is more than ten years");
        Ok(Self(seconds))
    }
}

json_as_text!(Span, "a length of time such as \"24h\"");

impl From<Span> for std::time::Duration {
    fn from(span: Span) -> Self {
        Self::from_secs(span.0.into())
    }
}

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0.into()))
    }
}

impl Sub<Span> for Time {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0.into()))
    }
}

impl Div<u32> for Span {
    type Output = Self;

    fn div(self, parts: u32) -> Self {
        Self(self.0 / parts)
    }
}

/// For fields that peers read as a number of seconds.
pub(super) mod seconds {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Span;

    pub fn serialize<S: Serializer>(span: &Span, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u32(span.0)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Span, D::Error> {
        u32::deserialize(from).map(Span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_suffix_means_its_own_unit() {
        let read = ["45s", "90m", "24", "1.5h", "7D", "2 days", "1h30m"].map(|text| text.parse());
        assert_eq!(read, [45, 5400, 86_400, 5400, 604_800, 172_800, 5400].map(|s| Ok(Span(s))));
        for text in ["", "-1h", "soon", "1 month", "99999d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
