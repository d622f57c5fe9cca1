//! The claim that narrows a token. It covers only what it names, so a field that is left out by
//! mistake takes access away, and no name is ever a pattern.

use std::ops::Not;

use anabranch_types::{Error, Name, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    Read,
    Write,
    Cancel,
    Consume,
    Work,
    Signal,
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
            Right::Signal => "signal",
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
            "it names some namespaces, workflows or queues, and also says all of that kind"
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }

    pub fn names_nothing(&self) -> bool {
        let lists = [&self.workflows, &self.workflow_prefixes, &self.queues];
        lists.iter().all(|list| list.is_empty()) && !self.all_workflows && !self.all_queues
    }
}
