use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use crate::client::{MAX_HOPS, Route};
use crate::v1::{self, open_session_request::Mode};
use crate::{Client, Error, Result, Stub};

/// Keeps a usable handle on one session: it renews the handle, and replaces it when the session
/// has moved or its server has restarted.
pub(crate) struct Lease {
    client: Client,
    request: v1::OpenSessionRequest,
    /// `None` once closed.
    link: Mutex<Option<Arc<Link>>>,
    replacing: tokio::sync::Mutex<()>,
    renewal: AbortHandle,
}

/// A handle and the way to its server.
struct Link {
    route: Route,
    opened: v1::OpenSessionResponse,
    unreachable: AtomicBool,
}

impl Lease {
    pub async fn open(client: Client, mut request: v1::OpenSessionRequest) -> Result<Arc<Self>> {
        let link = client.follow(client.front(""), |r| Link::open(&client, r, &request)).await?;
        request.set_mode(Mode::Existing);
        let ttl: Duration =
            link.opened.handle_ttl.unwrap_or_default().try_into().unwrap_or_default();
        let period = (ttl / 3).max(Duration::from_millis(10));
        Ok(Arc::new_cyclic(|lease| Self {
            client,
            request,
            link: Mutex::new(Some(Arc::new(link))),
            replacing: tokio::sync::Mutex::default(),
            renewal: tokio::spawn(renew(lease.clone(), period)).abort_handle(),
        }))
    }

    /// Makes a call with the handle. One that is refused for its handle had no effect, so it is
    /// safe to repeat.
    pub async fn invoke<T, F>(&self, rpc: impl Fn(Stub, String) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let mut link = self.current()?;
        if link.unreachable.load(Ordering::Relaxed) {
            link = Box::pin(self.replace(link, None)).await?;
        }
        let mut hops = 0;
        loop {
            let error = match link.send(&self.client, &rpc).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // A named session of a cluster may turn up on another server.
            let session = link.session();
            if error.reason() == "UNAVAILABLE" && !session.name.is_empty() {
                link.unreachable.store(!session.address.is_empty(), Ordering::Relaxed);
            }
            if !is_refusal(&error) || hops == MAX_HOPS {
                return Err(error);
            }
            hops += 1;
            link = Box::pin(self.replace(link, Some(error))).await?;
        }
    }

    pub async fn close(&self) -> Result<()> {
        self.renewal.abort();
        let link = self.link().take();
        match link {
            Some(link) => link.release(&self.client).await,
            None => Ok(()),
        }
    }

    fn link(&self) -> MutexGuard<'_, Option<Arc<Link>>> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn current(&self) -> Result<Arc<Link>> {
        let closed =
            || Error::new(Code::FailedPrecondition, "SESSION_CLOSED", "the session is closed");
        self.link().clone().ok_or_else(closed)
    }

    /// Returns a link in place of a refused or unreachable one. Concurrent callers share it.
    async fn replace(&self, stale: Arc<Link>, refusal: Option<Error>) -> Result<Arc<Link>> {
        let _replacing = self.replacing.lock().await;
        let current = self.current()?;
        if !Arc::ptr_eq(&current, &stale) {
            return Ok(current);
        }
        let start = match &refusal {
            Some(error) if is_handle_lost(error) => stale.route.clone(),
            Some(error) => self.client.front(error.detail("server").unwrap_or_default()),
            None => self.client.front(""),
        };
        let cause = refusal.unwrap_or_else(|| {
            Error::new(Code::FailedPrecondition, "HANDLE_EXPIRED", "the server was out of reach")
        });
        let fresh = match self.client.follow(start, |route| self.relink(&stale, route)).await {
            Err(error) if error.reason() == "SESSION_NOT_FOUND" => {
                return Err(cause.adding("the session no longer exists"));
            }
            outcome => Arc::new(outcome?),
        };
        if fresh.session().id == stale.session().id
            && let Some(link) = self.link().as_mut()
        {
            *link = fresh.clone();
            return Ok(fresh);
        }
        let _ = fresh.release(&self.client).await; // Failing that, it expires.
        self.current()?;
        Err(cause.adding("another session now has its name"))
    }

    async fn relink(&self, stale: &Link, route: Route) -> Result<Link> {
        let named = !self.request.name.is_empty();
        if !named || route.server == stale.route.server {
            // Perhaps only the route was wrong.
            let link = Link::new(route.clone(), stale.opened.clone());
            match link.send(&self.client, touch).await {
                Err(error) if named && is_handle_lost(&error) => {}
                outcome => return outcome.map(|()| link),
            }
        }
        Link::open(&self.client, route, &self.request).await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewal.abort();
        if let (Some(link), Ok(runtime)) = (self.link().take(), Handle::try_current()) {
            let client = self.client.clone();
            runtime.spawn(async move { link.release(&client).await });
        }
    }
}

impl Link {
    fn new(route: Route, opened: v1::OpenSessionResponse) -> Self {
        Self { route, opened, unreachable: AtomicBool::new(false) }
    }

    async fn open(client: &Client, route: Route, request: &v1::OpenSessionRequest) -> Result<Self> {
        let rpc = |mut stub: Stub| async move { stub.open_session(request.clone()).await };
        let mut link = Self::new(route.clone(), client.attempt(route, rpc).await?.into_inner());
        link.route.server = link.session().server;
        Ok(link)
    }

    fn session(&self) -> v1::SessionInfo {
        self.opened.session.clone().unwrap_or_default()
    }

    async fn send<T, F>(&self, client: &Client, rpc: impl Fn(Stub, String) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        client.attempt(self.route.clone(), |stub| rpc(stub, self.opened.handle.clone())).await
    }

    async fn release(&self, client: &Client) -> Result<()> {
        let rpc = |mut stub: Stub, handle| async move {
            let call = stub.close_session(v1::CloseSessionRequest { handle });
            let late = |_| Status::deadline_exceeded("the server did not answer");
            timeout(Duration::from_secs(5), call).await.map_err(late)?
        };
        match self.send(client, rpc).await {
            Err(error) if !is_refusal(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

/// Touches the handle until aborted. A lasting failure is left for the next call to report.
async fn renew(lease: Weak<Lease>, period: Duration) {
    loop {
        sleep(period).await;
        if let Some(lease) = lease.upgrade() {
            let _ = timeout(period, lease.invoke(touch)).await;
        }
    }
}

async fn touch(mut stub: Stub, handle: String) -> Result<(), Status> {
    stub.get_session(v1::GetSessionRequest { handle }).await.map(drop)
}

fn is_handle_lost(error: &Error) -> bool {
    matches!(error.reason(), "HANDLE_EXPIRED" | "SERVER_RESTARTED")
}

fn is_refusal(error: &Error) -> bool {
    is_handle_lost(error) || error.reason() == "WRONG_SERVER"
}
