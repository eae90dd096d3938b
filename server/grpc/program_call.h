// A CallProgram request, as the Execute request that it stands for.

#ifndef TENSORD_SERVER_GRPC_PROGRAM_CALL_H_
#define TENSORD_SERVER_GRPC_PROGRAM_CALL_H_

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "server/sessions/program_table.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

class ProgramCall {
 public:
  // Moves `call` into `request`, which must outlive this.
  ProgramCall(v1::CallProgramRequest& call, v1::ExecuteRequest& request);

  // Fills in what depends on the program's declarations: the results, and the
  // dtypes that arguments leave out. Call it again if the program is replaced.
  absl::Status Bind(sessions::ProgramTable::Find find);

 private:
  v1::Program& program_;
  v1::Step& step_;
  absl::InlinedVector<int, 4> untyped_;  // Among the step's inputs.
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_PROGRAM_CALL_H_
