use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{fmt, iter, mem};

use tonic::Status;
use uuid::Uuid;

use crate::lease::Lease;
use crate::results::{buffer, stream_if_too_large};
use crate::retry::Effect;
use crate::tensor::byte_count;
use crate::{Op, Program, Result, Results, Stub, Tensor, Value, v1};

const CHUNK_BYTES: usize = 1 << 20;

/// An open handle on a session, which a task renews. Clones share the handle, and dropping the
/// last of them closes it in the background. Calls wait out a restart of the server, and each write
/// takes effect once.
#[derive(Clone)]
pub struct Session {
    lease: Lease,
    /// The ids of commits that were sent only once, which the server need not keep.
    spent_ids: Arc<Mutex<Vec<String>>>,
}

impl Session {
    pub(crate) fn new(lease: Lease) -> Self {
        Self { lease, spent_ids: Arc::default() }
    }

    /// Stores a tensor of any size, replacing any of that name.
    pub async fn upload(&self, name: &str, tensor: &Tensor) -> Result<v1::TensorInfo> {
        let send = |stub, request: v1::ExecuteRequest| async move {
            let v1::ExecuteRequest { handle, request_id, forget_request_ids, .. } = request;
            let header =
                v1::UploadHeader { handle, request_id, forget_request_ids, ..Default::default() };
            let info = upload(stub, header, name, tensor).await?;
            Ok(v1::ExecuteResponse {
                version: info.version,
                stored: vec![info],
                ..Default::default()
            })
        };
        Ok(self.write(Default::default(), send).await?.stored.remove(0))
    }

    /// Adds any number of rows to the end of a stored tensor.
    pub async fn append(&self, name: &str, rows: &Tensor) -> Result<v1::TensorInfo> {
        let staged = (rows.as_bytes().len() > CHUNK_BYTES).then(|| format!("${}", Uuid::new_v4()));
        let input = staged.as_deref().map_or_else(|| rows.clone().into(), Value::stored);
        let mut program = Program::new();
        let [longer] = program.apply(Op::Append(Default::default()), [Value::stored(name), input]);
        program.store(name, longer);
        program.request.release.extend(staged);
        let send = |stub: Stub, request: v1::ExecuteRequest| async move {
            // A `$` name goes with its handle, so each attempt uploads the rows again.
            if let [staged] = &request.release[..] {
                let header =
                    v1::UploadHeader { handle: request.handle.clone(), ..Default::default() };
                upload(stub.clone(), header, staged, rows).await?;
            }
            execute(stub, request).await
        };
        let mut reply = self.write(program.to_request(), send).await?;
        // Of a retried commit, the server may have kept only the version.
        let bare =
            v1::TensorInfo { name: name.into(), version: reply.version, ..Default::default() };
        Ok(reply.stored.pop().unwrap_or(bare))
    }

    /// Returns a stored tensor of any size.
    pub async fn download(&self, name: &str) -> Result<Tensor> {
        let rpc = |mut stub: Stub, handle| async move {
            let request = v1::DownloadRequest { handle, name: name.into(), ..Default::default() };
            let mut parts = stub.download(request).await?.into_inner();
            let (mut info, mut data) = (v1::TensorInfo::default(), Vec::new());
            while let Some(part) = parts.message().await? {
                if let Some(header) = part.header {
                    info = header;
                    data = buffer(byte_count(info.dtype(), &info.shape).unwrap_or(0))?;
                }
                data.extend_from_slice(&part.data);
            }
            Tensor::from_bytes(info.dtype(), &info.shape, data)
        };
        self.lease.call(Effect::Read, rpc).await
    }

    /// Returns a stored tensor's dtype, shape and version.
    pub async fn info(&self, name: &str) -> Result<v1::TensorInfo> {
        self.tensor_info(name, false, 0).await
    }

    /// Returns [`Session::info`] once the tensor exists at a version above `newer_than`.
    pub async fn wait(&self, name: &str, newer_than: u64) -> Result<v1::TensorInfo> {
        self.tensor_info(name, true, newer_than).await
    }

    /// Describes every tensor whose name begins with `prefix`, in the order of their names.
    pub async fn list(&self, prefix: &str) -> Result<Vec<v1::TensorInfo>> {
        let rpc = |mut stub: Stub, handle| async move {
            let mut request =
                v1::ListTensorsRequest { handle, prefix: prefix.into(), ..Default::default() };
            let mut tensors = Vec::new();
            loop {
                let page = stub.list_tensors(request.clone()).await?.into_inner();
                tensors.extend(page.tensors);
                if page.next_page_token.is_empty() {
                    return Ok(tensors);
                }
                request.page_token = page.next_page_token;
            }
        };
        self.lease.call(Effect::Read, rpc).await
    }

    /// Removes stored tensors, which must all exist, in one commit.
    pub async fn delete(&self, names: &[&str]) -> Result<()> {
        let mut program = Program::new();
        names.iter().for_each(|name| program.delete(name));
        self.execute(&program).await.map(drop)
    }

    /// Runs a program that is text: `eval("top_k(docs @ q, 5)", &[("q", query.into())])`.
    pub async fn eval(&self, source: &str, inputs: &[(&str, Value)]) -> Result<Results> {
        self.execute(&Program::from_text(source, inputs)?).await
    }

