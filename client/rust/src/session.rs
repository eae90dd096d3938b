use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{fmt, iter, mem};

use tonic::Status;
use uuid::Uuid;

use crate::lease::Lease;
use crate::results::{buffer, run};
use crate::retry::Effect;
use crate::v1::{ExecuteRequest as Request, ExecuteResponse as Reply};
use crate::{Error, Op, Program, Result, Results, Stub, Tensor, Value, v1};

pub(crate) const CHUNK_BYTES: usize = 1 << 20;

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
        let send = |mut stub: Stub, Request { handle, request_id, forget_request_ids, .. }| async move {
            let v1::Tensor { dtype, shape, mut data, .. } = tensor.clone().into();
            let ids = v1::UploadHeader { request_id, forget_request_ids, ..Default::default() };
            let header = Some(v1::UploadHeader { handle, name: name.into(), dtype, shape, ..ids });
            let first = iter::once(v1::UploadRequest { header, ..Default::default() });
            let rest = iter::from_fn(move || {
                let data = data.split_to(data.len().min(CHUNK_BYTES));
                (!data.is_empty()).then_some(v1::UploadRequest { header: None, data })
            });
            let reply = stub.upload(tokio_stream::iter(first.chain(rest))).await?;
            let info = reply.into_inner().tensor.unwrap_or_default();
            Ok(Reply { version: info.version, stored: vec![info], ..Default::default() })
        };
        stored(self.write(Request::default(), send).await?)
    }

    /// Adds any number of rows to the end of a stored tensor.
    pub async fn append(&self, name: &str, rows: &Tensor) -> Result<v1::TensorInfo> {
        let mut program = Program::new();
        let op = Op::Append(Default::default());
        let [longer] = program.apply(op, [Value::stored(name), rows.clone().into()]);
        program.store(name, longer);
        stored(self.stage_and_execute(program.to_request()).await?)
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
                    data = buffer(part.total_bytes as usize)?;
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
        let mut reply = self.stage_and_execute(program.to_request()).await?;
        for (result, declared) in reply.results.iter_mut().zip(&program.results) {
            result.name.clone_from(&declared.name);
        }
        reply.try_into()
    }

    /// Keeps a program in the session, for any client to call by name.
    pub async fn define(&self, name: &str, program: &Program) -> Result<()> {
        let mut change = Program::new();
        change.define(name, program)?;
        self.execute(&change).await.map(drop)
    }

    /// The same from text: `define_text("search", "q: f32[384], k", "top_k(docs @ q, k)")`.
    pub async fn define_text(&self, name: &str, signature: &str, source: &str) -> Result<()> {
        let body = Some(v1::Program { source: source.into(), ..Default::default() });
        let definition = v1::Definition { signature: signature.into(), body, ..Default::default() };
        let define = vec![v1::NamedDefinition { name: name.into(), definition: Some(definition) }];
        self.write(Request { define, ..Default::default() }, execute).await.map(drop)
    }

    /// Runs a stored program, with an argument for each of its parameters.
    pub async fn call(&self, name: &str, arguments: &[(&str, Value)]) -> Result<Results> {
        let send = |stub, Request { handle, request_id, forget_request_ids, .. }| {
            let ids =
                v1::CallProgramRequest { request_id, forget_request_ids, ..Default::default() };
            let arguments = arguments.iter().cloned().map(|(k, v)| (k.into(), v.into())).collect();
            let call = Some(v1::CallProgramRequest { handle, name: name.into(), arguments, ..ids });
            run(stub, v1::ExecuteStreamRequest { call, request: None })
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
        self.lease.close().await;
        Ok(())
    }

    async fn tensor_info(&self, name: &str, wait: bool, newer_than: u64) -> Result<v1::TensorInfo> {
        let rpc = |mut stub: Stub, handle| async move {
            let request = v1::GetTensorInfoRequest { handle, name: name.into(), wait, newer_than };
            Ok(stub.get_tensor_info(request).await?.into_inner().tensor.unwrap_or_default())
        };
        self.lease.call(Effect::Read, rpc).await
    }

    /// Makes a call that may write. `send` gets `request` with the handle, and with one request id
    /// for all attempts.
    pub(crate) async fn write<F>(
        &self,
        mut request: Request,
        send: impl Fn(Stub, Request) -> F,
    ) -> Result<Reply>
    where
        F: Future<Output = Result<Reply>>,
    {
        let own_id = request.request_id.is_empty();
        if own_id {
            request.request_id = Uuid::new_v4().to_string();
        }
        request.forget_request_ids = mem::take(&mut self.spent_ids.lock().unwrap());
        let attempts = AtomicUsize::new(0);
        let attempt = |stub, handle| {
            attempts.fetch_add(1, Relaxed);
            send(stub, Request { handle, ..request.clone() })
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

pub(crate) async fn execute(stub: Stub, request: Request) -> Result<Reply> {
    run(stub, v1::ExecuteStreamRequest { request: Some(request), call: None }).await
}

/// Describes the one tensor that a request wrote.
fn stored(mut reply: Reply) -> Result<v1::TensorInfo> {
    reply.stored.pop().ok_or_else(|| Error::results_lost(reply.version))
}
