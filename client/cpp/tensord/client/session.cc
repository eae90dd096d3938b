#include "tensord/client/session.h"

#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "tensord/client/internal/connection.h"
#include "tensord/client/internal/lease.h"

namespace tensord::client {
namespace {

using internal::kChunkBytes;
using internal::Route;
using internal::Stub;

using ChunkAt =
    absl::FunctionRef<absl::StatusOr<absl::Cord>(int64_t offset, int64_t size)>;

v1::UploadHeader MakeHeader(std::string_view name, v1::Dtype dtype, Shape shape,
                            const UploadOptions& options) {
  v1::UploadHeader header;
  header.set_name(name);
  header.set_dtype(dtype);
  header.mutable_shape()->Assign(shape.begin(), shape.end());
  header.set_request_id(options.request_id);
  internal::AddPreconditions(options.preconditions, header);
  return header;
}

// Sends the header and then `total` bytes, as `chunk_at` gives them. A refused
// upload starts again from offset 0.
absl::StatusOr<v1::UploadResponse> SendChunks(internal::Lease& lease,
                                              const v1::UploadHeader& header,
                                              int64_t total,
                                              const UploadOptions& options,
                                              ChunkAt chunk_at) {
  const absl::Time deadline = absl::Now() + options.timeout;
  v1::UploadResponse response;
  absl::Status produced;  // Kept from the lease, which would act on its reason.
  const auto attempt = [&](const Route& route, const std::string& handle) {
    grpc::ClientContext context;
    lease.connection()->Prepare(context, route, deadline);
    const auto writer = route.stub->Upload(&context, &response);
    v1::UploadRequest request;
    *request.mutable_header() = header;
    request.mutable_header()->set_handle(handle);
    int64_t sent = 0;
    do {
      const int64_t size = std::min(kChunkBytes, total - sent);
      absl::StatusOr<absl::Cord> chunk = chunk_at(sent, size);
      if (!chunk.ok()) {
        produced = chunk.status();
        context.TryCancel();
        writer->Finish();
        return absl::OkStatus();
      }
      request.set_data(*chunk);
      if (!writer->Write(request)) break;  // Finish says why.
      request.clear_header();
      sent += size;
      if (options.progress) options.progress(sent, total);
    } while (sent < total);
    writer->WritesDone();
    return internal::ToStatus(writer->Finish());
  };
  ABSL_RETURN_IF_ERROR(lease.Run(deadline, attempt));
  ABSL_RETURN_IF_ERROR(produced);
  return response;
}

// Hands the messages of a download to the sinks, and checks that they add up.
class DownloadReceiver {
 public:
  DownloadReceiver(Session::HeaderSink on_header, Session::ByteSink on_bytes,
                   const DownloadOptions& options)
      : on_header_(on_header), on_bytes_(on_bytes), options_(options) {}

  absl::Status Take(const v1::DownloadResponse& message) {
    if (!header_) {
      header_ = message.header();
      ABSL_ASSIGN_OR_RETURN(total_,
                            ByteCount(header_->dtype(), header_->shape()));
      ABSL_RETURN_IF_ERROR(on_header_(*header_));
    }
    received_ += message.data().size();
    if (received_ > total_) return WrongSize();
    for (const std::string_view piece : message.data().Chunks()) {
      if (options_.checksum) crc_ = absl::ExtendCrc32c(crc_, piece);
      ABSL_RETURN_IF_ERROR(on_bytes_(piece));
    }
    if (message.has_crc32c()) expected_crc_ = absl::crc32c_t{message.crc32c()};
    if (options_.progress) options_.progress(received_, total_);
    return absl::OkStatus();
  }

  bool started() const { return header_.has_value(); }

  absl::StatusOr<v1::TensorInfo> Finish() {
    if (!header_ || received_ != total_) return WrongSize();
    if (options_.checksum && expected_crc_ != crc_) {
      return absl::DataLossError("the download does not match its checksum");
    }
    return *std::move(header_);
  }

 private:
  absl::Status WrongSize() const {
    return absl::DataLossError(absl::StrCat("the server sent ", received_,
                                            " bytes of a tensor of ", total_));
  }

