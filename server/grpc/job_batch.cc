#include "server/grpc/job_batch.h"

#include "absl/time/clock.h"

namespace tensord::rpc {
namespace {

// What a job may have left for the others to wait until it is done: about a
// tenth of a millisecond.
constexpr int64_t kMostCostLeft = 1 << 21;
constexpr int64_t kMostResultBytes = 1 << 20;

// A batch's inputs take only a small part of the free memory, so that it runs
// nobody out of room.
constexpr int64_t kRoomPerInputByte = 8;

// How long a batch waits for the writers that the one before has held up.
constexpr absl::Duration kPatience = absl::Milliseconds(2);

bool IsNearlyDone(const program::Plan& plan) {
  return plan.cost() <= kMostCostLeft &&
         plan.result_bytes() <= kMostResultBytes;
}

}  // namespace

void JobBatch::Run(Job& leader, scheduler::Batcher::Batch batch) {
  JobBatch run(leader.backend_, std::move(batch));
  run.Gather(leader);
  if (run.jobs_.empty()) return;
  run.Share();
  run.Disperse();
}

void JobBatch::Gather(Job& leader) {
  const bool beside_writers = leader.transaction_->GiveWayToPatches(kPatience);
  // Among many long tasks, one more would get few turns.
  if (beside_writers || backend_.queue.long_tasks() > backend_.pool.threads()) {
    batch_->KeepBrief();
  }
  Add(leader);
  while (HasRoom()) {
    scheduler::Batcher::Call* const call = batch_->Take();
    if (call == nullptr) break;
    Add(static_cast<Job&>(*call));
  }
  batch_->Close();
}

bool JobBatch::HasRoom() const {
  return jobs_.empty() || jobs_[0]->context_->budget().ShortOf(
                              kRoomPerInputByte * input_bytes_) == nullptr;
}

void JobBatch::Add(Job& job) {
  if (!job.remainder_) {
    job.LeaveQueue();
    job.had_company_ = !jobs_.empty();
    if (!job.Prepare()) return;
  }
  // Its tensors or programs may have changed since it joined the line.
  if (!job.shared_work_) return job.ComputeElsewhere();
  jobs_.push_back(&job);
  input_bytes_ += job.shared_work_->input_bytes();
}

void JobBatch::Share() {
  std::vector<const Cancellation*> cancellations;
  std::vector<program::SharedWork*> works;
  for (Job* job : jobs_) {
    cancellations.push_back(&job->cancellation_);
    works.push_back(&*job->shared_work_);
  }
  const Cancellation all(std::move(cancellations));
  const absl::Time start = absl::Now();
  const int shared =
      program::SharedWork::Run(jobs_[0]->context_->StoppedBy(&all), works);
  const absl::Duration spent = absl::Now() - start;
  for (Job* job : jobs_) {
    job->compute_time_ += spent;
    job->had_company_ = jobs_.size() > 1;
  }
  if (shared > 0) backend_.metrics.CountBatch(shared);
}

void JobBatch::Disperse() {
  if (jobs_.size() == 1 && !IsNearlyDone(*jobs_[0]->remainder_->plan)) {
    batch_.reset();
    return jobs_[0]->GoOn(jobs_[0]->Compute());
  }
  // All let go of their snapshots before any reply is sent, since a writer may
  // be waiting for them.
  std::vector<std::pair<Job*, absl::StatusOr<Job::Next>>> computed;
  for (Job* job : jobs_) {
    if (IsNearlyDone(*job->remainder_->plan)) {
      computed.emplace_back(job, job->Compute());
    } else {
      job->ComputeElsewhere();
    }
  }
  batch_.reset();
  for (auto& [job, next] : computed) job->GoOn(std::move(next));
}

}  // namespace tensord::rpc
