#include "server/grpc/execution.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/language/compiler.h"
#include "core/language/filter.h"
#include "server/grpc/messages.h"
#include "server/grpc/programs.h"
#include "server/sessions/names.h"

namespace tensord::rpc {
namespace {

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
  bool writes = !program.store().empty() || !program.delete_().empty() ||
                !request.define().empty() || !request.delete_programs().empty();
  for (const v1::Step& step : program.steps()) {
    if (step.table().fetch()) return false;
    writes |= step.has_table();
  }
  return writes && program.fetch().empty();
}

}  // namespace

// What one attempt keeps from its check until its plan has run.
struct Execution::Trial {
  // As language::Reserve. A text that stands for more than a few steps asks for
  // memory, and a worker.
  absl::Status operator()(int64_t bytes) {
    ABSL_RETURN_IF_ERROR(job.RequireWorker());
    // The limit is for all the request's texts together.
    ABSL_RETURN_IF_ERROR(language::CheckExpansion(text_memory.bytes() + bytes));
    ABSL_ASSIGN_OR_RETURN(transport::Overhead::Hold more, job.HoldText(bytes));
    more.Join(std::move(text_memory));
    text_memory = std::move(more);
    return attempt.context.CheckCancelled();
  }

  Job& job;
  const Attempt attempt;
  transport::Overhead::Hold text_memory;
  transport::Overhead::Hold plan_memory;
  std::optional<language::Draft> draft;
  // Those of the results. Only steps on tables need a list of its own.
  const ExecuteReply::Names* names = nullptr;
  ExecuteReply::Names all_names;
  std::vector<sessions::ProgramTable::Program> defined;
  std::vector<std::string> kernels;
};

void Execution::Start(int64_t bytes, Done done) {
  done_ = std::move(done);
  absl::Status status = job_.Admit(request_.handle());
  if (status.ok()) status = ValidateOptions(request_);
  if (status.ok()) status = text_.Validate();
  if (!status.ok()) return Conclude(status);
  job_.ForgetRequests(request_.forget_request_ids());
  job_.Start([this] { return Intend(); }, bytes,
             [this](const Attempt& attempt) { return Check(attempt); },
             [this](absl::StatusOr<sessions::Receipt> receipt) {
               Conclude(std::move(receipt));
             },
             /*slow_intent=*/text_.IsLong() || !request_.define().empty());
}

absl::StatusOr<sessions::Intent> Execution::Intend() {
  ABSL_RETURN_IF_ERROR(text_.Parse());
  ABSL_RETURN_IF_ERROR(Link());
  const sessions::Session& session = job_.handle()->session();
  ABSL_RETURN_IF_ERROR(program::LinkTables(
      [&](std::string_view table) { return session.ColumnsOf(table); },
      linkage_));
  const auto& doomed = request_.delete_programs();
  sessions::Intent intent{.reads = linkage_.reads,
                          .stores = linkage_.stores,
                          .deletes = linkage_.deletes,
                          .preconditions = FromProto(request_.preconditions()),
                          .request_id = request_.request_id(),
                          .calls = called_,
                          .program_deletes = {doomed.begin(), doomed.end()},
                          .tables = linkage_.tables.columns,
                          .table_keys = linkage_.tables.keys};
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
                          .calls = called_,
                          .tables = std::move(intent.tables)};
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

absl::StatusOr<Remainder> Execution::Check(const Attempt& attempt) {
  reply_.Discard();
  auto trial = std::make_unique<Trial>(job_, attempt);
  ABSL_ASSIGN_OR_RETURN(program::Plan plan, MakePlan(*trial));
  NameResults(*trial, plan);
  const ExecuteReply::Names& names = *trial->names;
  if (request_.check_only()) {
    reply_.AddReads(attempt.transaction, called_);
    reply_.AddResultTypes(plan, names);
    ABSL_RETURN_IF_ERROR(reply_.Reserve());
    return Remainder();
  }
  ABSL_RETURN_IF_ERROR(reply_.CheckResultsFit(plan, names.size()));
  return Remainder{.stage =
                       [this, trial = std::move(trial)](
                           absl::StatusOr<program::Outcome> outcome) {
                         return Stage(*trial, std::move(outcome));
                       },
                   .plan = std::move(plan)};
}

