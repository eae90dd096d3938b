#include "tensord/client/session.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "tensord/client/internal/lease.h"

namespace tensord::client {
namespace {

using internal::Attempt;
using internal::Retries;
using internal::Stub;

absl::Status SendUnary(const Attempt& attempt,
                       const v1::ExecuteRequest& request,
                       v1::ExecuteResponse& response) {
  return attempt.Send(&Stub::Execute, request, response);
}

absl::Status SendUnary(const Attempt& attempt,
                       const v1::CallProgramRequest& request,
                       v1::ExecuteResponse& response) {
  v1::CallProgramResponse reply;
  absl::Status status = attempt.Send(&Stub::CallProgram, request, reply);
  response.Swap(reply.mutable_response());
  return status;
}

}  // namespace

const v1::Tensor* FindResult(const v1::ExecuteResponse& response,
                             std::string_view name) {
  for (const v1::Result& result : response.results()) {
    if (result.name() == name) return &result.tensor();
  }
  return nullptr;
}

Session::Session(std::unique_ptr<internal::Lease> lease, bool created)
    : lease_(std::move(lease)), created_(created) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

absl::Status Session::CheckOpen() const {
  return lease_ ? absl::OkStatus()
                : absl::FailedPreconditionError("the session is closed");
}

absl::Status Session::Close() {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  return std::exchange(lease_, nullptr)->Close();
}

absl::StatusOr<v1::SessionInfo> Session::Info() const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  ABSL_ASSIGN_OR_RETURN(const v1::GetSessionResponse response,
                        lease_->Call(&Stub::GetSession, {}));
  return response.session();
}

absl::StatusOr<v1::TensorInfo> Session::GetTensorInfo(
    std::string_view name) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::GetTensorInfoRequest request;
  request.set_name(name);
  ABSL_ASSIGN_OR_RETURN(const v1::GetTensorInfoResponse response,
                        lease_->Call(&Stub::GetTensorInfo, request));
  return response.tensor();
}

absl::StatusOr<v1::TensorInfo> Session::Wait(std::string_view name,
                                             absl::Duration timeout,
                                             uint64_t newer_than) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::GetTensorInfoRequest request;
  request.set_name(name);
  request.set_wait(true);
  request.set_newer_than(newer_than);
  ABSL_ASSIGN_OR_RETURN(
      const v1::GetTensorInfoResponse response,
      lease_->Call(&Stub::GetTensorInfo, request,
                   lease_->connection().Begin(Retries::kRead, timeout)));
  return response.tensor();
}

absl::StatusOr<std::vector<v1::TensorInfo>> Session::ListTensors(
    std::string_view prefix) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::ListTensorsRequest request;
  request.set_prefix(prefix);
  return internal::JoinPages(
      std::move(request),
      [&](auto& page) { return lease_->Call(&Stub::ListTensors, page); },
      &v1::ListTensorsResponse::mutable_tensors);
}

absl::Status Session::WithTemporaries(
    absl::FunctionRef<absl::Status()> work) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  while (true) {
    const std::string handle = lease_->handle();
    absl::Status status = work();
    if (ErrorReason(status) != "TENSOR_NOT_FOUND" || lease_->handle() == handle)
      return status;
  }
}

std::string Session::NewTemporary() const { return "$" + lease_->NewId(); }

absl::StatusOr<v1::ExecuteResponse> Session::ExecuteStaged(
    v1::ExecuteRequest request, absl::Span<const Staged> tensors,
    absl::Duration timeout) const {
  if (tensors.empty()) return Execute(std::move(request), timeout);
  for (const Staged& tensor : tensors) request.add_release(tensor.name);
  const absl::Time deadline = absl::Now() + timeout;
  absl::StatusOr<v1::ExecuteResponse> response;
  absl::Status status = WithTemporaries([&]() -> absl::Status {
    for (const auto& [name, dtype, shape, bytes] : tensors) {
      ABSL_RETURN_IF_ERROR(UploadBytes(name, dtype, shape, bytes,
                                       {.timeout = deadline - absl::Now()})
                               .status());
    }
    response = Execute(request, deadline - absl::Now());
    return response.status();
  });
  if (status.ok()) return response;
  // The request may never have been sent. The server may be away too, so this
  // does not wait long.
  request.clear_program();
  Execute(std::move(request), absl::Seconds(1)).IgnoreError();
  return status;
}

absl::StatusOr<v1::ExecuteResponse> Session::AppendBytes(
    std::string_view name, v1::Dtype dtype, Shape shape, std::string_view bytes,
    absl::Duration timeout) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  Program program;
  const Value tensor = program.Stored(name);
  if (bytes.size() <= internal::kChunkBytes) {
    v1::Tensor rows = MakeTensor(bytes, shape);
    rows.set_dtype(dtype);
    program.Store(name, client::Append(tensor, program.Input(std::move(rows))));
    return Execute(program, {}, timeout);
  }
  const std::string staged = NewTemporary();
  program.Store(name, client::Append(tensor, program.Stored(staged)));
  return ExecuteStaged(MakeRequest(program), {{staged, dtype, shape, bytes}},
                       timeout);
}

