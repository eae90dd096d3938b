#include "server/sessions/session.h"

#include <utility>
#include <vector>

#include "server/sessions/names.h"
#include "server/sessions/transaction.h"

namespace tensord::sessions {
namespace {

TensorInfo InfoOf(const SlotRef& slot) {
  return {slot.name(), slot->tensor.type(), slot->version, slot->table_key};
}

}  // namespace

Session::Session(Options options)
    : options_(std::move(options)),
      slow_reads_(std::make_shared<persistence::SlowReads>(options_.memory)),
      shared_(options_.bookkeeping),
      whole_(shared_.Reference("")),
      requests_(options_.bookkeeping, options_.kept_replies) {}

uint64_t Session::version() const {
  const absl::MutexLock lock(mutex_);
  return version_;
}

int64_t Session::tensor_count() const {
  const absl::MutexLock lock(mutex_);
  return shared_.tensor_count();
}

std::vector<std::string> Session::ColumnsOf(std::string_view table) const {
  const absl::MutexLock lock(mutex_);
  std::vector<std::string> names;
  if (!shared_.HasTable(table)) return names;
  for (const auto* column : shared_.ColumnsOf(table)) {
    names.push_back(column->first);
  }
  return names;
}

void Session::End(const absl::Status& reason, Aftermath& aftermath) {
  const absl::MutexLock lock(mutex_);
  ended_ = true;
  refusal_ = reason;
  shared_.Clear(aftermath);
  requests_.Expire(absl::InfiniteFuture());
  programs_.Clear(aftermath);
  if (durable()) options_.saved->Refund(std::exchange(saved_bytes_, 0));
}

void Session::WakeThoseAtGates(Aftermath& aftermath) {
  for (Transaction* waiting : at_gates_) waiting->Wake(aftermath);
  at_gates_.clear();
}

Handle::Handle(std::shared_ptr<Session> session, bool read_only)
    : session_(std::move(session)),
      read_only_(read_only),
      number_(++session_->last_handle_),
      private_(session_->options().bookkeeping) {}

NameTable& Handle::TableOf(std::string_view name) {
  session_->mutex_.AssertHeld();
  return IsPrivate(name) ? private_ : session_->shared_;
}

absl::StatusOr<TensorInfo> Handle::Describe(std::string_view name) {
  ABSL_RETURN_IF_ERROR(ValidateTensorName(name));
  const absl::MutexLock lock(session_->mutex_);
  ABSL_RETURN_IF_ERROR(closure_);
  const SlotRef slot = TableOf(name).Reference(name);
  slot->observed = true;
  TensorInfo info = InfoOf(slot);
  slot.Release();
  if (info.version == 0) return TensorNotFound(name);
  return info;
}

Page<TensorInfo> Handle::List(const PageRequest& request) {
  const absl::MutexLock lock(session_->mutex_);
  ++session_->listings_;
  return PageOf<TensorInfo>(TableOf(request.prefix).slots(), request,
                            [](const std::string& name,
                               const Slot& slot) -> std::optional<TensorInfo> {
                              if (slot.version == 0) return std::nullopt;
                              return TensorInfo{name, slot.tensor.type(),
                                                slot.version, slot.table_key};
                            });
}

Handle::WaitId Handle::Wait(std::string_view name, uint64_t newer_than,
                            WaitCallback callback) {
  Aftermath aftermath;
  const absl::MutexLock lock(session_->mutex_);
  const WaitId id = ++session_->waits_;
  const SlotRef slot = TableOf(name).Reference(name);
  slot->waits.emplace(id, this);
  waits_.emplace(id, PendingWait{slot, newer_than, std::move(callback)});

  if (absl::Status valid = ValidateTensorName(name); !valid.ok()) {
    FinishWait(id, std::move(valid), aftermath);
  } else if (slot->version > newer_than) {
    slot->observed = true;
    FinishWait(id, InfoOf(slot), aftermath);
  } else if (!wait_refusal_.ok()) {
    FinishWait(id, wait_refusal_, aftermath);
  } else if (!session_->refusal_.ok()) {
    FinishWait(id, session_->refusal_, aftermath);
  }
  return id;
}

void Handle::EndWait(WaitId id, absl::Status reason) {
  Aftermath aftermath;
  const absl::MutexLock lock(session_->mutex_);
  if (waits_.contains(id)) FinishWait(id, std::move(reason), aftermath);
}

void Handle::EndWaits(const absl::Status& reason, Aftermath& aftermath) {
  const absl::MutexLock lock(session_->mutex_);
  for (auto next = waits_.begin(); next != waits_.end();) {
    FinishWait((next++)->first, reason, aftermath);
  }
}

void Handle::RefuseWaits(const absl::Status& reason, Aftermath& aftermath) {
  {
    const absl::MutexLock lock(session_->mutex_);
    wait_refusal_ = reason;
  }
  EndWaits(reason, aftermath);
}

void Handle::FinishWait(WaitId id, absl::StatusOr<TensorInfo> result,
                        Aftermath& aftermath) {
  PendingWait wait = std::move(waits_.extract(id).mapped());
  wait.slot->waits.erase(id);
  wait.slot.Release();
  aftermath.Call([callback = std::move(wait.callback),
                  result = std::move(result)]() mutable {
    std::move(callback)(std::move(result));
  });
}

void Handle::NotifyWaits(const SlotRef& slot, Aftermath& aftermath) {
  for (auto next = slot->waits.begin(); next != slot->waits.end();) {
    const auto [id, handle] = *next++;
    if (slot->version > handle->waits_.at(id).newer_than) {
      handle->FinishWait(id, InfoOf(slot), aftermath);
    }
  }
}

void Handle::Release(absl::Span<const std::string_view> names) {
  if (names.empty()) return;
  Aftermath aftermath;
  const absl::MutexLock lock(session_->mutex_);
  for (const std::string_view name : names) {
    const SlotRef slot = private_.Reference(name);
    slot.Erase(aftermath);
    slot.Release();
  }
}

void Handle::ForgetRequests(absl::Span<const std::string_view> ids,
                            bool may_write) {
  const absl::MutexLock lock(session_->mutex_);
  RequestLog& log = session_->requests_;
  for (const std::string_view id : ids) {
    if (log.Forget(number_, id) != 0 || !may_write || read_only_) continue;
    const uint64_t version = log.Forget(RequestLog::kSession, id);
    if (version != 0 && session_->durable()) {
      session_->forgotten_.push_back(version);
    }
  }
}

void Handle::Close(const absl::Status& reason, Aftermath& aftermath) {
  RefuseWaits(reason, aftermath);
  const absl::MutexLock lock(session_->mutex_);
  closure_ = reason;
  private_.Clear(aftermath);
}

}  // namespace tensord::sessions
