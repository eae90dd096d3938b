// Builds the reply to an ExecuteRequest, and keeps it within the limits.

#ifndef TENSORD_SERVER_GRPC_EXECUTE_REPLY_H_
#define TENSORD_SERVER_GRPC_EXECUTE_REPLY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "core/language/draft.h"
#include "core/program/plan.h"
#include "server/grpc/chunker.h"
#include "server/grpc/job.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

class ExecuteReply {
 public:
  // Those of the results, in order.
  using Names = google::protobuf::RepeatedPtrField<std::string>;

  // With `streamed`, large results go there, in order, and not in `response`.
  // All of the arguments must outlive it.
  ExecuteReply(const Job& job, const v1::ExecuteRequest& request,
               v1::ExecuteResponse& response, std::vector<Chunker>* streamed)
      : job_(job),
        request_(request),
        response_(response),
        streamed_(streamed) {}

  void Discard();

  // Spares the work of a program whose results are known to be too large.
  absl::Status CheckResultsFit(const program::Plan& plan, int count) const;

  // These come before the commit, and leave room for what it decides.
  void AddDefined(const program::StoredProgram& program);
  void AddReads(const sessions::Transaction& transaction,
                absl::Span<const sessions::ProgramVersion> called);
  void AddResultTypes(const program::Plan& plan, const Names& names);
  absl::Status AddResults(std::vector<Tensor> fetched, const Names& names);
  void AddKernels(std::vector<std::string> lines);
  // `draft` is null unless the program is text.
  void AddWarnings(std::vector<program::Warning> warnings,
                   const language::Draft* draft);
  void AddStored(absl::Span<const std::string_view> names,
                 absl::Span<const kernels::Change> changes);
  // Fails if the reply cannot be sent, and else counts its memory.
  absl::Status Reserve();

  void SetCommit(absl::Span<const std::string_view> stored,
                 const sessions::Receipt& receipt);
  void SetTimes(absl::Duration computing, absl::Duration in_all);
  // What to keep with the request's id.
  std::string Pack() const;

  // Answers as the earlier request with this id was answered. If that reply is
  // not kept, it says so, if the request `has_results`.
  absl::Status Replay(const sessions::Receipt& receipt, bool has_results);

 private:
  bool MustInline() const;
  // What a result adds to the reply. The type of strings gives a lower bound,
  // and they are measured only if that is within `room`.
  int64_t WireSize(const TensorType& type) const;
  int64_t WireSize(const Tensor& tensor, int64_t room) const;
  absl::Status Inline(const Tensor& tensor, v1::Tensor& message);
  absl::Status Stream(Tensor tensor, v1::Result& result);

  const Job& job_;
  const v1::ExecuteRequest& request_;
  v1::ExecuteResponse& response_;
  std::vector<Chunker>* const streamed_;
  CallGate::Pass memory_;
  // The most that the results in the reply take, what their lists of strings
  // take beyond that until they are serialised, and a chunk of the others.
  int64_t inlined_bytes_ = 0;
  int64_t list_bytes_ = 0;
  int64_t chunk_bytes_ = 0;
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_EXECUTE_REPLY_H_
