//! How a stream is named, and what a caller is told when the name no longer means it.

use anabranch_types::{Error, ErrorKind, JobId, Name, Result, StreamId, StreamRef};
use serde::{Deserialize, Serialize};

use super::head::Head;

/// A stream's full name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub namespace: Name,
    pub stream: StreamRef,
}

impl Address {
    pub fn new(namespace: &Name, stream: StreamRef) -> Address {
        Address { namespace: namespace.clone(), stream }
    }

    pub fn of_job(namespace: &Name, job: JobId) -> Address {
        Address::new(namespace, StreamRef::of_job(job))
    }

    /// Refuses a head that is missing, or is not that of the stream which the caller pinned.
    pub fn expect(&self, head: Option<Head>, pinned: Option<StreamId>) -> Result<Head> {
        self.check_pin(head.as_ref(), pinned)?;
        head.ok_or_else(|| self.not_found())
    }

    pub fn not_found(&self) -> Error {
        Error::not_found(format!("stream {} does not exist", self.stream))
    }

    pub fn check_pin(&self, head: Option<&Head>, pinned: Option<StreamId>) -> Result<()> {
        if pinned.is_some() && pinned != head.map(|head| head.id) {
            return Err(Error::new(
                ErrorKind::Deleted,
                format!("stream {} was deleted", self.stream),
            ));
        }
        Ok(())
    }
}

impl AsRef<Address> for Address {
    fn as_ref(&self) -> &Address {
        self
    }
}
