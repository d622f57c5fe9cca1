use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{Error, Result};

/// The name of a namespace, link, queue, producer, consumer or key: any text that is not empty
/// and has no control characters, so that it is safe in a log line or on a terminal.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "SmolStr")]
pub struct Name(SmolStr);

impl Name {
    /// The namespace that is used when neither the caller nor its token names one.
    pub const DEFAULT_NAMESPACE: Name = Name(SmolStr::new_inline("default"));
    /// Stands for the namespace that a caller's token is for, or else the default one. It is the
    /// one name that is empty, and a server replaces it before the call goes any further.
    #[doc(hidden)]
    pub const UNNAMED_NAMESPACE: Name = Name(SmolStr::new_inline(""));
    /// The producer id under which a job's worker writes to the job's stream.
    pub const WORKER: Name = Name(SmolStr::new_inline("worker"));

    /// Makes a name. The call fails if the text is empty or has a control character.
    pub fn new(text: impl AsRef<str>) -> Result<Name> {
        SmolStr::new(text).try_into()
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[inline]
pub(crate) fn check_text(what: &str, text: &str) -> Result<()> {
    if text.is_empty() {
        return Err(Error::invalid(format!("{what} cannot be empty")));
    }
    // Nearly every name is printable ASCII, and this form of the check is vectorised.
    if text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~')) {
        return Ok(());
    }
    match text.chars().find(|c| c.is_control()) {
        Some(c) => Err(Error::invalid(format!("{what} cannot hold the control character {c:?}"))),
        None => Ok(()),
    }
}

impl TryFrom<SmolStr> for Name {
    type Error = Error;

    #[inline]
    fn try_from(text: SmolStr) -> Result<Name> {
        check_text("a name", &text)?;
        Ok(Name(text))
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Name> {
        Name::new(text)
    }
}

impl Deref for Name {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
