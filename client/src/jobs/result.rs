//! What a handler may give as its job's result.

use anabranch_types::{Data, Result};
use serde::Serialize;

use crate::IntoData;

/// Anything that a handler may return as its job's result: any serde value, which is stored as
/// JSON, or a [`RawResult`]. A value whose JSON is `null`, such as `()` or `None`, means no result.
pub trait IntoJobResult {
    /// Encodes the result, or gives `None` if there is none to store.
    fn into_job_result(self) -> Result<Option<Data>>;
}

impl<T: Serialize> IntoJobResult for T {
    fn into_job_result(self) -> Result<Option<Data>> {
        Ok(Some((&self).into_data()?).filter(|json| json.bytes != "null"))
    }
}

/// A job's result that is stored as it is, without being encoded as JSON.
#[derive(Clone, Debug)]
pub struct RawResult(pub Option<Data>);

impl IntoJobResult for RawResult {
    fn into_job_result(self) -> Result<Option<Data>> {
        Ok(self.0)
    }
}
