// Making stored programs from their definitions, and describing them.

#ifndef TENSORD_SERVER_GRPC_PROGRAMS_H_
#define TENSORD_SERVER_GRPC_PROGRAMS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "core/program/plan.h"
#include "server/grpc/backend.h"
#include "server/sessions/program_table.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

// `snapshot` has the "$" names that the program takes as constants.
absl::StatusOr<sessions::ProgramTable::Program> Define(
    const Context& context, std::string name, v1::Definition definition,
    const program::Snapshot& snapshot);

// Enforces max_program_info_bytes, which keeps listings within one reply.
absl::Status CheckInfoFits(const program::StoredProgram& program);

// Fails with PROGRAM_NOT_FOUND, or DATA_LOSS if it was lost on disk.
absl::StatusOr<const sessions::ProgramTable::Entry*> Require(
    sessions::ProgramTable::Find find, std::string_view name);

void WriteProgram(const program::StoredProgram& program, uint64_t version,
                  v1::ProgramInfo& info);

absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::GetProgramInfoRequest& request,
                    v1::GetProgramInfoResponse& response);
absl::Status Answer(const Backend& backend, const auth::Caller& caller,
                    const v1::ListProgramsRequest& request,
                    v1::ListProgramsResponse& response);

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_PROGRAMS_H_
