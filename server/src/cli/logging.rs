//! The log, on standard error.

use std::io::{self, IsTerminal, Write};

use tracing_subscriber::EnvFilter;

use super::output::harmless;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Logging {
    /// What to log, such as debug [default: warn, and for serve also its own info]
    #[arg(long, global = true, env = "ANABRANCH_LOG", value_name = "FILTER", value_parser = filter)]
    log: Option<String>,
    /// With json, each line of the log is an object
    #[arg(long, global = true, env = "ANABRANCH_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(default_value = "text")]
    log_format: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
}

fn filter(text: &str) -> Result<String, tracing_subscriber::filter::ParseError> {
    EnvFilter::try_new(text).map(|_| text.into())
}

impl Logging {
    pub fn start(&self, is_server: bool) {
        let default = if is_server { "warn,anabranch=info" } else { "warn" };
        let filter = self.log.as_deref().filter(|filter| !filter.is_empty()).unwrap_or(default);
        // To report that the log cannot be written would panic, and its disk may be the full one.
        let log = tracing_subscriber::fmt().log_internal_errors(false);
        let log = log.with_env_filter(EnvFilter::new(filter)).with_writer(io::stderr);
        match self.log_format {
            Format::Text => log.with_ansi(io::stderr().is_terminal()).init(),
            Format::Json => log.json().flatten_event(true).init(),
        }
    }

    /// Says why the command failed.
    pub fn report(&self, error: &anyhow::Error) {
        let error = format!("{error:#}");
        if self.log_format == Format::Json && tracing::enabled!(tracing::Level::ERROR) {
            tracing::error!(error, "the command failed");
        } else {
            let _ = writeln!(io::stderr(), "error: {}", harmless(&error));
        }
    }
}
