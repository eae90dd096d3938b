#include "server/grpc/programs.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/program/linkage.h"
#include "core/program/plan.h"
#include "core/program/stored_program.h"
#include "server/grpc/limits.h"
#include "server/grpc/pages.h"
#include "server/sessions/names.h"

namespace tensord::rpc {
namespace {

// A name that no call could ever use is better refused now.
absl::Status ValidateTensorNames(const v1::Program& body) {
  for (const std::string_view name : program::StoredInputs(body)) {
    ABSL_RETURN_IF_ERROR(sessions::ValidateTensorName(name));
  }
  for (const v1::Store& store : body.store())
    ABSL_RETURN_IF_ERROR(sessions::ValidateTensorName(store.name()));
  for (const std::string& name : body.delete_())
    ABSL_RETURN_IF_ERROR(sessions::ValidateTensorName(name));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<sessions::ProgramTable::Program> Define(
    const Context& context, std::string name, v1::Definition definition,
    const program::Snapshot& snapshot) {
  ABSL_RETURN_IF_ERROR(ValidateTensorNames(definition.body()));
  ABSL_ASSIGN_OR_RETURN(
      sessions::ProgramTable::Program program,
      program::StoredProgram::Define(context, std::move(name),
                                     std::move(definition), snapshot));
  ABSL_RETURN_IF_ERROR(CheckInfoFits(*program));
  return program;
}

absl::StatusOr<const sessions::ProgramTable::Entry*> Require(
    sessions::ProgramTable::Find find, std::string_view name) {
  ABSL_RETURN_IF_ERROR(sessions::ValidateProgramName(name));
  const sessions::ProgramTable::Entry* entry = find(name);
  if (entry == nullptr) return program::ProgramNotFound(name);
  if (entry->lost()) return persistence::Lost("program", name);
  return entry;
}

void WriteProgram(const program::StoredProgram& program, uint64_t version,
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

absl::Status CheckInfoFits(const program::StoredProgram& program) {
  v1::ProgramInfo info;
  WriteProgram(program, /*version=*/0, info);
  const int64_t bytes = info.ByteSizeLong();
  if (bytes <= kMaxProgramInfoBytes) return absl::OkStatus();
  return WithPrefix(
      LimitExceeded("max_program_info_bytes", kMaxProgramInfoBytes, bytes),
      absl::StrCat("the description and the declarations of ",
                   Quote(program.name()), " are too long: "));
}

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::GetProgramInfoRequest& request,
                    v1::GetProgramInfoResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const Admission admission,
                        backend.Admit(caller, request.handle()));
  const sessions::Session& session = admission.handle().session();
  const auto link = [&](sessions::ProgramTable::Find find)
      -> absl::StatusOr<program::Linkage> {
    ABSL_ASSIGN_OR_RETURN(const sessions::ProgramTable::Entry* entry,
                          Require(find, request.name()));
    WriteProgram(*entry->program, entry->version, *response.mutable_program());
    return program::Linkage::Survey(entry->program, [&](std::string_view name) {
      const sessions::ProgramTable::Entry* callee = find(name);
      return callee ? callee->program : nullptr;
    });
  };
  ABSL_ASSIGN_OR_RETURN(program::Linkage linkage,
                        session.programs().WithFind(link));
  // A program that mixes writes as no request may is still described.
  program::LinkTables(
      [&](std::string_view table) { return session.ColumnsOf(table); }, linkage)
      .IgnoreError();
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

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::ListProgramsRequest& request,
                    v1::ListProgramsResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const Admission admission,
                        backend.Admit(caller, request.handle()));
  ABSL_ASSIGN_OR_RETURN(const sessions::PageRequest wanted,
                        ReadPageRequest(request));
  sessions::Page<sessions::ProgramTable::Entry> page =
      admission.handle().session().programs().List(wanted);
  int64_t bytes = 0;
  for (const sessions::ProgramTable::Entry& entry : page.items) {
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

}  // namespace tensord::rpc