absl::Status Session::Delete(const std::vector<std::string>& names) const {
  Program program;
  for (const std::string& name : names) program.Delete(name);
  return Change(MakeRequest(program)).status();
}

absl::StatusOr<v1::ExecuteResponse> Session::Eval(
    std::string_view source, Inputs inputs, absl::Duration timeout) const {
  v1::ExecuteRequest request;
  v1::Program& program = *request.mutable_program();
  program.set_source(source);
  for (auto& [name, input] : inputs) {
    if (input.operand.has_scalar()) {
      (*program.mutable_scalars())[name] = input.operand.scalar();
    } else {
      (*program.mutable_inputs())[name].Swap(input.operand.mutable_literal());
    }
  }
  return Execute(std::move(request), timeout);
}

absl::StatusOr<v1::ExecuteResponse> Session::Execute(
    const Program& program, const ExecuteOptions& options,
    absl::Duration timeout) const {
  return Execute(MakeRequest(program, options), timeout);
}

template <typename Request>
absl::StatusOr<v1::ExecuteResponse> Session::Run(Request& request,
                                                 absl::Duration timeout) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::ExecuteResponse response;
  const auto send = [&](const Attempt& attempt) -> absl::Status {
    // A unary call is cheaper. If it is refused for the size of its results, it
    // has done nothing but release its names.
    if (request.release().empty()) {
      absl::Status status = SendUnary(attempt, request, response);
      if (status.ok() || ErrorDetail(status, "limit") != "max_reply_bytes")
        return status;
    }
    Pipeline pipeline(attempt);
    pipeline.Send(request);
    ABSL_ASSIGN_OR_RETURN(response, pipeline.Receive());
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(lease_->Write(request, response, timeout, send));
  if (!response.results_lost()) return response;
  return internal::Failure(
      absl::StatusCode::kDataLoss, "RESULTS_LOST",
      absl::StrCat("the request did commit, at version ", response.version(),
                   ", but its reply was lost and the server has not kept its "
                   "results"));
}

absl::StatusOr<v1::ExecuteResponse> Session::Execute(
    v1::ExecuteRequest request, absl::Duration timeout) const {
  return Run(request, timeout);
}

absl::StatusOr<v1::ExecuteResponse> Session::Change(
    v1::ExecuteRequest request) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  return Execute(std::move(request), lease_->connection().options().timeout);
}

absl::StatusOr<v1::ProgramInfo> Session::DefineProgram(
    std::string_view name, const v1::Definition& definition) const {
  ABSL_ASSIGN_OR_RETURN(
      const v1::ExecuteResponse response,
      Change(MakeRequest({}, {.define = {{std::string(name), definition}}})));
  if (!response.defined().empty()) return response.defined(0);
  // The first reply was lost, and the server has not kept it.
  ABSL_ASSIGN_OR_RETURN(const auto described, GetProgramInfo(name));
  return described.program();
}

absl::StatusOr<v1::ProgramInfo> Session::DefineProgram(
    std::string_view name, std::string_view signature,
    std::string_view source) const {
  v1::Definition definition;
  definition.set_signature(signature);
  definition.mutable_body()->set_source(source);
  return DefineProgram(name, definition);
}

absl::StatusOr<v1::GetProgramInfoResponse> Session::GetProgramInfo(
    std::string_view name) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::GetProgramInfoRequest request;
  request.set_name(name);
  return lease_->Call(&Stub::GetProgramInfo, request);
}

absl::StatusOr<std::vector<v1::ProgramInfo>> Session::ListPrograms(
    std::string_view prefix) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::ListProgramsRequest request;
  request.set_prefix(prefix);
  return internal::JoinPages(
      std::move(request),
      [&](auto& page) { return lease_->Call(&Stub::ListPrograms, page); },
      &v1::ListProgramsResponse::mutable_programs);
}

absl::Status Session::DeleteProgram(std::string_view name) const {
  return Change(MakeRequest({}, {.delete_programs = {std::string(name)}}))
      .status();
}

absl::StatusOr<v1::ExecuteResponse> Session::CallProgram(
    std::string_view name, Inputs arguments, absl::Duration timeout) const {
  v1::CallProgramRequest request;
  request.set_name(name);
  for (auto& [parameter, input] : arguments)
    (*request.mutable_arguments())[parameter] = std::move(input.operand);
  return CallProgram(std::move(request), timeout);
}

absl::StatusOr<v1::ExecuteResponse> Session::CallProgram(
    v1::CallProgramRequest request, absl::Duration timeout) const {
  return Run(request, timeout);
}

absl::StatusOr<Pipeline> Session::OpenPipeline(absl::Duration timeout) const {
  // A pipeline retries nothing, so the handle is made sure of first.
  ABSL_RETURN_IF_ERROR(Info().status());
  std::optional<Pipeline> pipeline;
  ABSL_RETURN_IF_ERROR(
      lease_->Run(lease_->connection().Begin(Retries::kNever, timeout),
                  [&](const Attempt& attempt) {
                    pipeline = Pipeline(attempt);
                    return absl::OkStatus();
                  }));
  return *std::move(pipeline);
}

}  // namespace tensord::client
