//! Who may do what, for gRPC and HTTP alike.

use std::sync::Arc;

use anabranch_types::Backend;

#[derive(Clone)]
pub struct Access {
    pub backend: Arc<dyn Backend>,
}
