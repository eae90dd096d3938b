#include "server/grpc/execution.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/language/compiler.h"
#include "core/ops/wire.h"
#include "server/grpc/kept_reply.h"
#include "server/grpc/limits.h"
#include "server/grpc/messages.h"
#include "server/grpc/programs.h"
#include "server/sessions/names.h"

namespace tensord::rpc {
namespace {

// Work that takes about as long as the hop to a worker and back.
constexpr int64_t kMaxInlineCost = 1 << 16;
constexpr int64_t kMaxInlineBytes = 256 << 10;
// More steps than this take too long even to check on a thread of gRPC's.
constexpr int64_t kMaxInlineCalledSteps = 1024;

// No version or extent takes more room in a reply than this, so it stands for
// those that the commit decides.
constexpr int64_t kWidest = std::numeric_limits<int64_t>::max();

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

// Adds the "$" names that the request's definitions take as constants.
void AddCaptures(const v1::ExecuteRequest& request, const RequestText& text,
                 std::vector<std::string_view>& reads) {
  if (request.define().empty()) return;
  for (int i = 0; i < request.define_size(); ++i) {
    const std::vector<std::string_view> names = text.CapturesOf(i);
    reads.insert(reads.end(), names.begin(), names.end());
  }
  std::ranges::sort(reads);
  reads.erase(std::ranges::unique(reads).begin(), reads.end());
}

// The names in `release` that the request does not depend on.
std::vector<std::string_view> UnneededReleases(
    const v1::ExecuteRequest& request, const sessions::Intent& intent) {
  if (request.release().empty()) return {};
  absl::flat_hash_set<std::string_view> names(request.release().begin(),
                                              request.release().end());
  for (const std::string_view name : intent.reads) names.erase(name);
  for (const std::string_view name : intent.deletes) names.erase(name);
  for (const sessions::Precondition& precondition : intent.preconditions) {
    names.erase(precondition.name);
  }
  return {names.begin(), names.end()};
}

// Whether clients answer this refusal by sending the request again.
bool InvitesRetry(const absl::Status& status) {
  return absl::IsUnavailable(status) || HasReason(status, Reason::kOverloaded);
}

// Whether the request writes, and shows by itself that it has no results.
bool OnlyWrites(const v1::ExecuteRequest& request,
                const language::Source* source) {
  if (source != nullptr) {
    return std::ranges::count(source->statements(),
                              language::Statement::kResult,
                              &language::Statement::kind) == 0;
  }
  const v1::Program& program = request.program();
  return program.fetch().empty() &&
         !(program.store().empty() && program.delete_().empty() &&
           request.define().empty() && request.delete_programs().empty());
}

void AddKernels(std::vector<std::string> lines, v1::ExecuteResponse& response) {
  if (lines.size() > kMaxKernelLines) {
    const size_t more = lines.size() - kMaxKernelLines;
    lines.resize(kMaxKernelLines);
    lines.push_back(absl::StrCat("and ", more, " more"));
  }
  for (std::string& line : lines) response.add_kernels(std::move(line));
}

// `draft` is there if the program is text.
void AddWarnings(std::vector<program::Warning> warnings,
                 const std::optional<language::Draft>& draft,
                 v1::ExecuteResponse& response) {
  for (program::Warning& warning : warnings) {
    v1::StepWarning& added = *response.add_warnings();
    added.set_step(warning.step);
    added.set_reason(ReasonName(warning.reason));
    added.set_message(std::move(warning.message));
    if (!draft) continue;
    const auto [line, column] = draft->PositionOf(warning.step);
    added.set_line(line);
    added.set_column(column);
  }
}

}  // namespace

bool IsTiny(const program::Plan& plan, int fetches, int stores) {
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
  if (status.ok()) status = text_.Validate();
  if (!status.ok()) return Conclude(status);
  job_.ForgetRequests(request_.forget_request_ids());
  job_.Start([this] { return Intend(); }, bytes,
             [this](const Attempt& attempt) { return Try(attempt); },
             [this](absl::StatusOr<sessions::Receipt> receipt) {
               Conclude(std::move(receipt));
             },
             /*slow_intent=*/text_.IsLong());
}

absl::StatusOr<sessions::Intent> Execution::Intend() {
  ABSL_RETURN_IF_ERROR(text_.Parse());
  ABSL_RETURN_IF_ERROR(Link());
  const auto& doomed = request_.delete_programs();
  sessions::Intent intent{.reads = linkage_.reads,
                          .stores = linkage_.stores,
                          .deletes = linkage_.deletes,
                          .preconditions = FromProto(request_.preconditions()),
                          .request_id = request_.request_id(),
                          .calls = called_,
                          .program_deletes = {doomed.begin(), doomed.end()}};
  for (const v1::NamedDefinition& named : request_.define()) {
    intent.defines.emplace_back(named.name());
  }
  AddCaptures(request_, text_, intent.reads);
  // What goes first leaves its memory, still in the cache, to the results.
  job_.handle()->Release(UnneededReleases(request_, intent));
  if (!request_.check_only()) return intent;
  // It writes nothing, so it waits for no lock.
  ABSL_RETURN_IF_ERROR(job_.Validate(intent));
  return sessions::Intent{.reads = std::move(intent.reads),
                          .preconditions = std::move(intent.preconditions),
                          .calls = called_};
}

absl::Status Execution::Link() {
  called_.clear();
  const sessions::ProgramTable& programs = job_.handle()->session().programs();
  return programs.WithFind(
      [&](sessions::ProgramTable::Find find) -> absl::Status {
        if (call_ != nullptr) ABSL_RETURN_IF_ERROR(call_->Bind(find));
        absl::Status lost;
        const auto note =
            [&](std::string_view name) -> sessions::ProgramTable::Program {
          const sessions::ProgramTable::Entry* entry = find(name);
          if (entry == nullptr) return nullptr;
          if (entry->lost()) {
            lost = persistence::Lost("program", name);
          } else {
            called_.push_back({entry->program->name(), entry->version});
          }
          return entry->program;
        };
        absl::StatusOr<program::Linkage> linkage =
            text_.source() != nullptr
                ? language::Link(*text_.source(), request_.program(), note)
                : program::Linkage::Of(request_.program(), note);
        ABSL_RETURN_IF_ERROR(lost);
        ABSL_ASSIGN_OR_RETURN(linkage_, std::move(linkage));
        return absl::OkStatus();
      });
}

absl::StatusOr<bool> Execution::Try(const Attempt& attempt) {
  const absl::Cleanup timer = [this, start = absl::Now()] {
    compute_time_ += absl::Now() - start;
  };
  const auto& [transaction, context, on_worker] = attempt;
  const v1::Program& program = request_.program();
  if (!on_worker &&
      (!request_.define().empty() ||
       linkage_.step_count - program.steps_size() > kMaxInlineCalledSteps)) {
    return false;
  }
  Discard();
  std::vector<std::string> kernels;
  if (request_.explain()) context.ExplainInto(&kernels);

  // A text that stands for more than a few steps asks for memory, and a worker.
  bool needs_worker = false;
  transport::Overhead::Hold text_memory;
  const auto reserve = [&](int64_t bytes) -> absl::Status {
    needs_worker = !attempt.on_worker;
    if (needs_worker) return absl::AbortedError("");
    // The limit is for all the request's texts together.
    ABSL_RETURN_IF_ERROR(language::CheckExpansion(text_memory.bytes() + bytes));
    ABSL_ASSIGN_OR_RETURN(transport::Overhead::Hold more, job_.HoldText(bytes));
    more.Join(std::move(text_memory));
    text_memory = std::move(more);
    return attempt.context.CheckCancelled();
  };
  std::optional<language::Draft> draft;
  if (text_.source() != nullptr) draft.emplace(*text_.source(), reserve);
  const Names& names = draft ? draft->labels() : program.fetch();

  program::Outcome outcome;
  std::vector<sessions::ProgramTable::Program> defined;
  {
    ABSL_ASSIGN_OR_RETURN(
        const transport::Overhead::Hold plan_memory,
        job_.HoldPlan(linkage_.step_count, program.steps_size()));
    program::Snapshot snapshot = transaction.TakeSnapshot();
    ABSL_ASSIGN_OR_RETURN(defined, DefinePrograms(snapshot, reserve));
    // The plan holds the snapshot, so it must be gone by the commit.
    absl::StatusOr<program::Plan> checked =
        draft
            ? language::Compile(*draft, context, program, linkage_,
                                std::move(snapshot), request_.check_only())
            : program::Plan::Check(context, program, linkage_,
                                   std::move(snapshot), request_.check_only());
    if (needs_worker) return false;
    ABSL_ASSIGN_OR_RETURN(program::Plan plan, std::move(checked));
    if (request_.check_only()) {
      DescribeReads(transaction);
      DescribeResults(plan, names);
      ABSL_RETURN_IF_ERROR(ReserveReply());
      return true;
    }
    ABSL_RETURN_IF_ERROR(CheckResultsFit(plan, names.size()));
    if (!on_worker && !IsTiny(plan, names.size(), std::ssize(linkage_.stores)))
      return false;
    absl::StatusOr<program::Outcome> ran = std::move(plan).Run(context);
    if (!ran.ok()) return draft ? draft->Locate(ran.status()) : ran.status();
    outcome = *std::move(ran);
  }

  DescribeReads(transaction);
  ABSL_RETURN_IF_ERROR(AddResults(std::move(outcome.fetched), names));
  AddKernels(std::move(kernels), response_);
  AddWarnings(std::move(outcome.warnings), draft, response_);
  context.ExplainInto(nullptr);
  for (int i = 0; i < std::ssize(linkage_.stores); ++i) {
    const Tensor* tensor = std::get_if<Tensor>(&outcome.stored[i]);
    WriteInfo(
        linkage_.stores[i],
        tensor ? tensor->type() : TensorType{.shape = Shape(kMaxRank, kWidest)},
        kWidest, *response_.add_stored());
  }
  ABSL_RETURN_IF_ERROR(ReserveReply());
  if (!request_.request_id().empty()) {
    transaction.KeepReply([this](const sessions::Receipt& receipt) {
      DescribeCommit(receipt);
      return PackReply(response_);
    });
  }
  ABSL_RETURN_IF_ERROR(transaction.Stage(
      context.budget(), std::move(outcome.stored), std::move(defined)));
  return true;
}

absl::StatusOr<std::vector<sessions::ProgramTable::Program>>
Execution::DefinePrograms(const program::Snapshot& snapshot,
                          language::Reserve reserve) {
  std::vector<sessions::ProgramTable::Program> programs;
  // A text may call the programs that the request has defined before it.
  absl::flat_hash_map<std::string_view, sessions::ProgramTable::Program>
      earlier;
  const auto find = [&](std::string_view name) {
    const auto found = earlier.find(name);
    return found != earlier.end()
               ? found->second
               : job_.handle()->session().programs().Get(name).program;
  };
  const auto define =
      [&](int index) -> absl::StatusOr<sessions::ProgramTable::Program> {
    // They are kept, so they get no overdraft.
    const Context context = job_.MakeContext();
    ABSL_RETURN_IF_ERROR(context.CheckCancelled());
    ABSL_ASSIGN_OR_RETURN(v1::Definition definition,
                          text_.Lower(index, find, reserve));
    return Define(context, request_.define(index).name(), std::move(definition),
                  snapshot);
  };
  for (int i = 0; i < request_.define_size(); ++i) {
    absl::StatusOr<sessions::ProgramTable::Program> program = define(i);
    if (!program.ok()) return text_.InDefinition(i, program.status());
    programs.push_back(*std::move(program));
    earlier[programs.back()->name()] = programs.back();
    WriteProgram(*programs.back(), kWidest, *response_.add_defined());
  }
  return programs;
}

void Execution::Conclude(absl::StatusOr<sessions::Receipt> receipt) {
  sessions::Handle* const handle = job_.handle();
  // A commit can keep its own retry from being linked, as when it has deleted a
  // program that it calls.
  if (handle != nullptr && !receipt.ok() && !request_.check_only() &&
      !absl::IsPermissionDenied(receipt.status())) {
    sessions::Transaction question(*handle,
                                   {.request_id = request_.request_id()});
    if (question.Begin().ok() && question.receipt().already_applied) {
      receipt = question.receipt();
    }
  }
  absl::Status status = receipt.status();
  if (status.ok() && receipt->already_applied) {
    status = Replay(*receipt);
  } else if (status.ok()) {
    DescribeCommit(*receipt);
  }
  if (handle != nullptr && !InvitesRetry(status)) {
    handle->Release(std::vector<std::string_view>(request_.release().begin(),
                                                  request_.release().end()));
  }
  if (status.ok()) {
    WriteDuration(compute_time_, *response_.mutable_compute_time());
    WriteDuration(
        std::max(absl::Now() - arrival_ - compute_time_, absl::ZeroDuration()),
        *response_.mutable_queue_time());
  } else {
    Discard();
    status = text_.Locate(std::move(status));
  }
  std::exchange(done_, nullptr)(std::move(status));
}

void Execution::DescribeCommit(const sessions::Receipt& receipt) {
  for (int i = 0; i < receipt.stored_types.size(); ++i) {
    WriteInfo(linkage_.stores[i], receipt.stored_types[i], receipt.version,
              *response_.mutable_stored(i));
  }
  for (v1::ProgramInfo& info : *response_.mutable_defined()) {
    info.set_version(receipt.version);
  }
  response_.set_version(receipt.version);
}

absl::Status Execution::Replay(const sessions::Receipt& receipt) {
  Discard();
  Context context = job_.MakeContext();
  context.set_overdraft(Overdraft::kAllowed);
  if (!UnpackReply(context, receipt.earlier_reply, request_.encoding(),
                   response_)) {
    response_.set_results_lost(!OnlyWrites(request_, text_.source()));
  }
  response_.set_version(receipt.version);
  response_.set_already_applied(true);
  inlined_bytes_ = chunk_bytes_ = 0;
  return ReserveReply();
}

// The arena keeps the reply's memory, so that stays charged.
void Execution::Discard() {
  response_.Clear();
  if (streamed_ != nullptr) streamed_->clear();
}

void Execution::DescribeReads(const sessions::Transaction& transaction) {
  for (const auto& [slot, version, type, late] : transaction.reads()) {
    if (version == 0 || IsPrivate(slot.name())) continue;
    WriteInfo(slot.name(), type, version, *response_.add_read());
  }
  for (const auto& [name, version] : called_) {
    v1::ProgramVersion& called = *response_.add_called();
    called.set_name(name);
    called.set_version(version);
  }
}

void Execution::DescribeResults(const program::Plan& plan, const Names& names) {
  for (int i = 0; i < names.size(); ++i) {
    v1::Result& result = *response_.add_results();
    result.set_name(names[i]);
    if (const std::optional<TensorType> type = plan.FetchedType(i)) {
      ops::WriteType(*type, *result.mutable_tensor());
    }
  }
}

bool Execution::MustInline() const {
  return streamed_ == nullptr || request_.encoding() == v1::ENCODING_NUMBERS;
}

int64_t Execution::WireSize(const TensorType& type) const {
  return request_.encoding() == v1::ENCODING_NUMBERS
             ? ops::NumbersWireSize(type)
             : type.bytes();
}

// Spares the work of a program whose results are known to be too large.
absl::Status Execution::CheckResultsFit(const program::Plan& plan,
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

absl::Status Execution::AddResults(std::vector<Tensor> fetched,
                                   const Names& names) {
  const int64_t room = MustInline() ? kMaxReplyBytes : kChunkBytes;
  inlined_bytes_ = chunk_bytes_ = 0;
  for (int i = 0; i < fetched.size(); ++i) {
    const TensorType type = fetched[i].type();
    v1::Result& result = *response_.add_results();
    result.set_name(names[i]);
    v1::Tensor& message = *result.mutable_tensor();
    ops::WriteType(type, message);

    const int64_t total = SaturatingAdd(inlined_bytes_, WireSize(type));
    if (total <= room) {
      inlined_bytes_ = total;
      // Many workers may be here at once, so it is charged before it is made.
      if (total > kUncountedMessageBytes) {
        reply_memory_.reset();
        ABSL_ASSIGN_OR_RETURN(reply_memory_, job_.HoldReply(2 * total));
      }
      if (request_.encoding() == v1::ENCODING_NUMBERS) {
        ops::WriteNumbers(fetched[i], message);
      } else {
        ops::WriteBytes(fetched[i], message);
      }
    } else if (MustInline()) {
      return ReplyTooLarge(total, /*streaming_helps=*/true);
    } else {
      ABSL_ASSIGN_OR_RETURN(
          Chunker chunker,
          Chunker::For(job_.handle()->session(), std::move(fetched[i])));
      chunk_bytes_ = std::max(chunk_bytes_, chunker.copied_bytes());
      streamed_->push_back(std::move(chunker));
      result.set_streamed_bytes(type.bytes());
    }
  }
  return absl::OkStatus();
}

absl::Status Execution::ReserveReply() {
  // The version, the two times, and the envelope of a stream's message.
  constexpr int64_t kStillToCome = 64;
  const int64_t bytes = response_.ByteSizeLong() + kStillToCome;
  if (bytes > kMaxReplyBytes) {
    return ReplyTooLarge(bytes, MustInline() && response_.results_size() > 0);
  }
  reply_memory_.reset();
  // It exists twice: serialised, and as a message, whose numbers are wider.
  ABSL_ASSIGN_OR_RETURN(
      reply_memory_,
      job_.HoldReply(bytes + std::max(bytes, inlined_bytes_) + chunk_bytes_));
  return absl::OkStatus();
}

}  // namespace tensord::rpc
