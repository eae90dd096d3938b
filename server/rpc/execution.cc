#include "server/rpc/execution.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "core/ops/wire.h"
#include "server/rpc/limits.h"
#include "server/rpc/messages.h"
#include "server/store/names.h"
namespace tensord {
namespace {

// Work that takes about as long as the hop to a worker and back.
constexpr int64_t kMaxInlineCost = 1 << 16;
constexpr int64_t kMaxInlineBytes = 256 << 10;

// What `explain` may add to a reply.
constexpr size_t kMaxKernelLines = 1000;

absl::Status ReplyTooLarge(int64_t bytes, bool streaming_helps) {
  return WithPrefix(
      LimitExceeded("max_reply_bytes", kMaxReplyBytes, bytes),
      streaming_helps ? "the results do not fit one reply, so fetch them as "
                        "bytes with ExecuteStream, or store and Download them: "
                      : "the reply does not fit one message: ");
}

absl::Status ValidateOptions(const v1::ExecuteRequest& request) {
  if (!v1::Encoding_IsValid(request.encoding())) {
    return Error(Reason::kInvalidArgument, "there is no encoding ",
                 static_cast<int>(request.encoding()));
  }
  for (const std::string& name : request.release()) {
    if (!IsPrivate(name)) {
      return Error(Reason::kInvalidArgument, "cannot release ", Quote(name),
                   ": only names that begin with '$' are released");
    }
  }
  return absl::OkStatus();
}

// The names in `release` that the request does not depend on.
std::vector<std::string_view> UnneededReleases(
    const v1::ExecuteRequest& request, const Intent& intent) {
  if (request.release().empty()) return {};
  absl::flat_hash_set<std::string_view> names(request.release().begin(),
                                              request.release().end());
  for (const std::string_view name : intent.reads) names.erase(name);
  for (const std::string_view name : intent.deletes) names.erase(name);
  for (const Precondition& precondition : intent.preconditions) {
    names.erase(precondition.name);
  }
  return {names.begin(), names.end()};
}

void AddKernels(std::vector<std::string> lines, v1::ExecuteResponse& response) {
  if (lines.size() > kMaxKernelLines) {
    const size_t more = lines.size() - kMaxKernelLines;
    lines.resize(kMaxKernelLines);
    lines.push_back(absl::StrCat("and ", more, " more"));
  }
  for (std::string& line : lines) response.add_kernels(std::move(line));
}

}  // namespace

bool IsTiny(const Plan& plan, int fetches, int stores) {
  if (plan.cost() > kMaxInlineCost) return false;
  // A view costs nothing to make, but sending, keeping or patching it can.
  int64_t bytes = 0;
  const auto fits = [&](const std::optional<TensorType>& type) {
    return type && type->exact() &&
           (bytes = SaturatingAdd(bytes, type->bytes())) <= kMaxInlineBytes;
  };
  for (int i = 0; i < fetches; ++i) {
    if (!fits(plan.FetchedType(i))) return false;
  }
  for (int i = 0; i < stores; ++i) {
    if (!fits(plan.StoredType(i))) return false;
  }
  return true;
}

void Execution::Start(int64_t bytes, Done done) {
  done_ = std::move(done);
  absl::Status status = job_.Admit(request_.handle());
  if (status.ok()) status = ValidateOptions(request_);
  if (status.ok()) status = Link();
  if (!status.ok()) return Conclude(status);

  // The steps that calls bring in weigh as if they had come with the request.
  constexpr int64_t kBytesPerStep = 16;
  bytes +=
      kBytesPerStep * (linkage_.step_count - request_.program().steps_size());
  Intent intent{.reads = linkage_.reads,
                .stores = linkage_.stores,
                .deletes = linkage_.deletes,
                .preconditions = FromProto(request_.preconditions()),
                .request_id = request_.request_id()};
  // What goes first leaves its memory, still in the cache, to the results.
  job_.handle()->Release(UnneededReleases(request_, intent));
  if (request_.check_only()) {
    // It writes nothing, so it waits for no lock.
    status = job_.Validate(intent);
    if (!status.ok()) return Conclude(status);
    intent.stores.clear();
    intent.deletes.clear();
    intent.request_id = {};
  }
  job_.Start(
      std::move(intent), bytes,
      [this](const Attempt& attempt) { return Try(attempt); },
      [this](const absl::StatusOr<Receipt>& receipt) { Conclude(receipt); });
}

void Execution::Refuse(const absl::Status& status, Done done) {
  done_ = std::move(done);
  job_.Admit(request_.handle()).IgnoreError();
  Conclude(status);
}

absl::Status Execution::Link() {
  const ProgramTable& programs = job_.handle()->session().programs();
  std::string missing;
  auto linkage = programs.WithFind([&](ProgramTable::Find find) {
    return Linkage::Of(request_.program(), [&](std::string_view name) {
      if (pinned_ != nullptr && name == pinned_->name()) return pinned_;
      ProgramTable::Program found = find(name);
      if (found == nullptr) missing = name;
      return found;
    });
  });
  if (!missing.empty() && programs.Get(missing).lost()) {
    return Lost("program", missing);
  }
  ABSL_ASSIGN_OR_RETURN(linkage_, std::move(linkage));
  return absl::OkStatus();
}

absl::StatusOr<bool> Execution::Try(const Attempt& attempt) {
  const absl::Cleanup timer = [this, start = absl::Now()] {
    compute_time_ += absl::Now() - start;
  };
  const auto& [transaction, context, on_worker] = attempt;
  const v1::Program& program = request_.program();
  std::vector<std::string> kernels;
  if (request_.explain()) context.ExplainInto(&kernels);

  Outcome outcome;
  {
    // The plan holds the snapshot, so it must be gone by the commit.
    ABSL_ASSIGN_OR_RETURN(Plan plan, Plan::Check(context, program, linkage_,
                                                 transaction.TakeSnapshot(),
                                                 request_.check_only()));
    if (request_.check_only()) {
      DescribeReads(transaction);
      DescribeResults(plan);
      ABSL_RETURN_IF_ERROR(ReserveReply());
      return true;
    }
    ABSL_RETURN_IF_ERROR(CheckResultsFit(plan));
    if (!on_worker &&
        !IsTiny(plan, program.fetch_size(), std::ssize(linkage_.stores)))
      return false;
    ABSL_ASSIGN_OR_RETURN(outcome, std::move(plan).Run(context));
  }

  DescribeReads(transaction);
  ABSL_RETURN_IF_ERROR(AddResults(context, std::move(outcome.fetched)));
  AddKernels(std::move(kernels), response_);
  context.ExplainInto(nullptr);
  for (int i = 0; i < std::ssize(linkage_.stores); ++i) {
    // Nothing that the commit decides takes more room in the reply than this.
    constexpr int64_t kWidest = std::numeric_limits<int64_t>::max();
    const Tensor* tensor = std::get_if<Tensor>(&outcome.stored[i]);
    WriteInfo(
        linkage_.stores[i],
        tensor ? tensor->type() : TensorType{.shape = Shape(kMaxRank, kWidest)},
        kWidest, *response_.add_stored());
  }
  ABSL_RETURN_IF_ERROR(ReserveReply());

  ABSL_ASSIGN_OR_RETURN(const bool committed,
                        transaction.Commit(context, std::move(outcome.stored)));
  if (!committed) Discard();
  for (int i = 0; i < transaction.stored_types().size(); ++i) {
    WriteInfo(linkage_.stores[i], transaction.stored_types()[i],
              transaction.receipt().version, *response_.mutable_stored(i));
  }
  return committed;
}

void Execution::Conclude(const absl::StatusOr<Receipt>& receipt) {
  if (Handle* handle = job_.handle()) {
    handle->Release(std::vector<std::string_view>(request_.release().begin(),
                                                  request_.release().end()));
  }
  if (!receipt.ok() || receipt->already_applied) Discard();
  if (receipt.ok()) {
    response_.set_version(receipt->version);
    response_.set_already_applied(receipt->already_applied);
    WriteDuration(compute_time_, *response_.mutable_compute_time());
    WriteDuration(
        std::max(absl::Now() - arrival_ - compute_time_, absl::ZeroDuration()),
        *response_.mutable_queue_time());
  }
  std::exchange(done_, nullptr)(receipt.status());
}

void Execution::Discard() {
  response_.Clear();
  reply_memory_.reset();
  if (streamed_ != nullptr) streamed_->clear();
}

void Execution::DescribeReads(const Transaction& transaction) {
  for (const auto& [slot, version, type] : transaction.reads()) {
    if (version == 0 || IsPrivate(slot.name())) continue;
    WriteInfo(slot.name(), type, version, *response_.add_read());
  }
}

void Execution::DescribeResults(const Plan& plan) {
  for (int i = 0; i < request_.program().fetch_size(); ++i) {
    v1::Result& result = *response_.add_results();
    result.set_name(request_.program().fetch(i));
    if (const std::optional<TensorType> type = plan.FetchedType(i)) {
      WriteType(*type, *result.mutable_tensor());
    }
  }
}

bool Execution::MustInline() const {
  return streamed_ == nullptr || request_.encoding() == v1::ENCODING_NUMBERS;
}

int64_t Execution::WireSize(const TensorType& type) const {
  return request_.encoding() == v1::ENCODING_NUMBERS ? NumbersWireSize(type)
                                                     : type.bytes();
}

// Spares the work of a program whose results are known to be too large.
absl::Status Execution::CheckResultsFit(const Plan& plan) const {
  if (!MustInline()) return absl::OkStatus();
  int64_t bytes = 0;
  for (int i = 0; i < request_.program().fetch_size(); ++i) {
    const std::optional<TensorType> type = plan.FetchedType(i);
    if (type && type->exact()) {
      bytes = SaturatingAdd(bytes, WireSize(*type));
    }
  }
  if (bytes <= kMaxReplyBytes) return absl::OkStatus();
  return ReplyTooLarge(bytes, /*streaming_helps=*/true);
}

absl::Status Execution::AddResults(const Context& context,
                                   std::vector<Tensor> fetched) {
  const int64_t room = MustInline() ? kMaxReplyBytes : kChunkBytes;
  int64_t inlined = 0;
  int64_t largest_chunk = 0;
  for (int i = 0; i < fetched.size(); ++i) {
    const TensorType type = fetched[i].type();
    v1::Result& result = *response_.add_results();
    result.set_name(request_.program().fetch(i));
    v1::Tensor& message = *result.mutable_tensor();
    WriteType(type, message);

    const int64_t total = SaturatingAdd(inlined, WireSize(type));
    if (total <= room) {
      inlined = total;
      if (request_.encoding() == v1::ENCODING_NUMBERS) {
        WriteNumbers(fetched[i], message);
      } else {
        WriteBytes(fetched[i], message);
      }
    } else if (MustInline()) {
      return ReplyTooLarge(total, /*streaming_helps=*/true);
    } else {
      ABSL_ASSIGN_OR_RETURN(Chunker chunker,
                            Chunker::For(context, std::move(fetched[i])));
      largest_chunk = std::max(largest_chunk, chunker.copied_bytes());
      streamed_->push_back(std::move(chunker));
      result.set_streamed_bytes(type.bytes());
    }
  }
  // A list of numbers exists twice, in the message and serialised.
  results_overhead_ =
      request_.encoding() == v1::ENCODING_NUMBERS ? inlined : largest_chunk;
  return absl::OkStatus();
}

absl::Status Execution::ReserveReply() {
  // The version, the two times, and the envelope of a stream's message.
  constexpr int64_t kStillToCome = 64;
  const int64_t bytes = response_.ByteSizeLong() + kStillToCome;
  if (bytes > kMaxReplyBytes) {
    return ReplyTooLarge(bytes, MustInline() && response_.results_size() > 0);
  }
  ABSL_ASSIGN_OR_RETURN(reply_memory_,
                        job_.HoldReply(bytes + results_overhead_));
  return absl::OkStatus();
}

}  // namespace tensord
