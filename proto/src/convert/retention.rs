use anabranch_types::{
    AgeLimitInfo, DeleteAll, DeletedAll, ListAgeLimits, Page, Scope, SetAgeLimit,
};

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

structs! {
    DeletedAll => DeletedAll { streams, kept, stopped_by }
    AgeLimitInfo => AgeLimitInfo { stream, max_age, blocked, stopped_by }
    Page<AgeLimitInfo> => AgeLimitPage { items, next }
}

requests! {
    DeleteAll => DeleteAllRequest { scope, force }
    SetAgeLimit => SetAgeLimitRequest { stream, max_age }
    ListAgeLimits => ListAgeLimitsRequest { page }
}

replies! {
    DeletedAll => v1::DeletedAll,
    Page<AgeLimitInfo> => v1::AgeLimitPage,
}
