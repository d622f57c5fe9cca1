//! The flags that every command takes, and the client that they describe.

use std::path::{Path, PathBuf};

use anabranch::{Client, Credentials, Name};
use anyhow::{Context, Result, ensure};

use super::arguments::folder_parser;

const DEFAULT_URL: &str = "http://127.0.0.1:7420";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalOptions {
    // Clap would take the variable as a conflict with --data, so `server_url` reads it.
    /// The server, or several of a cluster with commas between them [env: ANABRANCH_URL] [default: http://127.0.0.1:7420]
    #[arg(long, global = true)]
    pub url: Option<String>,
    /// Open this data folder, with no server [for serve, env: ANABRANCH_DATA, default: anabranch-data]
    #[arg(long, global = true, value_name = "DIR", value_parser = folder_parser())]
    pub data: Option<PathBuf>,
    /// The namespace that every name belongs to [default: the token's, or else default]
    #[arg(long, global = true, env = "ANABRANCH_NAMESPACE", value_name = "NAME")]
    pub namespace: Option<Name>,
    /// The token for a server that has a secret
    #[arg(long, global = true, env = "ANABRANCH_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// Trust this PEM certificate authority for an https server, in place of the system's
    #[arg(long, global = true, env = "ANABRANCH_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// How long to go on retrying once the server is lost
    #[arg(long, global = true, env = "ANABRANCH_RETRY_TIME", value_name = "TIME")]
    #[arg(default_value = "30s")]
    retry_time: humantime::Duration,
    /// Print JSON Lines
    #[arg(long, global = true)]
    pub json: bool,
}

impl GlobalOptions {
    /// The data folder to open, or `None` to use the server.
    pub fn folder(&self) -> Result<Option<&Path>> {
        ensure!(self.data.is_none() || self.url.is_none(), "give either --url or --data, not both");
        Ok(self.data.as_deref())
    }

    pub fn server_url(&self) -> String {
        let url = self.url.clone().or_else(|| std::env::var("ANABRANCH_URL").ok());
        url.unwrap_or(DEFAULT_URL.into())
    }

    /// The PEM certificates to trust in place of the system's.
    pub fn authority(&self) -> Result<Option<Vec<u8>>> {
        let read = |file: &PathBuf| {
            std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
        };
        self.tls_ca.as_ref().map(read).transpose()
    }

    pub fn credentials(&self) -> Result<Credentials> {
        let credentials = self.token.iter().fold(Credentials::default(), Credentials::token);
        Ok(self.authority()?.into_iter().fold(credentials, Credentials::trust))
    }

    pub async fn connect(self) -> Result<Client> {
        let client = match self.folder()? {
            Some(folder) => Client::open(folder).await?,
            None => Client::connect_with(&self.server_url(), self.credentials()?).await?,
        };
        client.set_retry_time(self.retry_time.into());
        match self.namespace {
            Some(namespace) => Ok(client.namespace(namespace)?),
            None => Ok(client),
        }
    }
}
