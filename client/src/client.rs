//! The ways in, and the calls that concern a whole namespace.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anabranch_proto::Credentials;
use anabranch_types::{
    Backend, ConsumerInfo, Error, JobId, JobInfo, JobState, JobsOf, ListConsumers, ListQueues,
    ListStreams, Name, QueueInfo, Result, StreamInfo,
};
use parking_lot::Mutex;

use crate::connection::{CONNECT_RETRY_TIME, CONNECT_TIMEOUT, Connection, Shutdown};
use crate::failover::Failover;
use crate::jobs::list_jobs;
use crate::namespace::Namespace;
use crate::pages::{Listing, list};
use crate::retry::{Backoff, Caller};
use crate::{JobHandle, QueueHandle, StreamHandle};

/// A connection to one namespace of a log, from which every stream, queue and job is reached.
/// Clones are cheap and share the connection.
#[derive(Clone)]
pub struct Client {
    namespace: Arc<Namespace>,
    siblings: Arc<Mutex<HashMap<Name, Weak<Namespace>>>>,
}

impl Client {
    /// Connects to a server, such as `http://127.0.0.1:7420`. For a cluster, give several URLs with
    /// commas between them.
    ///
    /// The call fails if connections are refused for a second, or if nothing answers within three.
    pub async fn connect(url: &str) -> Result<Client> {
        Client::connect_with(url, Credentials::default()).await
    }

    /// Connects as [`connect`](Self::connect) does, with a token or a certificate authority. If the
    /// token is for one namespace, the client is in that namespace.
    pub async fn connect_with(url: &str, credentials: Credentials) -> Result<Client> {
        let servers = Failover::new(url, &credentials)?;
        let cause = match tokio::time::timeout(CONNECT_TIMEOUT, reach(&servers)).await {
            Ok(Ok(())) => {
                let connection = Connection::new(servers.into_backend(), None);
                return Ok(Client::first(connection, Name::UNNAMED_NAMESPACE));
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {CONNECT_TIMEOUT:?}"),
        };
        Err(Error::unavailable(format!("no server answers at {url}: {cause}")))
    }

    /// Makes a client of any [`Backend`], in the default namespace. Closing the client does not
    /// stop the backend.
    pub fn new(backend: Arc<dyn Backend>) -> Client {
        Client::owning(backend, None)
    }

    pub(crate) fn owning(backend: Arc<dyn Backend>, shutdown: Option<Shutdown>) -> Client {
        Client::first(Connection::new(backend, shutdown), Name::DEFAULT_NAMESPACE)
    }

    /// The first client of a connection, from which those of other namespaces are made.
    fn first(connection: Connection, name: Name) -> Client {
        let connection = Arc::new(connection);
        let namespace = Arc::new(Namespace::new(Caller { connection, namespace: name.clone() }));
        let siblings = HashMap::from([(name, Arc::downgrade(&namespace))]);
        Client { namespace, siblings: Arc::new(Mutex::new(siblings)) }
    }

    /// Gives a client for the namespace `name`, which shares this client's connection.
    pub fn namespace(&self, name: impl AsRef<str>) -> Result<Client> {
        let name = Name::new(name)?;
        let mut siblings = self.siblings.lock();
        let namespace = siblings.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let caller = Caller { connection: self.connection().clone(), namespace: name.clone() };
            let namespace = Arc::new(Namespace::new(caller));
            if siblings.len() == siblings.capacity() {
                siblings.retain(|_, sibling| sibling.strong_count() > 0);
            }
            siblings.insert(name, Arc::downgrade(&namespace));
            namespace
        });
        Ok(Client { namespace, siblings: self.siblings.clone() })
    }

    /// Sets how long a call keeps retrying after a temporary failure, such as a server's restart.
    /// The default is 30 seconds. The setting applies to every client and handle of this
    /// connection.
    pub fn set_retry_time(&self, time: Duration) {
        *self.connection().retry_time.lock() = time;
    }

    /// Waits until every queued append is answered, and then closes the connection for all its
    /// clones and handles. An engine that runs in this process is stopped, and its data folder can
    /// be opened again once every [`Follower`](crate::Follower) has been dropped.
    pub async fn close(&self) {
        self.connection().close().await;
    }

    /// Gives a handle to a stream, which need not exist yet. The name is written `WORKFLOW`,
    /// `WORKFLOW/TOPIC` or `WORKFLOW/TOPIC/ACTIVITY`, or is a [`StreamRef`](crate::StreamRef). The
    /// call fails only if the name is malformed.
    pub fn stream(&self, stream: impl AsRef<str>) -> Result<StreamHandle> {
        Ok(StreamHandle::new(self.namespace.clone(), stream.as_ref().parse()?))
    }

    /// Gives a handle to a queue, which need not exist yet. The call fails only if the name is
    /// malformed.
    pub fn queue(&self, name: impl AsRef<str>) -> Result<QueueHandle> {
        Ok(QueueHandle::new(self.namespace.clone(), Name::new(name)?))
    }

    /// Gives a handle to the job with this id, without checking that the job exists.
    pub fn job(&self, id: JobId) -> JobHandle {
        JobHandle::new(self.namespace.clone(), id)
    }

    /// Lists the streams whose names, written as `WORKFLOW/TOPIC`, start with `prefix`, in the
    /// order of those names. The streams of jobs are left out unless the prefix starts with `job:`.
    pub fn streams(&self, prefix: &str) -> Listing<StreamInfo> {
        let prefix = prefix.to_owned();
        list(&self.namespace.caller, move |backend, namespace, page| {
            backend.list_streams(namespace, ListStreams { prefix: prefix.clone(), page })
        })
    }

    /// Lists the consumers of every stream. For those of the feed, call
    /// [`feed_consumers`](Self::feed_consumers).
    pub fn consumers(&self) -> Listing<ConsumerInfo> {
        list(&self.namespace.caller, |backend, namespace, page| {
            backend.list_consumers(namespace, ListConsumers { stream: None, page })
        })
    }

    /// Lists the namespace's queues, each with its settings and its counts of jobs.
    pub fn queues(&self) -> Listing<QueueInfo> {
        list(&self.namespace.caller, |backend, namespace, page| {
            backend.list_queues(namespace, ListQueues { page })
        })
    }

    /// Lists the jobs that a workflow enqueued and that are in one of `states`. An empty `states`
    /// means every state.
    pub fn jobs_of(&self, workflow: &str, states: &[JobState]) -> Result<Listing<JobInfo>> {
        Ok(list_jobs(&self.namespace.caller, JobsOf::Workflow(Name::new(workflow)?), states))
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.namespace.caller
    }

    fn connection(&self) -> &Arc<Connection> {
        &self.namespace.caller.connection
    }
}

async fn reach(servers: &Failover) -> Result<()> {
    let mut backoff = Backoff::default();
    while let Err(error) = servers.reach().await {
        backoff.pause(error, CONNECT_RETRY_TIME).await?;
    }
    Ok(())
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.namespace.caller.namespace).finish()
    }
}
