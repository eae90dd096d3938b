use std::collections::HashMap;
use std::{fmt, io, iter};

use tonic::{Code, Status, TimeoutExpired};
use tonic_types::StatusExt;

use crate::v1;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, found by the server or by this crate.
#[derive(Clone, Debug)]
pub struct Error {
    code: Code,
    reason: String,
    message: String,
    metadata: HashMap<String, String>,
    /// Whether either side refused the other's certificate, or the server speaks no TLS.
    pub(crate) tls_refusal: bool,
}

impl Error {
    /// The canonical gRPC code.
    pub fn code(&self) -> Code {
        self.code
    }

    /// A stable name for the cause, such as `SHAPE_MISMATCH`. Where the server gave none, it is
    /// the name of the code, such as `UNAVAILABLE`.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What went wrong, for people to read.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// A detail by its name, such as `line` or `column`.
    pub fn detail(&self, name: &str) -> Option<&str> {
        self.metadata.get(name).map(String::as_str)
    }

    pub(crate) fn new(code: Code, reason: &str, message: impl Into<String>) -> Self {
        let (reason, message) = (reason.into(), message.into());
        Self { code, reason, message, metadata: HashMap::new(), tls_refusal: false }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, "INVALID_ARGUMENT", message)
    }

    pub(crate) fn results_lost(version: u64) -> Self {
        let message = format!("the write committed at version {version}, but its reply was lost");
        let metadata = [("version".into(), version.to_string())].into();
        Self { metadata, ..Self::new(Code::DataLoss, "RESULTS_LOST", message) }
    }

    /// The same error with more to say.
    pub(crate) fn adding(self, more: impl fmt::Display) -> Self {
        Self { message: format!("{}; {more}", self.message), ..self }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let (code, message) = (status.code(), status.message());
        if let Some(info) = status.get_details_error_info() {
            return Self { metadata: info.metadata, ..Self::new(code, &info.reason, message) };
        }
        let plain = |code| Self::new(code, &name_of(code), message);
        // Only a failure of the connection has a source. tonic gives those several codes.
        match iter::successors(std::error::Error::source(&status), |e| e.source()).last() {
            Some(cause) if cause.is::<TimeoutExpired>() => plain(Code::DeadlineExceeded),
            Some(cause) => {
                let kind = cause.downcast_ref().map(io::Error::kind);
                let tls_refusal = kind == Some(io::ErrorKind::InvalidData);
                Self { tls_refusal, message: cause.to_string(), ..plain(Code::Unavailable) }
            }
            // A server that is stopping cancels the calls that it will not answer.
            None if code == Code::Cancelled => plain(Code::Unavailable),
            None => plain(code),
        }
    }
}

impl From<v1::Error> for Error {
    fn from(error: v1::Error) -> Self {
        Self {
            metadata: error.metadata,
            ..Self::new(error.code.into(), &error.reason, error.message)
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.reason)
    }
}

impl std::error::Error for Error {}

fn name_of(code: Code) -> String {
    let mut name = String::new();
    for letter in format!("{code:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}
