use anabranch_types::Scope;

use super::*;
use crate::v1::{self, scope::Kind};

impl Wire<v1::Scope> for Scope {
    fn encode(self) -> v1::Scope {
        let kind = match self {
            Scope::Workflow(workflow) => Kind::Workflow(workflow.encode()),
            Scope::Prefix(prefix) => Kind::Prefix(prefix.encode()),
            Scope::Namespace => Kind::Namespace(()),
        };
        v1::Scope { kind: Some(kind) }
    }

    fn decode(wire: v1::Scope) -> Result<Scope> {
        Ok(match chosen(wire.kind, "the scope")? {
            Kind::Workflow(workflow) => Scope::Workflow(field("workflow", workflow)?),
            Kind::Prefix(prefix) => Scope::Prefix(field("prefix", prefix)?),
            Kind::Namespace(()) => Scope::Namespace,
        })
    }
}

required!(Scope => v1::Scope);
