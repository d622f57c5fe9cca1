//! The JSON that the HTTP API and the command line share. It is described in `docs/command-line.md`
//! and `docs/http.md`.
//!
//! A *form* is a struct that is laid out as its JSON is. Serde reads or writes it, and schemars
//! describes the same struct in the OpenAPI document, so the two cannot drift apart. [`Json`] writes
//! a value through its form, and [`FromJson`] makes a request of one.

mod entries;
mod errors;
mod headers;
mod jobs;
mod journal;
mod line;
mod object;
mod payload;
mod queues;
mod records;
mod reply;
mod request;
mod runs;
mod schedules;
mod streams;
mod text;
mod times;
mod values;

pub use entries::{parse_entry, parse_state, parse_value};
pub use errors::{Failed, error_word};
pub use jobs::EnqueuedJob;
pub use line::{escape_separators, in_ascii, write_on_one_line};
pub use object::{parse_object, present};
pub use payload::Payload;
pub use queues::set_target;
pub(crate) use queues::with_settings;
pub use records::{Ended, Followed, Moved, Started, Stored};
pub use reply::{Json, ToJson};
pub use request::FromJson;
pub(crate) use request::forms;
pub use runs::{parse_run_kind, parse_run_state};
pub use streams::EntriesForm;
pub use times::parse_time;
pub use values::{Setting, Time, milliseconds, printable, time};
