//! How a value is written as JSON: through a form that borrows from it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};

/// A value that has a JSON form. The form never holds a line break.
pub trait ToJson {
    type Form<'a>: Serialize + JsonSchema
    where
        Self: 'a;

    fn form(&self) -> Self::Form<'_>;
}

/// Serialises a value in its JSON form, and has that form's schema. The form is made only as it is
/// written, so one form holds another at the cost of a reference.
pub struct Json<'a, T>(pub &'a T);

impl<T: ToJson> Serialize for Json<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.form().serialize(serializer)
    }
}

impl<'a, T: ToJson> JsonSchema for Json<'a, T> {
    fn inline_schema() -> bool {
        T::Form::<'a>::inline_schema()
    }

    fn schema_name() -> Cow<'static, str> {
        T::Form::<'a>::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        T::Form::<'a>::schema_id()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::Form::<'a>::json_schema(generator)
    }
}

impl<T: ToJson> ToJson for Vec<T> {
    type Form<'a>
        = Vec<Json<'a, T>>
    where
        T: 'a;

    fn form(&self) -> Vec<Json<'_, T>> {
        self.iter().map(Json).collect()
    }
}

/// Gives types the form of an object. Each entry has the type, its name in the OpenAPI document, and
/// each field with its type and its value. A field that is written `name?: Type` takes an `Option`,
/// and is left out when that is `None`. A field's type may borrow for `'a`.
macro_rules! objects {
    ($($(#[$doc:meta])* $type:ty as $name:literal, |$this:pat_param| {
        $(
            $(#[$attribute:meta])* $field:ident
            $(: $always:ty = $value:expr,)?
            $(?: $optional:ty = $option:expr,)?
        )*
    })*) => {$(
        const _: () = {
            #[derive(serde::Serialize, schemars::JsonSchema)]
            $(#[$doc])*
            #[schemars(rename = $name)]
            pub struct Form<'a> {
                $(
                    $(#[$attribute])*
                    $($field: $always,)?
                    $(#[serde(skip_serializing_if = "Option::is_none")] $field: Option<$optional>,)?
                )*
                #[serde(skip)]
                borrowed: std::marker::PhantomData<&'a ()>,
            }

            impl $crate::json::reply::ToJson for $type {
                type Form<'a> = Form<'a> where Self: 'a;

                fn form(&self) -> Form<'_> {
                    let $this = self;
                    Form { $($field: $($value)? $($option)?,)* borrowed: std::marker::PhantomData }
                }
            }
        };
    )*};
}

/// `Some` if the value matches the pattern.
macro_rules! pick {
    ($value:expr, $pattern:pat => $picked:expr) => {
        if let $pattern = $value { Some($picked) } else { None }
    };
}

pub(super) use {objects, pick};