  const Session::HeaderSink on_header_;
  const Session::ByteSink on_bytes_;
  const DownloadOptions& options_;
  std::optional<v1::TensorInfo> header_;
  int64_t total_ = 0;
  int64_t received_ = 0;
  absl::crc32c_t crc_{0};
  std::optional<absl::crc32c_t> expected_crc_;
};

}  // namespace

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
  v1::GetSessionRequest request;
  ABSL_ASSIGN_OR_RETURN(const v1::GetSessionResponse response,
                        lease_->Call(&Stub::GetSession, request));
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
      lease_->Call(&Stub::GetTensorInfo, request, absl::Now() + timeout));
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

absl::StatusOr<v1::UploadResponse> Session::UploadBytes(
    std::string_view name, v1::Dtype dtype, Shape shape, std::string_view bytes,
    const UploadOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::UploadHeader header = MakeHeader(name, dtype, shape, options);
  if (options.checksum) {
    header.set_crc32c(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)));
  }
  // The transport can hold chunks after a failed call has ended, and they point
  // into the caller's memory.
  absl::Notification released;
  absl::Cord borrowed =
      absl::MakeCordFromExternal(bytes, [&released] { released.Notify(); });
  auto response = SendChunks(*lease_, header, bytes.size(), options,
                             [&](int64_t offset, int64_t size) {
                               return borrowed.Subcord(offset, size);
                             });
  borrowed.Clear();
  released.WaitForNotification();
  return response;
}

absl::StatusOr<v1::UploadResponse> Session::UploadFrom(
    std::string_view name, v1::Dtype dtype, Shape shape, Source source,
    const UploadOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  if (options.checksum) {
    return absl::InvalidArgumentError("UploadFrom cannot send a checksum");
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t total, ByteCount(dtype, shape));
  // The source cannot go back, so an upload can start again only while no more
  // than its first chunk has been taken. A longer one asks the way beforehand.
  if (total > kChunkBytes) ABSL_RETURN_IF_ERROR(Info().status());
  absl::Cord last;
  int64_t taken = 0;
  const auto chunk_at = [&](int64_t offset,
                            int64_t size) -> absl::StatusOr<absl::Cord> {
    if (offset + size == taken) return last;
    if (offset != taken) {
      return absl::UnavailableError(
          "the session moved or its handle ended during the upload, and "
          "nothing was stored");
    }
    auto buffer = std::make_unique_for_overwrite<char[]>(size);
    ABSL_RETURN_IF_ERROR(source(absl::MakeSpan(buffer.get(), size)));
    const std::string_view chunk(buffer.get(), size);
    last = absl::MakeCordFromExternal(chunk, [owned = std::move(buffer)] {});
    taken += size;
    return last;
  };
  return SendChunks(*lease_, MakeHeader(name, dtype, shape, options), total,
                    options, chunk_at);
}

