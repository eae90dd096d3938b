// Upload and Download.

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "core/ops/wire.h"
#include "core/program/plan.h"
#include "server/grpc/assembler.h"
#include "server/grpc/chunker.h"
#include "server/grpc/job.h"
#include "server/grpc/messages.h"
#include "server/grpc/reactors.h"
#include "server/sessions/names.h"

namespace tensord::rpc {
namespace {

void ExtendChecksum(const absl::Cord& bytes, absl::crc32c_t& crc) {
  for (const std::string_view piece : bytes.Chunks()) {
    crc = absl::ExtendCrc32c(crc, piece);
  }
}

// Copies each message from gRPC's buffers straight into the tensor.
class UploadReactor final : public ReadReactor {
 public:
  using ReadReactor::ReadReactor;

 private:
  void OnMessage(Arrival& arrival) override {
    constexpr int kHandle[] = {v1::UploadRequest::kHeaderFieldNumber,
                               v1::UploadHeader::kHandleFieldNumber};
    if (!header_ && ForwardByHandle(arrival, {kHandle})) return;
    if (const absl::Status status = Receive(arrival); !status.ok()) {
      return Conclude(status);
    }
    Read();
  }

  void OnNoMoreMessages() override {
    if (const absl::Status status = Complete(); !status.ok()) {
      return Conclude(status);
    }
    if (earlier_.already_applied) return Conclude(earlier_);
    job_.Start([this] { return MakeIntent(); }, /*bytes=*/0,
               [this](const Attempt& attempt) -> absl::StatusOr<Remainder> {
                 std::vector<kernels::Change> changes;
                 changes.emplace_back(std::move(tensor_));
                 ABSL_RETURN_IF_ERROR(attempt.transaction.Stage(
                     attempt.context.budget(), std::move(changes)));
                 return Remainder();
               },
               [this](const absl::StatusOr<sessions::Receipt>& receipt) {
                 Conclude(receipt);
               });
  }

  absl::Status Receive(Arrival& arrival) {
    v1::UploadRequest message;
    ABSL_ASSIGN_OR_RETURN(CallGate::Pass memory,
                          call().Receive(arrival, message));
    if (message.has_header() == header_.has_value()) {
      return Error(
          Reason::kInvalidArgument,
          "an upload has a header in its first message, and only there");
    }
    if (message.has_header()) {
      header_ = std::move(*message.mutable_header());
      ABSL_RETURN_IF_ERROR(Prepare());
      // The message's bytes are about to go, and only the header stays.
      const int64_t kept = header_->SpaceUsedLong();
      memory.reset();
      ABSL_ASSIGN_OR_RETURN(header_memory_,
                            backend().gate.HoldRequest(caller().tenant, kept));
    }
    if (earlier_.already_applied) return absl::OkStatus();
    if (header_->has_crc32c()) ExtendChecksum(message.data(), crc_);
    const absl::Status status =
        assembler_->Add(job_.MakeContext(), message.data());
    return status.ok() ? status : InUpload(status);
  }

  // Fails before any bytes travel if the commit is bound to fail.
  absl::Status Prepare() {
    ABSL_RETURN_IF_ERROR(job_.Admit(header_->handle()));
    job_.ForgetRequests(header_->forget_request_ids());
    sessions::Intent intent = MakeIntent();
    ABSL_RETURN_IF_ERROR(job_.Validate(intent));
    ABSL_ASSIGN_OR_RETURN(
        type_, ops::TypeFromProto(header_->dtype(), header_->shape()));

    // With nothing to read or write, a transaction never has to wait.
    intent.stores.clear();
    sessions::Transaction preview(*job_.handle(), std::move(intent));
    ABSL_RETURN_IF_ERROR(preview.Begin().status());
    earlier_ = preview.receipt();
    if (earlier_.already_applied) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(assembler_,
                          Assembler::For(job_.MakeContext(), type_));
    return absl::OkStatus();
  }

  absl::Status Complete() {
    if (!header_) {
      return Error(Reason::kInvalidArgument, "the upload has no header");
    }
    if (earlier_.already_applied) return absl::OkStatus();
    absl::StatusOr<Tensor> tensor = std::move(*assembler_).Finish();
    if (!tensor.ok()) return InUpload(tensor.status());
    tensor_ = *std::move(tensor);
    const auto crc = static_cast<uint32_t>(crc_);
    if (header_->has_crc32c() && crc != header_->crc32c()) {
      return Error(Reason::kChecksumMismatch,
                   absl::StrFormat("the bytes have the CRC-32C 0x%08x, but the "
                                   "header gives 0x%08x",
                                   crc, header_->crc32c()));
    }
    return absl::OkStatus();
  }

  absl::Status InUpload(const absl::Status& error) const {
    return WithPrefix(
        error, absl::StrCat("cannot upload ", Quote(header_->name()), ": "));
  }

  sessions::Intent MakeIntent() const {
    return {.stores = {header_->name()},
            .preconditions = FromProto(header_->preconditions()),
            .request_id = header_->request_id()};
  }

