//! Between Rust values and payloads.

use std::borrow::Cow;

use anabranch_types::{Data, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A payload: a reference to any serde value, which is stored as JSON, or [`Data`] as it is.
pub trait IntoData {
    fn into_data(self) -> Result<Data>;
}

impl IntoData for Data {
    fn into_data(self) -> Result<Data> {
        Ok(self)
    }
}

impl<T: Serialize + ?Sized> IntoData for &T {
    fn into_data(self) -> Result<Data> {
        serde_json::to_vec(self)
            .map(Data::raw_json)
            .map_err(|error| Error::invalid(format!("the value cannot be made JSON: {error}")))
    }
}

impl IntoData for serde_json::Value {
    fn into_data(self) -> Result<Data> {
        (&self).into_data()
    }
}

/// Reads a payload back.
pub trait Decode {
    /// Parses it as JSON.
    fn decode<T: DeserializeOwned>(&self) -> Result<T>;

    /// Its bytes, with any that are not UTF-8 replaced.
    fn to_text(&self) -> Cow<'_, str>;
}

impl Decode for Data {
    fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.bytes).map_err(|error| {
            Error::invalid(format!("the payload is not the JSON that was expected: {error}"))
        })
    }

    fn to_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}
