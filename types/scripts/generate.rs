//! Writes what other languages need of the tables of calls and of queue settings, between the marks
//! in their files. With `--check` it says whether those files are current.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use anabranch_types::{for_each_call, for_each_queue_setting};

const BEGIN: &str = "Begin generated code.";
const END: &str = "End generated code.";

struct Call {
    doc: &'static [&'static str],
    name: &'static str,
    request: &'static str,
    reply: &'static str,
}

macro_rules! calls {
    ($($(#[doc = $doc:literal])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        const CALLS: &[Call] = &[$(Call {
            doc: &[$($doc),*],
            name: stringify!($call),
            request: stringify!($request),
            reply: stringify!($reply),
        }),*];
    };
}

for_each_call!(calls);

struct Setting {
    doc: &'static [&'static str],
    name: &'static str,
    json_name: &'static str,
    rust_type: &'static str,
}

macro_rules! settings {
    ($($(#[doc = $doc:literal])* $name:ident $(as $json:literal)?: $type:ty = $default:expr, $check:ident;)*) => {
        const SETTINGS: &[Setting] = &[$(Setting {
            doc: &[$($doc),*],
            name: stringify!($name),
            json_name: [$($json,)? stringify!($name)][0],
            rust_type: stringify!($type),
        }),*];
    };
}

for_each_queue_setting!(settings);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    // The blank line keeps the mark from being taken for the first call's comment.
    let rpcs = format!("\n{}", CALLS.iter().map(rpc).collect::<String>());
    let python = SETTINGS.iter().map(python_field).collect::<Result<_>>()?;
    let typescript = SETTINGS.iter().map(typescript_field).collect::<Result<_>>()?;
    update("proto/anabranch/v1/service.proto", rpcs)?;
    update("client/python/src/anabranch/jobs/info.py", python)?;
    update("client/typescript/src/info.ts", typescript)
}

/// Replaces the lines between a file's marks.
fn update(file: &str, lines: String) -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
    let old = fs::read_to_string(&path).map_err(|error| format!("cannot read {file}: {error}"))?;
    let (start, end) = between_marks(&old).ok_or(format!("{file} has lost its marks"))?;
    if old[start..end] == lines {
        return Ok(());
    }
    if env::args().any(|argument| argument == "--check") {
        return Err(format!("{file} is out of date: run `make generate`").into());
    }
    Ok(fs::write(path, [&old[..start], &lines, &old[end..]].concat())?)
}

fn between_marks(text: &str) -> Option<(usize, usize)> {
    let begin = text.find(BEGIN)?;
    let start = begin + text[begin..].find('\n')? + 1;
    let end = start + text[start..].find(END)?;
    Some((start, text[..end].rfind('\n')? + 1))
}

fn rpc(call: &Call) -> String {
    let comment: String = call.doc.iter().map(|line| format!("  //{line}\n")).collect();
    let request = format!("{}Request", type_name(call.request).trim_end_matches("Ref"));
    let reply = match type_name(call.reply) {
        "()" => "google.protobuf.Empty".into(),
        "Ack" => "AppendAnswer".into(),
        "RecordPage" => "ReadPage".into(),
        item if call.reply.contains('<') => format!("{}Page", item.trim_end_matches("Info")),
        other => other.into(),
    };
    let name: String = call.name.split('_').map(capitalised).collect();
    format!("{comment}  rpc {name}({request}) returns ({reply});\n")
}

/// The last name in a type as the table writes it. For a page, that is the type of its items.
fn type_name(written: &str) -> &str {
    written.rsplit("::").next().unwrap_or(written).trim_matches([' ', '>'])
}

fn python_field(setting: &Setting) -> Result<String> {
    let (python_type, _) = types_of(setting)?;
    let doc = setting.doc.join("\n   ");
    Ok(format!("    {}: {python_type}\n    \"\"\"{}\"\"\"\n", setting.name, doc.trim()))
}

fn typescript_field(setting: &Setting) -> Result<String> {
    let (_, typescript_type) = types_of(setting)?;
    let mut words = setting.json_name.split('_');
    let first = words.next().unwrap_or_default();
    let rest: String = words.map(capitalised).collect();
    Ok(format!("  /**{} */\n  {first}{rest}: {typescript_type};\n", setting.doc.concat()))
}

/// A setting's type in Python and in TypeScript.
fn types_of(setting: &Setting) -> Result<(&'static str, &'static str)> {
    match setting.rust_type {
        "Duration" => Ok(("float", "number")),
        "u32" => Ok(("int", "number")),
        "bool" => Ok(("bool", "boolean")),
        other => Err(format!("{} has a type that is new here: {other}", setting.name).into()),
    }
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}
