use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

use crate::retry::Effect;
use crate::v1::{self, open_session_request::Mode};
use crate::{Client, Code, Error, Result, Stub};

/// A lone server that has come back under another name says `WRONG_SERVER`.
const HANDLE_LOST: [&str; 3] = ["HANDLE_EXPIRED", "SERVER_RESTARTED", "WRONG_SERVER"];
pub(crate) const MAX_REOPENS: usize = 3;

/// Keeps a usable handle on one session: it renews the handle, and replaces it when the session
/// has moved or its server has restarted. Dropping the last clone closes the handle.
#[derive(Clone)]
pub(crate) struct Lease {
    client: Client,
    request: Arc<v1::OpenSessionRequest>,
    session_id: Arc<str>,
    /// Locked while it is being replaced, and `None` once closed.
    handle: Arc<Mutex<Option<String>>>,
    /// Every clone has it but that of the task which renews.
    _user: Option<watch::Receiver<()>>,
}

impl Lease {
    pub async fn open(client: Client, mut request: v1::OpenSessionRequest) -> Result<Self> {
        let opened = client.call(Effect::Read, |stub| open(stub, &request)).await?;
        request.set_mode(Mode::Existing);
        let lease = Self {
            client,
            request: request.into(),
            session_id: opened.session.unwrap_or_default().id.into(),
            handle: Mutex::new(Some(opened.handle)).into(),
            _user: None,
        };
        let ttl: Duration = opened.handle_ttl.unwrap_or_default().try_into().unwrap_or_default();
        let (users, user) = watch::channel(());
        tokio::spawn(lease.clone().renew(Duration::from_millis(10).max(ttl / 3), users));
        Ok(Self { _user: Some(user), ..lease })
    }

    /// Makes a call with the handle. One that is refused for its handle had no effect.
    pub async fn call<T, F>(&self, effect: Effect, rpc: impl Fn(Stub, String) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.current().await?;
        let (rpc, began) = (&rpc, Instant::now());
        let attempt = |stub: Stub| async move {
            let mut reopens = if self.request.name.is_empty() { 0 } else { MAX_REOPENS };
            loop {
                let handle = self.current().await?;
                let refusal = match rpc(stub.clone(), handle.clone()).await {
                    Err(error) if reopens > 0 && HANDLE_LOST.contains(&error.reason()) => error,
                    outcome => return outcome,
                };
                reopens -= 1;
                Box::pin(self.reopen(stub.clone(), handle, refusal.clone())).await?;
                if effect.is_too_old(began) {
                    return Err(refusal);
                }
            }
        };
        self.client.call(effect, attempt).await
    }

    /// Failing this, the handle expires.
    pub async fn close(&self) {
        let Some(handle) = self.handle.lock().await.take() else { return };
        let call = self.client.call(Effect::Unknown, |stub| close(stub, handle.clone()));
        let _ = timeout(Duration::from_secs(5), call).await;
    }

    async fn current(&self) -> Result<String> {
        let closed =
            || Error::new(Code::FailedPrecondition, "SESSION_CLOSED", "the session is closed");
        self.handle.lock().await.clone().ok_or_else(closed)
    }

    /// Replaces a refused handle, unless another call has done so meanwhile.
    async fn reopen(&self, stub: Stub, stale: String, refusal: Error) -> Result<()> {
        let mut handle = self.handle.lock().await;
        if *handle != Some(stale) {
            return Ok(());
        }
        let opened =
            open(stub.clone(), &self.request).await.map_err(|error| match error.reason() {
                "SESSION_NOT_FOUND" => refusal.clone().adding("the session no longer exists"),
                _ => error,
            })?;
        if opened.session.unwrap_or_default().id != *self.session_id {
            let _ = close(stub, opened.handle).await; // Failing that, it expires.
            return Err(refusal.adding("another session now has its name"));
        }
        *handle = Some(opened.handle);
        Ok(())
    }

    /// A lasting failure is left for the next call to report.
    async fn renew(self, period: Duration, users: watch::Sender<()>) {
        let touch = |mut stub: Stub, handle| async move {
            Ok(stub.get_session(v1::GetSessionRequest { handle }).await?)
        };
        while timeout(period, users.closed()).await.is_err() {
            let _ = timeout(period, self.call(Effect::Read, touch)).await;
        }
        self.close().await;
    }
}

async fn open(mut stub: Stub, request: &v1::OpenSessionRequest) -> Result<v1::OpenSessionResponse> {
    Ok(stub.open_session(request.clone()).await?.into_inner())
}

async fn close(mut stub: Stub, handle: String) -> Result<()> {
    Ok(stub.close_session(v1::CloseSessionRequest { handle }).await.map(drop)?)
}
