// Tenants, handles and listings. named_sessions.cc has all that may block.

#include "server/sessions/session_store.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "server/sessions/names.h"
#include "server/sessions/records.h"

namespace tensord::sessions {
namespace {

// What each takes of the heap while it is empty.
constexpr int64_t kSessionBytes = 2560;
constexpr int64_t kHandleBytes = 512;

// A handle reads SECRET.BOOT_ID.SERVER, with the first two in hexadecimal, and
// then @ADDRESS if the server has one.
constexpr int kIdBytes = 8;
constexpr size_t kBootIdStart = 2 * kSecretBytes + 1;
constexpr size_t kServerStart = kBootIdStart + 2 * kIdBytes + 1;

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

// What one tenant may take of a limit, so that it cannot shut the others out.
int64_t ShareOf(int64_t limit, std::string_view tenant) {
  return tenant.empty() ? kUnlimited : (limit + 1) / 2;
}

absl::Status CheckRoom(std::string_view name, int64_t limit, int64_t count) {
  return count < limit ? absl::OkStatus()
                       : LimitExceeded(name, limit, count + 1);
}

}  // namespace

std::string RandomHex(int bytes) {
  std::string random(bytes, '\0');
  PCHECK(getentropy(random.data(), random.size()) == 0);
  return absl::BytesToHexString(random);
}

absl::Status HandleExpired() {
  return Error(Reason::kHandleExpired,
               "the handle has expired or was closed, or its session was "
               "deleted: open the session again");
}

absl::Status SessionNotFound(std::string_view name) {
  return Error(Reason::kSessionNotFound, "no session is named ", Quote(name));
}

std::string_view ServerOf(std::string_view handle) {
  if (handle.find('.') != kBootIdStart - 1 ||
      handle.find('.', kBootIdStart) != kServerStart - 1) {
    return "";
  }
  handle.remove_prefix(kServerStart);
  return handle.substr(0, handle.find('@'));
}

absl::Time SteadyNow() {
  return absl::UnixEpoch() +
         absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

SessionInfo SessionStore::SessionRecord::Describe() const {
  const Session::Options& options = session->options();
  return {.id = options.id,
          .tenant = options.tenant,
          .name = options.name,
          .durable = session->durable(),
          .version = unloaded.ok() ? session->version() : saved.version,
          .tensor_count = session->tensor_count(),
          .program_count = session->programs().size(),
          .handle_count = static_cast<int64_t>(handles.size()),
          .used_bytes = options.memory->used(),
          .limit_bytes =
              std::min(options.memory->limit(), tenant.budgets.memory->limit()),
          .ttl = options.ttl,
          .frozen = !frozen.ok(),
          .problem = frozen.ok() ? unloaded : frozen};
}

SessionStore::HandleRef::HandleRef(SessionStore& store,
                                   std::shared_ptr<HandleRecord> record)
    : store_(store), record_(std::move(record)) {
  ++record_->refs;
}

SessionStore::HandleRef::~HandleRef() {
  if (record_ == nullptr) return;
  const absl::Time expiry = store_.options_.clock() + record_->ttl;
  const absl::MutexLock lock(store_.mutex_);
  --record_->refs;
  record_->expiry = std::max(record_->expiry, expiry);
}

Handle& SessionStore::HandleRef::handle() const { return record_->handle; }

SessionStore::SessionStore(StoreOptions options)
    : options_(std::move(options)),
      boot_id_(RandomHex(kIdBytes)),
      memory_(std::make_shared<Budget>("memory_limit", options_.memory_limit,
                                       options_.process_memory)),
      bookkeeping_(std::make_shared<Budget>(
          "bookkeeping_limit", BookkeepingLimit(options_.memory_limit),
          options_.process_memory)),
      kept_replies_(std::make_shared<Budget>("kept_reply_memory_limit",
                                             bookkeeping_->limit() / 4,
                                             options_.process_memory)),
      saved_(std::make_shared<Budget>("memory_limit", options_.memory_limit)) {}

SessionStore::~SessionStore() = default;

int64_t SessionStore::BookkeepingLimit(int64_t memory_limit) const {
  return std::max(memory_limit / 8, options_.min_bookkeeping_limit);
}

std::map<std::string, int64_t> SessionStore::Limits(
    std::string_view tenant) const {
  std::map<std::string, int64_t> limits = {
      {"memory_limit", options_.memory_limit},
      {"session_memory_limit", options_.session_memory_limit},
      {"bookkeeping_limit", bookkeeping_->limit()},
      {"tenant_bookkeeping_limit", ShareOf(bookkeeping_->limit(), tenant)},
      {"session_bookkeeping_limit",
       BookkeepingLimit(options_.session_memory_limit)},
      {"kept_reply_memory_limit", kept_replies_->limit()},
      {"max_kept_reply_bytes", persistence::kMaxKeptReplyBytes},
      {"max_sessions", options_.max_sessions},
      {"tenant_max_sessions", ShareOf(options_.max_sessions, tenant)},
      {"max_handles", options_.max_handles},
      {"tenant_max_handles", ShareOf(options_.max_handles, tenant)},
      {"session_max_tensors", options_.session_max_tensors},
      {"max_name_bytes", persistence::kMaxNameBytes},
      {"handle_ttl_seconds", absl::ToInt64Seconds(options_.handle_ttl)},
      {"request_id_ttl_seconds", absl::ToInt64Seconds(kRequestIdTtl)}};
  const absl::MutexLock lock(mutex_);
  if (const auto found = tenants_.find(tenant); found != tenants_.end()) {
    limits["tenant_memory_limit"] = found->second->budgets.memory->limit();
  }
  std::erase_if(limits, [](auto& limit) {
    return limit.second == kUnlimited && limit.first.starts_with("tenant_");
  });
  return limits;
}

int64_t SessionStore::used_bytes(std::string_view tenant) const {
  const absl::MutexLock lock(mutex_);
  const auto found = tenants_.find(tenant);
  return found == tenants_.end() ? 0 : found->second->budgets.memory->used();
}

StoreCounts SessionStore::Counts() const {
  const absl::MutexLock lock(mutex_);
  return {.sessions = std::ssize(sessions_),
          .handles = std::ssize(handles_),
          .unloadable_sessions = std::ranges::count_if(
              sessions_, [](auto& record) { return !record->unloaded.ok(); }),
          .storage_errors = disk_ ? disk_->directory.error_count() : 0,
          .memory_bytes = memory_->used(),
          .bookkeeping_bytes = bookkeeping_->used() + kept_replies_->used()};
}

SessionStore::Tenant& SessionStore::TenantNamed(std::string_view name) {
  std::unique_ptr<Tenant>& tenant = tenants_[std::string(name)];
  if (tenant != nullptr) return *tenant;
  tenant = std::make_unique<Tenant>();
  tenant->budgets = {
      std::make_shared<Budget>("tenant_memory_limit", kUnlimited, memory_),
      std::make_shared<Budget>("tenant_bookkeeping_limit",
                               ShareOf(bookkeeping_->limit(), name),
                               bookkeeping_)};
  tenant->saved =
      std::make_shared<Budget>("tenant_memory_limit", kUnlimited, saved_);
  tenant->kept_replies = std::make_shared<Budget>(
      "kept_reply_memory_limit", ShareOf(kept_replies_->limit(), name),
      kept_replies_);
  return *tenant;
}

void SessionStore::SetQuotas(const std::map<std::string, int64_t>& quotas) {
  const absl::MutexLock lock(mutex_);
  for (const auto& [name, bytes] : quotas) TenantNamed(name);
  for (const auto& [name, tenant] : tenants_) {
    const auto quota = quotas.find(name);
    const int64_t limit = quota == quotas.end() ? kUnlimited : quota->second;
    tenant->budgets.memory->set_limit(limit);
    tenant->saved->set_limit(limit);
  }
}

persistence::SessionBudgets SessionStore::NewBudgets(std::string_view tenant) {
  const int64_t limit = options_.session_memory_limit;
  const absl::MutexLock lock(mutex_);
  const auto& [memory, bookkeeping] = TenantNamed(tenant).budgets;
  return {std::make_shared<Budget>("session_memory_limit", limit, memory),
          std::make_shared<Budget>("session_bookkeeping_limit",
                                   BookkeepingLimit(limit), bookkeeping)};
}

absl::Status SessionStore::CheckRoomForHandle(std::string_view tenant) {
  ABSL_RETURN_IF_ERROR(CheckRoom("tenant_max_handles",
                                 ShareOf(options_.max_handles, tenant),
                                 TenantNamed(tenant).handle_count));
  const RecordCharge trial(options_.process_memory, kHandleBytes);
  ABSL_RETURN_IF_ERROR(trial.status());
  return CheckRoom("max_handles", options_.max_handles, handles_.size());
}

absl::Status SessionStore::CheckRoomForSession(std::string_view tenant) {
  ABSL_RETURN_IF_ERROR(CheckRoom("tenant_max_sessions",
                                 ShareOf(options_.max_sessions, tenant),
                                 TenantNamed(tenant).session_count));
  const RecordCharge trial(options_.process_memory, kSessionBytes);
  ABSL_RETURN_IF_ERROR(trial.status());
  return CheckRoom("max_sessions", options_.max_sessions, session_count_);
}

absl::Status SessionStore::CheckDurable() const {
  if (durable()) return absl::OkStatus();
  return Error(Reason::kNotDurable,
               "no session can be durable: the server was started without "
               "--data_dir");
}

absl::StatusOr<SessionStore::Opened> SessionStore::Open(
    const OpenOptions& options) {
  if (options.durable && options.in_memory) {
    return Error(Reason::kInvalidArgument,
                 "a session cannot be both durable and in memory only");
  }
  if (options.durable) ABSL_RETURN_IF_ERROR(CheckDurable());
  std::string text = absl::StrCat(
      RandomHex(kSecretBytes), ".", boot_id_, ".", options_.server_name,
      options_.server_address.empty() ? "" : "@", options_.server_address);
  SessionKey key = {std::string(options.tenant), std::string(options.name)};
  if (!key.name.empty()) {
    ABSL_RETURN_IF_ERROR(ValidateSessionName(key.name));
    const NameLock name_lock(*this, key);
    return OpenNamed(key, options, std::move(text));
  }

  if (options.mode == OpenOptions::Mode::kExisting) {
    return Error(Reason::kInvalidArgument,
                 "opening an existing session takes its name");
  }
  if (options.durable) {
    return Error(Reason::kInvalidArgument, "a durable session needs a name");
  }
  std::shared_ptr<Session> session =
      MakeSession({.key = std::move(key),
                   .id = RandomHex(kSecretBytes),
                   .ttl = absl::ZeroDuration(),
                   .budgets = NewBudgets(options.tenant)},
                  /*number=*/0);
  const absl::MutexLock lock(mutex_);
  ABSL_RETURN_IF_ERROR(CheckRoomForHandle(options.tenant));
  ABSL_RETURN_IF_ERROR(CheckRoomForSession(options.tenant));
  Count(TenantNamed(options.tenant), +1);
  return AddHandle(Register(std::move(session)), options, std::move(text),
                   /*created=*/true);
}

std::shared_ptr<Session> SessionStore::MakeSession(
    const persistence::SessionImage& image, int64_t number) {
  std::shared_ptr<Budget> saved;
  std::shared_ptr<Budget> kept_replies;
  {
    const absl::MutexLock lock(mutex_);
    const Tenant& tenant = TenantNamed(image.key.tenant);
    saved = std::make_shared<Budget>(
        "session_memory_limit", options_.session_memory_limit, tenant.saved);
    kept_replies = tenant.kept_replies;
  }
  return std::make_shared<Session>(
      Session::Options{.id = image.id,
                       .tenant = image.key.tenant,
                       .name = image.key.name,
                       .ttl = image.ttl,
                       .memory = image.budgets.memory,
                       .bookkeeping = image.budgets.bookkeeping,
                       .kept_replies = std::move(kept_replies),
                       .clock = options_.clock,
                       .max_copied_bytes = options_.max_copied_bytes,
                       .max_tensors = options_.session_max_tensors,
                       .directory = image.durable ? &disk_->directory : nullptr,
                       .number = number,
                       .saved = std::move(saved)});
}

void SessionStore::Count(Tenant& tenant, int sessions) {
  tenant.session_count += sessions;
  session_count_ += sessions;
}

SessionStore::Record SessionStore::Register(std::shared_ptr<Session> session) {
  const Session::Options& options = session->options();
  Record record = std::make_shared<SessionRecord>(
      SessionRecord{.session = std::move(session),
                    .tenant = TenantNamed(options.tenant),
                    .last_closed = options_.clock(),
                    .charge = {options_.process_memory, kSessionBytes}});
  sessions_.insert(record);
  if (!options.name.empty()) record->tenant.named.emplace(options.name, record);
  return record;
}

SessionStore::Opened SessionStore::AddHandle(const Record& owner,
                                             const OpenOptions& options,
                                             std::string text, bool created) {
  const absl::Duration ttl = std::min(options.handle_ttl, options_.handle_ttl);
  const std::shared_ptr<HandleRecord> record(
      new HandleRecord{.text = text,
                       .owner = owner,
                       .handle = Handle(owner->session, options.read_only),
                       .ttl = ttl,
                       .expiry = options_.clock() + ttl,
                       .charge = {options_.process_memory, kHandleBytes}});
  handles_.emplace(record->text, record);
  owner->handles.insert(record.get());
  ++owner->tenant.handle_count;
  return {std::move(text), owner->Describe(), created, ttl};
}

SessionStore::Record SessionStore::Find(const SessionKey& key) const {
  const auto tenant = tenants_.find(key.tenant);
  if (tenant == tenants_.end()) return nullptr;
  const auto found = tenant->second->named.find(key.name);
  return found == tenant->second->named.end() ? nullptr : found->second;
}

absl::StatusOr<SessionStore::HandleRef> SessionStore::Acquire(
    std::string_view handle, std::string_view tenant) {
  const absl::Time now = options_.clock();
  {
    const absl::MutexLock lock(mutex_);
    const auto found = handles_.find(handle);
    if (found != handles_.end() && !found->second->Expired(now) &&
        found->second->handle.session().options().tenant == tenant) {
      HandleRecord& record = *found->second;
      if (record.owner->frozen.ok()) return HandleRef(*this, found->second);
      record.expiry = std::max(record.expiry, now + record.ttl);
      return record.owner->frozen;
    }
  }
  return Diagnose(handle);
}

// Says why a handle is not open. A message never repeats its secret.
absl::Status SessionStore::Diagnose(std::string_view handle) const {
  const std::string_view server = ServerOf(handle);
  if (server.empty()) {
    return Error(Reason::kInvalidHandle,
                 handle.empty() ? "the request has no handle"
                                : "the request's handle is malformed",
                 ": OpenSession returns one");
  }
  if (server != options_.server_name) {
    return WithDetail(
        Error(Reason::kWrongServer, "the handle is for the server ",
              Quote(server), ", and this is ", Quote(options_.server_name)),
        "server", server);
  }
  if (handle.substr(kBootIdStart, 2 * kIdBytes) != boot_id_) {
    return Error(Reason::kServerRestarted,
                 "the server has restarted since the handle was opened: open "
                 "the session again");
  }
  return HandleExpired();
}

SessionInfo SessionStore::Describe(const HandleRef& ref) const {
  const absl::MutexLock lock(mutex_);
  return ref.record_->owner->Describe();
}

absl::StatusOr<SessionInfo> SessionStore::Describe(
    const SessionKey& key) const {
  const absl::MutexLock lock(mutex_);
  const Record record = Find(key);
  if (record == nullptr) return SessionNotFound(key.name);
  return record->Describe();
}

void SessionStore::Close(const HandleRef& ref) {
  Aftermath aftermath;
  const absl::MutexLock lock(mutex_);
  const Record& owner = ref.record_->owner;
  if (!owner->handles.contains(ref.record_.get())) return;
  CloseHandle(*ref.record_, options_.clock(), aftermath);
  if (owner->session->options().name.empty()) EndSession(owner, aftermath);
}

// May destroy `record`.
void SessionStore::CloseHandle(HandleRecord& record, absl::Time when,
                               Aftermath& aftermath) {
  record.handle.Close(HandleExpired(), aftermath);
  SessionRecord& owner = *record.owner;
  owner.handles.erase(&record);
  owner.last_closed = std::max(owner.last_closed, when);
  --owner.tenant.handle_count;
  handles_.erase(handles_.find(record.text));
}

// `record` must not be the store's own pointer.
void SessionStore::EndSession(const Record& record, Aftermath& aftermath) {
  const absl::Time now = options_.clock();
  for (auto next = record->handles.begin(); next != record->handles.end();) {
    CloseHandle(**next++, now, aftermath);
  }
  record->session->End(HandleExpired(), aftermath);
  record->tenant.named.erase(record->session->options().name);
  Count(record->tenant, -1);
  sessions_.erase(record);
}

Page<SessionInfo> SessionStore::ListTenant(const Tenant& tenant,
                                           const PageRequest& request) const {
  const absl::Time now = options_.clock();
  return PageOf<SessionInfo>(
      tenant.named, request,
      [now](std::string_view,
            const Record& record) -> std::optional<SessionInfo> {
        if (record->Expired(now)) return std::nullopt;
        return record->Describe();
      });
}

Page<SessionInfo> SessionStore::List(const PageRequest& request,
                                     std::string_view tenant) const {
  const absl::MutexLock lock(mutex_);
  const auto found = tenants_.find(tenant);
  if (found == tenants_.end()) return {};
  return ListTenant(*found->second, request);
}

Page<SessionInfo> SessionStore::ListAll(const PageRequest& request,
                                        std::string_view after_tenant) const {
  const absl::MutexLock lock(mutex_);
  Page<SessionInfo> page;
  for (auto next = tenants_.lower_bound(after_tenant);
       next != tenants_.end() && !page.more; ++next) {
    Page<SessionInfo> part = ListTenant(
        *next->second,
        {.prefix = request.prefix,
         .after = next->first == after_tenant ? request.after : "",
         .size = request.size - static_cast<int>(page.items.size())});
    std::ranges::move(part.items, std::back_inserter(page.items));
    page.more = part.more;
  }
  return page;
}

std::vector<SessionKey> SessionStore::Names() const {
  const absl::MutexLock lock(mutex_);
  std::vector<SessionKey> keys;
  for (const auto& [tenant_name, tenant] : tenants_) {
    for (const auto& [name, record] : tenant->named) {
      keys.push_back({tenant_name, std::string(name)});
    }
  }
  return keys;
}

void SessionStore::Sweep() {
  std::vector<SessionKey> expired;
  std::vector<std::shared_ptr<Session>> remaining;
  {
    Aftermath aftermath;
    const absl::MutexLock lock(mutex_);
    const absl::Time now = options_.clock();
    for (auto next = handles_.begin(); next != handles_.end();) {
      HandleRecord& record = *(next++)->second;
      if (record.Expired(now)) CloseHandle(record, record.expiry, aftermath);
    }
    for (auto next = sessions_.begin(); next != sessions_.end();) {
      const Record record = *next++;
      const Session::Options& options = record->session->options();
      if (!record->Expired(now)) {
        if (record->unloaded.ok()) remaining.push_back(record->session);
      } else if (options.name.empty()) {
        EndSession(record, aftermath);
      } else {
        expired.push_back({options.tenant, options.name});
      }
    }
    // Every session, ended or not, holds its tenant's budget.
    std::erase_if(tenants_, [](const auto& entry) {
      const std::shared_ptr<Budget>& memory = entry.second->budgets.memory;
      return memory.use_count() == 1 && memory->limit() == kUnlimited;
    });
  }
  for (const auto& session : remaining) session->Maintain();
  for (const SessionKey& key : expired) {
    const NameLock name_lock(*this, key);
    // If the disk fails, the next sweep tries again.
    FindLive(key).IgnoreError();
  }
}

void SessionStore::RefuseWaits(const absl::Status& reason) {
  Aftermath aftermath;
  const absl::MutexLock lock(mutex_);
  for (const auto& [text, record] : handles_) {
    record->handle.RefuseWaits(reason, aftermath);
  }
}

}  // namespace tensord::sessions
