use std::io::Write;

use anabranch::{JobId, Name, StreamRef};
use anyhow::{Context, Result, ensure};

use crate::access::{Narrowing, Right, Secret};

#[derive(clap::Args)]
pub struct Token {
    /// How long it lasts
    #[arg(long, value_name = "TIME", default_value = "1h")]
    ttl: humantime::Duration,
    /// What it may do, separated by commas [default: admin, which holds the others. With
    /// --workflow, --workflow-prefix, --job or --queue, all but admin]
    #[arg(long, value_delimiter = ',')]
    rights: Vec<Right>,
    /// Narrow it to this workflow. Repeat it for more
    #[arg(long, value_name = "ID")]
    workflow: Vec<Name>,
    /// Narrow it to the workflows whose ids start with this
    #[arg(long, value_name = "PREFIX")]
    workflow_prefix: Vec<Name>,
    /// Narrow it to this job, and to the jobs that it enqueues. Repeat it for more
    #[arg(long, value_name = "ID", value_parser = workflow_of_job)]
    job: Vec<Name>,
    /// Narrow it to this queue. Repeat it for more
    #[arg(long, value_name = "NAME")]
    queue: Vec<Name>,
    /// Cover every workflow, and only the queues that are named
    #[arg(long, conflicts_with_all = ["workflow", "workflow_prefix", "job"])]
    all_workflows: bool,
    /// Cover every queue, and only the workflows that are named
    #[arg(long, conflicts_with = "queue")]
    all_queues: bool,
    /// Let a narrowed token into every namespace
    #[arg(long)]
    all_namespaces: bool,
}

impl Token {
    pub fn run(self, namespace: Option<Name>, json: bool) -> Result<()> {
        let secret = Secret::from_environment()?;
        let secret = secret.context("set ANABRANCH_SECRET to the server's secret")?;
        let lifetime = *self.ttl;
        ensure!(!lifetime.is_zero(), "--ttl cannot be zero");
        ensure!(
            namespace.is_none() || !self.all_namespaces,
            "give either a namespace or --all-namespaces, not both"
        );
        let token = secret.sign(self.narrowing(namespace).as_ref(), lifetime)?;
        let line = if json { serde_json::json!({"token": token}).to_string() } else { token };
        Ok(writeln!(std::io::stdout(), "{line}")?)
    }

    fn narrowing(mut self, namespace: Option<Name>) -> Option<Narrowing> {
        self.workflow.append(&mut self.job);
        let names_some =
            [&self.workflow, &self.workflow_prefix, &self.queue].iter().any(|it| !it.is_empty());
        let mut narrowing = Narrowing {
            rights: self.rights,
            namespace,
            all_namespaces: self.all_namespaces,
            workflows: self.workflow,
            workflow_prefixes: self.workflow_prefix,
            all_workflows: self.all_workflows,
            queues: self.queue,
            all_queues: self.all_queues,
        };
        if narrowing.names_nothing() {
            if narrowing.rights.is_empty() && narrowing.namespace.is_none() {
                return None;
            }
            (narrowing.all_workflows, narrowing.all_queues) = (true, true);
        }
        if narrowing.rights.is_empty() {
            // A token for one workflow or queue is made to be handed out, so it gets the right to
            // delete data or to send jobs elsewhere only if that is asked for.
            narrowing.rights = match names_some {
                true => vec![
                    Right::Read,
                    Right::Write,
                    Right::Cancel,
                    Right::Consume,
                    Right::Work,
                    Right::Signal,
                ],
                false => vec![Right::Admin],
            };
        }
        Some(narrowing)
    }
}

fn workflow_of_job(id: &str) -> anabranch::Result<Name> {
    Name::new(StreamRef::of_job(id.parse::<JobId>()?).workflow_id())
}
