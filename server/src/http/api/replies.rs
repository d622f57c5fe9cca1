//! How a call's reply is sent.

use std::any::Any;

use anabranch_types::{Ack, ReadPage, RecordPage, Result};
use axum::http::StatusCode;
use axum::response::Response;
use schemars::{Schema, SchemaGenerator};

use crate::http::json_reply;
use crate::json::{Json, ToJson};

/// Lets a producer pin its later batches to a stream, since an ack's JSON has no field for that.
pub const STREAM_ID_HEADER: &str = "anabranch-stream-id";

/// What a call gives.
pub trait Reply {
    fn respond(self) -> Result<Response>;
    fn schema(generator: &mut SchemaGenerator) -> Schema;
}

impl<T: ToJson + 'static> Reply for T {
    fn respond(self) -> Result<Response> {
        let mut response = json_reply(StatusCode::OK, &Json(&self));
        if let Some(ack) = (&self as &dyn Any).downcast_ref::<Ack>() {
            response.headers_mut().insert(STREAM_ID_HEADER, ack.stream_id.0.into());
        }
        Ok(response)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Json<T>>()
    }
}

/// The records are decoded before any is written, so that damage to one is answered as an error.
impl Reply for RecordPage {
    fn respond(self) -> Result<Response> {
        self.decode()?.respond()
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        ReadPage::schema(generator)
    }
}
