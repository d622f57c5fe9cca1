//! Bounds on the parts of a request. An empty part is a byte or two on the wire and can be hundreds
//! in memory, so a request's size alone does not bound what it costs.

use anabranch_types::{Error, ErrorKind, Result};

/// Room for the most records that a batch may have by default, each with 10 headers.
pub const MAX_FIELDS: usize = 500_000;
/// Each append gets an answer, which can be far larger than an empty append.
const MAX_APPENDS: usize = 50_000;

pub fn too_many_fields() -> Error {
    let message = format!(
        "a request has too many fields, and the limit is about {MAX_FIELDS}: send fewer records \
         (max-batch-records) or headers at once"
    );
    Error::new(ErrorKind::TooLarge, message)
}

pub fn check_append_count(count: usize) -> Result<()> {
    if count > MAX_APPENDS {
        let message = format!("there are more than {MAX_APPENDS} appends in a message");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(())
}
