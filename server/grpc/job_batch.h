// Runs the requests of one batch, on the worker of the first.

#ifndef TENSORD_SERVER_GRPC_JOB_BATCH_H_
#define TENSORD_SERVER_GRPC_JOB_BATCH_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "server/grpc/job.h"
#include "server/scheduler/batcher.h"

namespace tensord::rpc {

// Each job takes its own snapshot and makes its own plan, as it would alone.
// Only the work that the plans share is done together. A job that has to wait,
// or has much left to do afterwards, goes its own way and holds up no other.
class JobBatch {
 public:
  // `leader` may have its plan already.
  static void Run(Job& leader, scheduler::Batcher::Batch batch);

 private:
  JobBatch(const Backend& backend, scheduler::Batcher::Batch batch)
      : backend_(backend), batch_(std::move(batch)) {}

  void Gather(Job& leader);
  bool HasRoom() const;
  void Add(Job& job);
  void Share();
  void Disperse();

  const Backend& backend_;
  std::optional<scheduler::Batcher::Batch> batch_;
  std::vector<Job*> jobs_;  // Each has a plan with work to share.
  int64_t bytes_ = 0;       // That they will need.
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_JOB_BATCH_H_
