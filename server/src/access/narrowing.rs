//! The claim that narrows a token. It covers only what it names, so a field that is left out by
//! mistake takes access away, and no name is ever a pattern.

use std::ops::Not;

use anabranch_types::{Error, JOB_PREFIX, Name, Reach, Result, escape_part};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    Read,
    Write,
    Cancel,
    Consume,
    Work,
    Admin,
}

impl Right {
    pub fn word(self) -> &'static str {
        match self {
            Right::Read => "read",
            Right::Write => "write",
            Right::Cancel => "cancel",
            Right::Consume => "consume",
            Right::Work => "work",
            Right::Admin => "admin",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Narrowing {
    pub rights: Vec<Right>,
    /// By default, the default namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    #[serde(skip_serializing_if = "Not::not")]
    pub all_namespaces: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workflows: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workflow_prefixes: Vec<Name>,
    #[serde(skip_serializing_if = "Not::not")]
    pub all_workflows: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<Name>,
    #[serde(skip_serializing_if = "Not::not")]
    pub all_queues: bool,
}

impl Narrowing {
    /// What a token without the claim has.
    pub fn none() -> Narrowing {
        Narrowing {
            rights: vec![Right::Admin],
            all_namespaces: true,
            all_workflows: true,
            all_queues: true,
            ..Narrowing::default()
        }
    }

    pub fn check(&self) -> Result<()> {
        let names_workflows = !self.workflows.is_empty() || !self.workflow_prefixes.is_empty();
        let problem = if self.rights.is_empty() {
            "it gives no rights"
        } else if self.names_nothing() {
            "it needs one of workflows, workflow_prefixes, all_workflows, queues and all_queues"
        } else if self.all_namespaces && self.namespace.is_some()
            || self.all_workflows && names_workflows
            || self.all_queues && !self.queues.is_empty()
        {
            "it both names some of a kind, and says all of them"
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }

    pub fn names_nothing(&self) -> bool {
        let lists = [&self.workflows, &self.workflow_prefixes, &self.queues];
        lists.iter().all(|list| list.is_empty()) && !self.all_workflows && !self.all_queues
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
        self.all_workflows && self.all_queues
    }

    /// `None` for all of a namespace.
    pub fn reach(&self) -> Option<Reach> {
        (!self.covers_all_names()).then(|| Reach {
            workflows: self.workflows.clone(),
            workflow_prefixes: self.workflow_prefixes.clone(),
            all_workflows: self.all_workflows,
            queues: self.queues.clone(),
            all_queues: self.all_queues,
        })
    }

    pub fn covers_queue(&self, queue: &Name) -> bool {
        self.all_queues || self.queues.contains(queue)
    }

    pub fn covers_workflow(&self, id: &str) -> bool {
        self.covers_workflow_prefix(id) || self.workflows.iter().any(|named| named.as_str() == id)
    }

    /// A job belongs to its queue, and is not covered by a prefix that `job:` happens to have.
    pub fn covers_workflow_prefix(&self, start: &str) -> bool {
        if start.starts_with(JOB_PREFIX) {
            return self.covers_all_names();
        }
        self.all_workflows || self.workflow_prefixes.iter().any(|it| start.starts_with(it.as_str()))
    }

    /// Whether it covers every stream whose written name starts so.
    pub fn covers_written_prefix(&self, start: &str) -> bool {
        let after = |name: &Name| start.strip_prefix(&*escape_part(name));
        if self.workflows.iter().filter_map(after).any(|rest| rest.starts_with('/')) {
            return true;
        }
        if start.starts_with(JOB_PREFIX) {
            return self.covers_all_names();
        }
        self.all_workflows || self.workflow_prefixes.iter().any(|name| after(name).is_some())
    }
}
