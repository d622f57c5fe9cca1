//! Between Rust values and payloads.

use std::borrow::Cow;

use anabranch_types::{Data, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::finite;

/// Anything that can be a payload. A reference to any serde value is stored as JSON, and a [`Data`]
/// is stored as it is.
pub trait IntoData {
    /// Encodes the value. It fails for a value that JSON cannot hold, such as a NaN or an infinity.
    fn into_data(self) -> Result<Data>;
}

impl IntoData for Data {
    fn into_data(self) -> Result<Data> {
        Ok(self)
    }
}

impl<T: Serialize + ?Sized> IntoData for &T {
    fn into_data(self) -> Result<Data> {
        let refuse = |error| Error::invalid(format!("the value cannot be made JSON: {error}"));
        let json = serde_json::to_string(self).map_err(refuse)?;
        // A NaN or an infinity is written as `null`, so most values need no second look.
        if json.contains("null") {
            finite::check(self).map_err(refuse)?;
        }
        Ok(Data::raw_json(json))
    }
}

impl IntoData for serde_json::Value {
    fn into_data(self) -> Result<Data> {
        (&self).into_data()
    }
}

/// Turns a payload back into a value or into text.
pub trait Decode {
    /// Parses the payload as JSON, whatever its content type says.
    fn decode<T: DeserializeOwned>(&self) -> Result<T>;

    /// Gives the payload as text. Bytes that are not UTF-8 become replacement characters.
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[derive(Serialize)]
    enum Reading {
        Plain(f64),
        Pair(u128, f32),
        Named { levels: BTreeMap<&'static str, Vec<Option<f64>>> },
    }

    fn readings(number: f64) -> [Reading; 3] {
        let levels = BTreeMap::from([("weir", vec![None, Some(number)])]);
        [Reading::Plain(number), Reading::Pair(1, number as f32), Reading::Named { levels }]
    }

    #[test]
    fn a_number_that_json_cannot_hold_is_refused_wherever_it_lies() {
        for number in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            for reading in readings(number) {
                let refusal = (&reading).into_data().unwrap_err();
                assert!(refusal.message().ends_with(&format!("it holds {number}")), "{refusal}");
            }
        }
        assert_eq!(
            (&readings(1.5)).into_data().unwrap().to_text(),
            r#"[{"Plain":1.5},{"Pair":[1,1.5]},{"Named":{"levels":{"weir":[null,1.5]}}}]"#
        );
    }
}
