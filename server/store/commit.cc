// A transaction from its snapshot on.

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "server/store/durable_commit.h"
#include "server/store/names.h"
#include "server/store/transaction.h"

namespace tensord {

absl::StatusOr<bool> Transaction::Commit(const Context& context,
                                         std::vector<Change> changes) {
  CHECK_EQ(changes.size(), intent_.stores.size());
  if (writes_.empty()) {
    FinishReading();
    return true;
  }
  ABSL_RETURN_IF_ERROR(CheckSizes(context.budget(), changes));
  FinishReading();
  if (durable_) return DurableCommit::Run(*this, context, std::move(changes));

  // Each round turns some patches into tensors, or runs out of memory once.
  bool patient = false;
  while (true) {
    ABSL_RETURN_IF_ERROR(context.CheckCancelled());
    std::vector<PendingCopy> copies;
    ABSL_ASSIGN_OR_RETURN(const Verdict verdict,
                          TryCommit(context, changes, patient, copies));
    if (copies.empty()) {
      // The locks go last. If the next writer found this one still holding a
      // buffer, its patch would have to copy.
      changes.clear();
      Unlock();
      return verdict != Verdict::kAgain;
    }

    for (const auto& [index, base] : copies) {
      const Patch& patch = std::get<Patch>(changes[index]);
      absl::StatusOr<Tensor> prepared = patch.Prepare(context, base);
      if (absl::IsResourceExhausted(prepared.status()) && !patient &&
          patch.WantsSoleOwnership(base)) {
        // With no room for a copy, waiting for readers is the only way left.
        patient = true;
        break;
      }
      ABSL_RETURN_IF_ERROR(prepared.status());
      patch.Apply(context.Uncancellable(), *prepared);
      changes[index] = *std::move(prepared);
    }
  }
}

void Transaction::Unlock() {
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  LeaveLines(aftermath);
  locks_reads_ = true;
}

void Transaction::WhenSettled(absl::AnyInvocable<void(absl::Status) &&> done) {
  absl::ReleasableMutexLock lock(session_.mutex_);
  if (saving_) {
    settled_ = std::move(done);
    return;
  }
  lock.Release();
  std::move(done)(outcome_);
}

void Transaction::Settle(const absl::Status& outcome) {
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  LeaveLines(aftermath);
  saving_ = false;
  outcome_ = outcome;
  if (!settled_) return;
  aftermath.Call([done = std::exchange(settled_, nullptr), outcome]() mutable {
    std::move(done)(outcome);
  });
}

// A broadcast view takes no memory, but whoever finds one under a shared name
// expects to be able to use it.
absl::Status Transaction::CheckSizes(const Budget& budget,
                                     absl::Span<const Change> changes) const {
  for (size_t i = 0; i < changes.size(); ++i) {
    const Tensor* tensor = std::get_if<Tensor>(&changes[i]);
    const std::string_view name = intent_.stores[i];
    if (tensor == nullptr || IsPrivate(name)) continue;
    if (const absl::Status fits = budget.CheckCouldHold(tensor->bytes());
        !fits.ok()) {
      return WithPrefix(fits, absl::StrCat("cannot store ", Quote(name), ", ",
                                           tensor->type(), ": "));
    }
  }
  return absl::OkStatus();
}

// Commits, unless it finds patches that have to go into a copy. It leaves
// those in `copies`, to be done without the mutex and with the gates open.
absl::StatusOr<Transaction::Verdict> Transaction::TryCommit(
    const Context& context, std::vector<Change>& changes, bool patient,
    std::vector<PendingCopy>& copies) {
  absl::InlinedVector<int, 2> patched;
  for (int i = 0; i < changes.size(); ++i) {
    if (std::holds_alternative<Patch>(changes[i])) patched.push_back(i);
  }
  const auto patch = [&](int i) -> Patch& {
    return std::get<Patch>(changes[i]);
  };

  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  absl::StatusOr<Verdict> verdict = Judge();
  const auto proceeds = [&] {
    return verdict.ok() && *verdict == Verdict::kCommit && copies.empty();
  };
  if (proceeds()) {
    for (const int i : patched) {
      // A patch that does not mind this second holder needs no gate.
      Tensor base = writes_[i]->tensor;
      if (!patch(i).WantsSoleOwnership(base)) {
        copies.push_back({i, std::move(base)});
      }
    }
    if (!copies.empty()) return verdict;
  }
  if (proceeds() && !patched.empty()) {
    AwaitReaders(patched, patient);
    verdict = Judge();
    if (proceeds()) {
      for (const int i : patched) {
        if (!writes_[i]->tensor.unique()) {
          copies.push_back({i, writes_[i]->tensor});
        }
      }
    }
  }

  // Applying cannot fail, so the commit is published first. The gates keep the
  // elements from being read before they are right.
  std::vector<std::pair<Patch, Tensor>> in_place;
  for (const int i : patched) {
    if (!proceeds()) break;
    absl::StatusOr<Tensor> prepared =
        patch(i).Prepare(context, writes_[i]->tensor);
    if (prepared.ok()) {
      in_place.emplace_back(std::move(patch(i)), *prepared);
      changes[i] = *std::move(prepared);
    } else {
      verdict = prepared.status();
    }
  }
  if (proceeds()) {
    if (absl::Status status = Publish(changes, aftermath); !status.ok()) {
      verdict = std::move(status);
    }
  }
  if (proceeds() && !in_place.empty()) {
    session_.mutex_.unlock();
    for (const auto& [edits, target] : in_place) {
      edits.Apply(context.Uncancellable(), target);
    }
    in_place.clear();
    session_.mutex_.lock();
  }
  OpenGates(patched, aftermath);
  return verdict;
}

// Whether committing now would be serialisable.
absl::StatusOr<Transaction::Verdict> Transaction::Judge() {
  session_.mutex_.AssertHeld();
  ABSL_RETURN_IF_ERROR(CheckAlive());
  if (FindEarlierCommit()) return Verdict::kAlreadyApplied;
  const bool observed =
      session_.listings_ != listings_at_snapshot_ ||
      std::ranges::any_of(writes_, [](auto& slot) { return slot->observed; });

  // Passing a check now is a look at the name, as far as its writer goes.
  const auto observe = [&](const SlotRef& slot) {
    if (!Writes(slot)) slot->observed = true;
  };
  std::ranges::for_each(conditions_, observe);
  ABSL_RETURN_IF_ERROR(CheckPreconditions());
  for (const Read& read : reads_) {
    if (!Constrains(read)) continue;
    if (read.slot->saving) return Verdict::kAgain;
    if (read.slot->version == read.version) {
      observe(read.slot);
    } else if (durable_ || observed || Writes(read.slot)) {
      // A name that is locked changes only if its handle releases it.
      return Verdict::kAgain;
    }
  }
  return Verdict::kCommit;
}

void Transaction::AwaitReaders(absl::Span<const int> patched, bool patient) {
  session_.mutex_.AssertHeld();
  session_.mutex_.Await(absl::Condition(
      +[](int* captures) { return *captures == 0; }, &session_.captures_));
  gating_ = true;
  ++session_.closed_gates_;
  double mebibytes = 0;
  for (const int i : patched) {
    writes_[i]->gated = true;
    mebibytes += static_cast<double>(writes_[i]->tensor.bytes()) / (1 << 20);
  }
  const auto done = [&] {
    return interrupted_ || std::ranges::all_of(patched, [&](int i) {
             return writes_[i]->readers == 0;
           });
  };
  session_.mutex_.AwaitWithTimeout(
      absl::Condition(&done),
      patient ? absl::InfiniteDuration()
              : session_.options().patience_per_mib * mebibytes);
}

void Transaction::OpenGates(absl::Span<const int> patched,
                            Aftermath& aftermath) {
  session_.mutex_.AssertHeld();
  if (!std::exchange(gating_, false)) return;
  --session_.closed_gates_;
  for (const int i : patched) writes_[i]->gated = false;
  for (Transaction* waiting : session_.at_gates_) waiting->Wake(aftermath);
  session_.at_gates_.clear();
}

absl::Status Transaction::Publish(std::vector<Change>& changes,
                                  Aftermath& aftermath) {
  ABSL_RETURN_IF_ERROR(CountNewNames().status());
  ABSL_RETURN_IF_ERROR(ChargeBookkeeping().status());
  Number(changes);
  Install(changes, aftermath);
  return absl::OkStatus();
}

// Returns how many more shared names there will be, if that is allowed.
absl::StatusOr<int64_t> Transaction::CountNewNames() const {
  session_.mutex_.AssertHeld();
  int64_t shared = 0;
  int64_t own = 0;
  for (size_t i = 0; i < writes_.size(); ++i) {
    (IsPrivate(writes_[i].name()) ? own : shared) +=
        (i < intent_.stores.size() ? 1 : 0) -
        (writes_[i]->version != 0 ? 1 : 0);
  }
  const int64_t count = std::max(
      shared > 0
          ? session_.shared_.tensor_count() + session_.saving_names_ + shared
          : 0,
      own > 0 ? handle_.private_.tensor_count() + own : 0);
  const int64_t limit = session_.options().max_tensors;
  if (count <= limit) return shared;
  return WithPrefix(LimitExceeded("session_max_tensors", limit, count),
                    "too many tensors: ");
}

// Returns what it charged.
absl::StatusOr<int64_t> Transaction::ChargeBookkeeping() {
  const std::string_view id = intent_.request_id;
  int64_t cost = id.empty() ? 0 : RequestLog::CostOf(id);
  for (size_t i = 0; i < intent_.stores.size(); ++i) {
    const std::string& name = writes_[i].name();
    // A "$" name can be released while the commit is being saved.
    if (writes_[i]->version == 0 || (durable_ && IsPrivate(name))) {
      cost += NameTable::CostOf(name);
    }
  }
  if (cost > 0) {
    ABSL_RETURN_IF_ERROR(session_.options().bookkeeping->Charge(cost));
  }
  return cost;
}

uint64_t Transaction::Number(absl::Span<const Change> changes) {
  session_.mutex_.AssertHeld();
  for (const Change& change : changes) {
    stored_types_.push_back(std::get<Tensor>(change).type());
  }
  return receipt_.version = ++session_.last_number_;
}

void Transaction::Install(std::vector<Change>& changes, Aftermath& aftermath) {
  session_.mutex_.AssertHeld();
  const uint64_t version = receipt_.version;
  session_.version_ = std::max(session_.version_, version);
  for (size_t i = 0; i < writes_.size(); ++i) {
    if (i < changes.size()) {
      writes_[i].Put(std::get<Tensor>(std::move(changes[i])), version,
                     aftermath);
      Handle::NotifyWaits(writes_[i], aftermath);
    } else {
      writes_[i].Erase(aftermath);
    }
  }
  if (intent_.request_id.empty()) return;
  session_.requests_.Add(
      writes_shared_names_ ? RequestLog::kSession : handle_.number_,
      intent_.request_id, version, session_.options().clock());
}

}  // namespace tensord
