// A transaction from its snapshot on.

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/log/check.h"
#include "core/kernels/text/codec.h"
#include "core/program/stored_program.h"
#include "server/sessions/durable_commit.h"
#include "server/sessions/names.h"
#include "server/sessions/patcher.h"
#include "server/sessions/table_drafts.h"
#include "server/sessions/transaction.h"

namespace tensord::sessions {
namespace {

absl::Status CheckMayStore(const Budget& budget, std::string_view name,
                           const Tensor& tensor) {
  absl::Status fits = tensor.buffer()->Keep();
  // A broadcast view takes no memory, nor do repeats of a string, but whoever
  // finds them under a shared name expects to be able to use them.
  if (fits.ok() && !IsPrivate(name)) {
    fits = budget.CheckCouldHold(tensor.bytes());
    if (fits.ok()) fits = budget.CheckCouldHold(kernels::EncodedBytes(tensor));
  }
  if (fits.ok()) return fits;
  return WithPrefix(fits, absl::StrCat("cannot store ", Quote(name), ", ",
                                       tensor.type(), ": "));
}

// The names of the programs in `table` that are not among `kept`.
std::vector<std::string> OtherPrograms(
    const ProgramTable& table, absl::Span<const std::string_view> kept) {
  const absl::flat_hash_set<std::string_view> names(kept.begin(), kept.end());
  std::vector<std::string> others;
  for (ProgramTable::Entry& entry : table.All()) {
    if (!names.contains(entry.name)) others.push_back(std::move(entry.name));
  }
  return others;
}

}  // namespace

absl::Status Transaction::Stage(const Budget& budget,
                                std::vector<kernels::Change> changes,
                                std::vector<ProgramTable::Program> programs) {
  CHECK_EQ(changes.size(), intent_.stores.size());
  CHECK_EQ(programs.size(), intent_.defines.size());
  if (writes_.empty() && !ChangesPrograms(intent_)) return absl::OkStatus();

  Tensors stored(changes.size());
  std::vector<Patcher::Target> targets;
  for (int i = 0; i < changes.size(); ++i) {
    if (kernels::Patch* patch = std::get_if<kernels::Patch>(&changes[i])) {
      targets.push_back({i, std::move(*patch)});
    } else if (Tensor* tensor = std::get_if<Tensor>(&changes[i])) {
      ABSL_RETURN_IF_ERROR(CheckMayStore(budget, intent_.stores[i], *tensor));
      stored[i] = std::move(*tensor);
    }
  }
  for (int i = 0; i < changes.size(); ++i) {
    if (const auto* shared = std::get_if<kernels::ResultOfPatch>(&changes[i])) {
      std::ranges::lower_bound(targets, shared->index, {},
                               &Patcher::Target::index)
          ->sharers.push_back(i);
    }
  }
  // It holds the programs' lock, so the table stays as it is until the commit.
  if (intent_.replaces_all) {
    deleted_programs_ = OtherPrograms(session_.programs(), intent_.defines);
  } else if (ChangesPrograms(intent_)) {
    const std::vector<std::string_view>& deleted = intent_.program_deletes;
    ABSL_RETURN_IF_ERROR(session_.programs().CheckChange(programs, deleted));
    deleted_programs_.assign(deleted.begin(), deleted.end());
  }
  stored_ = std::move(stored);
  defined_ = std::move(programs);
  patcher_ = std::make_unique<Patcher>(*this, std::move(targets));
  tables_checked_ = keys_.empty();
  return absl::OkStatus();
}

absl::StatusOr<Transaction::Finish> Transaction::Commit(const Context& context,
                                                        Resume resume) {
  FinishReading();
  if (patcher_ == nullptr) return Finish::kDone;
  const absl::StatusOr<Verdict> verdict = TryCommit(context, resume);
  // In these two cases another thread may have the transaction by now.
  if (verdict.ok() && *verdict == Verdict::kWait) return Finish::kWaiting;
  if (verdict.ok() && *verdict == Verdict::kCommit && durable_) {
    return Finish::kDone;
  }
  // The locks go last. If the next writer found this one still holding a
  // buffer, its patch would have to copy.
  Unstage();
  Unlock();
  ABSL_RETURN_IF_ERROR(verdict.status());
  return *verdict == Verdict::kAgain ? Finish::kAgain : Finish::kDone;
}

absl::StatusOr<Transaction::Verdict> Transaction::TryCommit(
    const Context& context, Resume& resume) {
  ABSL_RETURN_IF_ERROR(context.CheckCancelled());
  if (!std::exchange(tables_checked_, true)) {
    ABSL_RETURN_IF_ERROR(CheckTables(context));
  }
  Verdict verdict = Verdict::kCommit;
  if (durable_ && durable_commit_ == nullptr) {
    durable_commit_ = std::make_unique<DurableCommit>(*this);
    ABSL_ASSIGN_OR_RETURN(verdict, durable_commit_->Begin(context));
    if (verdict != Verdict::kCommit) return verdict;
  }
  ABSL_ASSIGN_OR_RETURN(verdict, patcher_->Prepare(context, resume));
  if (verdict != Verdict::kCommit) return verdict;
  if (durable_) return durable_commit_->Finish(context);

  {
    Aftermath aftermath;
    const absl::MutexLock lock(session_.mutex_);
    ABSL_ASSIGN_OR_RETURN(verdict, Judge());
    if (verdict != Verdict::kCommit) return verdict;
    ABSL_RETURN_IF_ERROR(CountNewNames().status());
    ABSL_RETURN_IF_ERROR(ChargeBookkeeping().status());
    Number();
    Install(aftermath);
  }
  // Applying cannot fail, so the commit is published first. The gates keep the
  // elements from being read before they are right.
  patcher_->Apply(context);
  return verdict;
}

void Transaction::Unstage() {
  if (patcher_ == nullptr) return;
  durable_commit_.reset();
  stored_.clear();
  defined_.clear();
  const std::unique_ptr<Patcher> patcher = std::move(patcher_);
  if (patcher->targets().empty()) return;
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  patcher->Leave(aftermath);
}

void Transaction::Unlock() {
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  LeaveLines(aftermath);
  intent_.locks_reads = true;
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

absl::Status Transaction::CheckTables(const Context& context) {
  TableDrafts drafts;
  {
    const absl::MutexLock lock(session_.mutex_);
    for (const SlotRef& key : keys_) {
      const bool trusted =
          std::ranges::binary_search(intent_.table_keys, key.name());
      if (!key->table_key && !trusted) continue;
      drafts.Add(session_.shared_, TableOfName(key.name()), trusted);
    }
  }
  for (size_t i = 0; i < writes_.size(); ++i) {
    if (i >= stored_.size()) {
      drafts.Delete(writes_[i].name());
    } else if (stored_[i].buffer() != nullptr) {
      drafts.Store(writes_[i].name(), stored_[i]);
    }
  }
  for (const Patcher::Target& target : patcher_->targets()) {
    drafts.Patch(writes_[target.index].name(), target.patch);
  }
  return drafts.Check(context);
}

// Whether committing now would be serialisable.
absl::StatusOr<Transaction::Verdict> Transaction::Judge() {
  session_.mutex_.AssertHeld();
  ABSL_RETURN_IF_ERROR(CheckAlive());
  if (FindEarlierCommit()) return Verdict::kAlreadyApplied;
  const bool must_be_current =
      durable_ || ChangesPrograms(intent_) ||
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
    } else if (must_be_current || Writes(read.slot)) {
      // A name that is locked changes only if its handle releases it.
      return Verdict::kAgain;
    }
  }
  if (writes_shared_names_ && !intent_.calls.empty() && must_be_current &&
      (session_.whole_->saving || !CallsAreCurrent())) {
    return Verdict::kAgain;
  }
  return Verdict::kCommit;
}

