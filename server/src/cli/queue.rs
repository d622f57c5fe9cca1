use std::time::Duration;

use anabranch::{
    Client, GroupInfo, JobCounts, Name, PushTarget, QueueChanges, QueueInfo, QueueMinute,
    QueueSettings, TargetChange,
};
use anabranch_types::{Discarded, Retried, for_each_queue_setting};
use anyhow::{Context, Result};
use serde_json::json;

use super::output::{Output, counted, time_text};

pub const HEADING: &str =
    "   DELAYED      READY    RUNNING     WAITING  SUCCEEDED       DEAD  CANCELLED  QUEUE";

#[derive(clap::Subcommand)]
pub enum QueueCommand {
    /// List queues, with their counts
    List,
    /// Show a queue's counts and settings
    Show {
        /// The queue's name
        queue: Name,
    },
    /// Show a queue's depth, and what became of its jobs, for each minute of the last hour
    History {
        /// The queue's name
        queue: Name,
    },
    /// List the groups that have ready or running jobs
    Groups {
        /// The queue's name
        queue: Name,
    },
    /// Change a queue's settings, creating it if it is new
    Set {
        /// The queue's name
        queue: Name,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Give out no more jobs. Running ones go on
    Pause {
        /// The queue's name
        queue: Name,
    },
    /// Give out jobs again
    Resume {
        /// The queue's name
        queue: Name,
    },
    /// Replace every dead job with a new one
    Retry {
        /// The queue's name
        queue: Name,
    },
    /// Delete every dead job, with its payload, errors and log
    Discard {
        /// The queue's name
        queue: Name,
    },
    /// Delete a queue and its schedules, and cancel its jobs
    Delete {
        /// The queue's name
        queue: Name,
    },
}

/// A type that a queue's setting can have, as people write and read it.
trait Flag: Copy + PartialEq {
    const VALUE_NAME: &str;
    const ZERO: Option<Self>;

    fn parse(text: &str) -> Result<Self>;
    fn text(self) -> String;
}

macro_rules! flags {
    ($($type:ty => $written:ty, $value_name:literal, $zero:expr;)*) => {$(
        impl Flag for $type {
            const VALUE_NAME: &str = $value_name;
            const ZERO: Option<$type> = $zero;

            fn parse(text: &str) -> Result<$type> {
                Ok(text.parse::<$written>()?.into())
            }

            fn text(self) -> String {
                <$written>::from(self).to_string()
            }
        }
    )*};
}

flags! {
    Duration => humantime::Duration, "TIME", Some(Duration::ZERO);
    u32 => u32, "N", Some(0);
    bool => bool, "true|false", None;
}

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident $(as $json:literal)?: $type:ty = $default:expr, $check:ident;)*) => {
        #[derive(clap::Args)]
        pub struct Settings {
            $(
                $(#[$doc])*
                #[arg(long, value_name = <$type>::VALUE_NAME, value_parser = <$type>::parse)]
                $name: Option<$type>,
            )*
            #[command(flatten)]
            push: Push,
        }

        impl Settings {
            fn changes(self) -> Result<QueueChanges> {
                Ok(QueueChanges { $($name: self.$name,)* target: self.push.change()?, must_exist: false })
            }
        }

        /// Each setting's name and value, for people.
        fn described(settings: &QueueSettings) -> Vec<(String, String)> {
            let label = |name: &str| name.replace('_', " ");
            vec![$((label(stringify!($name)), setting_text(settings.$name, $default))),*]
        }
    };
}

for_each_queue_setting!(settings);