  void Conclude(const absl::StatusOr<sessions::Receipt>& receipt) {
    assembler_.reset();
    tensor_ = Tensor();
    if (!receipt.ok()) return End(receipt.status());
    v1::UploadResponse response;
    WriteInfo(header_->name(), type_, receipt->version,
              *response.mutable_tensor());
    response.set_already_applied(receipt->already_applied);
    Reply(response);
  }

  void Stop() override { job_.Cancel(); }

  Job job_{backend(), caller(), call().deadline()};
  std::optional<v1::UploadHeader> header_;
  CallGate::Pass header_memory_;
  TensorType type_;
  // If this is a retry, its bytes are dropped.
  sessions::Receipt earlier_;
  std::optional<Assembler> assembler_;
  Tensor tensor_;  // Once it is whole.
  absl::crc32c_t crc_{0};
};

// Takes a snapshot of the tensor, and writes one chunk at a time.
class DownloadReactor final : public WriteReactor<v1::DownloadRequest> {
 public:
  using WriteReactor::WriteReactor;

 private:
  void Run(int64_t bytes) override {
    if (const absl::Status status = job_.Admit(request_.handle());
        !status.ok()) {
      return End(status);
    }
    job_.Start([this] { return sessions::Intent{.reads = {request_.name()}}; },
               bytes,
               [this](const Attempt& attempt) { return Select(attempt); },
               [this](const absl::StatusOr<sessions::Receipt>& receipt) {
                 if (!receipt.ok()) return End(receipt.status());
                 WriteChunk();
               });
  }

  absl::StatusOr<Remainder> Select(const Attempt& attempt) {
    program::Snapshot snapshot = attempt.transaction.TakeSnapshot();
    if (snapshot.empty()) return TensorNotFound(request_.name());
    const uint64_t version = attempt.transaction.reads().front().version;
    if (request_.subscripts().empty()) {
      const Tensor& whole = snapshot.begin()->second;
      if (IsString(whole.dtype()) && whole.bytes() > Job::kMaxTinyResultBytes) {
        ABSL_RETURN_IF_ERROR(job_.RequireWorker());
      }
      ABSL_RETURN_IF_ERROR(Offer(whole, version));
      return Remainder();
    }
    ABSL_ASSIGN_OR_RETURN(slice_, SliceProgram());
    ABSL_ASSIGN_OR_RETURN(
        program::Plan plan,
        program::Plan::Check(attempt.context, slice_, std::move(snapshot)));
    return Remainder{
        .stage =
            [this, version](absl::StatusOr<program::Outcome> outcome) {
              if (!outcome.ok()) return outcome.status();
              return Offer(std::move(outcome->fetched.front()), version);
            },
        .plan = std::move(plan)};
  }

  absl::Status Offer(Tensor tensor, uint64_t version) {
    WriteInfo(request_.name(), tensor.type(), version,
              *message_.mutable_header());
    ABSL_ASSIGN_OR_RETURN(
        chunker_, Chunker::For(job_.handle()->session(), std::move(tensor)));
    message_.set_total_bytes(chunker_->bytes());
    ABSL_ASSIGN_OR_RETURN(chunk_memory_,
                          job_.HoldReply(chunker_->copied_bytes()));
    return absl::OkStatus();
  }

  absl::StatusOr<v1::Program> SliceProgram() const {
    if (std::ranges::any_of(request_.subscripts(),
                            &v1::Subscript::has_tensor)) {
      return Error(Reason::kInvalidArgument,
                   "a download takes only constant subscripts, not tensors");
    }
    v1::Program program;
    v1::Step& step = *program.add_steps();
    step.add_inputs()->set_stored(request_.name());
    *step.mutable_index()->mutable_subscripts() = request_.subscripts();
    step.add_outputs("part");
    program.add_fetch("part");
    return program;
  }

  void WriteChunk() {
    absl::StatusOr<absl::Cord> data = chunker_->Next();
    if (!data.ok()) return End(data.status());
    message_.set_data(*std::move(data));
    if (request_.checksum()) ExtendChecksum(message_.data(), crc_);
    if (!chunker_->done()) return Write(message_);
    if (request_.checksum()) message_.set_crc32c(static_cast<uint32_t>(crc_));
    WriteLast(message_);
  }

  void OnWritten() override {
    message_.Clear();
    WriteChunk();
  }

  void Stop() override { job_.Cancel(); }

  Job job_{backend(), caller(), call().deadline()};
  v1::Program slice_;
  std::optional<Chunker> chunker_;
  CallGate::Pass chunk_memory_;
  v1::DownloadResponse message_;
  absl::crc32c_t crc_{0};
};

}  // namespace

RawReader* StartUpload(IncomingCall call, grpc::ByteBuffer& response) {
  return Launch<UploadReactor>(std::move(call), response);
}

RawWriter* StartDownload(IncomingCall call, const grpc::ByteBuffer& request) {
  return Launch<DownloadReactor>(std::move(call), request);
}

}  // namespace tensord::rpc
