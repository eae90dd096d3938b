#include "server/scheduler/batcher.h"

#include <algorithm>

namespace tensord::scheduler {
namespace {

// What a core gets through in about a millisecond of a matrix product. Less
// than this in one step does not keep a further thread busy.
constexpr int64_t kCostOfAMillisecond = 48'000'000;

// A batch ends within a long task's grace. A brief one that was any shorter
// would spend most of its time on the common work.
constexpr int64_t kMilliseconds = 40;
constexpr int64_t kBriefMilliseconds = 18;

// However long the common work takes, a batch may add this many times as much,
// and a brief one as much again. Otherwise the largest tensors, which gain the
// most, would never be shared.
constexpr int64_t kTimesCommonCost = 4;

// Far more than any tensor in memory gives, and too little to overflow.
constexpr int64_t kMostCost = int64_t{1} << 52;

}  // namespace

int Batcher::ThreadsFor(const Request& first) const {
  return static_cast<int>(std::clamp<int64_t>(
      first.largest_step / kCostOfAMillisecond, 1, threads_));
}

int64_t Batcher::Allowance(const Request& first, bool brief) const {
  const int64_t milliseconds = brief ? kBriefMilliseconds : kMilliseconds;
  return std::max(ThreadsFor(first) * milliseconds * kCostOfAMillisecond,
                  first.common_cost * (brief ? 1 : kTimesCommonCost));
}

bool Batcher::Admits(const Request& request) const {
  return request.common_cost <= kMostCost &&
         request.own_cost <= Allowance(request, /*brief=*/false) / 2;
}

void Batcher::Submit(const Request& request, Call& call) {
  const Key key = {request.owner, request.kind};
  const absl::MutexLock lock(mutex_);
  lines_[key].waiting.emplace_back(request, &call);
  Advance(key);
}

std::optional<Batcher::Batch> Batcher::TryLead(const Request& request) {
  const absl::MutexLock lock(mutex_);
  Line& line = lines_[{request.owner, request.kind}];
  // If a batch may start then nobody is in line, or one would have.
  if (!MayStart(line)) return std::nullopt;
  line.gathering = true;
  return Batch(*this, request);
}

void Batcher::Advance(const Key& key) {
  Line& line = lines_.at(key);
  if (!MayStart(line)) return;
  if (line.waiting.empty()) {
    if (line.busy_threads == 0) lines_.erase(key);
    return;
  }
  const auto [request, leader] = line.waiting.front();
  line.waiting.pop_front();
  line.gathering = true;
  leader->ticket().Submit(
      [this, request, leader] { leader->Lead(Batch(*this, request)); });
}

Batcher::Batch::Batch(Batch&& other) noexcept
    : batcher_(std::exchange(other.batcher_, nullptr)),
      first_(other.first_),
      own_costs_(other.own_costs_),
      calls_(other.calls_),
      brief_(other.brief_),
      threads_(other.threads_) {}

Batcher::Batch::~Batch() {
  if (batcher_ == nullptr) return;
  const absl::MutexLock lock(batcher_->mutex_);
  Line& line = batcher_->lines_.at(key());
  if (threads_ == 0) line.gathering = false;
  line.busy_threads -= threads_;
  batcher_->Advance(key());
}

bool Batcher::Batch::HasFollowers() const {
  const absl::MutexLock lock(batcher_->mutex_);
  return !batcher_->lines_.at(key()).waiting.empty();
}

Batcher::Call* Batcher::Batch::Take() {
  const absl::MutexLock lock(batcher_->mutex_);
  Line& line = batcher_->lines_.at(key());
  if (line.waiting.empty() || calls_ == kMaxCalls) return nullptr;
  const auto [request, call] = line.waiting.front();
  if (own_costs_ + request.own_cost > batcher_->Allowance(first_, brief_)) {
    return nullptr;
  }
  line.waiting.pop_front();
  own_costs_ += request.own_cost;
  ++calls_;
  return call;
}

void Batcher::Batch::Close() {
  threads_ = batcher_->ThreadsFor(first_);
  const absl::MutexLock lock(batcher_->mutex_);
  Line& line = batcher_->lines_.at(key());
  line.gathering = false;
  line.busy_threads += threads_;
  batcher_->Advance(key());
}

}  // namespace tensord::scheduler
