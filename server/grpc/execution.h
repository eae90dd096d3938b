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
#include "server/grpc/job.h"
#include "server/grpc/program_call.h"
#include "server/grpc/request_text.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

// Whether `plan`, which fetches and stores so many values, is too small to be
// worth a worker.
bool IsTiny(const program::Plan& plan, int fetches, int stores);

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
        response_(response),
        streamed_(streamed) {}

  // `bytes` is the size of the request's message. `done` runs last, on any
  // thread, and may destroy the execution.
  void Start(int64_t bytes, Done done);

  // Makes `call` fit the request to the program that will run, each time that
  // the request is linked.
  void set_call(ProgramCall* call) { call_ = call; }

 private:
  using Names = google::protobuf::RepeatedPtrField<std::string>;

  absl::StatusOr<sessions::Intent> Intend();
  absl::Status Link();
  absl::StatusOr<bool> Try(const Attempt& attempt);
  void Conclude(absl::StatusOr<sessions::Receipt> receipt);
  void DescribeCommit(const sessions::Receipt& receipt);
  // Answers as the earlier request with this id was answered.
  absl::Status Replay(const sessions::Receipt& receipt);

  absl::StatusOr<std::vector<sessions::ProgramTable::Program>> DefinePrograms(
      const program::Snapshot& snapshot, language::Reserve reserve);
  void Discard();
  void DescribeReads(const sessions::Transaction& transaction);
  void DescribeResults(const program::Plan& plan, const Names& names);
  absl::Status CheckResultsFit(const program::Plan& plan, int count) const;
  absl::Status AddResults(std::vector<Tensor> fetched, const Names& names);
  absl::Status ReserveReply();
  bool MustInline() const;
  int64_t WireSize(const TensorType& type) const;

  Job& job_;
  const v1::ExecuteRequest& request_;
  v1::ExecuteResponse& response_;
  std::vector<Chunker>* const streamed_;
  Done done_;
  ProgramCall* call_ = nullptr;
  RequestText text_{job_, request_};
  program::Linkage linkage_;
  absl::InlinedVector<sessions::ProgramVersion, 2>
      called_;  // As they were reached.
  CallGate::Pass reply_memory_;
  // The most that the results in the reply take, and a chunk of the others.
  int64_t inlined_bytes_ = 0;
  int64_t chunk_bytes_ = 0;

  const absl::Time arrival_ = absl::Now();
  absl::Duration compute_time_;
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_EXECUTION_H_
