//! What a program builds when it uses only a broker.

use std::process::Command;

use crate::harness::{Test, succeed};

#[test]
fn a_program_on_a_broker_builds_neither_rocksdb_nor_another_tls_library() -> Test {
    for (feature, client) in [("redis", "redis"), ("nats", "async-nats")] {
        let words = "tree --locked --offline -p anabranch -e normal,build --prefix none --features";
        let mut tree = Command::new(env!("CARGO"));
        let tree = succeed(tree.args(words.split(' ')).arg(feature))?;
        let crates: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        assert!(crates.contains(&client) && crates.contains(&"ring"), "{tree}");
        for unwanted in ["anabranch-engine", "librocksdb-sys", "aws-lc-sys", "openssl-sys"] {
            assert!(!crates.contains(&unwanted), "the feature {feature} builds {unwanted}");
        }
    }
    Ok(())
}
