//! Which two servers cannot be in one cluster.

use crate::postgres::roster::ServerRow;

/// Names `other`, and why `me` cannot serve beside it.
pub fn conflict(me: &ServerRow, other: &ServerRow) -> Option<String> {
    // A program with no address cannot be forwarded to, so it must be alone.
    let Some(url) = &other.address else {
        return Some("a program that opened it by itself".into());
    };
    let (mine, theirs) = (&me.fingerprints, &other.fingerprints);
    let why = if me.address.is_none() {
        "so connect to that".into()
    } else if me.address == other.address {
        "which is this one's address too: give each server an --advertise URL of its own".into()
    } else {
        mismatch("ANABRANCH_SECRET", &mine.secret, &theirs.secret)
            .or_else(|| mismatch("ANABRANCH_PUSH_KEY", &mine.push_key, &theirs.push_key))?
    };
    Some(format!("the server at {url}, {why}"))
}

fn mismatch(variable: &str, mine: &[u8], theirs: &[u8]) -> Option<String> {
    let difference = match (mine, theirs) {
        _ if mine == theirs => return None,
        ([], _) => format!("has an {variable}, and this one has none"),
        (_, []) => format!("has no {variable}, and this one has"),
        _ => format!("has another {variable} than this one"),
    };
    Some(format!(
        "which {difference}. All need the same: to change it, stop every server, and then start \
         them with the new one"
    ))
}
