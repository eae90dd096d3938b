#include "server/sessions/patcher.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "core/kernels/copy/copy.h"

namespace tensord::sessions {
namespace {

// How long late readers may go on once the gate has closed, and so about the
// longest that they keep other readers waiting.
constexpr absl::Duration kGrace = absl::Milliseconds(75);

}  // namespace

absl::StatusOr<Transaction::Verdict> Patcher::Prepare(
    const Context& context, Transaction::Resume& resume) {
  using Verdict = Transaction::Verdict;
  // Each round applies some patches aside, or runs out of memory once.
  while (!targets_.empty() && !applying_) {
    bool aside = false;
    {
      Aftermath aftermath;
      const absl::MutexLock lock(session_.mutex_);
      ABSL_ASSIGN_OR_RETURN(const Verdict verdict, transaction_.Judge());
      if (verdict != Verdict::kCommit) return verdict;
      bool blocked = false;
      for (Target& target : targets_) {
        const Way way = WayOf(target);
        blocked |= way == Way::kAfterReaders;
        aside |= way == Way::kAside;
        if (way == Way::kAside) target.base = SlotOf(target)->tensor;
      }
      if (aside) {
        Leave(aftermath);
      } else if (blocked) {
        AwaitReaders(aftermath);
        transaction_.resume_ = std::move(resume);
        return Verdict::kWait;
      } else {
        for (Target& target : targets_) target.base = SlotOf(target)->tensor;
        SetGates(/*closed=*/true, aftermath);
        applying_ = true;
        ++session_.applying_;
      }
    }
    if (aside) ABSL_RETURN_IF_ERROR(ApplyAside(context));
  }
  for (Target& target : targets_) {
    target.base_count = target.base.count();
    ABSL_ASSIGN_OR_RETURN(
        const Tensor prepared,
        session_.slow_reads_->PrepareInPlace(
            context, target.patch, std::exchange(target.base, Tensor())));
    Give(target, prepared);
  }
  return Verdict::kCommit;
}

Patcher::Way Patcher::WayOf(const Target& target) const {
  session_.mutex_.AssertHeld();
  const SlotRef& slot = SlotOf(target);
  if (!target.may_overwrite || !target.patch.WantsSoleOwnership(slot->tensor)) {
    return Way::kAside;
  }
  if (session_.captures_ > 0) return Way::kAfterReaders;
  if (session_.slow_reads_->IsSoleOwner(slot->tensor)) return Way::kInPlace;
  // Whatever else holds the buffer may do so for good.
  if (slot->readers == 0 && slot->late_readers.empty()) return Way::kAside;
  const bool cheap =
      !short_of_memory_ &&
      slot->tensor.bytes() <= session_.options().max_copied_bytes;
  return cheap ? Way::kAside : Way::kAfterReaders;
}

void Patcher::AwaitReaders(Aftermath& aftermath) {
  session_.mutex_.AssertHeld();
  if (session_.captures_ > 0) {
    // The gates stay as they are, so that it keeps what it has waited for.
    return session_.at_gates_.push_back(&transaction_);
  }
  bool only_late_readers = true;
  for (const Target& target : targets_) {
    const SlotRef& slot = SlotOf(target);
    slot->patcher = &transaction_;
    only_late_readers &= slot->readers == 0 || WayOf(target) == Way::kInPlace;
  }
  SetGates(only_late_readers, aftermath);
  if (!only_late_readers) return;
  const absl::Time deadline = absl::Now() + kGrace;
  for (const Target& target : targets_) {
    for (Transaction* reader : SlotOf(target)->late_readers) {
      reader->PreemptAt(deadline);
    }
  }
}

void Patcher::SetGates(bool closed, Aftermath& aftermath) {
  session_.mutex_.AssertHeld();
  if (std::exchange(gates_closed_, closed) == closed) return;
  for (const Target& target : targets_) {
    SlotOf(target)->gated = closed;
    for (const int i : target.sharers) transaction_.writes_[i]->gated = closed;
  }
  if (!closed) session_.WakeThoseAtGates(aftermath);
}

void Patcher::Leave(Aftermath& aftermath) {
  session_.mutex_.AssertHeld();
  for (const Target& target : targets_) SlotOf(target)->patcher = nullptr;
  SetGates(/*closed=*/false, aftermath);
  if (std::exchange(applying_, false)) --session_.applying_;
}

void Patcher::Give(const Target& target, const Tensor& result) {
  transaction_.stored_[target.index] = result;
  for (const int i : target.sharers) transaction_.stored_[i] = result;
}

absl::Status Patcher::ApplyAside(const Context& context) {
  const bool was_short = short_of_memory_;
  for (Target& target : targets_) {
    if (target.base.buffer() == nullptr) continue;
    const Tensor base = std::exchange(target.base, Tensor());
    absl::StatusOr<Tensor> prepared =
        target.patch.Prepare(context, base, /*sole=*/false);
    if (absl::IsResourceExhausted(prepared.status()) && !was_short) {
      // It may still go in place, after its readers.
      short_of_memory_ = true;
      continue;
    }
    ABSL_RETURN_IF_ERROR(prepared.status());
    target.patch.Apply(context, *prepared, base.count());
    const bool shrank = prepared->count() < base.count();
    Give(target, shrank
                     ? kernels::Compact(context, *prepared).value_or(*prepared)
                     : *prepared);
  }
  std::erase_if(targets_, [&](const Target& target) {
    return transaction_.stored_[target.index].buffer() != nullptr;
  });
  return absl::OkStatus();
}

void Patcher::Apply(const Context& context) const {
  for (const Target& target : targets_) {
    target.patch.Apply(context, transaction_.stored_[target.index],
                       target.base_count);
  }
}

}  // namespace tensord::sessions
