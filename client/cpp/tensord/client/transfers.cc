// The calls of Session that move one tensor's bytes.

#include <algorithm>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "tensord/client/internal/lease.h"
#include "tensord/client/session.h"

namespace tensord::client {
namespace {

using internal::Attempt;
using internal::kChunkBytes;
using internal::Lease;

using ChunkAt =
    absl::FunctionRef<absl::StatusOr<absl::Cord>(int64_t offset, int64_t size)>;

v1::UploadHeader MakeHeader(std::string_view name, v1::Dtype dtype, Shape shape,
                            const UploadOptions& options) {
  v1::UploadHeader header;
  header.set_name(name);
  header.set_dtype(dtype);
  header.mutable_shape()->Assign(shape.begin(), shape.end());
  header.set_request_id(options.request_id);
  for (const Precondition& precondition : options.preconditions)
    *header.add_preconditions() = precondition.ToProto();
  return header;
}

// The bytes that a tensor takes. For strings only their sender knows.
absl::StatusOr<int64_t> TotalBytes(v1::Dtype dtype, Shape shape,
                                   int64_t string_bytes) {
  if (dtype != v1::DTYPE_STRING) return ByteCount(dtype, shape);
  if (string_bytes >= 0) return string_bytes;
  return absl::InvalidArgumentError("strings cannot have a negative size");
}

// Sends the header and then `total` bytes, as `chunk_at` gives them. Each
// attempt starts from offset 0.
absl::StatusOr<v1::UploadResponse> SendChunks(Lease& lease,
                                              v1::UploadHeader header,
                                              int64_t total,
                                              const UploadOptions& options,
                                              ChunkAt chunk_at) {
  v1::UploadResponse response;
  absl::Status produced;  // Kept from the lease, which might retry it.
  const auto send = [&](const Attempt& attempt) {
    grpc::ClientContext context;
    const auto writer = attempt.Prepare(context).Upload(&context, &response);
    v1::UploadRequest request;
    *request.mutable_header() = header;
    int64_t sent = 0;
    do {
      const int64_t size = std::min(kChunkBytes, total - sent);
      absl::StatusOr<absl::Cord> chunk = chunk_at(sent, size);
      if (!chunk.ok()) {
        produced = chunk.status();
        context.TryCancel();
        writer->Finish();
        return absl::CancelledError();
      }
      request.set_data(*chunk);
      if (!writer->Write(request)) break;  // Finish says why.
      request.clear_header();
      sent += size;
      if (options.progress) options.progress(sent, total);
    } while (sent < total);
    writer->WritesDone();
    return attempt.Finish(writer->Finish());
  };
  produced.Update(lease.Write(header, response, options.timeout, send));
  ABSL_RETURN_IF_ERROR(produced);
  return response;
}

// Hands the messages of a download to the sinks, and checks that they add up.
// A later attempt skips the bytes that the sinks have.
class DownloadReceiver {
 public:
  // With `restartable`, the sinks can take another version from its start.
  DownloadReceiver(Session::HeaderSink on_header, Session::ByteSink on_bytes,
                   const DownloadOptions& options, bool restartable)
      : on_header_(on_header),
        on_bytes_(on_bytes),
        options_(options),
        restartable_(restartable) {}

  absl::StatusOr<v1::TensorInfo> Run(Lease& lease, std::string_view name) {
    v1::DownloadRequest request;
    request.set_name(name);
    request.mutable_subscripts()->Assign(options_.subscripts.begin(),
                                         options_.subscripts.end());
    request.set_checksum(options_.checksum);
    absl::Status taken;  // Kept from the lease, which might retry it.
    const auto send = [&](const Attempt& attempt) {
      request.set_handle(attempt.handle);
      grpc::ClientContext context;
      const auto reader = attempt.Prepare(context).Download(&context, request);
      for (v1::DownloadResponse message; reader->Read(&message);) {
        if (!taken.ok()) continue;  // Finish needs the stream read to its end.
        taken = Take(message);
        if (!taken.ok()) context.TryCancel();
      }
      const absl::Status ended = attempt.Finish(reader->Finish());
      return taken.ok() ? ended : absl::OkStatus();
    };
    ABSL_RETURN_IF_ERROR(lease.Run(
        lease.connection().Begin(internal::Retries::kRead, options_.timeout),
        send));
    ABSL_RETURN_IF_ERROR(taken);
    if (!header_ || received_ != total_) return WrongSize();
    if (options_.checksum && expected_crc_ != crc_) {
      return absl::DataLossError("the download does not match its checksum");
    }
    return *std::move(header_);
  }

  // The bytes in all, from the header on.
  int64_t total() const { return total_; }

 private:
  absl::Status Begin(const v1::TensorInfo& header, int64_t total_bytes) {
    received_ = 0;
    if (header_ && header_->version() == header.version()) {
      return absl::OkStatus();
    }
    if (header_ && !restartable_) {
      return internal::Failure(
          absl::StatusCode::kAborted, "SNAPSHOT_TOO_OLD",
          "the download broke off, and the tensor has changed since");
    }
    header_ = header;
    delivered_ = 0;
    crc_ = absl::crc32c_t{0};
    ABSL_ASSIGN_OR_RETURN(
        total_, TotalBytes(header.dtype(), header.shape(), total_bytes));
    return on_header_(header);
  }

