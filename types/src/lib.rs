//! The vocabulary that the engine, the server and the SDK share, and [`Backend`], the one
//! interface between them. Nothing here does I/O.

mod append;
mod backend;
mod checked;
mod consumer;
mod entry;
mod error;
mod follow;
mod frame;
mod job;
mod lanes;
mod limits;
mod name;
mod push;
mod queue;
mod record;
mod retention;
#[cfg(feature = "schemars")]
mod schema;
mod stream;
mod stream_ref;

pub use append::*;
pub use backend::*;
pub use checked::*;
pub use consumer::*;
pub use entry::*;
pub use error::*;
pub use follow::*;
pub use frame::*;
pub use job::*;
pub use lanes::*;
pub use limits::*;
pub use name::*;
pub use push::*;
pub use queue::*;
pub use record::*;
pub use retention::*;
pub use stream::*;
pub use stream_ref::*;
