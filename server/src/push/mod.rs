//! Push queues: the server POSTs each job to its queue's target.
//!
//! | File | Job |
//! |---|---|
//! | `target`, `sealing`, `key` | checking a target, and encrypting it before the engine sees it |
//! | `delivery`, `throttle` | a worker pool for each target, and its pauses when the target is busy |
//! | `attempt`, `signature`, `reply` | one delivery: its request, and what its reply means |
//! | `sender`, `address` | the HTTP client, and where it may connect |

mod address;
mod attempt;
mod delivery;
mod key;
mod overlay;
mod reply;
mod sealing;
mod sender;
mod signature;
mod target;
mod throttle;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::Backend;
use ipnet::IpNet;
use opentelemetry_sdk::trace::SdkTracer;

use self::address::AddressGuard;
pub use self::delivery::Delivery;
pub use self::key::PushKey;
use self::overlay::Overlaid;
use self::sealing::{Sealing, Targets};
use self::sender::{Sender, SystemResolver};
pub use self::target::check_header_count;

#[derive(Clone, Debug, Default)]
pub struct PushOptions {
    /// Without one, no target can be set or delivered to.
    pub key: Option<PushKey>,
    /// Ranges that targets may be in although they are not public.
    pub allow: Vec<IpNet>,
}

/// What one server needs to push, for any number of engines. Clones share it.
#[derive(Clone)]
pub struct Push {
    targets: Targets,
    tracer: Option<SdkTracer>,
}

impl Push {
    pub fn new(options: PushOptions, listening_on: IpAddr, tracer: Option<SdkTracer>) -> Push {
        let guard = AddressGuard::new(options.allow, listening_on);
        let sender = Arc::new(Sender::new(guard, Arc::new(SystemResolver)));
        Push { targets: Targets { key: options.key, sender }, tracer }
    }

    /// The engine, able to take targets.
    pub fn backend(&self, engine: Engine) -> Arc<dyn Backend> {
        Arc::new(Overlaid(Sealing { engine, targets: self.targets.clone() }))
    }

    /// Starts delivering the engine's push queues, present and future.
    pub fn deliver(&self, engine: Engine, grace: Duration) -> Delivery {
        Delivery::start(self.targets.clone(), self.tracer.clone(), engine, grace)
    }
}
