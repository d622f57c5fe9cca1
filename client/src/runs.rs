//! The list of runs and the search, by which a program finds what it has no handle for.

use anabranch_types::{ListRuns, Matches, Result, RunInfo, RunKind, Search, StreamState};
use futures::{FutureExt, TryFutureExt};

use crate::Client;
use crate::pages::{Listing, list};

impl Client {
    /// Lists the runs that are in one of `states`, newest first. A run is a stream that is not part
    /// of another stream's view. An empty `states` means every state, and without a `kind` the runs
    /// of both workflows and jobs are listed.
    pub fn runs(&self, states: &[StreamState], kind: Option<RunKind>) -> Listing<RunInfo> {
        let states = states.to_vec();
        list(self.caller(), move |backend, namespace, page| {
            let request =
                ListRuns { states: states.clone(), kind, page: page.into(), within: None };
            backend.list_runs(namespace, request).ok_into().boxed()
        })
    }

    /// Finds workflows and queues by the start of their names, and jobs by id or unique key. It gives
    /// up to `limit` of each kind, and never more than 100.
    pub async fn search(&self, text: &str, limit: u32) -> Result<Matches> {
        let request = Search { text: text.into(), limit: Some(limit), within: None };
        self.caller().query(|backend, namespace| backend.search(namespace, request.clone())).await
    }
}
