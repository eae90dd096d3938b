// One ExecuteRequest: snapshot, check, run, reply, commit.

#ifndef TENSORD_SERVER_GRPC_EXECUTION_H_
#define TENSORD_SERVER_GRPC_EXECUTION_H_

#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/time/time.h"
#include "core/program/plan.h"
#include "server/grpc/chunker.h"
#include "server/grpc/execute_reply.h"
#include "server/grpc/job.h"
#include "server/grpc/program_call.h"
#include "server/grpc/request_text.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

// The reply is built and measured before the commit, so that a caller is never
// left with a program that took effect and an answer that cannot be sent.
class Execution {
 public:
  using Done = absl::AnyInvocable<void(absl::Status) &&>;

  // With `streamed`, large results go there, in order, and not in `response`.
  // All of the arguments must outlive the execution.
  Execution(Job& job, const v1::ExecuteRequest& request,
            v1::ExecuteResponse& response,
            std::vector<Chunker>* streamed = nullptr)
      : job_(job),
        request_(request),
        reply_(job, request, response, streamed) {}

  // `bytes` is the size of the request's message. `done` runs last, on any
  // thread, and may destroy the execution.
  void Start(int64_t bytes, Done done);

  // Makes `call` fit the request to the program that will run, each time that
  // the request is linked.
  void set_call(ProgramCall* call) { call_ = call; }

 private:
  struct Trial;

  absl::StatusOr<sessions::Intent> Intend();
  absl::Status Link();

  absl::StatusOr<Remainder> Check(const Attempt& attempt);
  absl::StatusOr<program::Plan> MakePlan(Trial& trial);
  absl::StatusOr<std::vector<sessions::ProgramTable::Program>> DefinePrograms(
      const program::Snapshot& snapshot, language::Reserve reserve);
  void NameResults(Trial& trial, const program::Plan& plan) const;

  absl::Status Stage(Trial& trial, absl::StatusOr<program::Outcome> outcome);
  void Conclude(absl::StatusOr<sessions::Receipt> receipt);

  Job& job_;
  const v1::ExecuteRequest& request_;
  ExecuteReply reply_;
  Done done_;
  ProgramCall* call_ = nullptr;
  RequestText text_{job_, request_};
  program::Linkage linkage_;
  // As they were reached.
  absl::InlinedVector<sessions::ProgramVersion, 2> called_;
  const absl::Time arrival_ = absl::Now();
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_EXECUTION_H_
