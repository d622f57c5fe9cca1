//! A log behind one way in. A contract case sees only clients, restarts and the clock.

use std::sync::Arc;
use std::time::Duration;

use anabranch::{Backend, Client, Error, ErrorKind, StreamHandle, StreamProducer};
use anabranch_engine::{Clock, Config, Engine, ManualClock, MemoryStore, RocksStore, Store};
use anabranch_proto::Remote;
use anabranch_server::{Server, ServerOptions};
use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::oneshot;

use super::switch::Switch;
use super::trio::Trio;
use super::{MINUTE, Test};

/// Small, so that even short cases read from packs as well as from the journal.
const PACK_BYTES: usize = 8 << 10;
/// Only so that a hang ends.
const CASE_TIMEOUT: Duration = MINUTE.saturating_mul(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Memory,
    Rocks,
    Grpc,
    Cluster,
}

#[derive(Clone)]
pub struct World {
    pub client: Client,
    pub clock: Arc<ManualClock>,
    switch: Switch,
    log: Arc<Log>,
}

struct Log {
    way: Way,
    clock: Arc<dyn Clock>,
    memory: Arc<MemoryStore>,
    running: Mutex<Option<(Engine, Option<Server>)>>,
    folder: TempDir,
    trio: Trio,
}

pub fn run_case(way: Way, case: fn(World) -> LocalBoxFuture<'static, Test>) -> Test {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(async {
        let world = World::new(way).await?;
        tokio::time::timeout(CASE_TIMEOUT, case(world.clone())).await??;
        assert!(!world.switch.has_fault_to_come(), "the call that was to fail never came");
        world.stop().await;
        Ok(())
    })
}

impl World {
    pub async fn new(way: Way) -> Test<World> {
        let clock = Arc::<ManualClock>::default();
        World::with_clocks(way, clock.clone(), clock).await
    }

    /// A world whose engine goes by the system's clock, and not by `clock`.
    pub async fn on_real_time(way: Way) -> Test<World> {
        World::with_clocks(way, Arc::default(), Config::default().clock).await
    }

    async fn with_clocks(way: Way, manual: Arc<ManualClock>, clock: Arc<dyn Clock>) -> Test<World> {
        let (switch, folder) = (Switch::default(), tempfile::tempdir()?);
        let (memory, running, trio) = Default::default();
        let log = Arc::new(Log { way, clock, memory, running, folder, trio });
        let client = Client::new(Arc::new(switch.clone()));
        let world = World { client, clock: manual, switch, log };
        world.start().await?;
        Ok(world)
    }

    /// The same log, through a client that shares no pipeline with the first.
    pub fn with_new_client(&self) -> World {
        World { client: Client::new(Arc::new(self.switch.clone())), ..self.clone() }
    }

    pub fn stream(&self, name: &str) -> StreamHandle {
        self.client.stream(name).unwrap()
    }

    /// A stream, and a new producer for it.
    pub fn writer(&self, name: &str) -> (StreamHandle, StreamProducer) {
        (self.stream(name), self.stream(name).producer())
    }

    pub async fn start(&self) -> Test {
        let config =
            Config { clock: self.log.clock.clone(), pack_bytes: PACK_BYTES, ..Config::default() };
        let store: Arc<dyn Store> = match self.log.way {
            Way::Memory => self.log.memory.clone(),
            Way::Rocks | Way::Grpc => Arc::new(RocksStore::open(self.log.folder.path())?),
            Way::Cluster => {
                self.switch.point_at(Some(Arc::new(self.log.trio.start(config).await?)));
                return Ok(());
            }
        };
        let engine = Engine::open(store, config)?;
        let (backend, server): (Arc<dyn Backend>, _) = if self.log.way == Way::Grpc {
            let server = Server::start(engine.clone(), ServerOptions::default()).await?;
            (Arc::new(Remote::new(&format!("http://{}", server.address()))?), Some(server))
        } else {
            (Arc::new(engine.clone()), None)
        };
        *self.log.running.lock() = Some((engine, server));
        self.switch.point_at(Some(backend));
        Ok(())
    }

    pub async fn stop(&self) {
        self.switch.point_at(None);
        self.log.trio.stop().await;
        let Some((engine, server)) = self.log.running.lock().take() else { return };
        if let Some(server) = server {
            server.shutdown().await;
        }
        engine.close().await;
    }

    pub async fn restart(&self) -> Test {
        self.stop().await;
        self.start().await
    }

    /// Lets time pass, and then every timer and chore run.
    pub async fn pass(&self, time: Duration) -> Test {
        self.clock.advance(time);
        let lone = self.log.running.lock().as_ref().map(|(engine, _)| engine.clone());
        for engine in lone.into_iter().chain(self.log.trio.engines()) {
            engine.cleaned().await?;
        }
        Ok(())
    }

    /// The next `call` fails as unavailable, and takes no effect.
    pub fn refuse_once(&self, call: &'static str) {
        self.switch.refuse_once(call);
    }

    /// The same, and waits until that call has come.
    pub fn next_refusal(&self, call: &'static str) -> impl Future<Output = ()> {
        self.refuse_once(call);
        async {
            while self.switch.has_fault_to_come() {
                tokio::task::yield_now().await;
            }
        }
    }

    /// The next `call` takes effect, and its caller learns only that the connection broke.
    pub fn lose_reply(&self, call: &'static str) {
        self.lose_reply_and(call, async |_| Ok(()));
    }

    /// The same, and `meanwhile` runs before the caller can try again.
    pub fn lose_reply_and<F>(&self, call: &'static str, meanwhile: impl FnOnce(World) -> F)
    where
        F: Future<Output = Test> + Send + 'static,
    {
        let meanwhile = meanwhile(self.with_new_client());
        let lose = async {
            meanwhile.await.unwrap();
            Err(Error::new(ErrorKind::Indeterminate, "the reply was lost"))
        };
        self.switch.delay_reply(call, Box::pin(lose));
    }

    /// Tells when the next `call` has taken effect, and holds its reply until the sender is dropped.
    pub fn hold_reply(&self, call: &'static str) -> (oneshot::Receiver<()>, oneshot::Sender<()>) {
        let ((tell, told), (deliver, delivered)) = (oneshot::channel(), oneshot::channel());
        let hold = async {
            let _ = tell.send(());
            let _ = delivered.await;
            Ok(())
        };
        self.switch.delay_reply(call, Box::pin(hold));
        (told, deliver)
    }

    /// Waits until the next `call` has taken effect. Its reply is lost, so it is then made again.
    pub async fn next_reply(&self, call: &'static str) -> Test {
        let (tell, told) = oneshot::channel();
        self.lose_reply_and(call, async |_| {
            let _ = tell.send(());
            Ok(())
        });
        Ok(told.await?)
    }
}
