#include "server/rpc/programs.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "core/program/linkage.h"
#include "core/program/plan.h"
#include "core/program/stored_program.h"
#include "server/rpc/limits.h"
#include "server/rpc/pages.h"
#include "server/store/names.h"

namespace tensord {
namespace {

absl::Status ValidateProgramName(std::string_view name) {
  ABSL_RETURN_IF_ERROR(ValidateName("a program's name", name));
  if (!IsPrivate(name)) return absl::OkStatus();
  return Error(Reason::kInvalidArgument,
               "a program's name may not begin with '$': ", Quote(name));
}

absl::Status CheckMayChange(const Caller& caller, const Handle& handle,
                            std::string_view name) {
  ABSL_RETURN_IF_ERROR(caller.Require(Role::kWrite, "changing a program"));
  ABSL_RETURN_IF_ERROR(ValidateProgramName(name));
  if (!handle.read_only()) return absl::OkStatus();
  return Error(Reason::kReadOnly,
               "a read-only handle cannot change the program ", Quote(name));
}

absl::StatusOr<ProgramTable::Entry> Find(const Handle& handle,
                                         std::string_view name) {
  ABSL_RETURN_IF_ERROR(ValidateProgramName(name));
  ProgramTable::Entry entry = handle.session().programs().Get(name);
  if (entry.version == 0) return ProgramNotFound(name);
  if (entry.lost()) return Lost("program", name);
  return entry;
}

void WriteProgram(const StoredProgram& program, uint64_t version,
                  v1::ProgramInfo& info) {
  const v1::Definition& definition = program.definition();
  info.set_name(program.name());
  info.set_description(definition.description());
  *info.mutable_parameters() = definition.parameters();
  *info.mutable_results() = definition.results();
  info.set_version(version);
  info.set_step_count(definition.body().steps_size());
  info.set_constant_bytes(program.constant_bytes());
}

// A name that no call could ever use is better refused now.
absl::Status ValidateTensorNames(const v1::Program& body) {
  for (const std::string_view name : StoredInputs(body)) {
    ABSL_RETURN_IF_ERROR(ValidateTensorName(name));
  }
  for (const v1::Store& store : body.store())
    ABSL_RETURN_IF_ERROR(ValidateTensorName(store.name()));
  for (const std::string& name : body.delete_())
    ABSL_RETURN_IF_ERROR(ValidateTensorName(name));
  return absl::OkStatus();
}

absl::Status DefineNow(Session& session, const Attempt& attempt,
                       const v1::DefineProgramRequest& request,
                       v1::ProgramInfo& info) {
  ABSL_RETURN_IF_ERROR(ValidateTensorNames(request.definition().body()));
  ABSL_ASSIGN_OR_RETURN(
      const ProgramTable::Program program,
      StoredProgram::Define(attempt.context, request.name(),
                            request.definition(),
                            attempt.transaction.TakeSnapshot()));
  // No patch should wait for this request while it waits for the disk.
  attempt.transaction.FinishReading();
  ABSL_RETURN_IF_ERROR(CheckInfoFits(*program));
  ABSL_ASSIGN_OR_RETURN(const uint64_t version,
                        session.DefineProgram(attempt.context, program));
  WriteProgram(*program, version, info);
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckInfoFits(const StoredProgram& program) {
  v1::ProgramInfo info;
  WriteProgram(program, /*version=*/0, info);
  const int64_t bytes = info.ByteSizeLong();
  if (bytes <= kMaxProgramInfoBytes) return absl::OkStatus();
  return WithPrefix(
      LimitExceeded("max_program_info_bytes", kMaxProgramInfoBytes, bytes),
      absl::StrCat("the description and the declarations of ",
                   Quote(program.name()), " are too long: "));
}

absl::Status Answer(const Backend& backend, const Caller& caller,
                    const v1::GetProgramInfoRequest& request,
                    v1::GetProgramInfoResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const Admission admission,
                        backend.Admit(caller, request.handle()));
  ABSL_ASSIGN_OR_RETURN(const ProgramTable::Entry entry,
                        Find(admission.handle(), request.name()));
  WriteProgram(*entry.program, entry.version, *response.mutable_program());
  const auto link = [&](ProgramTable::Find find) {
    return Linkage::Of(entry.program, find);
  };
  ABSL_ASSIGN_OR_RETURN(const Linkage linkage,
                        admission.handle().session().programs().WithFind(link));
  for (const std::string_view name : linkage.reads) response.add_reads(name);
  for (const std::string_view name : linkage.stores) response.add_stores(name);
  for (const std::string_view name : linkage.deletes)
    response.add_deletes(name);
  for (const auto& [name, program] : linkage.programs) {
    if (name != request.name()) response.add_calls(name);
  }
  std::sort(response.mutable_calls()->begin(), response.mutable_calls()->end());
  const int64_t bytes = response.ByteSizeLong();
  return bytes <= kMaxReplyBytes
             ? absl::OkStatus()
             : LimitExceeded("max_reply_bytes", kMaxReplyBytes, bytes);
}

absl::Status Answer(const Backend& backend, const Caller& caller,
                    const v1::ListProgramsRequest& request,
                    v1::ListProgramsResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const Admission admission,
                        backend.Admit(caller, request.handle()));
  ABSL_ASSIGN_OR_RETURN(const PageRequest wanted, ReadPageRequest(request));
  Page<ProgramTable::Entry> page =
      admission.handle().session().programs().List(wanted);
  int64_t bytes = 0;
  for (const ProgramTable::Entry& entry : page.items) {
    if (bytes > kMaxReplyBytes - 2 * kMaxProgramInfoBytes) break;
    v1::ProgramInfo& info = *response.add_programs();
    WriteProgram(*entry.program, entry.version, info);
    bytes += static_cast<int64_t>(info.ByteSizeLong());
  }
  page.more |= response.programs_size() < std::ssize(page.items);
  page.items.resize(response.programs_size());
  response.set_next_page_token(NextPageToken(page));
  return absl::OkStatus();
}

absl::Status Answer(const Backend& backend, const Caller& caller,
                    const v1::DeleteProgramRequest& request,
                    v1::DeleteProgramResponse&) {
  ABSL_ASSIGN_OR_RETURN(const Admission admission,
                        backend.Admit(caller, request.handle()));
  ABSL_RETURN_IF_ERROR(
      CheckMayChange(caller, admission.handle(), request.name()));
  return admission.handle().session().DeleteProgram(request.name());
}

void Define(Job& job, const v1::DefineProgramRequest& request, int64_t bytes,
            v1::DefineProgramResponse& response, Job::Done done) {
  absl::Status status = job.Admit(request.handle());
  if (status.ok())
    status = CheckMayChange(job.caller(), *job.handle(), request.name());
  if (!status.ok()) return std::move(done)(std::move(status));

  Intent intent{.reads = StoredInputs(request.definition().body())};
  std::erase_if(intent.reads,
                [](std::string_view name) { return !IsPrivate(name); });
  auto body = [&](const Attempt& attempt) -> absl::StatusOr<bool> {
    if (!attempt.on_worker) return false;
    ABSL_RETURN_IF_ERROR(DefineNow(job.handle()->session(), attempt, request,
                                   *response.mutable_program()));
    return true;
  };
  job.Start(std::move(intent), bytes, body, std::move(done));
}

absl::StatusOr<ProgramTable::Program> Translate(const Backend& backend,
                                                const Caller& caller,
                                                v1::CallProgramRequest& call,
                                                v1::ExecuteRequest& request) {
  request.set_handle(call.handle());
  request.mutable_release()->Swap(call.mutable_release());
  ABSL_ASSIGN_OR_RETURN(const Admission admission,
                        backend.Admit(caller, call.handle()));
  ABSL_ASSIGN_OR_RETURN(ProgramTable::Entry entry,
                        Find(admission.handle(), call.name()));
  const v1::Definition& definition = entry.program->definition();

  v1::Program& program = *request.mutable_program();
  v1::Step& step = *program.add_steps();
  step.mutable_call()->set_program(call.name());
  absl::flat_hash_map<std::string_view, v1::Dtype> dtypes;
  for (const v1::Declaration& parameter : definition.parameters()) {
    dtypes[parameter.name()] = parameter.dtype();
  }
  for (auto& [name, argument] : *call.mutable_arguments()) {
    if (argument.has_literal() &&
        argument.literal().dtype() == v1::DTYPE_UNSPECIFIED) {
      argument.mutable_literal()->set_dtype(dtypes[name]);
    }
    step.mutable_call()->add_parameters(name);
    step.add_inputs()->Swap(&argument);
  }

  program.mutable_store()->Swap(call.mutable_store());
  absl::flat_hash_set<std::string_view> stored;
  for (const v1::Store& store : program.store()) stored.insert(store.local());
  for (const v1::Declaration& result : definition.results()) {
    step.add_outputs(result.name());
    if (!stored.contains(result.name())) program.add_fetch(result.name());
  }

  request.set_encoding(call.encoding());
  request.set_check_only(call.check_only());
  request.mutable_preconditions()->Swap(call.mutable_preconditions());
  request.set_request_id(call.request_id());
  request.set_explain(call.explain());
  return std::move(entry.program);
}

}  // namespace tensord
