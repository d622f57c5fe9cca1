//! What the tests share: the ways in, and short forms for what they expect.

mod binary;
mod broker;
mod certificates;
mod lines;
mod pgbouncer;
mod postgres;
mod proxy;
mod switch;
mod trio;
mod world;

use std::time::Duration;

pub use binary::*;
pub use broker::{BrokerServer, NATS, Program, REDIS};
pub use certificates::make_certificates;
pub use futures::{StreamExt, TryStreamExt};
pub use lines::*;
pub use pgbouncer::PgBouncer;
pub use postgres::{Postgres, schema_of, succeed};
pub use proxy::Proxy;
pub use world::{Way, World, run_case};

pub type Test<T = ()> = anyhow::Result<T>;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const MIB: usize = 1 << 20;

/// Runs a test on several threads, with a time limit that is there only so that a hang ends.
pub fn run(test: impl Future<Output = Test>) -> Test {
    const TIMEOUT: Duration = MINUTE.saturating_mul(10);
    tokio::runtime::Runtime::new()?.block_on(async { tokio::time::timeout(TIMEOUT, test).await? })
}

/// Runs each case, an `async fn(World) -> Test`, on every way in.
macro_rules! contract {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            contract!(@on $case: memory Memory, rocksdb Rocks, grpc Grpc, cluster Cluster);
        }
    )*};
    (@on $case:ident: $($name:ident $way:ident),*) => {$(
        #[test]
        fn $name() -> crate::harness::Test {
            crate::harness::run_case(crate::harness::Way::$way, |world| Box::pin(super::$case(world)))
        }
    )*};
}

/// Asserts that a result is an error of some kind, whose message holds some text, and gives it.
macro_rules! refused {
    ($result:expr, $kind:pat $(, $text:expr)?) => {{
        use anabranch::ErrorKind::*;
        let Err(error) = $result else { panic!("expected {}, got success", stringify!($kind)) };
        assert!(matches!(error.kind(), $kind), "expected {}, got {error:?}", stringify!($kind));
        $(assert!(error.message().contains($text), "{error:?} does not say {:?}", $text);)?
        error
    }};
}

/// A payload of this many bytes.
pub fn filler(bytes: usize) -> anabranch::Data {
    anabranch::Data::binary(vec![b'x'; bytes])
}
