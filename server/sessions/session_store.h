// All of a server's sessions, and the handles that are open on them. Each
// belongs to a tenant, and nothing here shows one tenant what another has.

#ifndef TENSORD_SERVER_SESSIONS_SESSION_STORE_H_
#define TENSORD_SERVER_SESSIONS_SESSION_STORE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/runtime/budget.h"
#include "server/sessions/session.h"

namespace tensord::sessions {

// The machine's monotonic time.
absl::Time SteadyNow();

// The name of the server that a handle is from. Empty if it is malformed.
std::string_view ServerOf(std::string_view handle);

struct StoreOptions {
  std::string server_name;
  // Where other servers' callers can reach this one; empty if it is alone.
  std::string server_address;
  int64_t memory_limit = 0;
  int64_t session_memory_limit = 0;
  // The budget of the whole process, if it has one. Tensors, bookkeeping,
  // sessions and handles draw on it.
  std::shared_ptr<Budget> process_memory;
  // The default lease, and the longest.
  absl::Duration handle_ttl = absl::Minutes(5);
  // A tenant that has a name gets half of these two, and of the bookkeeping.
  int64_t max_sessions = 10'000;
  int64_t max_handles = 100'000;
  int64_t session_max_tensors = 1'000'000;
  // Names and request ids may take an eighth of a memory limit on top of it,
  // and at least this much.
  int64_t min_bookkeeping_limit = int64_t{128} << 20;
  // Copying this much is quicker than a wait. See Session::Options.
  int64_t max_copied_bytes = 1 << 20;
  Clock clock = SteadyNow;
};

struct OpenOptions {
  enum class Mode { kEither, kCreate, kExisting };

  std::string_view name;  // Empty for a private session.
  std::string_view tenant;
  Mode mode = Mode::kEither;
  bool read_only = false;
  // A new named session is durable if the store can make it so. The first of
  // these insists on that, and the second opts out.
  bool durable = false;
  bool in_memory = false;
  absl::Duration session_ttl = absl::InfiniteDuration();
  absl::Duration handle_ttl = absl::InfiniteDuration();
};

struct SessionInfo {
  std::string id;
  std::string tenant;
  std::string name;
  bool durable = false;
  uint64_t version = 0;
  int64_t tensor_count = 0;
  int64_t program_count = 0;
  int64_t handle_count = 0;
  int64_t used_bytes = 0;
  int64_t limit_bytes = 0;
  absl::Duration ttl;
  bool frozen = false;
  absl::Status problem;  // Why it is frozen, or else why it is not loaded.

  SessionKey key() const { return {tenant, name}; }
};

struct StoreCounts {
  int64_t sessions = 0;
  int64_t handles = 0;
  int64_t unloadable_sessions = 0;
  int64_t storage_errors = 0;
  int64_t memory_bytes = 0;
  int64_t bookkeeping_bytes = 0;
};

// Where durable sessions are saved, and what they are loaded with.
struct Disk {
  persistence::DataDirectory& directory;
  Allocator& allocator;
  ThreadPool& pool;
};

// Thread-safe. Tensors may outlive it, but a HandleRef may not. A method that
// "may block" waits for the disk, so it is not for gRPC's threads.
class SessionStore {
  struct Tenant;
  struct SessionRecord;
  struct HandleRecord;
  class NameLock;

 public:
  // Keeps a handle from expiring. Its time to live starts again from the end
  // of the last reference. It can still be closed meanwhile.
  class HandleRef {
   public:
    HandleRef(HandleRef&&) = default;
    HandleRef& operator=(HandleRef&&) = delete;
    ~HandleRef();

    Handle& handle() const;

   private:
    friend class SessionStore;

    HandleRef(SessionStore& store, std::shared_ptr<HandleRecord> record);

    SessionStore& store_;
    std::shared_ptr<HandleRecord> record_;
  };

  struct Opened {
    std::string handle;
    SessionInfo session;
    bool created = false;
    absl::Duration handle_ttl;
  };

  explicit SessionStore(StoreOptions options);
  ~SessionStore();

  // These two are for before any call is served.
  //
  // Load makes durable sessions possible, and brings in those on `disk`, which
  // must outlive the store. One that does not fit is logged and listed with its
  // problem, and each Open tries it again.
  absl::Status Load(const Disk& disk);
  // `callback` hears of each named session that Delete or its time to live has
  // ended. Calls on that name wait until it returns.
  void OnSessionEnd(std::function<void(const SessionInfo&)> callback);

  // Replaces every tenant's limit on memory and on saved bytes. One that is
  // absent has none.
  void SetQuotas(const std::map<std::string, int64_t>& quotas);

  // It may block if the session has a name.
  absl::StatusOr<Opened> Open(const OpenOptions& options);

  // Fails with INVALID_HANDLE, WRONG_SERVER, SERVER_RESTARTED or
  // HANDLE_EXPIRED, or as its session was frozen. Another tenant's handle is
  // one that has expired.
  absl::StatusOr<HandleRef> Acquire(std::string_view handle,
                                    std::string_view tenant = "");

