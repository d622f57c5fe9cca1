//! Deletes and age limits.

use anabranch::{AgeLimitInfo, Client, Name, Scope, StreamHandle, StreamRef};
use anyhow::{Result, bail};
use humantime::format_duration;
use serde_json::json;

use super::output::{Output, counted};

#[derive(clap::Args)]
pub struct Delete {
    #[command(flatten)]
    what: What,
    /// Go ahead even if a consumer has not read the records, and cancel the jobs among them
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct What {
    /// The stream, written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY
    stream: Option<StreamRef>,
    /// Every topic and activity of this workflow
    #[arg(long, value_name = "ID")]
    workflow: Option<Name>,
    /// Every workflow whose id starts with this
    #[arg(long, value_name = "TEXT")]
    prefix: Option<Name>,
    /// Every workflow, plain job and queue of the namespace
    #[arg(long)]
    all: bool,
}

impl Delete {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let Delete { what: What { stream, workflow, prefix, all }, force } = self;
        if let Some(stream) = stream {
            return delete_one(client.stream(stream)?, force, output).await;
        }
        let narrow = workflow.map(Scope::Workflow).or(prefix.map(Scope::Prefix));
        let Some(scope) = narrow.or(all.then_some(Scope::Namespace)) else {
            bail!("say what to delete: a stream, --workflow, --prefix or --all")
        };
        let done = if force {
            client.force_delete_all(scope).await?
        } else {
            client.delete_all(scope).await?
        };
        output.show(&done, || format!("deleted {}", counted(done.streams, "stream")))?;
        if done.kept > 0 {
            bail!("kept {}: {}", counted(done.kept, "stream"), done.stopped_by.join(". "));
        }
        Ok(())
    }
}

async fn delete_one(stream: StreamHandle, force: bool, output: &mut Output) -> Result<()> {
    if force {
        stream.force_delete().await?
    } else {
        stream.delete().await?
    }
    output.json_line(&json!({ "deleted": stream.name() }))?;
    output.say(&format!("deleted {}", stream.name()))
}

#[derive(clap::Subcommand)]
pub enum RetentionCommand {
    /// Trim records once they are this old, and delete streams that closed this long ago
    Set {
        /// How long records are kept, such as 12h or 30d
        max_age: humantime::Duration,
        /// Limit this stream [default: each of the namespace's streams that has no limit of its own]
        #[arg(long)]
        stream: Option<StreamRef>,
    },
    /// Remove an age limit
    Remove {
        /// Remove this stream's own limit [default: the namespace's limit]
        #[arg(long)]
        stream: Option<StreamRef>,
    },
    /// List the age limits, with any consumer or job that keeps records past them
    List,
}

impl RetentionCommand {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let (stream, max_age) = match self {
            Self::Set { max_age, stream } => (stream, Some(max_age.into())),
            Self::Remove { stream } => (stream, None),
            Self::List => return list(client, output).await,
        };
        match &stream {
            Some(stream) => client.stream(stream)?.set_max_age(max_age).await?,
            None => client.set_max_age(max_age).await?,
        }
        let milliseconds = max_age.map(|age| age.as_millis().try_into().unwrap_or(u64::MAX));
        output.json_line(&json!({ "stream": stream, "max_age_ms": milliseconds }))?;
        let subject = subject(stream.as_ref());
        output.say(&match max_age {
            Some(age) => format!("{subject} keeps records for {}", format_duration(age)),
            None => format!("{subject} has no age limit of its own"),
        })
    }
}

fn subject(stream: Option<&StreamRef>) -> &str {
    stream.map_or("the namespace", StreamRef::as_str)
}

async fn list(client: &Client, output: &mut Output) -> Result<()> {
    let row = |AgeLimitInfo { stream, max_age, blocked, stopped_by }: &AgeLimitInfo| {
        let (age, subject) = (format_duration(*max_age).to_string(), subject(stream.as_ref()));
        let cause = stopped_by.as_ref().map(|cause| format!("  ({cause})")).unwrap_or_default();
        format!("{age:<12} {blocked:>7}  {subject}{cause}")
    };
    output.table(client.age_limits(), ("MAX AGE      BLOCKED  FOR", "no age limits"), row).await
}
