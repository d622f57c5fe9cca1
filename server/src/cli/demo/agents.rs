//! The demo's agents. Each is a durable job on a stand-in model, which reads from a script.

use std::sync::Arc;
use std::time::Duration;

use anabranch::{Data, Job, JobError, JobSpec};
use parking_lot::Mutex;

pub const QUEUE: &str = "agents";
pub const LEAD: &str = "report";
pub const APPROVAL: &str = "approval";

/// What the model says to each prompt, how long it takes over each line, and what it answers.
const SCRIPT: [(&str, u64, &[&str], &str); 5] = [
    ("plan", 60, &["Why did the river flood in March?"], "weather gauges snow"),
    ("weather", 60, &["It rained for three days, at 9 °C."], "Warm rain"),
    ("gauges", 110, &["The weir rose from 1.2 m to 3.9 m."], "a crest on the 5th"),
    ("snow", 300, &["The hills held 80 cm on the 1st.", "They held 10 cm on the 5th."], "a thaw"),
    ("summary", 60, &["Warm rain fell on deep snow."], "Rain and a thaw came together."),
];

/// Keeps the prompts of its calls, as a bill would.
#[derive(Clone, Default)]
pub struct Model {
    pub calls: Arc<Mutex<Vec<String>>>,
}

impl Model {
    async fn ask(&self, job: &Job, prompt: &str) -> Result<String, JobError> {
        self.calls.lock().push(prompt.into());
        let script = SCRIPT.iter().find(|(known, ..)| *known == prompt);
        let (_, pause, lines, answer) =
            script.ok_or_else(|| JobError::permanent("no such prompt"))?;
        for line in *lines {
            tokio::select! {
                () = tokio::time::sleep(Duration::from_millis(*pause)) => {}
                () = job.stopped() => return Err(JobError::retry("stopped in mid-answer")),
            }
            job.output().append(Data::text(*line)).await?;
        }
        Ok(answer.to_string())
    }
}

/// There is no code here for resuming. The handler runs from the top, and a finished step gives its result.
pub async fn agent(job: Job, model: Model) -> Result<String, JobError> {
    let topic: String = job.payload()?;
    if topic != LEAD {
        return job.step(&topic, model.ask(&job, &topic)).await;
    }
    let plan = job.step("plan", model.ask(&job, "plan")).await?;
    let mut researchers = Vec::new();
    for topic in plan.split(' ') {
        researchers.push(job.spawn(JobSpec::new(QUEUE, topic).linked(topic)).await?);
    }
    job.wait_all::<String>(&researchers).await?;
    if !job.wait_signal::<bool>(APPROVAL, None).await? {
        return Ok("Not approved.".into());
    }
    job.step("summary", model.ask(&job, "summary")).await
}