  SessionInfo Describe(const HandleRef& ref) const;
  void Close(const HandleRef& ref);

  // These show named sessions. ListAll is ordered by tenant, and goes on after
  // the name `request.after` of `after_tenant`.
  absl::StatusOr<SessionInfo> Describe(const SessionKey& key) const;
  Page<SessionInfo> List(const PageRequest& request,
                         std::string_view tenant = "") const;
  Page<SessionInfo> ListAll(const PageRequest& request,
                            std::string_view after_tenant = "") const;
  std::vector<SessionKey> Names() const;

  // These act on named sessions, and may block.
  absl::Status Delete(const SessionKey& key);
  absl::Status Capture(
      const SessionKey& key, bool even_if_frozen,
      absl::FunctionRef<absl::Status(persistence::SessionImage)> use);
  // Creates a session of `image`, whose budgets came from NewBudgets. It gets a
  // new id if the image has none, and starts frozen unless `frozen` is OK.
  absl::StatusOr<SessionInfo> Install(persistence::SessionImage image,
                                      const absl::Status& frozen = {});
  persistence::SessionBudgets NewBudgets(std::string_view tenant);

  // Once Freeze returns, the session cannot change or expire, and all that
  // would use it fails with `why`. A restart forgets that. Drop deletes a
  // session even so, and tells no callback.
  absl::Status Freeze(const SessionKey& key, const absl::Status& why);
  absl::Status Thaw(const SessionKey& key);
  absl::Status Drop(const SessionKey& key);

  // Frees the handles, sessions and request ids whose time is up. Call it about
  // once a second. It may block.
  void Sweep();

  // Ends all waits for tensors, present and future, on the handles now open.
  void RefuseWaits(const absl::Status& reason);

  const StoreOptions& options() const { return options_; }
  const std::string& boot_id() const { return boot_id_; }
  bool durable() const { return disk_.has_value(); }
  // NOT_DURABLE unless it is.
  absl::Status CheckDurable() const;

  int64_t used_bytes() const { return memory_->used(); }
  int64_t used_bytes(std::string_view tenant) const;
  StoreCounts Counts() const;

  // The limits of a tenant's callers, by the names that errors use.
  std::map<std::string, int64_t> Limits(std::string_view tenant = "") const;

 private:
  using Record = std::shared_ptr<SessionRecord>;

  int64_t BookkeepingLimit(int64_t memory_limit) const;
  absl::Status Diagnose(std::string_view handle) const;

  Tenant& TenantNamed(std::string_view name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRoomForHandle(std::string_view tenant)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRoomForSession(std::string_view tenant)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Record Find(const SessionKey& key) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  Page<SessionInfo> ListTenant(const Tenant& tenant,
                               const PageRequest& request) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<Session> MakeSession(const persistence::SessionImage& image,
                                       int64_t number)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // The caller has counted the session.
  Record Register(std::shared_ptr<Session> session)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Count(Tenant& tenant, int sessions)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Opened AddHandle(const Record& owner, const OpenOptions& options,
                   std::string text, bool created)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CloseHandle(HandleRecord& record, absl::Time when, Aftermath& aftermath)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndSession(const Record& record, Aftermath& aftermath)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These may block, and need the lock of the session's name.
  //
  // Finds a named session, or ends it and gives null if its time is up.
  absl::StatusOr<Record> FindLive(const SessionKey& key);
  // The same, but null is SESSION_NOT_FOUND.
  absl::StatusOr<Record> Require(const SessionKey& key);
  absl::StatusOr<Opened> OpenNamed(const SessionKey& key,
                                   const OpenOptions& options,
                                   std::string text);
  absl::StatusOr<Record> Create(persistence::SessionImage image,
                                const absl::Status& frozen);
  absl::StatusOr<std::shared_ptr<Session>> Build(
      persistence::SessionImage image);
  absl::Status EnsureLoaded(SessionRecord& record);
  // The caller then awaits the session's saves, before anyone uses it.
  absl::Status BeginLoading(SessionRecord& record);
  absl::Status Remove(const Record& record, bool announce);

  const StoreOptions options_;
  const std::string boot_id_;
  const std::shared_ptr<Budget> memory_;
  const std::shared_ptr<Budget> bookkeeping_;
  const std::shared_ptr<Budget> kept_replies_;
  // Names that share memory are saved and loaded apart, so the limits on memory
  // apply again to the bytes on disk.
  const std::shared_ptr<Budget> saved_;
  std::optional<Disk> disk_;
  std::function<void(const SessionInfo&)> on_session_end_;

  // Taken before any session's mutex. It also guards the records.
  mutable absl::Mutex mutex_;
  std::map<std::string, std::unique_ptr<Tenant>, std::less<>> tenants_
      ABSL_GUARDED_BY(mutex_);
  // The keys point into the records.
  absl::flat_hash_map<std::string_view, std::shared_ptr<HandleRecord>> handles_
      ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<Record> sessions_ ABSL_GUARDED_BY(mutex_);
  // With those being created.
  int64_t session_count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<SessionKey> locked_names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_SESSION_STORE_H_
