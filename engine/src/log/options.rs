//! The refusals that an append can ask for in its options.

use anabranch_types::{AppendOptions, Error, ErrorKind, Result, StreamRef, same_media_type};

use crate::schema::{Head, keys};
use crate::state::View;

pub fn check(view: View, stream: &StreamRef, head: &Head, options: &AppendOptions) -> Result<()> {
    let held = head.settings().and_then(|settings| settings.content_type.as_ref());
    if let (Some(held), Some(sent)) = (held, &options.content_type)
        && !same_media_type(held, sent)
    {
        let message = format!("stream {stream} holds {held:?}, and the batch is {sent:?}");
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    if let Some(key) = &options.order_key
        && let Some(last) = view.get(&keys::order_key(head.id))?
        && key[..] <= last[..]
    {
        let (key, last) = (key.escape_ascii(), last.escape_ascii());
        let message = format!(
            r#"order key "{key}" does not sort after "{last}", the last of stream {stream}"#
        );
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    Ok(())
}

/// Whether the stream that a batch is meant for does not exist, and must not be made.
pub fn is_missing(head: Option<&Head>, options: &AppendOptions) -> bool {
    let Some(head) = head else { return options.must_exist };
    options.tag != 0 && head.settings().is_some_and(|it| it.tag != 0 && it.tag != options.tag)
}
