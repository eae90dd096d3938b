#include "server/grpc/execute_reply.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "core/kernels/text/codec.h"
#include "core/ops/wire.h"
#include "core/tensor/names.h"
#include "server/grpc/kept_reply.h"
#include "server/grpc/limits.h"
#include "server/grpc/messages.h"
#include "server/grpc/programs.h"

namespace tensord::rpc {
namespace {

// No version or extent takes more room in a reply than this, so it stands for
// those that the commit decides.
constexpr int64_t kWidest = std::numeric_limits<int64_t>::max();

// An entry of a list of strings is an object of its own, however short it is.
constexpr int64_t kListedStringBytes = 64;

// What `explain` may add to a reply.
constexpr size_t kMaxKernelLines = 1000;

absl::Status ReplyTooLarge(int64_t bytes, bool streaming_helps) {
  return WithPrefix(
      LimitExceeded("max_reply_bytes", kMaxReplyBytes, bytes),
      streaming_helps ? "the results do not fit one reply, so fetch them as "
                        "bytes with ExecuteStream, or store and Download them: "
                      : "the reply does not fit one message: ");
}

}  // namespace

// The arena keeps the reply's memory, so that stays charged.
void ExecuteReply::Discard() {
  response_.Clear();
  if (streamed_ != nullptr) streamed_->clear();
}

absl::Status ExecuteReply::CheckResultsFit(const program::Plan& plan,
                                           int count) const {
  if (!MustInline()) return absl::OkStatus();
  int64_t bytes = 0;
  for (int i = 0; i < count; ++i) {
    const std::optional<TensorType> type = plan.FetchedType(i);
    if (type && type->exact()) {
      bytes = SaturatingAdd(bytes, WireSize(*type));
    }
  }
  if (bytes <= kMaxReplyBytes) return absl::OkStatus();
  return ReplyTooLarge(bytes, /*streaming_helps=*/true);
}

void ExecuteReply::AddDefined(const program::StoredProgram& program) {
  WriteProgram(program, kWidest, *response_.add_defined());
}

void ExecuteReply::AddReads(const sessions::Transaction& transaction,
                            absl::Span<const sessions::ProgramVersion> called) {
  for (const auto& [slot, version, type, late] : transaction.reads()) {
    if (version == 0 || IsPrivate(slot.name())) continue;
    WriteInfo(slot.name(), type, version, *response_.add_read());
  }
  for (const auto& [name, version] : called) {
    v1::ProgramVersion& added = *response_.add_called();
    added.set_name(name);
    added.set_version(version);
  }
}

void ExecuteReply::AddResultTypes(const program::Plan& plan,
                                  const Names& names) {
  for (int i = 0; i < names.size(); ++i) {
    v1::Result& result = *response_.add_results();
    result.set_name(names[i]);
    if (const std::optional<TensorType> type = plan.FetchedType(i)) {
      ops::WriteType(*type, *result.mutable_tensor());
    }
  }
}

absl::Status ExecuteReply::AddResults(std::vector<Tensor> fetched,
                                      const Names& names) {
  const int64_t room = MustInline() ? kMaxReplyBytes : kChunkBytes;
  inlined_bytes_ = list_bytes_ = chunk_bytes_ = 0;
  for (int i = 0; i < fetched.size(); ++i) {
    Tensor& tensor = fetched[i];
    // A request can fetch the same strings many times, and each is measured.
    if (IsString(tensor.dtype())) {
      ABSL_RETURN_IF_ERROR(job_.MakeContext().CheckCancelled());
    }
    v1::Result& result = *response_.add_results();
    result.set_name(names[i]);
    ops::WriteType(tensor.type(), *result.mutable_tensor());

    const int64_t total =
        SaturatingAdd(inlined_bytes_, WireSize(tensor, room - inlined_bytes_));
    if (total <= room) {
      inlined_bytes_ = total;
      ABSL_RETURN_IF_ERROR(Inline(tensor, *result.mutable_tensor()));
    } else if (MustInline()) {
      return ReplyTooLarge(total, /*streaming_helps=*/true);
    } else {
      ABSL_RETURN_IF_ERROR(Stream(std::move(tensor), result));
    }
  }
  return absl::OkStatus();
}

absl::Status ExecuteReply::Inline(const Tensor& tensor, v1::Tensor& message) {
  const bool as_list = request_.encoding() == v1::ENCODING_NUMBERS;
  if (as_list && IsString(tensor.dtype())) {
    list_bytes_ += tensor.count() * kListedStringBytes;
  }
  // Many workers may be here at once, so it is charged before it is made.
  if (inlined_bytes_ + list_bytes_ > kUncountedMessageBytes) {
    memory_.reset();
    ABSL_ASSIGN_OR_RETURN(memory_,
                          job_.HoldReply(2 * inlined_bytes_ + list_bytes_));
  }
  (as_list ? ops::WriteNumbers : ops::WriteBytes)(tensor, message);
  return absl::OkStatus();
}

absl::Status ExecuteReply::Stream(Tensor tensor, v1::Result& result) {
  ABSL_ASSIGN_OR_RETURN(Chunker chunker, Chunker::For(job_.handle()->session(),
                                                      std::move(tensor)));
  chunk_bytes_ = std::max(chunk_bytes_, chunker.copied_bytes());
  result.set_streamed_bytes(chunker.bytes());
  streamed_->push_back(std::move(chunker));
  return absl::OkStatus();
}

void ExecuteReply::AddKernels(std::vector<std::string> lines) {
  if (lines.size() > kMaxKernelLines) {
    const size_t more = lines.size() - kMaxKernelLines;
    lines.resize(kMaxKernelLines);
    lines.push_back(absl::StrCat("and ", more, " more"));
  }
  for (std::string& line : lines) response_.add_kernels(std::move(line));
}

void ExecuteReply::AddWarnings(std::vector<program::Warning> warnings,
                               const language::Draft* draft) {
  for (program::Warning& warning : warnings) {
    v1::StepWarning& added = *response_.add_warnings();
    added.set_step(warning.step);
    added.set_reason(ReasonName(warning.reason));
    added.set_message(std::move(warning.message));
    if (draft == nullptr) continue;
    const auto [line, column] = draft->PositionOf(warning.step);
    added.set_line(line);
    added.set_column(column);
  }
}

void ExecuteReply::AddStored(absl::Span<const std::string_view> names,
                             absl::Span<const kernels::Change> changes) {
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor* tensor = std::get_if<Tensor>(&changes[i]);
    WriteInfo(
        names[i],
        tensor ? tensor->type() : TensorType{.shape = Shape(kMaxRank, kWidest)},
        kWidest, *response_.add_stored());
  }
}

