//! The HTTP client. It connects only to addresses that the guard allows: a name's are filtered
//! as they are resolved for each connection, and there are no proxies or redirects to lead
//! elsewhere.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anabranch::JobError;
use bytes::Bytes;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderMap;
use reqwest::{Client, Response, Url, redirect};

use super::address::{AddressGuard, Refused};
use crate::tls::{client_trusting, system_roots};

const USER_AGENT: &str = concat!("anabranch/", env!("CARGO_PKG_VERSION"));
/// Many servers close an idle connection after 5 seconds, and a request that crosses the close
/// would cost an attempt.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Sender {
    resolver: Arc<Guarded>,
    /// Made on first use, so that a server that never pushes never reads the system's certificates.
    client: OnceLock<Result<Client, JobError>>,
}

impl Sender {
    pub fn new(guard: AddressGuard, resolver: Arc<dyn Resolve>) -> Sender {
        Sender { resolver: Arc::new(Guarded { guard, resolver }), client: OnceLock::new() }
    }

    /// Judges a host that is an address, which no resolver would see. Parsing the URL has already
    /// put every way of writing one in its usual form.
    pub fn check(&self, url: &Url) -> Result<(), Refused> {
        match url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() {
            Ok(address) if !self.resolver.guard.allows(address) => Err(Refused),
            _ => Ok(()),
        }
    }

    pub async fn post(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, JobError> {
        self.check(url).map_err(JobError::retry)?;
        let client = self.client.get_or_init(|| self.new_client()).clone()?;
        client.post(url.clone()).headers(headers).body(body).send().await.map_err(failure)
    }

    fn new_client(&self) -> Result<Client, JobError> {
        let tls = client_trusting(system_roots())?.with_no_client_auth();
        let builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .dns_resolver(self.resolver.clone())
            .no_proxy()
            .redirect(redirect::Policy::none())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .user_agent(USER_AGENT);
        Ok(builder.build()?)
    }
}

/// No failure to connect is the job's fault. Even an address that is refused may be allowed once a
/// name resolves elsewhere, or the server has other flags.
pub fn failure(error: reqwest::Error) -> JobError {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    if causes.any(|cause| cause.is::<Refused>()) {
        return JobError::retry(Refused);
    }
    error.without_url().into()
}

struct Guarded {
    guard: AddressGuard,
    resolver: Arc<dyn Resolve>,
}

impl Resolve for Guarded {
    fn resolve(&self, name: Name) -> Resolving {
        let (guard, resolving) = (self.guard.clone(), self.resolver.resolve(name));
        Box::pin(async move {
            let (allowed, refused): (Vec<_>, Vec<_>) =
                resolving.await?.partition(|address| guard.allows(address.ip()));
            if allowed.is_empty() && !refused.is_empty() {
                return Err(Refused.into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

pub struct SystemResolver;

impl Resolve for SystemResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let host = name.as_str().to_owned();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}

/// Every address here is the test's own listener, so a broken guard could reach nothing else.
#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, SocketAddr};

    use anabranch_types::Verdict;
    use tokio::net::TcpListener;

    use super::*;

    struct Always(SocketAddr);

    impl Resolve for Always {
        fn resolve(&self, _: Name) -> Resolving {
            let address = self.0;
            Box::pin(async move { Ok(Box::new([address].into_iter()) as Addrs) })
        }
    }

    /// The verdict of a post to `host`, or `None` if it reached the listener.
    async fn refusal(host: &str, listening_on: Ipv4Addr) -> Option<Verdict> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let guard = AddressGuard::new(Vec::new(), listening_on.into());
        let sender = Sender::new(guard, Arc::new(Always(address)));
        let url = format!("http://{host}:{}/", address.port()).parse().unwrap();
        tokio::select! {
            biased;
            accepted = listener.accept() => accepted.map(|_| None).unwrap(),
            sent = sender.post(&url, HeaderMap::new(), Bytes::new()) => {
                Some(sent.unwrap_err().into_verdict())
            }
        }
    }

    #[tokio::test]
    async fn no_name_and_no_spelling_of_an_address_gets_past_the_guard() {
        let refused = Some(Verdict::Retry { error: Refused.to_string(), after: None });
        for host in ["hook.test", "127.0.0.1", "2130706433", "0x7f.1", "127.0.0.1."] {
            assert_eq!(refusal(host, Ipv4Addr::LOCALHOST).await, None, "{host}");
            assert_eq!(refusal(host, Ipv4Addr::UNSPECIFIED).await, refused, "{host}");
        }
        assert_eq!(refusal("[::ffff:127.0.0.1]", Ipv4Addr::UNSPECIFIED).await, refused);
    }
}
