// What the calls on stored programs do. Their reactors are in
// execute_reactors.cc.

#ifndef TENSORD_SERVER_RPC_PROGRAMS_H_
#define TENSORD_SERVER_RPC_PROGRAMS_H_

#include "absl/status/status.h"
#include "server/rpc/backend.h"
#include "server/rpc/job.h"
#include "server/store/program_table.h"
#include "tensord/v1/service.pb.h"

namespace tensord {

// Enforces max_program_info_bytes, which keeps listings within one reply.
absl::Status CheckInfoFits(const StoredProgram& program);

// See catalogue.h.
inline bool MayBlock(const v1::DeleteProgramRequest&) { return true; }

absl::Status Answer(const Backend& backend, const Caller& caller,
                    const v1::GetProgramInfoRequest& request,
                    v1::GetProgramInfoResponse& response);
absl::Status Answer(const Backend& backend, const Caller& caller,
                    const v1::ListProgramsRequest& request,
                    v1::ListProgramsResponse& response);
absl::Status Answer(const Backend& backend, const Caller& caller,
                    const v1::DeleteProgramRequest& request,
                    v1::DeleteProgramResponse& response);

// Runs a DefineProgram request, whose message takes `bytes`, on `job`. The
// arguments must outlive the call of `done`.
void Define(Job& job, const v1::DefineProgramRequest& request, int64_t bytes,
            v1::DefineProgramResponse& response, Job::Done done);

// Moves a CallProgram request into the Execute request that it stands for.
// Returns the program that this was written for, which is the one that has to
// run.
absl::StatusOr<ProgramTable::Program> Translate(const Backend& backend,
                                                const Caller& caller,
                                                v1::CallProgramRequest& call,
                                                v1::ExecuteRequest& request);

}  // namespace tensord

#endif  // TENSORD_SERVER_RPC_PROGRAMS_H_
