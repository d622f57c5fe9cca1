//! How names are described in an OpenAPI document.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{Name, StreamRef};

macro_rules! text {
    ($type:ty, $description:literal) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "minLength": 1, "description": $description})
            }
        }
    };
}

text!(Name, "Any text without control characters.");
text!(
    StreamRef,
    "WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY, with / and % in a part percent-encoded."
);
