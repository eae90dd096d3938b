use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, fs};

use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tonic::{Request, Status};

use crate::{Error, Result};

pub(crate) const DEFAULT_ADDRESS: &str = "127.0.0.1:7070";

/// Adds to a request's metadata, or refuses the request, as a tonic interceptor does.
pub type Interceptor = Arc<dyn Fn(Request<()>) -> Result<Request<()>, Status> + Send + Sync>;

/// How to reach a server. Start from [`Config::from_env`].
#[derive(Clone, Default)]
pub struct Config {
    /// `HOST:PORT` or `unix:PATH`. Empty means `127.0.0.1:7070`.
    pub address: String,
    /// Sent with every call.
    pub token: Option<String>,
    /// Turns on TLS. So does any of the three files.
    pub tls: bool,
    /// A PEM file of authorities to trust in place of the system's.
    pub tls_ca: Option<PathBuf>,
    /// A PEM file that identifies this client.
    pub tls_cert: Option<PathBuf>,
    /// The PEM file of that certificate's key.
    pub tls_key: Option<PathBuf>,
    /// Lets the token go to other machines without TLS, as behind a service mesh.
    pub allow_plaintext_tokens: bool,
    /// How long a call is retried after its first failure; zero turns retries off. `None` means
    /// `TENSORD_RETRY_SECONDS`, else 120 seconds, or 30 until a server has answered this client.
    pub retry_window: Option<Duration>,
    /// Has the last word on tonic's settings: `Some(Arc::new(|e| e.concurrency_limit(64)))`.
    pub endpoint: Option<Arc<dyn Fn(Endpoint) -> Endpoint + Send + Sync>>,
    /// Sees each attempt of each call.
    pub interceptor: Option<Interceptor>,
}

impl Config {
    /// Reads `TENSORD_ADDRESS`, `TENSORD_TOKEN`, `TENSORD_TLS`, `TENSORD_TLS_CA`,
    /// `TENSORD_TLS_CERT`, `TENSORD_TLS_KEY` and `TENSORD_ALLOW_PLAINTEXT_TOKENS`.
    pub fn from_env() -> Self {
        Self {
            address: variable("ADDRESS").unwrap_or(DEFAULT_ADDRESS.into()),
            token: variable("TOKEN").map(|token| token.trim().into()),
            tls: variable("TLS")
                .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false")),
            tls_ca: variable("TLS_CA").map(PathBuf::from),
            tls_cert: variable("TLS_CERT").map(PathBuf::from),
            tls_key: variable("TLS_KEY").map(PathBuf::from),
            allow_plaintext_tokens: variable("ALLOW_PLAINTEXT_TOKENS")
                .is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true")),
            ..Self::default()
        }
    }

    /// The variable is read here, where a malformed one can be an error.
    pub(crate) fn to_retry_window(&self) -> Result<Option<Duration>> {
        let (None, Some(text)) = (self.retry_window, variable("RETRY_SECONDS")) else {
            return Ok(self.retry_window);
        };
        let window = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
        let message = format!("TENSORD_RETRY_SECONDS is {text:?}, not a number that is at least 0");
        window.map(Some).ok_or(Error::invalid(message))
    }

    pub(crate) fn to_endpoint(&self) -> Result<Endpoint> {
        let (address, tls) = (&self.address, self.tls_config()?);
        let exposed = self.token.is_some() && tls.is_none() && !is_local(address);
        if exposed && !self.allow_plaintext_tokens {
            return Err(Error::invalid(format!(
                "the token would go to {address} in plain text; turn on TLS or, if the network is \
                 encrypted in another way, set TENSORD_ALLOW_PLAINTEXT_TOKENS=1"
            )));
        }
        let unusable = |cause: &dyn fmt::Debug| {
            Error::invalid(format!("cannot connect to {address:?}: {cause:?}"))
        };
        let endpoint = match (host_of(address), tls) {
            (Some(_), None) => Endpoint::from_shared(format!("http://{address}")),
            (Some(host), Some(tls)) => Endpoint::from_shared(format!("https://{address}"))
                .and_then(|e| e.tls_config(tls.domain_name(host.trim_matches(['[', ']'])))),
            (None, None) if address.starts_with("unix:") => Endpoint::from_shared(address.clone()),
            _ => return Err(unusable(&"an address is HOST:PORT or, without TLS, unix:PATH")),
        };
        let endpoint = endpoint
            .map_err(|error| unusable(&error))?
            .connect_timeout(Duration::from_secs(20))
            // A download moves at most one window in each round trip.
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(16 << 20)
            // A server that has vanished must not hold a call open for ever.
            .http2_keep_alive_interval(Duration::from_secs(30))
            .keep_alive_timeout(Duration::from_secs(30));
        Ok(self.endpoint.iter().fold(endpoint, |endpoint, customise| customise(endpoint)))
    }

    /// The settings of TLS, or `None` for plain text.
    fn tls_config(&self) -> Result<Option<ClientTlsConfig>> {
        let read = |file: &PathBuf| {
            fs::read(file)
                .map_err(|error| Error::invalid(format!("cannot read {}: {error}", file.display())))
        };
        let tls = match &self.tls_ca {
            Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(ca)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        match (&self.tls_cert, &self.tls_key) {
            (Some(cert), Some(key)) => {
                Ok(Some(tls.identity(Identity::from_pem(read(cert)?, read(key)?))))
            }
            (None, None) => Ok((self.tls || self.tls_ca.is_some()).then_some(tls)),
            _ => Err(Error::invalid("a client certificate and its key go together")),
        }
    }
}

/// Leaves out the token.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("address", &self.address).finish_non_exhaustive()
    }
}

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(format!("TENSORD_{name}")).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// The host of a well-formed `HOST:PORT`.
fn host_of(address: &str) -> Option<&str> {
    let (host, port) = address.rsplit_once(':')?;
    let well_formed = match host.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']')?.parse::<Ipv6Addr>().is_ok(),
        None => host.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b)),
    };
    (well_formed && !host.is_empty() && port.parse::<u16>().is_ok()).then_some(host)
}

/// Whether an address is a Unix socket, `localhost` or a loopback address.
fn is_local(address: &str) -> bool {
    match (address.parse::<SocketAddr>(), host_of(address)) {
        (Ok(socket), _) => socket.ip().to_canonical().is_loopback(),
        (_, Some(host)) => host.eq_ignore_ascii_case("localhost"),
        _ => address.starts_with("unix:"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_local() {
        let table = fs::read_to_string("../../tests/languages/local.txt").unwrap();
        for line in table.lines().filter(|line| !line.starts_with('#')) {
            let (answer, address) = line.split_once(' ').unwrap();
            assert_eq!(is_local(address.trim()), answer == "yes", "{line}");
        }
    }
}
