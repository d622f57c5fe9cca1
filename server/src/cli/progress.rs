//! The progress bar of a long command.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The bar is shown only on a terminal.
pub fn progress(doing: &'static str, bytes: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg:11} {wide_bar} {percent:>3}%  {eta} left")?;
    let bar = ProgressBar::new(bytes).with_style(style).with_message(doing);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}
