//! This machine's clock. Deadlines go by the chain's; this one only paces things.

use std::time::{Duration, SystemTime};

use crate::domain::time::Time;

pub fn since_1970() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

pub fn wall() -> Time {
    Time(since_1970().as_secs())
}
