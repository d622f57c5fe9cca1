//! The signals with which a terminal or a supervisor asks a process to stop.

use anabranch_types::{Error, Result};
use futures::FutureExt;
use futures::future::select_all;

/// A listener for SIGINT, SIGTERM and SIGHUP, or for Ctrl-C on Windows. Once one has been made,
/// those signals no longer end the process.
///
/// SIGHUP is handled only on Linux. A process that ignores it, as one under `nohup` does, goes on
/// ignoring it.
pub struct StopSignals(Vec<platform::Listener>);

impl StopSignals {
    /// Starts listening for the signals.
    pub fn listen() -> Result<StopSignals> {
        platform::listen()
            .map(StopSignals)
            .map_err(|error| Error::unavailable(format!("cannot listen for signals: {error}")))
    }

    /// Waits for the next signal.
    pub async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|listener| listener.recv().boxed())).await;
    }
}

#[cfg(unix)]
mod platform {
    pub use tokio::signal::unix::Signal as Listener;
    use tokio::signal::unix::{SignalKind, signal};

    pub fn listen() -> std::io::Result<Vec<Listener>> {
        let hangup = (hangup_is_ignored() == Some(false)).then(SignalKind::hangup);
        [SignalKind::interrupt(), SignalKind::terminate()]
            .into_iter()
            .chain(hangup)
            .map(signal)
            .collect()
    }

    /// Only Linux can be asked without unsafe code. Elsewhere SIGHUP is left as it is.
    fn hangup_is_ignored() -> Option<bool> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
        // The lowest bit stands for signal 1, which is SIGHUP.
        Some(u128::from_str_radix(mask.trim(), 16).ok()? & 1 == 1)
    }
}

#[cfg(windows)]
mod platform {
    pub use tokio::signal::windows::CtrlC as Listener;

    pub fn listen() -> std::io::Result<Vec<Listener>> {
        Ok(vec![tokio::signal::windows::ctrl_c()?])
    }
}
