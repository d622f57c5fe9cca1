//! The key that targets are encrypted under. It is never in a database.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use anabranch_types::{Error, ErrorKind, Name, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf::{HKDF_SHA256, Prk, Salt};
use ring::rand::{SecureRandom, SystemRandom};

const FILE_NAME: &str = "push.key";
const MIN_KEY_BYTES: usize = 32;
const SALT_BYTES: usize = 32;

/// Made from any text of 32 bytes or more. Its `Debug` does not show it.
#[derive(Clone, Debug)]
pub struct PushKey(Prk);

impl FromStr for PushKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<PushKey> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.len() < MIN_KEY_BYTES {
            return Err(Error::invalid(format!("a push key needs at least {MIN_KEY_BYTES} bytes")));
        }
        Ok(PushKey(Salt::new(HKDF_SHA256, b"anabranch push key").extract(text.as_bytes())))
    }
}

impl PushKey {
    /// Reads the key in a data folder, after making one if there is none.
    pub fn in_folder(folder: &Path) -> Result<PushKey> {
        let path = folder.join(FILE_NAME);
        let unusable = |cause: &dyn std::error::Error| {
            Error::new(ErrorKind::Unusable, format!("cannot use {}: {cause}", path.display()))
        };
        if !path.try_exists().map_err(|error| unusable(&error))? {
            let text = BASE64_URL_SAFE_NO_PAD.encode(random::<MIN_KEY_BYTES>()?);
            create(folder, &text).map_err(|error| unusable(&error))?;
        }
        let text = fs::read_to_string(&path).map_err(|error| unusable(&error))?;
        text.parse().map_err(|error: Error| unusable(&error))
    }

    pub(crate) fn fingerprint(&self, cluster: &str) -> Result<Vec<u8>> {
        let (info, mut bytes) = ([b"fingerprint ".as_slice(), cluster.as_bytes()], vec![0; 32]);
        let filled = self.0.expand(&info, HKDF_SHA256).and_then(|key| key.fill(&mut bytes));
        filled.map(|()| bytes).map_err(|_| Error::invalid("cannot fingerprint the push key"))
    }

    /// A random salt, and then the ciphertext, which opens only for the same queue.
    pub(super) fn seal(
        &self,
        namespace: &Name,
        queue: &Name,
        mut plain: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let salt = random::<SALT_BYTES>()?;
        let seal = |(cipher, nonce): (LessSafeKey, _)| {
            cipher.seal_in_place_append_tag(nonce, owner(namespace, queue), &mut plain).ok()
        };
        self.cipher(&salt).and_then(seal).ok_or_else(|| Error::invalid("cannot encrypt"))?;
        Ok([&salt[..], &plain].concat())
    }

    pub(super) fn open(&self, namespace: &Name, queue: &Name, sealed: &[u8]) -> Option<Vec<u8>> {
        let (salt, ciphertext) = sealed.split_first_chunk()?;
        let ((cipher, nonce), mut buffer) = (self.cipher(salt)?, ciphertext.to_vec());
        Some(cipher.open_in_place(nonce, owner(namespace, queue), &mut buffer).ok()?.to_vec())
    }

    /// Each salt gives a key of its own that seals once, so the nonce can be fixed.
    fn cipher(&self, salt: &[u8; SALT_BYTES]) -> Option<(LessSafeKey, Nonce)> {
        let key = self.0.expand(&[salt], &CHACHA20_POLY1305).ok()?.into();
        Some((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN])))
    }
}

/// No name holds a zero byte.
fn owner(namespace: &Name, queue: &Name) -> Aad<String> {
    Aad::from(format!("{namespace}\0{queue}"))
}

fn random<const BYTES: usize>() -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::unavailable("no random numbers"))?;
    Ok(bytes)
}

/// With mode 600, and whole and on disk before anything is sealed under it.
fn create(folder: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{text}")?;
    file.as_file().sync_all()?;
    file.persist(folder.join(FILE_NAME))?;
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_sealed_opens_only_with_its_key_for_its_queue_and_unchanged() {
        let [a, b] = ["a", "b"].map(|name| Name::new(name).unwrap());
        let key = |text: &str| text.parse::<PushKey>().unwrap();
        let text = "k".repeat(32);
        let mut sealed = key(&text).seal(&a, &a, b"plain".into()).unwrap();
        assert_ne!(sealed, key(&text).seal(&a, &a, b"plain".into()).unwrap());

        let as_saved = key(&format!("\u{feff}{text}\r\n\r\n"));
        assert_eq!(as_saved.open(&a, &a, &sealed).unwrap(), b"plain");
        assert_eq!(key(&"j".repeat(32)).open(&a, &a, &sealed), None);
        assert_eq!(as_saved.open(&a, &b, &sealed), None);
        assert_eq!(as_saved.open(&b, &a, &sealed), None);
        assert_eq!(as_saved.open(&a, &a, &sealed[..9]), None);
        sealed[SALT_BYTES] ^= 1;
        assert_eq!(as_saved.open(&a, &a, &sealed), None);
    }
}