  absl::Status Take(const v1::DownloadResponse& message) {
    if (message.has_header())
      ABSL_RETURN_IF_ERROR(Begin(message.header(), message.total_bytes()));
    for (std::string_view piece : message.data().Chunks()) {
      received_ += piece.size();
      if (received_ > total_) return WrongSize();
      if (received_ <= delivered_) continue;
      piece.remove_prefix(piece.size() - (received_ - delivered_));
      delivered_ = received_;
      if (options_.checksum) crc_ = absl::ExtendCrc32c(crc_, piece);
      ABSL_RETURN_IF_ERROR(on_bytes_(piece));
    }
    if (message.has_crc32c()) expected_crc_ = absl::crc32c_t{message.crc32c()};
    if (options_.progress) options_.progress(delivered_, total_);
    return absl::OkStatus();
  }

  absl::Status WrongSize() const {
    return absl::DataLossError(absl::StrCat("the server sent ", received_,
                                            " bytes of a tensor of ", total_));
  }

  const Session::HeaderSink on_header_;
  const Session::ByteSink on_bytes_;
  const DownloadOptions& options_;
  const bool restartable_;
  std::optional<v1::TensorInfo> header_;
  int64_t total_ = 0;
  int64_t received_ = 0;  // In this attempt.
  int64_t delivered_ = 0;
  absl::crc32c_t crc_{0};
  std::optional<absl::crc32c_t> expected_crc_;
};

}  // namespace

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
  auto response = SendChunks(*lease_, std::move(header), bytes.size(), options,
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
  ABSL_ASSIGN_OR_RETURN(const int64_t total,
                        TotalBytes(dtype, shape, options.string_bytes));
  // What has only one attempt makes sure of the server and the handle first.
  if (total > kChunkBytes && !options.rewind)
    ABSL_RETURN_IF_ERROR(Info().status());
  absl::Cord last;
  int64_t taken = 0;
  const auto chunk_at = [&](int64_t offset,
                            int64_t size) -> absl::StatusOr<absl::Cord> {
    if (offset + size == taken) return last;
    if (offset != taken && !options.rewind) {
      return absl::UnavailableError(
          "the upload broke off, and its source cannot be read again");
    }
    if (offset != taken) ABSL_RETURN_IF_ERROR(options.rewind());
    auto buffer = std::make_unique_for_overwrite<char[]>(size);
    ABSL_RETURN_IF_ERROR(source(absl::MakeSpan(buffer.get(), size)));
    const std::string_view chunk(buffer.get(), size);
    last = absl::MakeCordFromExternal(chunk, [owned = std::move(buffer)] {});
    taken = offset + size;
    return last;
  };
  return SendChunks(*lease_, MakeHeader(name, dtype, shape, options), total,
                    options, chunk_at);
}

absl::StatusOr<v1::Tensor> Session::Download(
    std::string_view name, const DownloadOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  v1::Tensor tensor;
  std::string& data = *tensor.mutable_data();
  const auto on_header = [&](const v1::TensorInfo& header) {
    tensor.set_dtype(header.dtype());
    *tensor.mutable_shape() = header.shape();
    data.clear();
    return absl::OkStatus();
  };
  std::optional<DownloadReceiver> receiver;
  const auto on_bytes = [&](std::string_view bytes) {
    if (data.empty()) data.reserve(receiver->total());
    data.append(bytes);
    return absl::OkStatus();
  };
  receiver.emplace(on_header, on_bytes, options, /*restartable=*/true);
  ABSL_RETURN_IF_ERROR(receiver->Run(*lease_, name).status());
  return tensor;
}

absl::StatusOr<v1::TensorInfo> Session::DownloadBytesInto(
    std::string_view name, v1::Dtype dtype, absl::Span<char> bytes,
    const DownloadOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  char* next = nullptr;
  const auto on_header = [&](const v1::TensorInfo& header) {
    next = bytes.data();
    if (header.dtype() == dtype &&
        ByteCount(dtype, header.shape()).value_or(-1) == bytes.size()) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(absl::StrCat(
        "the tensor is ", TypeName(header.dtype(), header.shape()),
        ", but the array has ", bytes.size(), " bytes of ", DtypeName(dtype)));
  };
  const auto on_bytes = [&](std::string_view piece) {
    next += piece.copy(next, piece.size());
    return absl::OkStatus();
  };
  return DownloadReceiver(on_header, on_bytes, options, /*restartable=*/true)
      .Run(*lease_, name);
}

absl::StatusOr<v1::TensorInfo> Session::DownloadTo(
    std::string_view name, HeaderSink on_header, ByteSink on_bytes,
    const DownloadOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckOpen());
  return DownloadReceiver(on_header, on_bytes, options, /*restartable=*/false)
      .Run(*lease_, name);
}

}  // namespace tensord::client