absl::Status ExecuteReply::Reserve() {
  // The version, the two times, and the envelope of a stream's message.
  constexpr int64_t kStillToCome = 64;
  const int64_t bytes = response_.ByteSizeLong() + kStillToCome;
  if (bytes > kMaxReplyBytes) {
    return ReplyTooLarge(bytes, MustInline() && response_.results_size() > 0);
  }
  memory_.reset();
  // It exists twice: serialised, and as a message, whose numbers are wider.
  ABSL_ASSIGN_OR_RETURN(memory_,
                        job_.HoldReply(bytes + std::max(bytes, inlined_bytes_) +
                                       list_bytes_ + chunk_bytes_));
  return absl::OkStatus();
}

void ExecuteReply::SetCommit(absl::Span<const std::string_view> stored,
                             const sessions::Receipt& receipt) {
  for (int i = 0; i < receipt.stored_types.size(); ++i) {
    WriteInfo(stored[i], receipt.stored_types[i], receipt.version,
              *response_.mutable_stored(i));
  }
  for (v1::ProgramInfo& info : *response_.mutable_defined()) {
    info.set_version(receipt.version);
  }
  response_.set_version(receipt.version);
}

void ExecuteReply::SetTimes(absl::Duration computing, absl::Duration in_all) {
  WriteDuration(computing, *response_.mutable_compute_time());
  WriteDuration(std::max(in_all - computing, absl::ZeroDuration()),
                *response_.mutable_queue_time());
}

std::string ExecuteReply::Pack() const { return PackReply(response_); }

absl::Status ExecuteReply::Replay(const sessions::Receipt& receipt,
                                  bool has_results) {
  Discard();
  Context context = job_.MakeContext();
  context.set_overdraft(Overdraft::kAllowed);
  if (!UnpackReply(context, receipt.earlier_reply, request_.encoding(),
                   response_)) {
    response_.set_results_lost(has_results);
  }
  response_.set_version(receipt.version);
  response_.set_already_applied(true);
  inlined_bytes_ = list_bytes_ = chunk_bytes_ = 0;
  return Reserve();
}

bool ExecuteReply::MustInline() const {
  return streamed_ == nullptr || request_.encoding() == v1::ENCODING_NUMBERS;
}

int64_t ExecuteReply::WireSize(const TensorType& type) const {
  if (request_.encoding() == v1::ENCODING_NUMBERS) {
    return ops::NumbersWireSize(type);
  }
  return IsString(type.dtype) ? type.count() * kernels::kLengthBytes
                              : type.bytes();
}

int64_t ExecuteReply::WireSize(const Tensor& tensor, int64_t room) const {
  const int64_t least = WireSize(tensor.type());
  if (!IsString(tensor.dtype()) || least > room) return least;
  return request_.encoding() == v1::ENCODING_NUMBERS
             ? ops::NumbersWireSize(tensor)
             : kernels::EncodedBytes(tensor);
}

}  // namespace tensord::rpc