bool Transaction::StoresTableKey(int index) const {
  session_.mutex_.AssertHeld();
  return (writes_[index]->table_key && !intent_.replaces_all) ||
         std::ranges::binary_search(intent_.table_keys, intent_.stores[index]);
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
  int64_t cost = id.empty() ? 0 : persistence::CostOfRequestId(id);
  for (size_t i = 0; i < intent_.stores.size(); ++i) {
    const std::string& name = writes_[i].name();
    // A "$" name can be released while the commit is being saved.
    if (writes_[i]->version == 0 || (durable_ && IsPrivate(name))) {
      cost += persistence::CostOfName(name);
    }
  }
  if (cost > 0) {
    ABSL_RETURN_IF_ERROR(session_.options().bookkeeping->Charge(cost));
  }
  return cost;
}

uint64_t Transaction::Number() {
  session_.mutex_.AssertHeld();
  for (const Tensor& tensor : stored_) {
    receipt_.stored_types.push_back(tensor.type());
  }
  receipt_.version = ++session_.last_number_;
  if (make_reply_) reply_ = make_reply_(receipt_);
  if (reply_.size() > persistence::kMaxKeptReplyBytes) reply_.clear();
  return receipt_.version;
}

void Transaction::Install(Aftermath& aftermath) {
  session_.mutex_.AssertHeld();
  const uint64_t version = receipt_.version;
  session_.version_ = std::max(session_.version_, version);
  for (size_t i = 0; i < writes_.size(); ++i) {
    if (i < stored_.size()) {
      writes_[i]->table_key = StoresTableKey(static_cast<int>(i));
      writes_[i].Put(stored_[i], version, aftermath);
      Handle::NotifyWaits(writes_[i], aftermath);
    } else {
      writes_[i].Erase(aftermath);
    }
  }
  if (ChangesPrograms(intent_)) {
    std::vector<ProgramTable::Entry> entries;
    entries.reserve(defined_.size());
    for (const ProgramTable::Program& program : defined_) {
      entries.push_back({program->name(), program, version});
    }
    session_.programs_.Change(std::move(entries), deleted_programs_, aftermath);
  }
  if (intent_.request_id.empty()) return;
  session_.requests_.Add(
      writes_shared_names_ ? RequestLog::kSession : handle_.number_,
      {std::string(intent_.request_id), version, std::move(reply_)},
      session_.options().clock());
}

}  // namespace tensord::sessions
