// The life of a named session: created, loaded, frozen and ended. Each step
// holds the lock of its name, and may wait for the disk.

#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/log/log.h"
#include "server/persistence/catalogue.h"
#include "server/persistence/loading.h"
#include "server/persistence/saving.h"
#include "server/sessions/names.h"
#include "server/sessions/records.h"
#include "server/sessions/session_store.h"

namespace tensord::sessions {
namespace {

persistence::SessionImage EmptyImageOf(const persistence::SavedSession& saved,
                                       persistence::SessionBudgets budgets) {
  return {.key = {saved.tenant, saved.name},
          .id = saved.id,
          .durable = true,
          .ttl = saved.ttl,
          .version = saved.version,
          .last_number = saved.reserved_version,
          .budgets = std::move(budgets)};
}

}  // namespace

void SessionStore::OnSessionEnd(
    std::function<void(const SessionInfo&)> callback) {
  on_session_end_ = std::move(callback);
}

absl::Status SessionStore::Load(const Disk& disk) {
  {
    const absl::MutexLock lock(mutex_);  // Counts may be called already.
    disk_.emplace(disk);
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<persistence::SavedSession> sessions,
                        disk.directory.catalogue().Sessions());
  std::vector<Record> records;
  for (const persistence::SavedSession& saved : sessions) {
    const persistence::SessionImage image =
        EmptyImageOf(saved, NewBudgets(saved.tenant));
    {
      std::shared_ptr<Session> session = MakeSession(image, saved.number);
      const absl::MutexLock lock(mutex_);
      const Record& record = records.emplace_back(Register(std::move(session)));
      Count(record->tenant, +1);
      record->saved = saved;
      record->unloaded = Error(Reason::kStorageFailed, "it is not loaded yet");
    }
    const absl::Status loaded = BeginLoading(*records.back());
    LOG_IF(ERROR, !loaded.ok()) << image.key << ": " << loaded.message();
  }
  // Waiting only now lets the sessions share syncs.
  for (const Record& record : records) record->session->AwaitSaves();
  // Loading may have taken long, and nobody could open a session meanwhile.
  const absl::MutexLock lock(mutex_);
  for (const Record& record : records) record->last_closed = options_.clock();
  return absl::OkStatus();
}

absl::Status SessionStore::EnsureLoaded(SessionRecord& record) {
  if (record.unloaded.ok()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(BeginLoading(record));
  record.session->AwaitSaves();
  return absl::OkStatus();
}

absl::Status SessionStore::BeginLoading(SessionRecord& record) {
  Session& session = *record.session;
  persistence::SessionImage image = EmptyImageOf(
      record.saved, {session.options().memory, session.options().bookkeeping});
  const Context context(disk_->allocator, image.budgets.memory, disk_->pool);
  absl::Status status =
      persistence::LoadContents(disk_->directory, context, record.saved, image);
  if (status.ok()) status = session.Fill(std::move(image));
  if (status.ok()) {
    session.Maintain();
  } else {
    status = WithPrefix(status, "cannot load the session from disk: ");
  }
  const absl::MutexLock lock(mutex_);
  record.last_closed = options_.clock();
  record.unloaded = status;
  return status;
}

absl::StatusOr<SessionStore::Record> SessionStore::FindLive(
    const SessionKey& key) {
  Record record;
  {
    const absl::MutexLock lock(mutex_);
    record = Find(key);
    if (record == nullptr || !record->Expired(options_.clock())) return record;
  }
  ABSL_RETURN_IF_ERROR(Remove(record, /*announce=*/true));
  return nullptr;
}

absl::StatusOr<SessionStore::Record> SessionStore::Require(
    const SessionKey& key) {
  ABSL_RETURN_IF_ERROR(ValidateSessionName(key.name));
  ABSL_ASSIGN_OR_RETURN(Record record, FindLive(key));
  if (record == nullptr) return SessionNotFound(key.name);
  return record;
}

absl::StatusOr<SessionStore::Opened> SessionStore::OpenNamed(
    const SessionKey& key, const OpenOptions& options, std::string text) {
  using Mode = OpenOptions::Mode;
  ABSL_ASSIGN_OR_RETURN(Record record, FindLive(key));
  if (record != nullptr) {
    ABSL_RETURN_IF_ERROR(record->frozen);
    if (options.mode == Mode::kCreate) return SessionExists(key.name);
    if (options.durable && !record->session->durable()) {
      return Error(Reason::kNotDurable, "the session ", Quote(key.name),
                   " exists, and was not created as durable");
    }
    ABSL_RETURN_IF_ERROR(EnsureLoaded(*record));
    const absl::MutexLock lock(mutex_);
    ABSL_RETURN_IF_ERROR(CheckRoomForHandle(key.tenant));
    return AddHandle(record, options, std::move(text), /*created=*/false);
  }

  if (options.mode == Mode::kExisting) return SessionNotFound(key.name);
  {
    // Checking this afterwards would leave a session that nobody asked for.
    const absl::MutexLock lock(mutex_);
    ABSL_RETURN_IF_ERROR(CheckRoomForHandle(key.tenant));
  }
  ABSL_ASSIGN_OR_RETURN(record,
                        Create({.key = key,
                                .durable = durable() && !options.in_memory,
                                .ttl = options.session_ttl,
                                .budgets = NewBudgets(key.tenant)},
                               /*frozen=*/absl::OkStatus()));
  const absl::MutexLock lock(mutex_);
  return AddHandle(record, options, std::move(text), /*created=*/true);
}

absl::StatusOr<SessionStore::Record> SessionStore::Create(
    persistence::SessionImage image, const absl::Status& frozen) {
  const std::string tenant = image.key.tenant;
  const persistence::SessionBudgets budgets =
      image.budgets;  // They keep the tenant.
  {
    const absl::MutexLock lock(mutex_);
    ABSL_RETURN_IF_ERROR(CheckRoomForSession(tenant));
    Count(TenantNamed(tenant), +1);
  }
  absl::StatusOr<std::shared_ptr<Session>> session = Build(std::move(image));
  const absl::MutexLock lock(mutex_);
  if (!session.ok()) {
    Count(TenantNamed(tenant), -1);
    return session.status();
  }
  (*session)->Refuse(frozen);
  Record record = Register(*std::move(session));
  record->frozen = frozen;
  return record;
}

// Saving comes last, since nothing may fail after it.
absl::StatusOr<std::shared_ptr<Session>> SessionStore::Build(
    persistence::SessionImage image) {
  if (image.id.empty()) image.id = RandomHex(kSecretBytes);
  persistence::Update update;
  if (image.durable) {
    const Context context(disk_->allocator, image.budgets.memory, disk_->pool);
    ABSL_ASSIGN_OR_RETURN(
        update, persistence::SaveImage(disk_->directory, context, image));
  }
  std::shared_ptr<Session> session = MakeSession(image, update.session);
  ABSL_RETURN_IF_ERROR(session->Fill(std::move(image)));
  if (!session->durable()) return session;
  if (absl::Status saved = disk_->directory.Save(std::move(update));
      !saved.ok()) {
    Aftermath aftermath;
    session->End(saved, aftermath);
    return saved;
  }
  session->Maintain();
  session->AwaitSaves();
  return session;
}

absl::Status SessionStore::Remove(const Record& record, bool announce) {
  if (record->session->durable()) {
    // Commits that come before this are published first. Later ones fail.
    persistence::Update update = {.session = record->session->options().number};
    update.mutations.emplace_back(persistence::Update::RemoveSession());
    ABSL_RETURN_IF_ERROR(disk_->directory.Save(std::move(update)));
  }
  SessionInfo info;
  {
    Aftermath aftermath;
    const absl::MutexLock lock(mutex_);
    info = record->Describe();
    EndSession(record, aftermath);
  }
  if (announce && on_session_end_) on_session_end_(info);
  return absl::OkStatus();
}

absl::Status SessionStore::Delete(const SessionKey& key) {
  const NameLock name_lock(*this, key);
  ABSL_ASSIGN_OR_RETURN(const Record record, Require(key));
  ABSL_RETURN_IF_ERROR(record->frozen);
  return Remove(record, /*announce=*/true);
}

absl::Status SessionStore::Drop(const SessionKey& key) {
  const NameLock name_lock(*this, key);
  ABSL_ASSIGN_OR_RETURN(const Record record, Require(key));
  return Remove(record, /*announce=*/false);
}

absl::Status SessionStore::Capture(
    const SessionKey& key, bool even_if_frozen,
    absl::FunctionRef<absl::Status(persistence::SessionImage)> use) {
  Record record;
  {
    const NameLock name_lock(*this, key);
    ABSL_ASSIGN_OR_RETURN(record, Require(key));
    if (!even_if_frozen) ABSL_RETURN_IF_ERROR(record->frozen);
    ABSL_RETURN_IF_ERROR(EnsureLoaded(*record));
  }
  return record->session->Capture(even_if_frozen, use);
}

absl::StatusOr<SessionInfo> SessionStore::Install(
    persistence::SessionImage image, const absl::Status& frozen) {
  const SessionKey key = image.key;
  ABSL_RETURN_IF_ERROR(ValidateSessionName(key.name));
  if (image.durable) ABSL_RETURN_IF_ERROR(CheckDurable());
  if (std::ssize(image.tensors) > options_.session_max_tensors) {
    return LimitExceeded("session_max_tensors", options_.session_max_tensors,
                         std::ssize(image.tensors));
  }
  const NameLock name_lock(*this, key);
  ABSL_ASSIGN_OR_RETURN(Record record, FindLive(key));
  if (record != nullptr) return SessionExists(key.name);
  ABSL_ASSIGN_OR_RETURN(record, Create(std::move(image), frozen));
  const absl::MutexLock lock(mutex_);
  return record->Describe();
}

absl::Status SessionStore::Freeze(const SessionKey& key,
                                  const absl::Status& why) {
  CHECK(!why.ok());
  const NameLock name_lock(*this, key);
  ABSL_ASSIGN_OR_RETURN(const Record record, Require(key));
  {
    Aftermath aftermath;
    const absl::MutexLock lock(mutex_);
    record->frozen = why;
    record->session->Refuse(why);
    for (HandleRecord* open : record->handles) {
      open->handle.EndWaits(why, aftermath);
    }
  }
  record->session->AwaitSaves();
  return absl::OkStatus();
}

absl::Status SessionStore::Thaw(const SessionKey& key) {
  const NameLock name_lock(*this, key);
  ABSL_ASSIGN_OR_RETURN(const Record record, Require(key));
  const absl::MutexLock lock(mutex_);
  if (!record->frozen.ok()) record->last_closed = options_.clock();
  record->frozen = absl::OkStatus();
  record->session->Refuse(absl::OkStatus());
  return absl::OkStatus();
}

}  // namespace tensord::sessions
