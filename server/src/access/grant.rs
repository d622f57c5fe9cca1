//! What a token allows: its rights, and the namespaces, workflows and queues that they hold for.

use anabranch_types::{JOB_PREFIX, Name, Reach, escape_part};

use super::{Narrowing, Right};

pub struct Grant {
    rights: Vec<Right>,
    pub namespace: Option<Name>,
    pub all_namespaces: bool,
    /// The engine holds a cascading cancel to the same.
    pub reach: Reach,
}

impl From<Narrowing> for Grant {
    fn from(claim: Narrowing) -> Grant {
        let Narrowing { workflows, workflow_prefixes, all_workflows, queues, all_queues, .. } =
            claim;
        Grant {
            rights: claim.rights,
            namespace: claim.namespace,
            all_namespaces: claim.all_namespaces,
            reach: Reach { workflows, workflow_prefixes, all_workflows, queues, all_queues },
        }
    }
}

impl Grant {
    /// What a token without the claim has.
    pub fn everything() -> Grant {
        let reach = Reach { all_workflows: true, all_queues: true, ..Reach::default() };
        Grant { rights: vec![Right::Admin], namespace: None, all_namespaces: true, reach }
    }

    /// An admin can have a queue's jobs sent anywhere, so that right holds all the others.
    pub fn has(&self, right: Right) -> bool {
        self.rights.iter().any(|given| *given == right || *given == Right::Admin)
    }

    pub fn only_reads(&self) -> bool {
        self.rights.iter().all(|right| *right == Right::Read)
    }

    pub fn allows_everything(&self) -> bool {
        self.has(Right::Admin) && self.all_namespaces && self.covers_all_names()
    }

    pub fn home(&self) -> &str {
        static DEFAULT: Name = Name::DEFAULT_NAMESPACE;
        self.namespace.as_ref().unwrap_or(&DEFAULT)
    }

    pub fn covers_namespace(&self, namespace: &str) -> bool {
        self.all_namespaces || self.home() == namespace
    }

    pub fn covers_all_names(&self) -> bool {
        self.reach.all_workflows && self.reach.all_queues
    }

    /// A job belongs to its queue, and is not covered by a prefix that `job:` happens to have.
    pub fn covers_workflow_prefix(&self, start: &str) -> bool {
        if start.starts_with(JOB_PREFIX) {
            return self.covers_all_names();
        }
        self.reach.all_workflows
            || self.reach.workflow_prefixes.iter().any(|it| start.starts_with(it.as_str()))
    }

    /// Whether it covers every stream whose written name starts so.
    pub fn covers_written_prefix(&self, start: &str) -> bool {
        let after = |name: &Name| start.strip_prefix(&*escape_part(name));
        if self.reach.workflows.iter().filter_map(after).any(|rest| rest.starts_with('/')) {
            return true;
        }
        if start.starts_with(JOB_PREFIX) {
            return self.covers_all_names();
        }
        self.reach.all_workflows
            || self.reach.workflow_prefixes.iter().any(|name| after(name).is_some())
    }
}
