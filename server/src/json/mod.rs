//! The JSON forms that every text interface shares. They are listed in `docs/command-line.md`.
//!
//! [`Json`] gives a value its form, and [`parse_value`] and [`parse_entry`] read what users write.

/// Writes a value's fields into an object that is being serialised. One that is written
/// `"key"? => option` is left out when it is `None`.
macro_rules! fields {
    ($map:ident $(,)?) => {};
    ($map:ident, $key:literal => $value:expr, $($rest:tt)*) => {
        $map.serialize_entry($key, &$value)?;
        fields!($map, $($rest)*);
    };
    ($map:ident, $key:literal? => $value:expr, $($rest:tt)*) => {
        if let Some(value) = $value {
            $map.serialize_entry($key, &value)?;
        }
        fields!($map, $($rest)*);
    };
}

/// Gives a type the form of an object, whose fields `$body` writes.
macro_rules! object {
    ($type:ty, |$this:pat_param, $map:ident| $body:block) => {
        impl Serialize for Json<'_, $type> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let ($this, mut object) = (self.0, serializer.serialize_map(None)?);
                let $map = &mut object;
                $body
                object.end()
            }
        }
    };
    ($type:ty, |$this:pat_param| $($fields:tt)*) => {
        object!($type, |$this, map| { fields!(map, $($fields)*); });
    };
}

/// `Some` if the value matches the pattern.
macro_rules! pick {
    ($value:expr, $pattern:pat => $picked:expr) => {
        if let $pattern = $value { Some($picked) } else { None }
    };
}

mod entries;
mod errors;
mod headers;
mod listings;
mod object;
mod payload;
mod records;
mod replies;

use std::fmt::Display;

use anabranch_types::Timestamp;
use serde::{Serialize, Serializer};

pub use entries::{EntryForm, PayloadForm, PlainJobForm, parse_entry, parse_state, parse_value};
pub use errors::Failed;
pub use headers::{HeaderBudget, parse_headers};
pub use object::{List, parse_object, present};
pub use payload::Payload;
pub use records::{Followed, Stored};

/// Serialises a value in its JSON form. The form never holds a line break.
pub struct Json<'a, T>(pub &'a T);

/// Serialises a value as the text that it displays.
struct Text<T>(T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl Serialize for Json<'_, Timestamp> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_rfc3339_micros(printable(*self.0)))
    }
}

/// RFC 3339 ends with the year 9999, and a job can be delayed past it.
pub fn printable(time: Timestamp) -> std::time::SystemTime {
    const LAST: Timestamp = Timestamp(253_402_300_799_000_000);
    time.min(LAST).into()
}

/// Rounds up, because zero often means "no limit".
fn milliseconds(duration: std::time::Duration) -> u128 {
    duration.as_nanos().div_ceil(1_000_000)
}
