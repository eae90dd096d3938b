#include "core/program/plan_cache.h"

#include <algorithm>
#include <utility>

namespace tensord::program {
namespace {

int64_t SizeOf(const Graph& graph) {
  // About what a step's closure, operands and message take.
  constexpr int64_t kBeyondAStep = 256;
  int64_t bytes = sizeof(CallPlan) + graph.values.size() * sizeof(Value);
  for (const Step& step : graph.steps) {
    bytes += sizeof(Step) + kBeyondAStep + step.inputs.size() * sizeof(int);
    if (step.op) bytes += step.op->results.size() * sizeof(TensorType);
  }
  return bytes;
}

}  // namespace

PlanCache::PlanCache(std::shared_ptr<Budget> budget)
    : budget_(std::move(budget)) {}

PlanCache::~PlanCache() { budget_->Refund(bytes_); }

std::shared_ptr<const CallPlan> PlanCache::Find(
    absl::Span<const ArgumentType> arguments) {
  const absl::MutexLock lock(mutex_);
  const auto entry = Locate(arguments);
  if (entry == entries_.end()) return nullptr;
  std::rotate(entry, entry + 1, entries_.end());
  return entries_.back().plan;
}

void PlanCache::Keep(std::vector<ArgumentType> arguments,
                     std::shared_ptr<const CallPlan> plan) {
  const int64_t bytes = SizeOf(plan->graph);
  const absl::MutexLock lock(mutex_);
  if (const auto stale = Locate(arguments); stale != entries_.end()) {
    Drop(stale);
  }
  if (bytes > kMaxBytes) return;
  while (entries_.size() == kMaxPlans || bytes_ + bytes > kMaxBytes) {
    Drop(entries_.begin());
  }
  if (!budget_->Charge(bytes).ok()) return;
  bytes_ += bytes;
  entries_.push_back({std::move(arguments), std::move(plan), bytes});
}

PlanCache::Entries::iterator PlanCache::Locate(
    absl::Span<const ArgumentType> arguments) {
  return std::ranges::find_if(entries_, [&](const Entry& entry) {
    return std::ranges::equal(entry.arguments, arguments);
  });
}

void PlanCache::Drop(Entries::iterator entry) {
  budget_->Refund(entry->bytes);
  bytes_ -= entry->bytes;
  entries_.erase(entry);
}

}  // namespace tensord::program
