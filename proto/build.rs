#[path = "build/conversions.rs"]
mod conversions;

use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

/// Large and rare. Unboxed, they would swell every append and every record.
const BOXED: [&str; 5] = [
    ".anabranch.v1.Append.options",
    ".anabranch.v1.Append.save",
    ".anabranch.v1.AppendAnswer.answer.error",
    ".anabranch.v1.Entry.kind.job",
    ".anabranch.v1.Record.body.job",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=anabranch");
    let descriptors = protox::compile(["anabranch/v1/service.proto"], ["."])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    fs::write(out.join("mirrors.rs"), conversions::generate(&descriptors))?;
    let builder = tonic_prost_build::configure().btree_map(".").bytes(".").build_transport(false);

    // The server's end is generated apart, since it has a codec of its own.
    fs::create_dir_all(out.join("server"))?;
    let server = builder.clone().build_client(false).out_dir(out.join("server"));
    let server = server.extern_path(".anabranch.v1", "crate::v1");
    server.codec_path("crate::codec::ServerCodec").compile_fds(descriptors.clone())?;

    let rest = BOXED.iter().fold(builder.build_server(false), |rest, field| rest.boxed(field));
    Ok(rest.compile_fds(descriptors)?)
}
