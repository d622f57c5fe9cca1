//! The server's settings for push queues.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result};
use ipnet::IpNet;

use crate::{PushKey, PushOptions};

/// It has no flag, which would show it in the list of processes.
const KEY_VARIABLE: &str = "ANABRANCH_PUSH_KEY";

#[derive(clap::Args)]
pub struct PushFlags {
    /// Let push targets be in this range, although it is not public. Repeat it, or use commas
    #[arg(long, env = "ANABRANCH_PUSH_ALLOW", value_name = "RANGE", value_delimiter = ',')]
    #[arg(value_parser = range)]
    push_allow: Vec<IpNet>,
}

impl PushFlags {
    /// `folder` holds the key unless the environment does. Its store must be open, so that no
    /// other server is making a key there.
    pub fn options(self, folder: Option<&Path>) -> Result<PushOptions> {
        let key = match std::env::var_os(KEY_VARIABLE) {
            Some(text) => Some(text.to_string_lossy().parse().context(KEY_VARIABLE)?),
            None => folder.map(PushKey::in_folder).transpose()?,
        };
        Ok(PushOptions { key, allow: self.push_allow })
    }
}

fn range(text: &str) -> Result<IpNet> {
    let text = text.trim();
    let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    range.ok().context("a range is written like 10.0.0.0/8 or fd00::/8, or is one address")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_may_be_one_address_and_have_spaces_around_it() {
        let ranges = [" fd00::/8", "10.1.2.3\r", "intranet"].map(|text| range(text).ok());
        assert_eq!(ranges, ["fd00::/8", "10.1.2.3/32", ""].map(|text| text.parse().ok()));
    }
}