    /// Runs a program.
    pub async fn execute(&self, program: &Program) -> Result<Results> {
        let mut reply = self.write(program.to_request(), execute).await?;
        for (result, declared) in reply.results.iter_mut().zip(&program.results) {
            result.name.clone_from(&declared.name);
        }
        reply.try_into()
    }

    /// Keeps a program in the session, for any client to call by name.
    pub async fn define(&self, name: &str, program: &Program) -> Result<()> {
        self.keep(name, program.definition()?).await
    }

    /// The same from text: `define_text("search", "q: f32[384], k", "top_k(docs @ q, k)")`.
    pub async fn define_text(&self, name: &str, signature: &str, source: &str) -> Result<()> {
        let definition = Program::from_text(source, &[])?.definition()?;
        self.keep(name, v1::Definition { signature: signature.into(), ..definition }).await
    }

    /// Runs a stored program, with an argument for each of its parameters.
    pub async fn call(&self, name: &str, arguments: &[(&str, Value)]) -> Result<Results> {
        let send = |mut stub: Stub, request: v1::ExecuteRequest| async move {
            let call = v1::CallProgramRequest {
                handle: request.handle,
                request_id: request.request_id,
                forget_request_ids: request.forget_request_ids,
                name: name.into(),
                arguments: arguments.iter().cloned().map(|(k, v)| (k.into(), v.into())).collect(),
                ..Default::default()
            };
            match stub.call_program(call.clone()).await {
                Ok(reply) => Ok(reply.into_inner().response.unwrap_or_default()),
                Err(status) => {
                    let request = v1::ExecuteStreamRequest { call: Some(call), request: None };
                    stream_if_too_large(status.into(), stub, request).await
                }
            }
        };
        self.write(Default::default(), send).await?.try_into()
    }

    /// Makes any call that takes a handle, such as `list_programs`. `rpc` is given the handle, and
    /// runs again only after a refusal that certainly had no effect.
    pub async fn invoke<T, F>(&self, rpc: impl Fn(Stub, String) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.lease
            .call(Effect::Unknown, |stub, handle| async { Ok(rpc(stub, handle).await?) })
            .await
    }

    /// Gives the handle back now, for every clone, which frees its `$` names.
    pub async fn close(&self) -> Result<()> {
        self.lease.close().await
    }

    async fn tensor_info(&self, name: &str, wait: bool, newer_than: u64) -> Result<v1::TensorInfo> {
        let rpc = |mut stub: Stub, handle| async move {
            let request = v1::GetTensorInfoRequest { handle, name: name.into(), wait, newer_than };
            Ok(stub.get_tensor_info(request).await?.into_inner().tensor.unwrap_or_default())
        };
        self.lease.call(Effect::Read, rpc).await
    }

    async fn keep(&self, name: &str, definition: v1::Definition) -> Result<()> {
        let define = vec![v1::NamedDefinition { name: name.into(), definition: Some(definition) }];
        self.write(v1::ExecuteRequest { define, ..Default::default() }, execute).await.map(drop)
    }

    /// Makes a call that may write. `send` gets `request` with the handle, and with one request id
    /// for all attempts.
    async fn write<F>(
        &self,
        mut request: v1::ExecuteRequest,
        send: impl Fn(Stub, v1::ExecuteRequest) -> F,
    ) -> Result<v1::ExecuteResponse>
    where
        F: Future<Output = Result<v1::ExecuteResponse>>,
    {
        let own_id = request.request_id.is_empty();
        if own_id {
            request.request_id = Uuid::new_v4().to_string();
        }
        request.forget_request_ids = mem::take(&mut self.spent_ids.lock().unwrap());
        let attempts = AtomicUsize::new(0);
        let attempt = |stub, handle| {
            attempts.fetch_add(1, Relaxed);
            send(stub, v1::ExecuteRequest { handle, ..request.clone() })
        };
        let mut reply = self.lease.call(Effect::Write, attempt).await?;
        reply.already_applied &= !own_id;
        // An earlier attempt may still be on its way, and needs its id kept.
        if reply.version > 0 && own_id && attempts.into_inner() == 1 {
            self.spent_ids.lock().unwrap().push(request.request_id);
        }
        Ok(reply)
    }
}

/// Leaves out the handle, which is a secret.
impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

async fn execute(mut stub: Stub, request: v1::ExecuteRequest) -> Result<v1::ExecuteResponse> {
    match stub.execute(request.clone()).await {
        Ok(reply) => Ok(reply.into_inner()),
        Err(status) => {
            let request = v1::ExecuteStreamRequest { request: Some(request), call: None };
            stream_if_too_large(status.into(), stub, request).await
        }
    }
}

async fn upload(
    mut stub: Stub,
    header: v1::UploadHeader,
    name: &str,
    tensor: &Tensor,
) -> Result<v1::TensorInfo> {
    let v1::Tensor { dtype, shape, mut data, .. } = tensor.clone().into();
    let header = v1::UploadHeader { name: name.into(), dtype, shape, ..header };
    let first = v1::UploadRequest { header: Some(header), ..Default::default() };
    let rest = iter::from_fn(move || {
        let data = data.split_to(data.len().min(CHUNK_BYTES));
        (!data.is_empty()).then_some(v1::UploadRequest { header: None, data })
    });
    let reply = stub.upload(tokio_stream::iter(iter::once(first).chain(rest))).await?;
    Ok(reply.into_inner().tensor.unwrap_or_default())
}
