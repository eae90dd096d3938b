#include "server/sessions/durable_commit.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/program/stored_program.h"
#include "server/persistence/saved_elements.h"
#include "server/sessions/names.h"
#include "server/sessions/patcher.h"

namespace tensord::sessions {

DurableCommit::~DurableCommit() {
  if (published_) return;
  for (Draft& draft : drafts_) {
    if (draft.undo) std::move(*draft.undo).Apply();
  }
  session_.options().bookkeeping->Refund(charged_);
  session_.options().saved->Refund(room_);
  const absl::MutexLock lock(session_.mutex_);
  if (submitted_) Mark(/*saving=*/false);
}

absl::StatusOr<DurableCommit::Verdict> DurableCommit::Begin(
    const Context& context) {
  persistence::DataDirectory& directory = *session_.options().directory;
  directory.AwaitOverdueMerges(session_.options().number);
  {
    Tensors bases;
    ABSL_ASSIGN_OR_RETURN(const Verdict verdict, Survey(bases));
    if (verdict != Verdict::kCommit) return verdict;
    Compare(bases);
  }
  MeasurePrograms();
  ABSL_RETURN_IF_ERROR(TakeRoom());
  for (const ProgramTable::Program& program : transaction_.defined_) {
    ABSL_ASSIGN_OR_RETURN(
        mutations_.emplace_back(),
        persistence::SaveProgram(directory, context, program));
  }
  ABSL_RETURN_IF_ERROR(WriteTensors(context));
  return Verdict::kCommit;
}

// Spares the disk a commit that is bound to fail.
absl::StatusOr<DurableCommit::Verdict> DurableCommit::Survey(Tensors& bases) {
  const absl::MutexLock lock(session_.mutex_);
  for (const SlotRef& slot : transaction_.writes_) {
    freed_ += slot->saved.loaded_bytes;
  }
  for (int i = 0; i < drafts_.size(); ++i) {
    const SlotRef& slot = transaction_.writes_[i];
    bases.push_back(slot->tensor);
    drafts_[i].size = slot->saved;
    drafts_[i].table_key = transaction_.StoresTableKey(i);
    writes_table_ |= drafts_[i].table_key;
  }
  return transaction_.Judge();
}

void DurableCommit::Compare(const Tensors& bases) {
  for (int i = 0; i < drafts_.size(); ++i) {
    const Tensor& tensor = transaction_.stored_[i];
    if (tensor.buffer() == nullptr || !IsShared(i)) continue;
    Draft& draft = drafts_[i];
    Adopt(persistence::DifferenceOf(tensor, bases[i]), bases[i], tensor.count(),
          draft);
    if (!draft.difference) {
      draft.size.loaded_bytes = persistence::LoadedBytes(tensor);
    }
  }
  for (Patcher::Target& target : transaction_.patcher_->targets()) {
    const Tensor& base = bases[target.index];
    const int64_t count = CountOf(target.patch.shape());
    Draft& draft = drafts_[target.index];
    Adopt(persistence::DifferenceOf(target.patch, base), base, count, draft);
    draft.patched = true;
    draft.was_broadcast = persistence::IsBroadcast(base);
    if (!draft.difference) {
      draft.size.loaded_bytes = count * SizeOf(base.dtype());
    }
    // A copy costs little more than saving the whole tensor, and needs no gate.
    target.may_overwrite = draft.difference.has_value();
  }
}

void DurableCommit::Adopt(persistence::Difference difference,
                          const Tensor& base, int64_t count,
                          Draft& draft) const {
  if (!difference) return;
  const int64_t unit = SizeOf(base.dtype());
  draft.replaced = persistence::Clipped(*difference, base.count());
  int64_t& bytes = draft.size.loaded_bytes;
  bytes += (count - base.count()) * unit -
           persistence::TextBytes(base, draft.replaced);
  // Saving a small tensor whole spares it merges. A table has too many of them.
  const bool small =
      std::max(bytes, count * unit) <= persistence::kMaxInlinePiece;
  if (small && !writes_table_ && !difference->empty()) return;
  draft.difference = std::move(difference);
}

void DurableCommit::MeasurePrograms() {
  const auto bytes_of = [&](std::string_view name) {
    return persistence::LoadedBytes(session_.programs().Get(name).program);
  };
  for (const ProgramTable::Program& program : transaction_.defined_) {
    defined_bytes_ =
        SaturatingAdd(defined_bytes_, persistence::LoadedBytes(program));
    freed_ += bytes_of(program->name());
  }
  for (const std::string& name : transaction_.deleted_programs_) {
    freed_ += bytes_of(name);
  }
}

absl::Status DurableCommit::TakeRoom() {
  int64_t gained = defined_bytes_;
  for (int i = 0; i < drafts_.size(); ++i) {
    if (IsShared(i)) {
      gained = SaturatingAdd(gained, drafts_[i].size.loaded_bytes);
    }
  }
  growth_ = gained - freed_;
  if (growth_ <= room_) return absl::OkStatus();
  if (const absl::Status fits =
          session_.options().saved->Charge(growth_ - room_);
      !fits.ok()) {
    return WithPrefix(fits,
                      "names and strings that share memory are saved apart, "
                      "and could not all be loaded after a restart: ");
  }
  room_ = growth_;
  return absl::OkStatus();
}

absl::StatusOr<DurableCommit::Verdict> DurableCommit::Finish(
    const Context& context) {
  Patcher& patcher = *transaction_.patcher_;
  for (const Patcher::Target& target : patcher.targets()) {
    Draft& draft = drafts_[target.index];
    ABSL_ASSIGN_OR_RETURN(
        Undo undo, Undo::Keep(context, transaction_.stored_[target.index],
                              target.base_count, std::move(draft.replaced)));
    draft.undo.emplace(std::move(undo));
  }
  patcher.Apply(context);
  MeasurePatched();
  ABSL_RETURN_IF_ERROR(TakeRoom());
  ABSL_RETURN_IF_ERROR(WriteTensors(context));
  return Submit();
}

void DurableCommit::MeasurePatched() {
  for (int i = 0; i < drafts_.size(); ++i) {
    Draft& draft = drafts_[i];
    if (!draft.patched || !IsShared(i)) continue;
    const Tensor& tensor = transaction_.stored_[i];
    if (draft.was_broadcast && !persistence::IsBroadcast(tensor)) {
      draft.difference.reset();
      draft.size.loaded_bytes = tensor.bytes();
    }
    draft.size.loaded_bytes = SaturatingAdd(
        draft.size.loaded_bytes,
        persistence::TextBytes(
            tensor, persistence::RunsToSave(draft.difference, tensor.count())));
  }
}

bool DurableCommit::IsShared(int index) const {
  return !IsPrivate(transaction_.intent_.stores[index]);
}

absl::Status DurableCommit::WriteTensors(const Context& context) {
  for (int i = 0; i < drafts_.size(); ++i) {
    Draft& draft = drafts_[i];
    const Tensor& tensor = transaction_.stored_[i];
    if (!IsShared(i) || tensor.buffer() == nullptr ||
        std::exchange(draft.written, true)) {
      continue;
    }
    persistence::SessionImage::NamedTensor named = {
        .name = transaction_.writes_[i].name(),
        .tensor = tensor,
        .table_key = draft.table_key,
        .saved = draft.size};
    ABSL_ASSIGN_OR_RETURN(
        mutations_.emplace_back(),
        persistence::SaveTensor(*session_.options().directory, context, named,
                                draft.difference));
    draft.size = named.saved;
  }
  return absl::OkStatus();
}

absl::StatusOr<DurableCommit::Verdict> DurableCommit::Submit() {
  Transaction& transaction = transaction_;
  const std::string_view id = transaction.intent_.request_id;
  // Whether an earlier request with this id took effect is about to be known.
  const auto decided = [&] {
    session_.mutex_.AssertReaderHeld();
    return !session_.saving_requests_.contains(id);
  };
  const absl::MutexLock lock(session_.mutex_, absl::Condition(&decided));
  ABSL_ASSIGN_OR_RETURN(const Verdict verdict, transaction.Judge());
  if (verdict != Verdict::kCommit) return verdict;
  ABSL_ASSIGN_OR_RETURN(new_names_, transaction.CountNewNames());
  ABSL_ASSIGN_OR_RETURN(charged_, transaction.ChargeBookkeeping());
  const uint64_t version = transaction.Number();

  for (persistence::Update::Mutation& mutation : mutations_)
    persistence::SetVersion(mutation, version);
  for (size_t i = drafts_.size(); i < transaction.writes_.size(); ++i) {
    const SlotRef& slot = transaction.writes_[i];
    if (slot->version == 0 || IsPrivate(slot.name())) continue;
    mutations_.emplace_back(persistence::Update::RemoveObject{
        persistence::ObjectKind::kTensor, slot.name()});
  }
  for (const std::string& name : transaction.deleted_programs_) {
    mutations_.emplace_back(persistence::Update::RemoveObject{
        persistence::ObjectKind::kProgram, name});
  }
  if (!id.empty()) {
    mutations_.emplace_back(persistence::Update::AddRequest{
        {std::string(id), version, transaction.reply_}});
  }
  Mark(/*saving=*/true);
  transaction.saving_ = true;
  session_.Save(version, std::move(mutations_),
                [this, &transaction](const absl::Status& status) {
                  if (status.ok()) Publish();
                  // The next writer must not find a buffer still held.
                  transaction.Unstage();
                  transaction.Settle(status);
                });
  return verdict;
}

void DurableCommit::Mark(bool saving) {
  session_.mutex_.AssertHeld();
  submitted_ = saving;
  for (const SlotRef& slot : transaction_.writes_) slot->saving = saving;
  if (ChangesPrograms(transaction_.intent_)) session_.whole_->saving = saving;
  session_.saving_names_ +=
      (saving ? 1 : -1) * std::max<int64_t>(new_names_, 0);
  const std::string_view id = transaction_.intent_.request_id;
  if (saving && !id.empty()) session_.saving_requests_.insert(id);
  if (!saving) session_.saving_requests_.erase(id);
}

void DurableCommit::Publish() {
  Aftermath aftermath;
  const absl::MutexLock lock(session_.mutex_);
  published_ = true;
  Mark(/*saving=*/false);
  session_.saved_bytes_ += growth_;
  session_.options().saved->Refund(room_ - growth_);
  for (int i = 0; i < drafts_.size(); ++i) {
    const SlotRef& slot = transaction_.writes_[i];
    if (IsShared(i)) {
      slot->saved = drafts_[i].size;
    } else if (slot->version != 0) {
      // ChargeBookkeeping allowed for any "$" name to be released by now.
      session_.options().bookkeeping->Refund(
          persistence::CostOfName(slot.name()));
    }
  }
  transaction_.Install(aftermath);
  Handle& handle = transaction_.handle_;
  if (!handle.closure_.ok()) handle.private_.Clear(aftermath);
}

}  // namespace tensord::sessions