/// A number or a time whose default is zero is a limit, which zero turns off.
fn setting_text<T: Flag>(value: T, default: T) -> String {
    let is_off = value == default && Some(value) == T::ZERO;
    if is_off { "no limit".into() } else { value.text() }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Push")]
struct Push {
    /// Have the server POST each job here. It replaces any earlier target, secret and headers
    #[arg(long, value_name = "URL")]
    target: Option<String>,
    /// Sign each delivery with this [env: ANABRANCH_TARGET_SECRET]
    #[arg(long, value_name = "SECRET", requires = "target")]
    target_secret: Option<String>,
    /// Send this with each delivery; may be repeated
    #[arg(long, value_name = "NAME: VALUE", requires = "target")]
    header: Vec<String>,
    /// Stop pushing, and leave the jobs to workers
    #[arg(long, conflicts_with = "target")]
    no_target: bool,
}

impl Push {
    fn change(self) -> Result<Option<TargetChange>> {
        let Some(url) = self.target else {
            return Ok(self.no_target.then_some(TargetChange::Remove));
        };
        // Not through clap, which would repeat a bad value in its error, and would ask for a
        // target whenever the variable is set.
        let header = |line: &String| {
            let (name, value) = line.split_once(':').context("write a header as 'NAME: VALUE'")?;
            Ok((name.trim().into(), value.trim().into()))
        };
        let headers = self.header.iter().map(header).collect::<Result<_>>()?;
        let secret = self.target_secret.or_else(|| std::env::var("ANABRANCH_TARGET_SECRET").ok());
        Ok(Some(TargetChange::Set(PushTarget { url, secret, headers })))
    }
}

impl QueueCommand {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        match self {
            Self::List => output.table(client.queues(), (HEADING, "no queues"), row).await,
            Self::History { queue } => {
                let minutes = client.queue(queue)?.history().await?.minutes;
                output.say("MINUTE                 ENQUEUED  SUCCEEDED     FAILED       DIED    DELAYED      READY    RUNNING    WAITING")?;
                minutes.iter().try_for_each(|minute| output.show(minute, || minute_row(minute)))
            }
            Self::Groups { queue } => {
                let heading = "     READY    RUNNING  HELD BY            GROUP";
                output.table(client.queue(queue)?.groups(), (heading, "no groups"), group_row).await
            }
            Self::Show { queue } => show(&client.queue(queue)?.info().await?, output),
            Self::Set { queue, settings } => {
                show(&client.queue(queue)?.configure(settings.changes()?).await?, output)
            }
            Self::Pause { queue } => show(&set_paused(client, queue, true).await?, output),
            Self::Resume { queue } => show(&set_paused(client, queue, false).await?, output),
            Self::Retry { queue } => {
                let count = client.queue(queue)?.retry_dead().await?;
                let line = || format!("retried {}", counted(count, "dead job"));
                output.show(&Retried { count, job: None }, line)
            }
            Self::Discard { queue } => {
                let count = client.queue(queue)?.discard_dead().await?;
                output.show(&Discarded { count }, || {
                    format!("discarded {}", counted(count, "dead job"))
                })
            }
            Self::Delete { queue } => {
                client.queue(&queue)?.delete().await?;
                output.json_line(&json!({ "deleted": queue }))?;
                output.say(&format!("deleted the queue {queue}"))
            }
        }
    }
}

/// The queue must exist, or a pause with a mistyped name would seem to have worked.
async fn set_paused(client: &Client, name: Name, paused: bool) -> Result<QueueInfo> {
    let changes = QueueChanges { paused: Some(paused), must_exist: true, ..Default::default() };
    Ok(client.queue(name)?.configure(changes).await?)
}

fn minute_row(minute: &QueueMinute) -> String {
    let QueueMinute { start, enqueued, succeeded, failed, died, delayed, ready, running, waiting } =
        *minute;
    let counts = [enqueued, succeeded, failed, died, delayed, ready, running, waiting];
    format!("{}{}", time_text(start), counts.map(|count| format!(" {count:>10}")).concat())
}

fn group_row(group: &GroupInfo) -> String {
    let ready = format!("{}{}", group.ready, if group.more_ready { "+" } else { "" });
    let hold = group.hold.as_ref().map_or("-", |hold| hold.reason.word());
    format!("{ready:>10} {:>10}  {hold:<17}  {}", group.running, group.name)
}

fn title(info: &QueueInfo) -> String {
    format!("{}{}", info.name, if info.settings.paused { " (paused)" } else { "" })
}

pub fn row(info: &QueueInfo) -> String {
    let JobCounts { delayed, ready, running, succeeded, dead, cancelled, waiting } = info.counts;
    let counts = [delayed, ready, running, waiting, succeeded, dead, cancelled];
    format!("{} {}", counts.map(|count| format!("{count:>10} ")).concat(), title(info))
}

fn show(info: &QueueInfo, output: &mut Output) -> Result<()> {
    let JobCounts { delayed, ready, running, succeeded, dead, cancelled, waiting } = info.counts;
    let age = info.oldest_ready.map(|age| Duration::from_secs(age.as_secs()).text());
    let mut fields = vec![
        ("queue", title(info)),
        ("target", info.target.clone().unwrap_or("none".into())),
        (
            "unfinished",
            format!("{delayed} delayed, {ready} ready, {running} running, {waiting} waiting"),
        ),
        ("finished", format!("{succeeded} succeeded, {dead} dead, {cancelled} cancelled")),
        ("oldest ready", age.unwrap_or("none".into())),
    ];
    let settings = described(&info.settings);
    fields.extend(settings.iter().map(|(name, value)| (name.as_str(), value.clone())));
    output.details(info, &fields)
}
