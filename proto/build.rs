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
    let builder = tonic_prost_build::configure().bytes(".").build_transport(false);
    BOXED.iter().fold(builder, |builder, field| builder.boxed(field)).compile_fds(descriptors)?;
    Ok(())
}
