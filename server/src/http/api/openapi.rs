//! The OpenAPI document, made from the table of calls and the forms that read their requests.

use std::sync::LazyLock;

use anabranch_types::JSON;
use axum::http::StatusCode;
use axum::response::Response;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::about::{Session, Shards};
use super::await_any::{AwaitAnyForm, AwaitedAnyForm};
use super::batch::{AnswersForm, BatchForm};
use super::calls::CALLS;
use super::follow::{FeedForm, FollowForm};
use super::replies::STREAM_ID_HEADER;
use crate::http::live::Framing;
use crate::http::{Caller, json_reply};
use crate::json::{Ended, Failed, Followed, Json, Moved, Started};

pub async fn document(_: Caller) -> Response {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(generate);
    json_reply(StatusCode::OK, &*DOCUMENT)
}

fn generate() -> Value {
    let settings = SchemaSettings::draft2020_12();
    let schemas = &mut settings
        .with(|it| it.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = Map::new();
    for call in CALLS {
        let reply =
            json!({"description": "Success", "content": content((call.reply_schema)(schemas))});
        let operation =
            operation(call.name, call.kind.is_query(), (call.request_schema)(schemas), reply);
        let method = if call.kind.is_query() { "get" } else { "post" };
        paths.insert(format!("/v1/{}", call.name), json!({method: operation}));
    }
    paths["/v1/append"]["post"]["responses"]["200"]["headers"] = json!({STREAM_ID_HEADER: {
        "description": "Give it as `stream_id`, and no later batch lands in a recreated stream.",
        "schema": {"type": "integer"},
    }});
    paths.insert("/v1/batch".into(), many_calls::<BatchForm, AnswersForm>("batch", schemas));
    let await_any = many_calls::<AwaitAnyForm, AwaitedAnyForm>("await_any", schemas);
    paths.insert("/v1/await_any".into(), await_any);
    paths.insert("/v1/follow".into(), json!({"get": follow::<FollowForm>("follow", schemas)}));
    paths.insert("/v1/feed".into(), json!({"get": follow::<FeedForm>("feed", schemas)}));
    paths.insert("/v1/session".into(), about::<Session>("session", schemas));
    paths.insert("/v1/shards".into(), about::<Shards>("shards", schemas));
    let refusal = content(schemas.subschema_for::<Json<Failed>>());
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Anabranch", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "responses": {"Refusal": {"description": "A refusal or a failure", "content": refusal}},
            "parameters": {"namespace": {
                "name": "namespace",
                "in": "query",
                "description": "By default the token's, or else `default`.",
                "schema": {"type": "string", "minLength": 1},
            }},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
        },
    })
}

/// A GET that takes no fields.
fn about<Answer: JsonSchema>(name: &str, schemas: &mut SchemaGenerator) -> Value {
    let reply =
        json!({"description": "Success", "content": content(schemas.subschema_for::<Answer>())});
    json!({"get": operation(name, true, json_schema!({"type": "object", "properties": {}}), reply)})
}

fn many_calls<Form: JsonSchema, Answers: JsonSchema>(
    name: &str,
    schemas: &mut SchemaGenerator,
) -> Value {
    let answers = content(schemas.subschema_for::<Answers>());
    let reply = json!({"description": "Each answer is a success or a failure", "content": answers});
    json!({"post": operation(name, false, Form::json_schema(schemas), reply)})
}

fn follow<Form: JsonSchema>(name: &str, schemas: &mut SchemaGenerator) -> Value {
    let reply = json!({
        "description": "The items. The schema is that of one line, or of one event's data.",
        "content": {
            Framing::Lines.content_type(): {"schema": follow_line(schemas)},
            Framing::Events.content_type(): {"schema": {"type": "string"}},
        },
    });
    let mut operation = operation(name, true, Form::json_schema(schemas), reply);
    operation["responses"]["204"] =
        json!({"description": "Last-Event-ID is that of a last event."});
    if let Some(parameters) = operation["parameters"].as_array_mut() {
        let text = [
            ("token", "query", "A token with no right but read, for an EventSource."),
            ("Last-Event-ID", "header", "Resumes after this event, whatever the query says."),
        ];
        parameters.extend(text.map(|(name, place, description)| {
            json!({"name": name, "in": place, "description": description, "schema": {"type": "string"}})
        }));
    }
    operation
}

fn follow_line(schemas: &mut SchemaGenerator) -> Value {
    let line = json!({"anyOf": [
        schemas.subschema_for::<Json<Followed>>(),
        schemas.subschema_for::<Json<Started>>(),
        schemas.subschema_for::<Json<Moved>>(),
        schemas.subschema_for::<Json<Ended>>(),
        schemas.subschema_for::<Json<Failed>>(),
    ]});
    schemas.definitions_mut().insert("FollowLine".into(), line);
    json!({"$ref": "#/components/schemas/FollowLine"})
}

fn operation(name: &str, in_query: bool, mut request: Schema, reply: Value) -> Value {
    let mut operation = json!({
        "operationId": name,
        "responses": {"200": reply, "default": {"$ref": "#/components/responses/Refusal"}},
    });
    if let Some(description) = request.remove("description") {
        operation["description"] = description;
    }
    let mut parameters = vec![json!({"$ref": "#/components/parameters/namespace"})];
    if in_query {
        parameters.extend(query_parameters(request.as_value()));
    } else {
        operation["requestBody"] = json!({"required": true, "content": content(request)});
    }
    operation["parameters"] = parameters.into();
    operation
}

fn query_parameters(form: &Value) -> impl Iterator<Item = Value> {
    form["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let required = form["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        json!({"name": name, "in": "query", "required": required, "schema": without_null(schema)})
    })
}

/// A query can leave a field out, but cannot say `null`.
fn without_null(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if let Some(types) = schema.get_mut("type").and_then(Value::as_array_mut) {
        types.retain(|name| name != "null");
    }
    if let Some(choices) = schema.get_mut("anyOf").and_then(Value::as_array_mut) {
        choices.retain(|choice| choice["type"] != "null");
    }
    schema
}

fn content(schema: Schema) -> Value {
    json!({JSON: {"schema": schema}})
}
