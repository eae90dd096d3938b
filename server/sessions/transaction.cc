// A transaction up to its snapshot. commit.cc has the rest.

#include "server/sessions/transaction.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/time/clock.h"
#include "core/program/linkage.h"
#include "server/sessions/durable_commit.h"
#include "server/sessions/names.h"
#include "server/sessions/patcher.h"

namespace tensord::sessions {
namespace {

// For so long after a patch was held up, another is likely to come.
constexpr absl::Duration kRecently = absl::Milliseconds(25);

absl::Status VersionConflict(const Precondition& wanted, uint64_t actual) {
  const auto state = [](uint64_t version) {
    return version == 0 ? "absent" : absl::StrCat("at version ", version);
  };
  absl::Status status =
      Error(Reason::kVersionConflict, Quote(wanted.name), " must be ",
            state(wanted.version), ", but is ", state(actual));
  status = WithDetail(std::move(status), "name", wanted.name);
  return WithDetail(std::move(status), "version", absl::StrCat(actual));
}

absl::Status ValidateProgramChanges(const Intent& intent,
                                    const Handle& handle) {
  absl::flat_hash_set<std::string_view> changed;
  for (const auto* names : {&intent.defines, &intent.program_deletes}) {
    for (const std::string_view name : *names) {
      ABSL_RETURN_IF_ERROR(ValidateProgramName(name));
      if (handle.read_only()) {
        return Error(Reason::kReadOnly,
                     "a read-only handle cannot change the program ",
                     Quote(name));
      }
      if (!changed.insert(name).second) {
        return Error(Reason::kDuplicateName, "the program ", Quote(name),
                     " is defined or deleted more than once");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool ChangesPrograms(const Intent& intent) {
  return !intent.defines.empty() || !intent.program_deletes.empty() ||
         intent.replaces_all;
}

bool WritesSharedNames(const Intent& intent) {
  return ChangesPrograms(intent) ||
         !std::ranges::all_of(intent.stores, IsPrivate) ||
         !std::ranges::all_of(intent.deletes, IsPrivate);
}

absl::Status Validate(const Intent& intent, const Handle& handle) {
  for (const Precondition& precondition : intent.preconditions) {
    ABSL_RETURN_IF_ERROR(ValidateTensorName(precondition.name));
  }
  for (const std::string_view name : intent.reads) {
    ABSL_RETURN_IF_ERROR(ValidateTensorName(name));
  }
  if (!intent.request_id.empty()) {
    ABSL_RETURN_IF_ERROR(
        persistence::ValidateName("the request id", intent.request_id));
  }
  absl::flat_hash_set<std::string_view> written;
  for (const auto* names : {&intent.stores, &intent.deletes}) {
    for (const std::string_view name : *names) {
      ABSL_RETURN_IF_ERROR(ValidateTensorName(name));
      if (handle.read_only() && !IsPrivate(name)) {
        return Error(Reason::kReadOnly, "cannot write ", Quote(name),
                     ": a read-only handle writes only its own '$' names");
      }
      if (!written.insert(name).second) {
        return Error(Reason::kDuplicateName, Quote(name),
                     " is stored or deleted more than once");
      }
    }
  }
  return ValidateProgramChanges(intent, handle);
}

Transaction::Transaction(Handle& handle, Intent intent,
                         Cancellation* cancellation)
    : handle_(handle),
      session_(handle.session()),
      intent_(std::move(intent)),
      cancellation_(cancellation),
      writes_shared_names_(WritesSharedNames(intent_)),
      durable_(writes_shared_names_ && session_.durable()) {}

Transaction::~Transaction() {
  snapshot_.clear();
  if (durable_) {
    const absl::MutexLock lock(
        session_.mutex_,
        absl::Condition(+[](bool* saving) { return !*saving; }, &saving_));
  }
  Unstage();
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  StopReading(aftermath);
  LeaveLines(aftermath);
  std::erase(session_.at_gates_, this);
  for (const Read& read : reads_) read.slot.Release();
  for (const SlotRef& slot : writes_) slot.Release();
  for (const SlotRef& slot : conditions_) slot.Release();
  for (const SlotRef& slot : keys_) slot.Release();
}

absl::StatusOr<Transaction::Start> Transaction::Begin(Resume resume) {
  FinishReading();
  const absl::MutexLock lock(session_.mutex_);
  ABSL_RETURN_IF_ERROR(CheckAlive());
  if (FindEarlierCommit()) return Start::kAlreadyApplied;

  if (!std::exchange(referenced_, true)) Reference();
  JoinLines();
  if (claims_not_granted_ > 0) {
    resume_ = std::move(resume);
    return Start::kWaiting;
  }
  if (std::ranges::any_of(reads_,
                          [](auto& read) { return read.slot->gated; })) {
    if (resume) session_.at_gates_.push_back(this);
    resume_ = std::move(resume);
    return Start::kWaiting;
  }
  if (!CallsAreCurrent() || !TablesAreCurrent()) return Start::kOutdated;

  for (const SlotRef& slot : conditions_) slot->observed = true;
  ABSL_RETURN_IF_ERROR(CheckPreconditions());
  ABSL_RETURN_IF_ERROR(CheckDeletes());
  for (const Read& read : reads_) {
    if (read.slot->version != 0 && read.slot->tensor.buffer() == nullptr) {
      return persistence::Lost("tensor", read.slot.name());
    }
  }
  StartReading();
  for (const SlotRef& slot : writes_) slot->observed = false;
  listings_at_snapshot_ = session_.listings_;
  return Start::kReady;
}

void Transaction::Reference() {
  session_.mutex_.AssertHeld();
  const auto reference = [&](std::string_view name) {
    return handle_.TableOf(name).Reference(name);
  };
  for (const auto name : intent_.reads) reads_.push_back({reference(name)});
  for (const auto name : intent_.stores) writes_.push_back(reference(name));
  for (const auto name : intent_.deletes) writes_.push_back(reference(name));
  for (const Precondition& precondition : intent_.preconditions) {
    conditions_.push_back(reference(precondition.name));
  }
  if (!intent_.replaces_all) {
    absl::flat_hash_set<std::string_view> tables;
    for (const SlotRef& slot : writes_) {
      const std::string_view table = TableOfName(slot.name());
      if (table.empty() || !tables.insert(table).second) continue;
      keys_.push_back(reference(ColumnName(table, kKeyColumn)));
    }
    return;
  }
  // The slots include the names that earlier writers are about to create.
  const absl::flat_hash_set<std::string_view> stored(intent_.stores.begin(),
                                                     intent_.stores.end());
  for (const auto& [name, slot] : session_.shared_.slots()) {
    if (name.empty() || stored.contains(name)) continue;
    writes_.push_back(reference(name));
  }
}

bool Transaction::GiveWayToPatches(absl::Duration pause,
                                   absl::Duration patience) {
  const absl::MutexLock lock(session_.mutex_);
  const absl::Time start = absl::Now();
  const auto contended = std::ranges::find_if(reads_, [&](const Read& read) {
    return read.slot->held_up_patch_at > start - kRecently;
  });
  if (contended == reads_.end()) return false;
  // With a snapshot it would be waiting for those that wait for it.
  if (reading_) return true;

  const SlotRef& slot = contended->slot;
  uint64_t version = 0;
  const auto is_free = [&] { return slot->claims.empty(); };
  const auto is_written = [&] {
    return !is_free() || slot->version != version;
  };
  const absl::Time end = start + patience;
  do {
    session_.mutex_.AwaitWithDeadline(absl::Condition(&is_free), end);
    version = slot->version;
  } while (absl::Now() < end && session_.mutex_.AwaitWithDeadline(
                                    absl::Condition(&is_written),
                                    std::min(absl::Now() + pause, end)));
  return true;
}

absl::flat_hash_map<std::string_view, Tensor> Transaction::TakeSnapshot() {
  return std::exchange(snapshot_, {});
}

void Transaction::StartReading() {
  reading_ = true;
  for (size_t i = 0; i < reads_.size(); ++i) {
    Read& read = reads_[i];
    read.late = read.slot->patcher != nullptr && !was_preempted_;
    if (read.late) {
      read.slot->late_readers.push_back(this);
    } else {
      ++read.slot->readers;
    }
    read.slot->observed = true;
    read.version = read.slot->version;
    if (read.version == 0) continue;
    read.type = read.slot->tensor.type();
    snapshot_.emplace(intent_.reads[i], read.slot->tensor);
  }
}

bool Transaction::FinishReading() {
  if (!reading_) return false;
  snapshot_.clear();
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  const bool preempted = preempted_;
  StopReading(aftermath);
  return preempted;
}

void Transaction::StopReading(Aftermath& aftermath) {
  if (!std::exchange(reading_, false)) return;
  if (std::exchange(preempted_, false)) {
    was_preempted_ = true;
    cancellation_->PreemptAt(absl::InfiniteFuture());
  }
  for (const auto& [slot, version, type, late] : reads_) {
    if (late) std::erase(slot->late_readers, this);
    const bool last = late ? slot->readers == 0 && slot->late_readers.empty()
                           : --slot->readers == 0;
    if (!last || slot->patcher == nullptr) continue;
    slot->held_up_patch_at = absl::Now();
    slot->patcher->Wake(aftermath);
  }
}

void Transaction::PreemptAt(absl::Time time) {
  if (cancellation_ == nullptr || std::exchange(preempted_, true)) return;
  cancellation_->PreemptAt(time);
}

void Transaction::Interrupt() {
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  interrupted_ = true;
  Wake(aftermath);
}

void Transaction::Wake(Aftermath& aftermath) {
  if (resume_) aftermath.Call(std::exchange(resume_, nullptr));
}

void Transaction::JoinLines() {
  if (std::exchange(in_line_, true)) return;
  const auto join = [&](const SlotRef& slot, bool exclusive) {
    std::vector<Claim>& line = slot->claims;
    if (!line.empty() && line.back().transaction == this) return;
    const bool granted = line.empty() || (!exclusive && line.back().granted &&
                                          !line.back().exclusive);
    line.push_back({this, exclusive, granted});
    if (!granted) ++claims_not_granted_;
  };
  for (const SlotRef& slot : writes_) join(slot, /*exclusive=*/true);
  for (const SlotRef& slot : keys_) join(slot, /*exclusive=*/false);
  if (durable_) {
    for (const SlotRef& slot : conditions_) join(slot, /*exclusive=*/false);
  }
  if (!writes_shared_names_ && !intent_.locks_reads) return;
  // Behind a replacement, a writer may not create a name that it would miss.
  const auto replaces = [](const Claim& claim) {
    return claim.transaction->intent_.replaces_all;
  };
  if (ChangesPrograms(intent_)) {
    join(session_.whole_, /*exclusive=*/true);
  } else if ((intent_.locks_reads && !intent_.calls.empty()) ||
             std::ranges::any_of(session_.whole_->claims, replaces)) {
    join(session_.whole_, /*exclusive=*/false);
  }
  if (!intent_.locks_reads) return;
  for (const Read& read : reads_) {
    if (Constrains(read)) join(read.slot, /*exclusive=*/false);
  }
}

void Transaction::LeaveLines(Aftermath& aftermath) {
  if (!std::exchange(in_line_, false)) return;
  claims_not_granted_ = 0;
  const auto leave = [&](const SlotRef& slot) {
    std::vector<Claim>& line = slot->claims;
    std::erase_if(line,
                  [&](Claim& claim) { return claim.transaction == this; });
    for (Claim& claim : line) {
      if (claim.exclusive && &claim != &line.front()) break;
      if (!std::exchange(claim.granted, true) &&
          --claim.transaction->claims_not_granted_ == 0) {
        claim.transaction->Wake(aftermath);
      }
      if (claim.exclusive) break;
    }
  };
  for (const SlotRef& slot : writes_) leave(slot);
  for (const SlotRef& slot : keys_) leave(slot);
  if (durable_) std::ranges::for_each(conditions_, leave);
  if (writes_shared_names_ || intent_.locks_reads) leave(session_.whole_);
  if (!intent_.locks_reads) return;
  for (const Read& read : reads_) leave(read.slot);
}

bool Transaction::Writes(const SlotRef& slot) const {
  return !slot->claims.empty() && slot->claims.front().transaction == this &&
         slot->claims.front().exclusive;
}

bool Transaction::Constrains(const Read& read) const {
  return writes_shared_names_ || IsPrivate(read.slot.name());
}

absl::Status Transaction::CheckAlive() const {
  session_.mutex_.AssertHeld();
  if (interrupted_) return Error(Reason::kCancelled, "the call was cancelled");
  ABSL_RETURN_IF_ERROR(handle_.closure_);
  return session_.refusal_;
}

bool Transaction::FindEarlierCommit() {
  session_.mutex_.AssertHeld();
  if (intent_.request_id.empty()) return false;
  const uint64_t version =
      session_.requests_.Find(handle_.number_, intent_.request_id);
  receipt_ = {version, version != 0};
  if (version != 0) {
    receipt_.earlier_reply = session_.requests_.ReplyOf(version);
  }
  return receipt_.already_applied;
}

bool Transaction::CallsAreCurrent() const {
  return std::ranges::all_of(intent_.calls, [&](const ProgramVersion& called) {
    return session_.programs().VersionOf(called.name) == called.version;
  });
}

bool Transaction::TablesAreCurrent() const {
  const auto name_of = [](const auto* column) -> std::string_view {
    return column->first;
  };
  return std::ranges::all_of(intent_.tables, [&](const auto& linked) {
    session_.mutex_.AssertHeld();
    const auto& [table, names] = linked;
    if (!session_.shared_.HasTable(table)) return names.empty();
    return std::ranges::equal(session_.shared_.ColumnsOf(table), names, {},
                              name_of);
  });
}

absl::Status Transaction::CheckDeletes() const {
  for (size_t i = 0; i < intent_.deletes.size(); ++i) {
    if (writes_[intent_.stores.size() + i]->version == 0) {
      return WithPrefix(TensorNotFound(intent_.deletes[i]), "cannot delete: ");
    }
  }
  for (const std::string_view name : intent_.program_deletes) {
    if (session_.programs().VersionOf(name) == 0)
      return program::ProgramNotFound(name);
  }
  return absl::OkStatus();
}

absl::Status Transaction::CheckPreconditions() const {
  for (size_t i = 0; i < conditions_.size(); ++i) {
    if (conditions_[i]->version != intent_.preconditions[i].version) {
      return VersionConflict(intent_.preconditions[i], conditions_[i]->version);
    }
  }
  return absl::OkStatus();
}

}  // namespace tensord::sessions
