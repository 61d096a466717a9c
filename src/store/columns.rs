//! How our types are held in columns.

use rusqlite::ToSql;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::ids::{Address, GroupId, TaskId};
use crate::domain::money::Usdc;
use crate::domain::task::{Role, Status};
use crate::domain::time::Time;

pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        let text = serde_json::to_string(&self.0);
        Ok(text.map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))?.into())
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map(Self).map_err(FromSqlError::other)
    }
}

/// Stores a type as the value that `$to` gives, and reads it back with `$from`.
macro_rules! stored_as {
    ($type:ty, $to:expr $(, $from:expr)?) => {
        impl ToSql for $type {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                Ok(($to)(self).into())
            }
        }
        $(impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                ($from)(FromSql::column_result(value)?)
            }
        })?
    };
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn parsed<T: std::str::FromStr<Err = crate::domain::Invalid>>(text: String) -> FromSqlResult<T> {
    text.parse().map_err(FromSqlError::other)
}

stored_as!(Usdc, |amount: &Usdc| signed(amount.units()), |units: i64| Ok(Usdc::from_units(
    units.unsigned_abs()
)));
stored_as!(Time, |time: &Time| signed(time.0), |seconds: i64| Ok(Time(seconds.unsigned_abs())));
stored_as!(Address, |address: &Address| address.0.to_vec(), |bytes: [u8; 20]| Ok(Address(
    bytes.into()
)));
stored_as!(TaskId, ToString::to_string, parsed);
stored_as!(GroupId, ToString::to_string, parsed);
stored_as!(Role, ToString::to_string);
stored_as!(Status, ToString::to_string);
