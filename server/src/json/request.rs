//! How a request is read from JSON, or from a URL's query.

use anabranch_types::{Error, Limits, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A request that users can write. `Way` is [`AsItIs`] or [`ByForm`]. A request has only one of
/// the two, so the compiler infers it.
pub trait FromJson<Way>: Sized {
    type Form<'a>: Deserialize<'a> + JsonSchema;

    fn from_form(form: Self::Form<'_>, limits: &Limits) -> Result<Self>;
}

/// The request's JSON has the very fields of its type, so the type derives `Deserialize` and
/// `JsonSchema` where it is defined, and needs nothing here.
pub enum AsItIs {}

/// The request has a form of its own, for its times, payloads or choices.
pub enum ByForm {}

impl<T: DeserializeOwned + JsonSchema> FromJson<AsItIs> for T {
    type Form<'a> = T;

    fn from_form(request: T, _: &Limits) -> Result<T> {
        Ok(request)
    }
}

/// Defines forms, which refuse unknown fields.
macro_rules! forms {
    ($($(#[$doc:meta])* struct $name:ident $(<$a:lifetime>)? { $($fields:tt)* })*) => {$(
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "an object")]
        pub struct $name $(<$a>)? { $($fields)* }
    )*};
}

/// Says how each request is made of its form.
macro_rules! requests {
    ($($request:ty = |$form:ident: $type:ty $(, $limits:ident)?| $body:expr;)*) => {$(
        impl $crate::json::request::FromJson<$crate::json::request::ByForm> for $request {
            type Form<'a> = $type;

            fn from_form($form: Self::Form<'_>, _limits: &Limits) -> Result<Self> {
                $(let $limits = _limits;)?
                Ok($body)
            }
        }
    )*};
}

pub(crate) use {forms, requests};

pub fn exactly_one(fields: &str) -> Error {
    Error::invalid(format!("give exactly one of {fields}"))
}

/// A field that a program left undefined must not come to mean everything.
pub fn one_or_all<T>(one: Option<T>, all: bool, fields: &str) -> Result<Option<T>> {
    if one.is_some() == all { Err(exactly_one(fields)) } else { Ok(one) }
}
