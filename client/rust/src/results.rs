use std::collections::HashMap;
use std::ops::Index;

use prost::bytes::Bytes;
use tonic::Status;

use crate::v1::{self, execute_stream_response::Kind};
use crate::{Code, Error, Result, Stub, Tensor};

/// What a program gave. `results[1]` is its second result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// The results in order, with their names.
    pub ordered: Vec<(String, Tensor)>,
    /// The results by name. In a program that is text, a result's name is its expression.
    pub tensors: HashMap<String, Tensor>,
    /// The number of the commit, or 0 if the program wrote nothing.
    pub version: u64,
    /// Whether the id that the caller set had committed before. The results are of that commit.
    pub already_applied: bool,
    /// The version of each stored program that ran, by name.
    pub called: HashMap<String, u64>,
    /// The steps that had no right answer for some element.
    pub warnings: Vec<v1::StepWarning>,
}

impl Index<usize> for Results {
    type Output = Tensor;

    fn index(&self, position: usize) -> &Tensor {
        &self.ordered[position].1
    }
}

impl TryFrom<v1::ExecuteResponse> for Results {
    type Error = Error;

    fn try_from(reply: v1::ExecuteResponse) -> Result<Self> {
        let v1::ExecuteResponse { version, already_applied, warnings, .. } = reply;
        if reply.results_lost {
            let message =
                format!("the program committed at version {version}, but its reply was lost");
            return Err(Error::new(Code::DataLoss, "RESULTS_LOST", message));
        }
        let named =
            |result: v1::Result| Ok((result.name, result.tensor.unwrap_or_default().try_into()?));
        let ordered: Vec<_> = reply.results.into_iter().map(named).collect::<Result<_>>()?;
        let tensors = ordered.iter().cloned().collect();
        let called = reply.called.into_iter().map(|called| (called.name, called.version)).collect();
        Ok(Self { ordered, tensors, version, already_applied, called, warnings })
    }
}

/// Sends a request again, as a stream, if the unary call's error is that its results would not fit
/// one reply. Such a call has committed nothing.
pub(crate) async fn stream_if_too_large(
    error: Error,
    mut stub: Stub,
    request: v1::ExecuteStreamRequest,
) -> Result<v1::ExecuteResponse> {
    if error.detail("limit") != Some("max_reply_bytes") {
        return Err(error);
    }
    let mut parts = stub.execute_stream(tokio_stream::once(request)).await?.into_inner();
    let (mut reply, mut data) = (None, Vec::new());
    while let Some(kind) = parts.message().await?.and_then(|part| part.kind) {
        match kind {
            Kind::Error(error) => return Err(error.into()),
            Kind::Data(chunk) => data.extend_from_slice(&chunk),
            Kind::Response(response) => {
                data = buffer(response.results.iter().map(|r| r.streamed_bytes as usize).sum())?;
                reply = Some(response);
            }
        }
    }
    let mut reply = reply.ok_or_else(|| Status::unavailable("the stream ended without a reply"))?;
    let mut data = Bytes::from(data);
    for result in reply.results.iter_mut().filter(|result| result.streamed_bytes > 0) {
        let size = data.len().min(result.streamed_bytes as usize);
        result.tensor.get_or_insert_default().data = data.split_to(size);
    }
    Ok(reply)
}

/// Room for bytes that are on their way, or an error if this process has none.
pub(crate) fn buffer(size: usize) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    data.try_reserve_exact(size).map_err(|error| Status::resource_exhausted(error.to_string()))?;
    Ok(data)
}
