//! Deleting many streams at once, and dropping records by age.

use std::time::Duration;

use anabranch_types::{
    AgeLimitInfo, DeleteAll, DeletedAll, ListAgeLimits, Result, Scope, SetAgeLimit,
};

use crate::pages::{Listing, list};
use crate::retry::Caller;
use crate::{Client, StreamHandle};

impl Client {
    /// Deletes the streams of a workflow, a prefix or the namespace, with their consumers and
    /// their jobs' streams. Those that a consumer or a job still needs are kept, and counted.
    ///
    /// It takes many commits. A repeat would also delete what has been created since, so after an
    /// error that may have written, that is left to the caller.
    pub async fn delete_all(&self, scope: Scope) -> Result<DeletedAll> {
        self.delete_all_as(DeleteAll { scope, force: false }).await
    }

    /// Deletes in spite of consumers, and cancels the jobs in the way.
    pub async fn force_delete_all(&self, scope: Scope) -> Result<DeletedAll> {
        self.delete_all_as(DeleteAll { scope, force: true }).await
    }

    async fn delete_all_as(&self, request: DeleteAll) -> Result<DeletedAll> {
        let caller = self.caller();
        caller.write_at_most_once(|backend, space| backend.delete_all(space, request.clone())).await
    }

    /// Has records trimmed once they are older than `max_age`, and closed streams deleted, in every
    /// stream of the namespace that has no limit of its own. `None` removes the limit.
    pub async fn set_max_age(&self, max_age: Option<Duration>) -> Result<()> {
        set(self.caller(), SetAgeLimit { stream: None, max_age }).await
    }

    /// The namespace's age limit and then its streams' own, each with what has stopped it.
    pub fn age_limits(&self) -> Listing<AgeLimitInfo> {
        list(self.caller(), |backend, space, page| {
            backend.list_age_limits(space, ListAgeLimits { page })
        })
    }
}

impl StreamHandle {
    /// Gives this stream, which must exist, an age limit in place of its namespace's. `None`
    /// removes it.
    pub async fn set_max_age(&self, max_age: Option<Duration>) -> Result<()> {
        set(self.caller(), SetAgeLimit { stream: Some(self.name().clone()), max_age }).await
    }
}

async fn set(caller: &Caller, request: SetAgeLimit) -> Result<()> {
    caller.write(|backend, space| backend.set_age_limit(space, request.clone())).await
}
