//! A backup's folder. Its one file gets its name only once it is whole, checked and on disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anabranch::{Client, Error};
use anabranch_engine::maintenance::{BackupCheck, backup_closed};
use anabranch_engine::{RocksStore, Store};
use anyhow::{Context, Result, bail};
use indicatif::{HumanBytes, ProgressBar};
use reqwest::{Certificate, RequestBuilder};
use serde_json::{Value, json};

use crate::cli::GlobalOptions;
use crate::cli::output::Output;
use crate::cli::progress::progress;
use crate::http::{BACKUP_PATH, ESTIMATE_HEADER};
use crate::{archive, tls};

const SILENCE: Duration = Duration::from_mins(1);

pub fn file_in(dir: &Path) -> PathBuf {
    dir.join("anabranch.backup")
}

pub async fn save(dir: &Path, options: &GlobalOptions, output: &mut Output) -> Result<()> {
    let (path, draft) = (file_in(dir), dir.join("unfinished"));
    let unwritable = || format!("cannot write a backup in {}", dir.display());
    let is_new = !dir.exists();
    let file = begin(&draft).with_context(unwritable)?;
    let saved = async {
        if path.try_exists()? {
            bail!("{} holds a backup already; give each a folder of its own", dir.display());
        }
        // Only now, since the file may be one that another backup has just finished and renamed.
        file.set_len(0).with_context(unwritable)?;
        match options.folder()? {
            Some(data) => copy(data, &file)?,
            None => download(options, &file).await?,
        }
        file.sync_all().with_context(unwritable)?;
        check(&draft)
    };
    let bytes = saved.await.inspect_err(|_| {
        let _ = fs::remove_file(&draft);
        if is_new {
            let _ = fs::remove_dir(dir);
        }
    })?;
    let sync = |folder: &Path| File::open(folder)?.sync_all();
    let named = fs::rename(&draft, &path).and_then(|()| sync(dir).and(sync(&dir.join(".."))));
    named.with_context(unwritable)?;
    show("saved", &path, bytes, output)
}

pub fn verify(dir: &Path, output: &mut Output) -> Result<()> {
    show("checked", &file_in(dir), check(&file_in(dir))?, output)
}

fn show(verb: &str, path: &Path, bytes: u64, output: &mut Output) -> Result<()> {
    output.json_line(&json!({ "backup": path.to_string_lossy(), "bytes": bytes }))?;
    output.say(&format!("{verb} {} in {}", HumanBytes(bytes), path.display()))
}

/// Takes over what an interrupted backup left. Only its owner may read it.
fn begin(draft: &Path) -> io::Result<File> {
    draft.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(draft)?;
    file.try_lock().map_err(|_| io::Error::other("another is being written there"))?;
    Ok(file)
}

fn write(file: &File, bar: &ProgressBar, bytes: &[u8]) -> anabranch::Result<()> {
    let written = bar.wrap_write(file).write_all(bytes);
    written.map_err(|error| Error::unavailable(format!("cannot write the backup: {error}")))
}

fn copy(data: &Path, file: &File) -> Result<()> {
    let store = Arc::new(RocksStore::inspect(data)?);
    let bar = progress("backing up", store.packed_bytes().unwrap_or(0))?;
    Ok(backup_closed(store, archive::writer(|bytes| write(file, &bar, &bytes)))?)
}

async fn request(options: &GlobalOptions) -> Result<RequestBuilder> {
    let urls = options.server_url();
    let url = urls.split(',').next().unwrap_or_default().trim();
    // Says what is wrong with the address or its certificate in the words of every other command.
    Client::connect_with(url, options.credentials()?).await?;
    let _ = tls::provider().install_default();
    let client = reqwest::Client::builder().no_proxy().read_timeout(SILENCE);
    let client = match options.authority()? {
        Some(pem) => client.tls_certs_only(Certificate::from_pem_bundle(&pem)?),
        // The system need have no authorities for this.
        None if url.starts_with("http:") => client.tls_certs_only([]),
        None => client,
    };
    let request = client.build()?.get(format!("{}{BACKUP_PATH}", url.trim_end_matches('/')));
    let token = options.token.iter().map(|token| token.trim_start_matches('\u{feff}').trim());
    Ok(token.fold(request, RequestBuilder::bearer_auth))
}

async fn download(options: &GlobalOptions, file: &File) -> Result<()> {
    let mut reply = request(options).await?.send().await.context("cannot ask for a backup")?;
    if let status = reply.status()
        && !status.is_success()
    {
        let refusal: Value = serde_json::from_slice(&reply.bytes().await?).unwrap_or_default();
        bail!("no backup: {}", refusal["error"]["message"].as_str().unwrap_or(status.as_str()));
    }
    let estimate = reply.headers().get(ESTIMATE_HEADER).and_then(|it| it.to_str().ok());
    let bar = progress("backing up", estimate.and_then(|it| it.parse().ok()).unwrap_or(0))?;
    let broke_off = "the backup broke off; if the server ended it, its log says why";
    while let Some(bytes) = reply.chunk().await.context(broke_off)? {
        write(file, &bar, &bytes)?;
    }
    Ok(())
}

/// Gives its size.
fn check(path: &Path) -> Result<u64> {
    let (reader, mut check) = (Reader::open(path, "checking")?, BackupCheck::default());
    let bytes = reader.bar.length().unwrap_or(0);
    reader.pages()?.try_for_each(|page| check.add(&page?))?;
    check.finish()?;
    Ok(bytes)
}

pub struct Reader {
    file: File,
    bar: ProgressBar,
}

impl Reader {
    pub fn open(path: &Path, doing: &'static str) -> Result<Reader> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Reader { bar: progress(doing, file.metadata()?.len())?, file })
    }

    pub fn pages(self) -> anabranch::Result<impl Iterator<Item = anabranch::Result<Vec<u8>>>> {
        archive::pages(self.bar.wrap_read(self.file))
    }
}
