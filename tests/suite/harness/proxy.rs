//! A loopback proxy that can cut its connections, or go silent on them.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Test;

pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    _accepting: AbortOnDropHandle<()>,
}

/// Is shown all that one connection sends to the server, and says when the last bytes have come.
pub type Tripwire = Box<dyn FnMut(&[u8]) -> bool + Send>;

struct Shared {
    new_tripwire: Mutex<Option<Box<dyn Fn() -> Tripwire + Send>>>,
    tripped: CancellationToken,
    target: Mutex<Option<SocketAddr>>,
    /// How many more bytes may go to the server before a connection is cut.
    allowance: Mutex<Option<usize>>,
    stall: watch::Sender<()>,
    /// How many ends of stalled connections have hung up.
    hang_ups: watch::Sender<usize>,
}

impl Proxy {
    pub async fn start(target: SocketAddr) -> Test<Proxy> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (new_tripwire, tripped, allowance, stall, hang_ups) = Default::default();
        let shared = Arc::new(Shared {
            new_tripwire,
            tripped,
            target: Mutex::new(Some(target)),
            allowance,
            stall,
            hang_ups,
        });
        let address = listener.local_addr()?;
        let accepting = tokio::spawn(accept(listener, shared.clone()));
        Ok(Proxy { address, shared, _accepting: AbortOnDropHandle::new(accepting) })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn host(&self) -> String {
        self.address.to_string()
    }

    /// With no target, new connections are closed at once.
    pub fn point_at(&self, target: Option<SocketAddr>) {
        *self.shared.target.lock() = target;
    }

    /// Cuts the connection that takes the bytes sent to the server past this many more.
    pub fn cut_after(&self, bytes: usize) {
        *self.shared.allowance.lock() = Some(bytes);
    }

    /// Gives each later connection a tripwire. The bytes that trip one still reach the server, and
    /// then every connection is cut, for good.
    pub fn cut_all_when(&self, new_tripwire: impl Fn() -> Tripwire + Send + 'static) {
        *self.shared.new_tripwire.lock() = Some(Box::new(new_tripwire));
    }

    pub fn has_cut(&self) -> bool {
        self.shared.allowance.lock().is_none()
    }

    /// The connections that are open now stay open, and nothing more gets through them.
    pub fn stall(&self) {
        self.shared.stall.send_replace(());
    }

    pub async fn hang_ups(&self, count: usize) -> Test {
        self.shared.hang_ups.subscribe().wait_for(|seen| *seen >= count).await?;
        Ok(())
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let relaying = relay(client, shared.clone());
        connections.spawn(shared.tripped.clone().run_until_cancelled_owned(relaying));
    }
}

async fn relay(mut client: TcpStream, shared: Arc<Shared>) -> std::io::Result<()> {
    let (target, mut stall) = (*shared.target.lock(), shared.stall.subscribe());
    let Some(target) = target else { return Ok(()) };
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let mut tripwire = shared.new_tripwire.lock().as_ref().map(|new| new());
    let upstream = async {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let read = from_client.read(&mut buffer).await?;
            let allowed = shared.allow(read);
            let trips = tripwire.as_mut().is_some_and(|trips| trips(&buffer[..allowed]));
            to_server.write_all(&buffer[..allowed]).await?;
            if trips {
                shared.tripped.cancel();
            }
            if read == 0 || allowed < read {
                return Ok(());
            }
        }
    };
    tokio::select! {
        biased;
        _ = stall.changed() => {}
        ended = upstream => return ended,
        ended = copy(&mut from_server, &mut to_client) => return ended.map(drop),
    }
    let swallow = async |mut end| {
        let _ = copy(&mut end, &mut sink()).await;
        shared.hang_ups.send_modify(|count| *count += 1);
    };
    tokio::join!(swallow(from_client), swallow(from_server));
    Ok(())
}

impl Shared {
    fn allow(&self, bytes: usize) -> usize {
        let mut allowance = self.allowance.lock();
        let Some(left) = *allowance else { return bytes };
        *allowance = left.checked_sub(bytes);
        left.min(bytes)
    }
}
