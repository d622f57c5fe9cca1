//! Distributed tracing, as docs/tracing.md describes it.
//!
//! | File | Job |
//! |---|---|
//! | `calls`, `request` | a span for each call, and what that says of the call's request |
//! | `jobs` | puts the jobs of a request in the trace that its headers name |
//! | `delivery` | a span for each delivery of a push queue |
//! | `span` | what those two kinds of span share |
//! | `settings`, `export` | what the `OTEL_` variables ask for, and sending spans there |

mod calls;
mod delivery;
mod export;
mod jobs;
mod request;
mod settings;
mod span;

pub use self::calls::{Protocol, traced};
pub use self::delivery::DeliverySpan;
pub use self::export::Export;
