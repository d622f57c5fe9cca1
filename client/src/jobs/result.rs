//! What a handler may give as its job's result.

use anabranch_types::{Data, Result};
use serde::Serialize;

use crate::IntoData;

/// Any serde value, which is stored as JSON, or a [`RawResult`]. `()` and `None` are no result.
pub trait IntoJobResult {
    fn into_job_result(self) -> Result<Option<Data>>;
}

impl<T: Serialize> IntoJobResult for T {
    fn into_job_result(self) -> Result<Option<Data>> {
        Ok(Some((&self).into_data()?).filter(|json| json.bytes != "null"))
    }
}

/// A job's result, stored as it is.
#[derive(Clone, Debug)]
pub struct RawResult(pub Option<Data>);

impl IntoJobResult for RawResult {
    fn into_job_result(self) -> Result<Option<Data>> {
        Ok(self.0)
    }
}
