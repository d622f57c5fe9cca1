//! The call table as data, from which both the routes and the OpenAPI document are made.

use anabranch_types::{CallKind, Limits, Result, for_each_call};
use axum::response::Response;
use futures::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::input::Input;
use super::replies::Reply;
use crate::http::Caller;
use crate::json::FromJson;

pub type Running<'a> = BoxFuture<'a, Result<Response>>;

pub struct Call {
    pub name: &'static str,
    pub kind: CallKind,
    pub start: for<'a> fn(&'a Caller, Input, &Limits) -> Result<Running<'a>>,
    pub request_schema: fn(&mut SchemaGenerator) -> Schema,
    pub reply_schema: fn(&mut SchemaGenerator) -> Schema,
}

macro_rules! calls {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        pub static CALLS: &[Call] = &[$(Call {
            name: stringify!($call),
            kind: CallKind::$kind,
            start: |caller, input, limits| {
                let call = caller.backend.$call(&caller.namespace, input.parse::<$request, _>(limits)?);
                Ok(Box::pin(async { call.await?.respond() }))
            },
            request_schema: <<$request as FromJson<_>>::Form<'static>>::json_schema,
            reply_schema: <$reply>::schema,
        }),*];
    };
}

for_each_call!(calls);
