use std::collections::HashMap;
use std::fmt::{self, Write};

use tonic::{Code, Status};
use tonic_types::StatusExt;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, found by the server or by this crate.
#[derive(Clone, Debug)]
pub struct Error {
    code: Code,
    reason: String,
    message: String,
    metadata: HashMap<String, String>,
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

    /// A detail by its name, such as `step`.
    pub fn detail(&self, name: &str) -> Option<&str> {
        self.metadata.get(name).map(String::as_str)
    }

    pub(crate) fn new(code: Code, reason: &str, message: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), message: message.into(), metadata: HashMap::new() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, "INVALID_ARGUMENT", message)
    }

    /// The same error with more to say.
    pub(crate) fn adding(self, more: impl fmt::Display) -> Self {
        Self { message: format!("{}; {more}", self.message), ..self }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let mut message = status.message().to_owned();
        let mut code = status.code();
        let sources = std::iter::successors(std::error::Error::source(&status), |e| e.source());
        if let Some(cause) = sources.last() {
            // Only a failure of the connection has a source. tonic gives those several codes.
            code = Code::Unavailable;
            let _ = write!(message, ": {cause}");
        }
        match status.get_details_error_info() {
            Some(info) => Self { code, reason: info.reason, message, metadata: info.metadata },
            None => Self::new(code, &name_of(code), message),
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
