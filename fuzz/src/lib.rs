//! Small stores with every kind of row, and a way to run calls on one without threads.

#[path = "../../engine/tests/engine/model/mod.rs"]
pub mod model;
pub mod samples;
#[path = "../../engine/tests/engine/shorthand.rs"]
pub mod shorthand;
#[path = "../../engine/tests/engine/simulation/mod.rs"]
#[allow(dead_code)]
pub mod simulation;
mod stepped;
#[path = "../../engine/tests/engine/worker.rs"]
pub mod worker;

use std::alloc::System;

use cap::Cap;

pub use self::shorthand::*;
pub use self::stepped::Stepped;

/// Without a sanitizer, libFuzzer does not see an allocation that is never touched. The limit has
/// room for the 64 MiB that a chunk may claim.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, 128 << 20);

/// Where to cut, which number to put there if any, and else how many bytes to take out and what to
/// put in their place.
pub type Edit<'a> = (u16, Option<u8>, u8, &'a [u8]);

pub fn edit(bytes: &mut Vec<u8>, (at, number, removed, inserted): Edit) {
    let at = usize::from(at) % (bytes.len() + 1);
    let (removed, inserted) = match number {
        // Lengths and counts go wrong at their largest values, which chance would hardly ever spell.
        // Postcard and protobuf write a number in the same way.
        Some(shift) => {
            let mut largest = Vec::new();
            prost::encoding::encode_varint(u64::MAX >> (shift % 8 * 8), &mut largest);
            (1 + bytes[at..].iter().take_while(|byte| **byte >= 0x80).count(), largest)
        }
        None => (removed.into(), inserted.to_vec()),
    };
    bytes.splice(at..bytes.len().min(at + removed), inserted);
}
