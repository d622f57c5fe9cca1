//! The vocabulary that the engine, the server and the SDK share, and [`Backend`], the one
//! interface between them. Nothing here does I/O.

mod append;
mod backend;
mod checked;
mod consumer;
mod data;
mod entry;
mod error;
mod feed;
mod filter;
mod follow;
mod frame;
mod job;
mod job_id;
mod journal;
mod json_text;
mod lanes;
mod limits;
mod name;
mod page;
mod push;
mod queue;
mod record;
mod retention;
mod scalars;
mod schedule;
#[cfg(feature = "schemars")]
mod schema;
mod stream;
mod stream_ref;

pub use append::*;
pub use backend::*;
pub use checked::*;
pub use consumer::*;
pub use data::*;
pub use entry::*;
pub use error::*;
pub use feed::*;
pub use filter::*;
pub use follow::*;
pub use frame::*;
pub use job::*;
pub use job_id::*;
pub use journal::*;
pub use lanes::*;
pub use limits::*;
pub use name::*;
pub use page::*;
pub use push::*;
pub use queue::*;
pub use record::*;
pub use retention::*;
pub use scalars::*;
pub use schedule::*;
pub use stream::*;
pub use stream_ref::*;
