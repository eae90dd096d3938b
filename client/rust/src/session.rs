use std::collections::HashMap;
use std::sync::Arc;
use std::{fmt, iter};

use tonic::Status;

use crate::lease::Lease;
use crate::tensor::byte_count;
use crate::{Client, Error, Program, Result, Stub, Tensor, Value, v1};

const CHUNK_BYTES: usize = 1 << 20;

/// An open handle on a session, which a task renews. Clones share the handle, and dropping the
/// last of them closes it in the background.
#[derive(Clone)]
pub struct Session(Arc<Lease>);

/// What a program gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// The fetched values by name.
    pub tensors: HashMap<String, Tensor>,
    /// The number of the commit, or 0 if the program wrote nothing.
    pub version: u64,
    /// Whether a program with this request id had committed before, so that this one did nothing
    /// and has no tensors.
    pub already_applied: bool,
    /// The version of each stored program that ran, by name.
    pub called: HashMap<String, u64>,
    /// The steps that had no right answer for some element.
    pub warnings: Vec<v1::StepWarning>,
}

impl Client {
    /// Opens a session, and creates it if need be. With an empty name the session is private, and
    /// ends when it is closed. A new named one is durable if the server has a data directory.
    pub async fn open(&self, name: &str) -> Result<Session> {
        self.open_with(v1::OpenSessionRequest { name: name.into(), ..Default::default() }).await
    }

    /// [`Client::open`] with every option, such as `in_memory` and `read_only`.
    pub async fn open_with(&self, request: v1::OpenSessionRequest) -> Result<Session> {
        Lease::open(self.clone(), request).await.map(Session)
    }
}

impl Session {
    /// Stores a tensor of any size, replacing any of that name.
    pub async fn upload(&self, name: &str, tensor: &Tensor) -> Result<v1::TensorInfo> {
        self.invoke(|mut stub, handle| async move {
            let v1::Tensor { dtype, shape, mut data, .. } = tensor.clone().into();
            let header =
                v1::UploadHeader { handle, name: name.into(), dtype, shape, ..Default::default() };
            let first = v1::UploadRequest { header: Some(header), ..Default::default() };
            let rest = iter::from_fn(move || {
                let data = data.split_to(data.len().min(CHUNK_BYTES));
                (!data.is_empty()).then_some(v1::UploadRequest { header: None, data })
            });
            let reply = stub.upload(tokio_stream::iter(iter::once(first).chain(rest))).await?;
            Ok(reply.into_inner().tensor.unwrap_or_default())
        })
        .await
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
                    data.try_reserve_exact(byte_count(info.dtype(), &info.shape).unwrap_or(0))
                        .map_err(|error| Status::resource_exhausted(error.to_string()))?;
                }
                data.extend_from_slice(&part.data);
            }
            Ok(v1::Tensor {
                dtype: info.dtype,
                shape: info.shape,
                data: data.into(),
                ..Default::default()
            })
        };
        self.invoke(rpc).await?.try_into()
    }

    /// Returns a stored tensor's dtype, shape and version.
    pub async fn info(&self, name: &str) -> Result<v1::TensorInfo> {
        self.tensor_info(name, false, 0).await
    }

    /// Returns [`Session::info`] once the tensor exists at a version above `newer_than`.
    pub async fn wait(&self, name: &str, newer_than: u64) -> Result<v1::TensorInfo> {
        self.tensor_info(name, true, newer_than).await
    }

    /// Runs a program. What it fetches must fit in 4 MiB: store a larger result under a `$` name,
    /// and download that.
    pub async fn execute(&self, program: &Program) -> Result<Results> {
        let rpc = |mut stub: Stub, handle| async move {
            let request = v1::ExecuteRequest {
                handle,
                program: Some(program.body.clone()),
                preconditions: program.preconditions.clone(),
                request_id: program.request_id.clone(),
                define: program.define.clone(),
                delete_programs: program.delete_programs.clone(),
                ..Default::default()
            };
            stub.execute(request).await
        };
        let mut reply = self.invoke(rpc).await?.into_inner();
        for (result, declared) in reply.results.iter_mut().zip(&program.results) {
            result.name.clone_from(&declared.name);
        }
        reply.try_into()
    }

    /// Keeps a program in the session, for any client to call by name.
    pub async fn define(&self, name: &str, program: &Program) -> Result<()> {
        let definition = &program.definition()?;
        self.invoke(|mut stub, handle| async move {
            let definition = Some(definition.clone());
            let request = v1::DefineProgramRequest { handle, name: name.into(), definition };
            stub.define_program(request).await.map(drop)
        })
        .await
    }

    /// Runs a stored program, with an argument for each of its parameters.
    pub async fn call(&self, name: &str, arguments: &[(&str, Value)]) -> Result<Results> {
        let rpc = |mut stub: Stub, handle| async move {
            let mut request =
                v1::CallProgramRequest { handle, name: name.into(), ..Default::default() };
            for (parameter, value) in arguments {
                request.arguments.insert(String::from(*parameter), value.clone().into());
            }
            stub.call_program(request).await
        };
        self.invoke(rpc).await?.into_inner().response.unwrap_or_default().try_into()
    }

    /// Makes any call that takes a handle, such as `list_tensors`. `rpc` is given the handle, and
    /// runs again if that had to be replaced.
    pub async fn invoke<T, F>(&self, rpc: impl Fn(Stub, String) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.0.invoke(rpc).await
    }

    /// Gives the handle back now, for every clone, which frees its `$` names.
    pub async fn close(&self) -> Result<()> {
        self.0.close().await
    }

    async fn tensor_info(&self, name: &str, wait: bool, newer_than: u64) -> Result<v1::TensorInfo> {
        self.invoke(|mut stub, handle| async move {
            let request = v1::GetTensorInfoRequest { handle, name: name.into(), wait, newer_than };
            Ok(stub.get_tensor_info(request).await?.into_inner().tensor.unwrap_or_default())
        })
        .await
    }
}

/// Leaves out the handle, which is a secret.
impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

impl TryFrom<v1::ExecuteResponse> for Results {
    type Error = Error;

    fn try_from(reply: v1::ExecuteResponse) -> Result<Self> {
        let named =
            |result: v1::Result| Ok((result.name, result.tensor.unwrap_or_default().try_into()?));
        let tensors = reply.results.into_iter().map(named).collect::<Result<_>>()?;
        let called = reply.called.into_iter().map(|called| (called.name, called.version)).collect();
        let v1::ExecuteResponse { version, already_applied, warnings, .. } = reply;
        Ok(Self { tensors, version, already_applied, called, warnings })
    }
}
