#include "server/grpc/job_batch.h"

#include "absl/time/clock.h"

namespace tensord::rpc {
namespace {

// What a job may have left for the others to wait until it is done: about a
// tenth of a millisecond.
constexpr int64_t kMostCostLeft = 1 << 21;
constexpr int64_t kMostResultBytes = 1 << 20;

// After a batch has held up a writer, the next waits for that one to send the
// writes that it has fallen behind with: so long for each, and for all.
constexpr absl::Duration kPause = absl::Milliseconds(2);
constexpr absl::Duration kPatience = absl::Milliseconds(8);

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
  const bool beside_writers =
      batch_->HasFollowers() &&
      leader.transaction_->GiveWayToPatches(kPause, kPatience);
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

// A batch must not run anyone out of memory, nor wait for memory where a call
// alone would not have to. The next call is taken to be like the last.
bool JobBatch::HasRoom() const {
  if (jobs_.empty()) return true;
  const Job& last = *jobs_.back();
  return backend_.queue.MayHoldAtOnce(
      last.context_->budget(),
      SaturatingAdd(bytes_, last.shared_work_->EstimateBytes()));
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
  bytes_ = SaturatingAdd(bytes_, job.shared_work_->EstimateBytes());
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
