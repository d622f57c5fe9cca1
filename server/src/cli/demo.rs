//! A tree of agents on an embedded store, which is shut midway and opened again.

use std::path::Path;
use std::time::Duration;

use anabranch::{
    Batch, Client, Data, FollowItem, FollowOptions, Job, JobError, JobOptions, JobSpec, WorkerPool,
};
use anyhow::{Result, ensure};
use clap::builder::styling::Style;
use futures::future::{try_join, try_join_all};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;

use self::Step::{Chart, Finish, Join, Link, Say};
use super::output::Output;
use super::tree::print_item;

const ROOT: &str = "report";
const PRODUCER: &str = "agent";
const QUEUE: &str = "charts";
const ITEMS_BEFORE_THE_STOP: usize = 13;

/// Each is one batch, so an agent's next sequence is also its next step.
enum Step {
    Say(&'static str),
    /// Links the agent of this name, which then starts.
    Link(&'static str),
    Join(&'static str),
    /// Enqueues a linked job, and joins it.
    Chart,
    Finish(&'static str),
}

struct Agent {
    name: &'static str,
    thinking_ms: u64,
    steps: &'static [Step],
}

const AGENTS: [Agent; 4] = [
    Agent {
        name: ROOT,
        thinking_ms: 60,
        steps: &[
            Say("Why did the river flood in March? Asking two agents."),
            Link("weather"),
            Link("gauges"),
            Join("gauges"),
            Join("weather"),
            Chart,
            Finish("Warm rain fell on deep snow."),
        ],
    },
    Agent {
        name: "weather",
        thinking_ms: 130,
        steps: &[
            Say("Reading the station logs."),
            Link("snow"),
            Say("It rained for three days, at 9 °C."),
            Join("snow"),
            Finish("Rain and a thaw came together."),
        ],
    },
    Agent {
        name: "snow",
        thinking_ms: 170,
        steps: &[
            Say("The hills held 80 cm on the 1st."),
            Say("They held 10 cm on the 5th."),
            Finish("70 cm melted in four days."),
        ],
    },
    Agent {
        name: "gauges",
        thinking_ms: 160,
        steps: &[
            Say("Upper weir: 1.2 m, then 3.9 m."),
            Say("Mill bridge: 1.4 m, then 4.4 m."),
            Say("The side channel took a third of the flow."),
            Finish("The crest came on the 5th."),
        ],
    },
];

pub async fn run(output: &mut Output) -> Result<()> {
    let folder = tempfile::tempdir()?;
    narrate(
        output,
        "Four agents write at once, each to its own stream. This is their merged view, live.",
    )?;
    output.say("")?;
    let mut live = until_the_stop(folder.path(), output).await?;

    output.say("")?;
    narrate(output, "Stopping the agents and the follower mid-run, and closing the store.")?;
    let client = Client::open(folder.path()).await?;
    narrate(
        output,
        "Reopened. The agents carry on, and the follower resumes from its last position.",
    )?;
    output.say("")?;
    let after = live.last().map(|item| FollowOptions::after(item.position.clone()));
    let pool = WorkerPool::start(client.queue(QUEUE)?, 1, draw_chart)?;
    let rest = watch(&client, after.unwrap_or_default(), usize::MAX, output);
    live.extend(try_join(run_agents(&client), rest).await?.1);
    drop(pool);

    let replay: Vec<_> = client.stream(ROOT)?.follow().try_collect().await?;
    client.close().await;
    let same = |(a, b): (&FollowItem, &FollowItem)| a.place == b.place && a.event == b.event;
    ensure!(
        live.len() == replay.len() && live.iter().zip(&replay).all(same),
        "the replay differs from what was seen live"
    );
    output.say("")?;
    let count = live.len();
    narrate(
        output,
        &format!("A replay from the start gave the same {count} items in the same order."),
    )?;
    output.say("To try your own: anabranch serve, and then anabranch --help")
}

fn narrate(output: &mut Output, line: &str) -> Result<()> {
    output.say_styled(&[(Style::new().bold(), line)])?;
    output.flush()
}

async fn until_the_stop(folder: &Path, output: &mut Output) -> Result<Vec<FollowItem>> {
    let client = Client::open(folder).await?;
    let seen = tokio::select! {
        seen = watch(&client, FollowOptions::default(), ITEMS_BEFORE_THE_STOP, output) => seen,
        Err(error) = run_agents(&client) => Err(error),
    };
    client.close().await;
    seen
}

async fn watch(
    client: &Client,
    options: FollowOptions,
    most: usize,
    output: &mut Output,
) -> Result<Vec<FollowItem>> {
    let mut items = client.stream(ROOT)?.follow_with(options).take(most);
    let mut seen = Vec::new();
    while let Some(item) = output.flushed_while(items.try_next()).await?? {
        print_item(output, &item)?;
        seen.push(item);
    }
    Ok(seen)
}

async fn run_agents(client: &Client) -> Result<()> {
    try_join_all(AGENTS.iter().map(|agent| agent.run(client))).await.map(drop)
}

impl Agent {
    /// The log says how far the agent had got, so starting and resuming are the same code.
    async fn run(&self, client: &Client) -> Result<()> {
        let stream = client.stream(self.name)?;
        if self.name != ROOT {
            stream.follow().started().await?;
        }
        let done = stream.producer_info(PRODUCER).await?.next_sequence;
        let producer = stream.resume_producer(PRODUCER).await?;
        for step in self.steps.iter().skip(done as usize) {
            tokio::time::sleep(Duration::from_millis(self.thinking_ms)).await;
            producer.append(step.batch()).await?;
        }
        Ok(())
    }
}

impl Step {
    fn batch(&self) -> Batch {
        match *self {
            Say(text) => Data::text(text).into(),
            Link(agent) => Batch::new().link(agent, agent),
            Join(agent) => Batch::new().join(agent),
            Chart => {
                let backoff = Some(Duration::from_millis(300));
                let job = JobSpec::new(QUEUE, json!({ "plot": "river level" }))
                    .with_options(JobOptions { backoff, ..JobOptions::default() });
                Batch::new().with(job.linked("chart")).join("chart")
            }
            Finish(answer) => Batch::new().complete(Data::text(answer)),
        }
    }
}

async fn draw_chart(job: Job) -> Result<&'static str, JobError> {
    job.info("Drawing.").await?;
    tokio::time::sleep(Duration::from_millis(150)).await;
    match job.attempt() {
        1 => Err(JobError::retry("the plotter is out of ink")),
        _ => Ok("▁▁▂▅█▆▃▂"),
    }
}