absl::StatusOr<v1::Tensor> Session::Download(
    std::string_view name, const DownloadOptions& options) const {
  v1::Tensor tensor;
  std::string& data = *tensor.mutable_data();
  const auto on_header = [&](const v1::TensorInfo& header) {
    tensor.set_dtype(header.dtype());
    *tensor.mutable_shape() = header.shape();
    data.reserve(*ByteCount(header.dtype(), header.shape()));
    return absl::OkStatus();
  };
  const auto on_bytes = [&](std::string_view bytes) {
    data.append(bytes);
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(DownloadTo(name, on_header, on_bytes, options).status());
  return tensor;
}

absl::StatusOr<v1::TensorInfo> Session::DownloadBytesInto(
    std::string_view name, v1::Dtype dtype, absl::Span<char> bytes,
    const DownloadOptions& options) const {
  const auto on_header = [&](const v1::TensorInfo& header) {
    if (header.dtype() == dtype &&
        *ByteCount(dtype, header.shape()) == bytes.size()) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(absl::StrCat(
        "the tensor is ", TypeName(header.dtype(), header.shape()),
        ", but the array has ", bytes.size(), " bytes of ", DtypeName(dtype)));
  };
  const auto on_bytes = [&](std::string_view piece) {
    bytes.remove_prefix(piece.copy(bytes.data(), piece.size()));
    return absl::OkStatus();
  };
  return DownloadTo(name, on_header, on_bytes, options);
}

absl::StatusOr<v1::TensorInfo> Session::DownloadTo(
    std::string_view name, HeaderSink on_header, ByteSink on_bytes,
    const DownloadOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::DownloadRequest request;
  request.set_name(name);
  request.mutable_subscripts()->Assign(options.subscripts.begin(),
                                       options.subscripts.end());
  request.set_checksum(options.checksum);
  const absl::Time deadline = absl::Now() + options.timeout;
  DownloadReceiver receiver(on_header, on_bytes, options);
  absl::Status taken;
  const auto attempt = [&](const Route& route, const std::string& handle) {
    request.set_handle(handle);
    grpc::ClientContext context;
    lease_->connection()->Prepare(context, route, deadline);
    const auto reader = route.stub->Download(&context, request);
    for (v1::DownloadResponse message; reader->Read(&message);) {
      if (!taken.ok()) continue;  // Finish needs the stream read to its end.
      taken = receiver.Take(message);
      if (!taken.ok()) context.TryCancel();
    }
    absl::Status ended = internal::ToStatus(reader->Finish());
    if (!receiver.started()) return ended;
    // The sinks cannot go back, so this attempt is the last.
    taken.Update(ended);
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(lease_->Run(deadline, attempt));
  ABSL_RETURN_IF_ERROR(taken);
  return receiver.Finish();
}

absl::StatusOr<v1::ExecuteResponse> Session::Execute(
    const Program& program, const ExecuteOptions& options,
    absl::Duration timeout) const {
  return Execute(MakeRequest(program, options), timeout);
}

absl::StatusOr<v1::ExecuteResponse> Session::Execute(
    v1::ExecuteRequest request, absl::Duration timeout) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  return lease_->Call(&Stub::Execute, request, absl::Now() + timeout);
}

absl::StatusOr<v1::ProgramInfo> Session::DefineProgram(
    std::string_view name, const v1::Definition& definition) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::DefineProgramRequest request;
  request.set_name(name);
  *request.mutable_definition() = definition;
  ABSL_ASSIGN_OR_RETURN(const v1::DefineProgramResponse response,
                        lease_->Call(&Stub::DefineProgram, request));
  return response.program();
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
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::DeleteProgramRequest request;
  request.set_name(name);
  return lease_->Call(&Stub::DeleteProgram, request).status();
}

absl::StatusOr<v1::ExecuteResponse> Session::CallProgram(
    std::string_view name, const std::map<std::string, v1::Tensor>& arguments,
    absl::Duration timeout) const {
  v1::CallProgramRequest request;
  request.set_name(name);
  for (const auto& [parameter, tensor] : arguments)
    *(*request.mutable_arguments())[parameter].mutable_literal() = tensor;
  return CallProgram(std::move(request), timeout);
}

absl::StatusOr<v1::ExecuteResponse> Session::CallProgram(
    v1::CallProgramRequest request, absl::Duration timeout) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  ABSL_ASSIGN_OR_RETURN(
      v1::CallProgramResponse reply,
      lease_->Call(&Stub::CallProgram, request, absl::Now() + timeout));
  return std::move(*reply.mutable_response());
}

absl::StatusOr<Pipeline> Session::OpenPipeline(absl::Duration timeout) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  const absl::Time deadline = absl::Now() + timeout;
  const absl::Time soon = std::min(deadline, lease_->connection()->Deadline());
  // A stream cannot be redirected, so the way is made sure of first.
  std::optional<Pipeline> pipeline;
  ABSL_RETURN_IF_ERROR(lease_->Run(
      soon, [&](const Route& route, const std::string& handle) -> absl::Status {
        ABSL_RETURN_IF_ERROR(lease_->Probe(route, handle, soon));
        pipeline = Pipeline(lease_->connection(), route, handle, deadline);
        return absl::OkStatus();
      }));
  return *std::move(pipeline);
}

}  // namespace tensord::client
