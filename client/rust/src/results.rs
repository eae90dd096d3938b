use std::collections::HashMap;
use std::ops::Index;

use prost::bytes::Bytes;
use tonic::Status;

use crate::v1::{self, ExecuteResponse as Reply, execute_stream_response::Kind};
use crate::{Error, Result, Stub, Tensor};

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

impl TryFrom<Reply> for Results {
    type Error = Error;

    fn try_from(reply: Reply) -> Result<Self> {
        let Reply { version, already_applied, warnings, .. } = reply;
        if reply.results_lost {
            return Err(Error::results_lost(version));
        }
        let named =
            |result: v1::Result| Ok((result.name, result.tensor.unwrap_or_default().try_into()?));
        let ordered: Vec<_> = reply.results.into_iter().map(named).collect::<Result<_>>()?;
        let tensors = ordered.iter().cloned().collect();
        let called = reply.called.into_iter().map(|called| (called.name, called.version)).collect();
        Ok(Self { ordered, tensors, version, already_applied, called, warnings })
    }
}

/// Runs a program or a call in one round trip, unless its results need a stream.
pub(crate) async fn run(mut stub: Stub, one: v1::ExecuteStreamRequest) -> Result<Reply> {
    // A refusal would free the names that a second try needs.
    if one.request.as_ref().is_some_and(|request| !request.release.is_empty()) {
        return stream(stub, one).await;
    }
    let unary = match one.call.clone() {
        Some(call) => stub.call_program(call).await.map(|reply| reply.into_inner().response),
        None => stub.execute(one.request.clone().unwrap()).await.map(|r| Some(r.into_inner())),
    };
    match unary.map_err(Error::from) {
        // This refusal comes before the commit.
        Err(error) if error.detail("limit") == Some("max_reply_bytes") => stream(stub, one).await,
        outcome => outcome.map(Option::unwrap_or_default),
    }
}

async fn stream(mut stub: Stub, one: v1::ExecuteStreamRequest) -> Result<Reply> {
    let mut parts = stub.execute_stream(tokio_stream::once(one)).await?.into_inner();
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
