#include "server/store/durable_commit.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "server/store/names.h"
#include "server/store/saved_elements.h"

namespace tensord {

DurableCommit::DurableCommit(Transaction& transaction,
                             std::vector<Change> changes)
    : transaction_(transaction),
      session_(transaction.session_),
      changes_(std::move(changes)),
      drafts_(changes_.size()) {}

absl::StatusOr<bool> DurableCommit::Run(Transaction& transaction,
                                        const Context& context,
                                        std::vector<Change> changes) {
  std::unique_ptr<DurableCommit> commit(
      new DurableCommit(transaction, std::move(changes)));
  absl::StatusOr<Verdict> verdict = commit->Prepare(context);
  if (verdict.ok() && *verdict == Verdict::kCommit) verdict = Submit(commit);
  if (verdict.ok() && *verdict == Verdict::kCommit) return true;
  commit->Abandon();
  commit.reset();
  transaction.Unlock();
  ABSL_RETURN_IF_ERROR(verdict.status());
  return *verdict != Verdict::kAgain;
}

absl::StatusOr<DurableCommit::Verdict> DurableCommit::Prepare(
    const Context& context) {
  ABSL_ASSIGN_OR_RETURN(const Verdict verdict, Survey());
  if (verdict != Verdict::kCommit) return verdict;
  for (int i = 0; i < changes_.size(); ++i) {
    Draft& draft = drafts_[i];
    if (!IsPrivate(transaction_.intent_.stores[i])) {
      draft.difference = std::visit(
          [&](const auto& change) { return DifferenceOf(change, draft.base); },
          changes_[i]);
    }
    // A copy costs little more than saving the whole tensor, and needs no gate.
    const Patch* patch = std::get_if<Patch>(&changes_[i]);
    if (patch && draft.difference && patch->WantsSoleOwnership(draft.base)) {
      ABSL_RETURN_IF_ERROR(ReserveUndo(context, i));
      in_place_.push_back(i);
    } else {
      if (patch) ABSL_RETURN_IF_ERROR(ApplyAside(context, i));
      ABSL_RETURN_IF_ERROR(Write(context, i));
    }
    draft.base = Tensor();
  }
  return ApplyInPlace(context);
}

// Spares the disk a commit that is bound to fail, and finds the bases.
absl::StatusOr<DurableCommit::Verdict> DurableCommit::Survey() {
  const absl::MutexLock lock(session_.mutex_);
  ABSL_ASSIGN_OR_RETURN(const Verdict verdict, transaction_.Judge());
  if (verdict != Verdict::kCommit) return verdict;
  int64_t gained = 0;
  int64_t lost = 0;
  for (int i = 0; i < transaction_.writes_.size(); ++i) {
    const SlotRef& slot = transaction_.writes_[i];
    if (i < changes_.size()) drafts_[i].base = slot->tensor;
    if (IsPrivate(slot.name())) continue;
    if (slot->version != 0)
      lost = SaturatingAdd(lost, SavedBytes(slot->tensor));
    if (i >= changes_.size()) continue;
    const Patch* patch = std::get_if<Patch>(&changes_[i]);
    gained = SaturatingAdd(
        gained, patch ? CountOf(patch->shape()) * SizeOf(slot->tensor.dtype())
                      : SavedBytes(std::get<Tensor>(changes_[i])));
  }
  growth_ = gained - lost;
  ABSL_RETURN_IF_ERROR(session_.CheckLoadable(growth_));
  return verdict;
}

// The draft is a second holder of the base, so this makes a copy, or appends
// where no reader looks.
absl::Status DurableCommit::ApplyAside(const Context& context, int index) {
  const Patch& patch = std::get<Patch>(changes_[index]);
  ABSL_ASSIGN_OR_RETURN(Tensor prepared,
                        patch.Prepare(context, drafts_[index].base));
  patch.Apply(context, prepared);
  changes_[index] = std::move(prepared);
  return absl::OkStatus();
}

absl::Status DurableCommit::ReserveUndo(const Context& context, int index) {
  Draft& draft = drafts_[index];
  int64_t bytes = 0;
  for (const ByteRun& run : *draft.difference) {
    const int64_t length = std::min(run.end(), draft.base.bytes()) - run.offset;
    if (length <= 0) break;
    draft.overwritten.push_back({run.offset, length});
    bytes += length;
  }
  ABSL_ASSIGN_OR_RETURN(draft.undo, context.Allocate(bytes));
  return absl::OkStatus();
}

absl::StatusOr<DurableCommit::Verdict> DurableCommit::ApplyInPlace(
    const Context& context) {
  std::vector<Patch> patches;
  // Each round turns some patches into copies, or runs out of memory once.
  for (bool patient = false; !in_place_.empty() && patches.empty();) {
    absl::InlinedVector<int, 2> held_by_others;
    {
      Aftermath aftermath;
      const absl::MutexLock lock(session_.mutex_);
      transaction_.AwaitReaders(in_place_, patient);
      ABSL_ASSIGN_OR_RETURN(const Verdict verdict, transaction_.Judge());
      if (verdict != Verdict::kCommit) return verdict;
      for (const int i : in_place_) {
        if (transaction_.writes_[i]->tensor.unique()) continue;
        drafts_[i].base = transaction_.writes_[i]->tensor;
        held_by_others.push_back(i);
      }
      if (!held_by_others.empty()) transaction_.OpenGates(in_place_, aftermath);
      for (int n = 0; held_by_others.empty() && n < in_place_.size(); ++n) {
        Change& change = changes_[in_place_[n]];
        patches.push_back(std::get<Patch>(std::move(change)));
        ABSL_ASSIGN_OR_RETURN(
            change, patches.back().Prepare(
                        context, transaction_.writes_[in_place_[n]]->tensor));
      }
    }
    const bool was_patient = patient;
    for (const int i : held_by_others) {
      const absl::Status copied = ApplyAside(context, i);
      drafts_[i].base = Tensor();
      if (absl::IsResourceExhausted(copied) && !was_patient) {
        // With no room for a copy, waiting for readers is the only way left.
        patient = true;
        continue;
      }
      ABSL_RETURN_IF_ERROR(copied);
      ABSL_RETURN_IF_ERROR(Write(context, i));
      in_place_.erase(std::ranges::find(in_place_, i));
    }
  }

  for (int n = 0; n < in_place_.size(); ++n) {
    Draft& draft = drafts_[in_place_[n]];
    const Tensor& target = std::get<Tensor>(changes_[in_place_[n]]);
    std::byte* kept = draft.undo->data();
    for (const auto& [offset, length] : draft.overwritten) {
      kept = std::copy_n(target.data() + offset, length, kept);
    }
    draft.applied = true;
    patches[n].Apply(context, target);
    ABSL_RETURN_IF_ERROR(Write(context, in_place_[n]));
  }
  return Verdict::kCommit;
}

absl::Status DurableCommit::Write(const Context& context, int index) {
  const std::string_view name = transaction_.intent_.stores[index];
  if (IsPrivate(name)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(
      Update::Mutation mutation,
      SaveTensor(*session_.options().directory, context, name,
                 std::get<Tensor>(changes_[index]), drafts_[index].difference));
  mutations_.push_back(std::move(mutation));
  return absl::OkStatus();
}

// Takes `commit` over if the verdict is kCommit.
absl::StatusOr<DurableCommit::Verdict> DurableCommit::Submit(
    std::unique_ptr<DurableCommit>& commit) {
  Transaction& transaction = commit->transaction_;
  Session& session = commit->session_;
  const std::string_view id = transaction.intent_.request_id;
  // Whether an earlier request with this id took effect is about to be known.
  const auto decided = [&] {
    session.mutex_.AssertReaderHeld();
    return !session.saving_requests_.contains(id);
  };
  const absl::MutexLock lock(session.mutex_, absl::Condition(&decided));
  ABSL_ASSIGN_OR_RETURN(const Verdict verdict, transaction.Judge());
  if (verdict != Verdict::kCommit) return verdict;
  ABSL_RETURN_IF_ERROR(session.CheckLoadable(commit->growth_));
  ABSL_ASSIGN_OR_RETURN(commit->new_names_, transaction.CountNewNames());
  ABSL_ASSIGN_OR_RETURN(commit->charged_, transaction.ChargeBookkeeping());
  const uint64_t version = transaction.Number(commit->changes_);

  std::vector<Update::Mutation> mutations = std::move(commit->mutations_);
  for (Update::Mutation& mutation : mutations) SetVersion(mutation, version);
  for (const std::string_view name : transaction.intent_.deletes) {
    if (IsPrivate(name)) continue;
    mutations.emplace_back(
        Update::RemoveObject{ObjectKind::kTensor, std::string(name)});
  }
  if (!id.empty()) {
    mutations.emplace_back(Update::AddRequest{{std::string(id), version}});
  }
  commit->Mark(/*saving=*/true);
  transaction.saving_ = true;
  session.Save(version, std::move(mutations),
               [&transaction, commit = std::move(commit)](
                   const absl::Status& status) mutable {
                 status.ok() ? commit->Publish() : commit->Abandon();
                 // The next writer must not find a buffer still held.
                 commit.reset();
                 transaction.Settle(status);
               });
  return verdict;
}

void DurableCommit::Mark(bool saving) {
  session_.mutex_.AssertHeld();
  submitted_ = saving;
  for (const SlotRef& slot : transaction_.writes_) slot->saving = saving;
  const int64_t sign = saving ? 1 : -1;
  session_.saved_bytes_ += sign * growth_;
  session_.saving_names_ += sign * std::max<int64_t>(new_names_, 0);
  const std::string_view id = transaction_.intent_.request_id;
  if (saving && !id.empty()) session_.saving_requests_.insert(id);
  if (!saving) session_.saving_requests_.erase(id);
}

void DurableCommit::Unmark(Aftermath& aftermath) {
  if (submitted_) Mark(/*saving=*/false);
  transaction_.OpenGates(in_place_, aftermath);
}

void DurableCommit::Publish() {
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  Unmark(aftermath);
  session_.saved_bytes_ += growth_;
  // ChargeBookkeeping allowed for any "$" name to be released by now.
  for (int i = 0; i < changes_.size(); ++i) {
    const SlotRef& slot = transaction_.writes_[i];
    if (IsPrivate(slot.name()) && slot->version != 0) {
      session_.options().bookkeeping->Refund(NameTable::CostOf(slot.name()));
    }
  }
  transaction_.Install(changes_, aftermath);
  Handle& handle = transaction_.handle_;
  if (!handle.closure_.ok()) handle.private_.Clear(aftermath);
}

void DurableCommit::Abandon() {
  for (int i = 0; i < drafts_.size(); ++i) {
    if (!drafts_[i].applied) continue;
    std::byte* const target = std::get<Tensor>(changes_[i]).mutable_data();
    const std::byte* kept = drafts_[i].undo->data();
    for (const auto& [offset, length] : drafts_[i].overwritten) {
      std::memcpy(target + offset, kept, length);
      kept += length;
    }
  }
  session_.options().bookkeeping->Refund(charged_);
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  Unmark(aftermath);
}

}  // namespace tensord
