#include "server/sessions/durable_commit.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "core/program/stored_program.h"
#include "server/persistence/saved_elements.h"
#include "server/sessions/names.h"
#include "server/sessions/patcher.h"

namespace tensord::sessions {

DurableCommit::~DurableCommit() {
  if (published_) return;
  for (int i = 0; i < drafts_.size(); ++i) {
    if (drafts_[i].undo == nullptr) continue;
    std::byte* const target = transaction_.stored_[i].mutable_data();
    const std::byte* kept = drafts_[i].undo->data();
    for (const auto& [offset, length] : drafts_[i].overwritten) {
      std::memcpy(target + offset, kept, length);
      kept += length;
    }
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
    ABSL_RETURN_IF_ERROR(TakeRoom(bases));
    for (int i = 0; i < drafts_.size(); ++i) {
      const Tensor& tensor = transaction_.stored_[i];
      drafts_[i].old_bytes = bases[i].bytes();
      if (tensor.buffer())
        drafts_[i].difference = persistence::DifferenceOf(tensor, bases[i]);
    }
    for (Patcher::Target& target : transaction_.patcher_->targets()) {
      persistence::Difference& difference = drafts_[target.index].difference;
      difference = persistence::DifferenceOf(target.patch, bases[target.index]);
      // A copy costs little more than saving the whole tensor, and needs no
      // gate.
      target.may_overwrite = difference.has_value();
    }
  }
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
    bases.push_back(slot->tensor);
    if (slot->version == 0 || IsPrivate(slot.name())) continue;
    growth_ -= persistence::SavedBytes(slot->tensor);
  }
  return transaction_.Judge();
}

absl::Status DurableCommit::TakeRoom(const Tensors& bases) {
  int64_t gained = 0;
  const auto gain = [&](int index, int64_t bytes) {
    if (IsPrivate(transaction_.intent_.stores[index])) return;
    gained = SaturatingAdd(gained, bytes);
  };
  for (int i = 0; i < drafts_.size(); ++i) {
    const Tensor& tensor = transaction_.stored_[i];
    if (tensor.buffer()) gain(i, persistence::SavedBytes(tensor));
  }
  for (const Patcher::Target& target : transaction_.patcher_->targets()) {
    gain(target.index,
         CountOf(target.patch.shape()) * SizeOf(bases[target.index].dtype()));
  }
  const ProgramTable& programs = session_.programs();
  for (const ProgramTable::Program& program : transaction_.defined_) {
    gained = SaturatingAdd(gained, persistence::SavedBytes(program));
    growth_ -= persistence::SavedBytes(programs.Get(program->name()).program);
  }
  for (const std::string& name : transaction_.deleted_programs_) {
    growth_ -= persistence::SavedBytes(programs.Get(name).program);
  }
  growth_ += gained;
  if (growth_ <= 0) return absl::OkStatus();
  if (const absl::Status fits = session_.options().saved->Charge(growth_);
      !fits.ok()) {
    return WithPrefix(fits,
                      "names that share memory are saved apart, and could not "
                      "all be loaded after a restart: ");
  }
  room_ = growth_;
  return absl::OkStatus();
}

absl::StatusOr<DurableCommit::Verdict> DurableCommit::Finish(
    const Context& context) {
  Patcher& patcher = *transaction_.patcher_;
  for (const Patcher::Target& target : patcher.targets()) {
    ABSL_RETURN_IF_ERROR(KeepOldBytes(context, target.index));
  }
  patcher.Apply(context);
  ABSL_RETURN_IF_ERROR(WriteTensors(context));
  return Submit();
}

absl::Status DurableCommit::KeepOldBytes(Context context, int index) {
  Draft& draft = drafts_[index];
  int64_t bytes = 0;
  for (const persistence::ByteRun& run : *draft.difference) {
    const int64_t length = std::min(run.end(), draft.old_bytes) - run.offset;
    if (length <= 0) break;
    draft.overwritten.push_back({run.offset, length});
    bytes += length;
  }
  context.set_overdraft(Overdraft::kAllowed);
  ABSL_ASSIGN_OR_RETURN(draft.undo, context.Allocate(bytes));
  std::byte* kept = draft.undo->data();
  for (const auto& [offset, length] : draft.overwritten) {
    kept =
        std::copy_n(transaction_.stored_[index].data() + offset, length, kept);
  }
  return absl::OkStatus();
}

absl::Status DurableCommit::WriteTensors(const Context& context) {
  for (int i = 0; i < drafts_.size(); ++i) {
    const std::string_view name = transaction_.intent_.stores[i];
    const Tensor& tensor = transaction_.stored_[i];
    if (IsPrivate(name) || tensor.buffer() == nullptr ||
        std::exchange(drafts_[i].written, true)) {
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(
        mutations_.emplace_back(),
        persistence::SaveTensor(*session_.options().directory, context, name,
                                tensor, drafts_[i].difference));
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
  // ChargeBookkeeping allowed for any "$" name to be released by now.
  for (int i = 0; i < drafts_.size(); ++i) {
    const SlotRef& slot = transaction_.writes_[i];
    if (IsPrivate(slot.name()) && slot->version != 0) {
      session_.options().bookkeeping->Refund(
          persistence::CostOfName(slot.name()));
    }
  }
  transaction_.Install(aftermath);
  Handle& handle = transaction_.handle_;
  if (!handle.closure_.ok()) handle.private_.Clear(aftermath);
}

}  // namespace tensord::sessions