absl::StatusOr<program::Plan> Execution::MakePlan(Trial& trial) {
  const auto& [transaction, context] = trial.attempt;
  const v1::Program& program = request_.program();
  ABSL_ASSIGN_OR_RETURN(trial.plan_memory, job_.HoldPlan(linkage_.step_count,
                                                         program.steps_size()));
  if (request_.explain()) context.ExplainInto(&trial.kernels);
  program::Snapshot snapshot = transaction.TakeSnapshot();
  ABSL_ASSIGN_OR_RETURN(trial.defined, DefinePrograms(snapshot, trial));
  if (!linkage_.table_uses.empty()) {
    linkage_.tables.lower_filter = language::FilterLowering(trial);
  }
  if (text_.source() == nullptr) {
    return program::Plan::Check(context, program, linkage_, std::move(snapshot),
                                request_.check_only());
  }
  return language::Compile(trial.draft.emplace(*text_.source(), trial), context,
                           program, linkage_, std::move(snapshot),
                           request_.check_only());
}

void Execution::NameResults(Trial& trial, const program::Plan& plan) const {
  trial.names =
      trial.draft ? &trial.draft->labels() : &request_.program().fetch();
  std::vector<std::string> more = plan.TableResultNames();
  if (more.empty()) return;
  trial.all_names = *trial.names;
  for (std::string& name : more) trial.all_names.Add(std::move(name));
  trial.names = &trial.all_names;
}

absl::Status Execution::Stage(Trial& trial,
                              absl::StatusOr<program::Outcome> outcome) {
  const auto& [transaction, context] = trial.attempt;
  const language::Draft* draft = trial.draft ? &*trial.draft : nullptr;
  trial.plan_memory = {};
  context.ExplainInto(nullptr);
  if (!outcome.ok()) {
    return draft ? draft->Locate(outcome.status()) : outcome.status();
  }
  reply_.AddReads(transaction, called_);
  ABSL_RETURN_IF_ERROR(
      reply_.AddResults(std::move(outcome->fetched), *trial.names));
  reply_.AddKernels(std::move(trial.kernels));
  reply_.AddWarnings(std::move(outcome->warnings), draft);
  reply_.AddStored(linkage_.stores, outcome->stored);
  ABSL_RETURN_IF_ERROR(reply_.Reserve());
  if (!request_.request_id().empty()) {
    transaction.KeepReply([this](const sessions::Receipt& receipt) {
      reply_.SetCommit(linkage_.stores, receipt);
      return reply_.Pack();
    });
  }
  return transaction.Stage(context.budget(), std::move(outcome->stored),
                           std::move(trial.defined));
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
    ABSL_RETURN_IF_ERROR(language::CheckFilters(definition.body(), reserve));
    return Define(context, request_.define(index).name(), std::move(definition),
                  snapshot);
  };
  for (int i = 0; i < request_.define_size(); ++i) {
    absl::StatusOr<sessions::ProgramTable::Program> program = define(i);
    if (!program.ok()) return text_.InDefinition(i, program.status());
    programs.push_back(*std::move(program));
    earlier[programs.back()->name()] = programs.back();
    reply_.AddDefined(*programs.back());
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
    status = reply_.Replay(*receipt, !OnlyWrites(request_, text_.source()));
  } else if (status.ok()) {
    reply_.SetCommit(linkage_.stores, *receipt);
  }
  if (handle != nullptr && !InvitesRetry(status)) {
    handle->Release(std::vector<std::string_view>(request_.release().begin(),
                                                  request_.release().end()));
  }
  if (status.ok()) {
    reply_.SetTimes(job_.compute_time(), absl::Now() - arrival_);
  } else {
    reply_.Discard();
    status = text_.Locate(std::move(status));
  }
  std::exchange(done_, nullptr)(std::move(status));
}

}  // namespace tensord::rpc
