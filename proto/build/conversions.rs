//! Lists the fields of the calls' messages for the macros in `src/convert`, so that a message which
//! mirrors its Rust type needs no conversion written for it.
//!
//! A message `X` or `XRequest` mirrors the type `X` if their fields have the same names. A request
//! also has a `namespace`. A message `XPage` with `items` mirrors a `Page` of them.

use std::collections::{BTreeMap, BTreeSet};

use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorSet};

/// These files and messages do not mirror Rust types, so `src/convert` converts them by hand. It
/// does the same for each enum and `oneof`, and for whatever only they hold.
const FILES_BY_HAND: [&str; 4] = ["appends.proto", "errors.proto", "follow.proto", "records.proto"];
const MESSAGES_BY_HAND: [&str; 7] = [
    "Answer",
    "CreateStreamRequest",
    "ForkStreamRequest",
    "QueueSettings",
    "ReadPage",
    "ReadRequest",
    "SaveConsumerRequest",
];

/// The requests whose types are not named after them.
const RENAMED: [(&str, &str); 4] = [
    ("ConsumerRequest", "ConsumerRef"),
    ("JobRequest", "JobRef"),
    ("QueueRequest", "QueueRef"),
    ("ScheduleRequest", "ScheduleRef"),
];

/// Rust source, which invokes those macros.
pub fn generate(descriptors: &FileDescriptorSet) -> String {
    let mut source = Source { mirrors: mirrors(descriptors), lines: BTreeSet::new() };
    let services = descriptors.file.iter().flat_map(|file| &file.service);
    for call in services.flat_map(|service| &service.method) {
        if !call.client_streaming() && !call.server_streaming() {
            source.add_request(call.input_type());
            source.add_reply(call.output_type());
        }
    }
    let heading = "// Made by build/conversions.rs, which lists the messages that it leaves out.\n";
    source.lines.iter().fold(heading.into(), |text, line| text + line + "\n")
}

/// The messages that are not converted by hand, by their full names.
fn mirrors(descriptors: &FileDescriptorSet) -> BTreeMap<String, &DescriptorProto> {
    let files = descriptors.file.iter().filter(|file| {
        let name = file.name().strip_prefix("anabranch/v1/");
        name.is_some_and(|name| !FILES_BY_HAND.contains(&name))
    });
    let is_enum = |message: &DescriptorProto| message.field.iter().all(is_choice);
    files
        .flat_map(|file| &file.message_type)
        .filter(|message| !MESSAGES_BY_HAND.contains(&message.name()) && !is_enum(message))
        .map(|message| (format!(".anabranch.v1.{}", message.name()), message))
        .collect()
}

struct Source<'a> {
    mirrors: BTreeMap<String, &'a DescriptorProto>,
    /// A set, because several calls may share a message.
    lines: BTreeSet<String>,
}

impl Source<'_> {
    fn add_request(&mut self, full_name: &str) {
        let Some(&message) = self.mirrors.get(full_name) else { return };
        let name = message.name();
        let renamed = RENAMED.iter().find(|(message, _)| *message == name);
        let rust_type = renamed.map_or(name.trim_end_matches("Request"), |(_, it)| it);
        let mut fields = field_names(message);
        fields.retain(|field| *field != "namespace");
        self.add(message, format!("requests!({rust_type} => {name} {{ {} }});", fields.join(", ")));
    }

    fn add_reply(&mut self, full_name: &str) {
        let Some(&message) = self.mirrors.get(full_name) else { return };
        self.lines.insert(format!("replies!({} => v1::{});", rust_type(message), message.name()));
        self.add_struct(full_name);
    }

    fn add_struct(&mut self, full_name: &str) {
        let Some(&message) = self.mirrors.get(full_name) else { return };
        let (name, fields) = (message.name(), field_names(message).join(", "));
        self.add(message, format!("structs!({} => {name} {{ {fields} }});", rust_type(message)));
    }

    /// Adds a message's line, and those of the messages that it holds.
    fn add(&mut self, message: &DescriptorProto, line: String) {
        if !self.lines.insert(line) {
            return;
        }
        for field in &message.field {
            if field.r#type() == Type::Message && !is_choice(field) {
                self.add_struct(field.type_name());
            }
        }
    }
}

fn rust_type(message: &DescriptorProto) -> String {
    let items = message.field.iter().find(|field| field.name() == "items");
    let items = items.filter(|_| message.name().ends_with("Page"));
    match items.and_then(|items| items.type_name().rsplit('.').next()) {
        Some(item) => format!("Page<{item}>"),
        None => message.name().into(),
    }
}

/// The names that prost gives a message's fields. All the choices of a `oneof` are one field.
fn field_names(message: &DescriptorProto) -> Vec<&str> {
    let names = message.field.iter().map(|field| match is_choice(field) {
        true => message.oneof_decl[field.oneof_index() as usize].name(),
        false => field.name(),
    });
    let mut names: Vec<_> = names.collect();
    names.dedup();
    names
}

/// Protobuf also gives each `optional` field a `oneof` of its own, which is no choice.
fn is_choice(field: &FieldDescriptorProto) -> bool {
    field.oneof_index.is_some() && !field.proto3_optional()
}
