//! Deleting many streams at once, and dropping records by age.

use std::time::Duration;

use anabranch_types::{
    AgeLimitInfo, DeleteAll, DeletedAll, ListAgeLimits, Result, Scope, SetAgeLimit,
};

use crate::pages::{Listing, list};
use crate::retry::Caller;
use crate::{Client, StreamHandle};

impl Client {
    /// Deletes the streams of a workflow, a prefix or the namespace, with their consumers and their
    /// jobs' streams. A stream that a consumer or a job still needs is kept, and counted in the
    /// answer.
    ///
    /// The delete takes many commits, so it can fail part of the way through. The client does not
    /// repeat it after an error that [may have written](crate::Error::may_have_written), because a
    /// repeat would also delete the streams that have been created since.
    pub async fn delete_all(&self, scope: Scope) -> Result<DeletedAll> {
        self.delete_all_as(DeleteAll { scope, force: false }).await
    }

    /// Deletes as [`delete_all`](Self::delete_all) does, but ignores consumers, and cancels the
    /// jobs that would have kept a stream.
    pub async fn force_delete_all(&self, scope: Scope) -> Result<DeletedAll> {
        self.delete_all_as(DeleteAll { scope, force: true }).await
    }

    async fn delete_all_as(&self, request: DeleteAll) -> Result<DeletedAll> {
        let caller = self.caller();
        caller.write_at_most_once(|backend, space| backend.delete_all(space, request.clone())).await
    }

    /// Sets the namespace's age limit, which applies to each stream that has no limit of its own.
    /// Records older than `max_age` are trimmed, and a closed stream is deleted once its close is
    /// that old. `None` removes the limit.
    pub async fn set_max_age(&self, max_age: Option<Duration>) -> Result<()> {
        set(self.caller(), SetAgeLimit { stream: None, max_age }).await
    }

    /// Lists the namespace's age limit, and then those of single streams. Each says what, if
    /// anything, kept it from trimming.
    pub fn age_limits(&self) -> Listing<AgeLimitInfo> {
        list(self.caller(), |backend, space, page| {
            backend.list_age_limits(space, ListAgeLimits { page })
        })
    }
}

impl StreamHandle {
    /// Gives this stream an age limit of its own, which replaces
    /// [its namespace's](Client::set_max_age). The stream must exist. `None` removes the stream's
    /// own limit.
    pub async fn set_max_age(&self, max_age: Option<Duration>) -> Result<()> {
        set(self.caller(), SetAgeLimit { stream: Some(self.name().clone()), max_age }).await
    }
}

async fn set(caller: &Caller, request: SetAgeLimit) -> Result<()> {
    caller.write(|backend, space| backend.set_age_limit(space, request.clone())).await
}
