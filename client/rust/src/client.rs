use std::fmt;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;
use tokio::time::timeout;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

use crate::config::DEFAULT_ADDRESS;
use crate::lease::Lease;
use crate::retry::{Effect, Retrier};
use crate::v1::{self, tensor_service_client::TensorServiceClient};
use crate::{Config, Error, Interceptor, Result, Session};

/// The generated client of the whole service, with the headers that a call needs.
pub type Stub = TensorServiceClient<InterceptedService<Channel, Headers>>;

/// Adds the token to a request, and then runs [`Config::interceptor`].
#[derive(Clone)]
pub struct Headers {
    authorization: Option<AsciiMetadataValue>,
    interceptor: Option<Interceptor>,
}

impl tonic::service::Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.authorization {
            request.metadata_mut().insert("authorization", value.clone());
        }
        self.interceptor.iter().try_fold(request, |request, intercept| intercept(request))
    }
}

/// The connection to a server, or to any server of a cluster. It connects on first use. Clones
/// share the connection.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    address: String,
    endpoint: Endpoint,
    headers: Headers,
    retrier: Retrier,
    /// The outcome of connecting, which is replaced after a failure. Left to reconnect by itself,
    /// tonic would queue the calls for one timeout each, and send a write after its id has expired.
    stub: Mutex<Arc<OnceCell<Result<Stub>>>>,
}

impl Client {
    /// Checks the configuration, and reads the files that it names.
    pub fn new(mut config: Config) -> Result<Self> {
        if config.address.is_empty() {
            config.address = DEFAULT_ADDRESS.into();
        }
        config.token.take_if(|token| token.is_empty());
        let authorization = config.token.as_deref().map(bearer).transpose()?;
        Ok(Self(Arc::new(Shared {
            endpoint: config.to_endpoint()?,
            retrier: Retrier::new(config.to_retry_window()?),
            headers: Headers { authorization, interceptor: config.interceptor },
            address: config.address,
            stub: Mutex::default(),
        })))
    }

    /// Opens a session, and creates it if need be. With an empty name the session is private, and
    /// ends when it is closed. A new named one is durable if the server has a data directory.
    pub async fn open(&self, name: &str) -> Result<Session> {
        self.open_with(v1::OpenSessionRequest { name: name.into(), ..Default::default() }).await
    }

    /// [`Client::open`] with every option, such as `in_memory` and `read_only`.
    pub async fn open_with(&self, request: v1::OpenSessionRequest) -> Result<Session> {
        Lease::open(self.clone(), request).await.map(Session::new)
    }

    /// Makes any call that takes no handle, such as `delete_session`. `rpc` runs again only after
    /// a refusal that certainly had no effect.
    pub async fn invoke<T, F>(&self, rpc: impl Fn(Stub) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.call(Effect::Unknown, |stub| async { Ok(rpc(stub).await?) }).await
    }

    /// Makes a call, in as many attempts as it needs and its effect allows.
    pub(crate) async fn call<T, F>(&self, effect: Effect, rpc: impl Fn(Stub) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let attempt = || async {
            let cell = self.0.stub.lock().unwrap().clone();
            let stub = cell.get_or_init(|| Box::pin(self.connect())).await.clone();
            match async { rpc(stub?).await }.await {
                Err(error) if error.reason() == "UNAVAILABLE" => {
                    let mut current = self.0.stub.lock().unwrap();
                    if Arc::ptr_eq(&current, &cell) {
                        *current = Arc::default();
                    }
                    Err(error.adding(format!("is tensord serving at {}?", self.0.address)))
                }
                outcome => outcome,
            }
        };
        self.0.retrier.run(effect, attempt).await
    }

    async fn connect(&self) -> Result<Stub> {
        let Shared { endpoint, headers, .. } = &*self.0;
        // tonic's own timeout does not cover the handshake of TLS.
        let channel =
            timeout(endpoint.get_connect_timeout().unwrap_or_default(), endpoint.connect())
                .await
                .map_err(|_| Status::unavailable("connecting timed out"))?
                .map_err(|error| Status::from_error(error.into()))?;
        Ok(TensorServiceClient::with_interceptor(channel, headers.clone()))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.0.address).finish()
    }
}

fn bearer(token: &str) -> Result<AsciiMetadataValue> {
    match AsciiMetadataValue::try_from(format!("Bearer {token}")) {
        Ok(mut value) if token.bytes().all(|b| b.is_ascii_graphic()) => {
            value.set_sensitive(true);
            Ok(value)
        }
        _ => Err(Error::invalid("the token may hold only printable ASCII, without spaces")),
    }
}

#[cfg(test)]
mod tests {
    use std::{net::TcpListener, time::Duration};

    use super::*;

    #[tokio::test]
    async fn calls_share_one_try_at_a_server_that_never_finishes_the_handshake() {
        let mute = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = Client::new(Config {
            address: mute.local_addr().unwrap().to_string(),
            tls: true,
            retry_window: Some(Duration::ZERO),
            endpoint: Some(Arc::new(|e| e.connect_timeout(Duration::from_millis(100)))),
            ..Config::default()
        })
        .unwrap();
        let (first, second) = tokio::join!(client.open(""), client.open(""));
        assert_eq!(
            [first, second].map(|opened| opened.unwrap_err().code()),
            [crate::Code::Unavailable; 2]
        );
        mute.set_nonblocking(true).unwrap();
        assert_eq!(mute.incoming().map_while(|stream| stream.ok()).count(), 1);
    }
}
