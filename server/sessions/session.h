// A session's tensors, and the handles through which callers reach them.

#ifndef TENSORD_SERVER_SESSIONS_SESSION_H_
#define TENSORD_SERVER_SESSIONS_SESSION_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/runtime/budget.h"
#include "core/tensor/shape.h"
#include "server/persistence/data_directory.h"
#include "server/persistence/session_image.h"
#include "server/sessions/name_table.h"
#include "server/sessions/page.h"
#include "server/sessions/program_table.h"
#include "server/sessions/request_log.h"

namespace tensord::sessions {

using persistence::SessionKey;

// A time that never goes back. Any thread may ask for it.
using Clock = std::function<absl::Time()>;

// What is known of a stored tensor without reading its elements.
struct TensorInfo {
  std::string name;
  TensorType type;
  uint64_t version = 0;
  bool table_key = false;
};

// The state that a session's handles share. Tensors are read and written
// through a Transaction. Thread-safe.
class Session : public std::enable_shared_from_this<Session> {
 public:
  struct Options {
    std::string id;
    std::string tenant;
    std::string name;  // Empty for a private session.
    // How long it stays once no handle is open on it.
    absl::Duration ttl;
    std::shared_ptr<Budget> memory;
    // For names and request ids, which no buffer holds.
    std::shared_ptr<Budget> bookkeeping;
    // For the replies that go with request ids.
    std::shared_ptr<Budget> kept_replies;
    Clock clock;
    // A patch copies a tensor of up to this size rather than wait for readers.
    int64_t max_copied_bytes = 0;
    // The most shared names, and the most "$" names of each handle.
    int64_t max_tensors = 0;
    // If it is durable: where it is saved, and its number there.
    persistence::DataDirectory* directory = nullptr;
    int64_t number = 0;
    // For the bytes that it has on disk, which a restart would have to load.
    std::shared_ptr<Budget> saved;
  };

  explicit Session(Options options);

  const Options& options() const { return options_; }
  bool durable() const { return options_.directory != nullptr; }
  uint64_t version() const;
  int64_t tensor_count() const;

  // The full names of a table's columns, in order; none if it does not exist.
  std::vector<std::string> ColumnsOf(std::string_view table) const;

  const ProgramTable& programs() const { return programs_; }
  // What downloads and dumps read its tensors through.
  const std::shared_ptr<persistence::SlowReads>& slow_reads() const {
    return slow_reads_;
  }

  // Gives an empty session the contents and numbers of `image`, or nothing if
  // their names do not fit. It saves nothing.
  absl::Status Fill(persistence::SessionImage image);

  // Calls `use` with one snapshot of all that is shared. Patches in place wait
  // until it returns, so it must hand the tensors to slow reads, or drop them.
  absl::Status Capture(
      bool even_if_frozen,
      absl::FunctionRef<absl::Status(persistence::SessionImage)> use);

  // From now on transactions and new waits fail with `why`, until it is called
  // with OK.
  void Refuse(absl::Status why);
  // Returns once no commit is on its way to disk.
  void AwaitSaves();

  // Forgets old request ids, and keeps the disk's claim on commit numbers ahead
  // of their use. Call it about once a second. It does not block.
  void Maintain();

  // Frees all that it holds, since an idle stream may keep the object for long.
  // The caller has closed every handle with `reason`.
  void End(const absl::Status& reason, Aftermath& aftermath);

 private:
  friend class DurableCommit;
  friend class Handle;
  friend class Patcher;
  friend class Transaction;

  persistence::SessionImage Image() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeThoseAtGates(Aftermath& aftermath)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Submits under the mutex, so that commits reach the disk in their order.
  void Save(uint64_t version,
            std::vector<persistence::Update::Mutation> mutations,
            persistence::DataDirectory::Done done)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  ProgramTable programs_;
  const std::shared_ptr<persistence::SlowReads> slow_reads_;

  // Held for a few table look-ups at a time, and never during arithmetic. It
  // also guards the session's handles and transactions.
  mutable absl::Mutex mutex_;
  NameTable shared_ ABSL_GUARDED_BY(mutex_);
  // The slot of the empty name, which no tensor has. Its lock is that of all
  // the programs, and of the names that do not exist yet.
  const SlotRef whole_;
  RequestLog requests_ ABSL_GUARDED_BY(mutex_);
  // The latest commit that can be seen, and the last number given to one.
  uint64_t version_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_number_ ABSL_GUARDED_BY(mutex_) = 0;
  // A listing observes every name at once, so it is counted, not marked.
  uint64_t listings_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t waits_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<RequestLog::Owner> last_handle_ = RequestLog::kSession;
  // The transactions that wait for a gate to open, or for a capture.
  std::vector<Transaction*> at_gates_ ABSL_GUARDED_BY(mutex_);
  // The commits that are changing elements in place. They and captures exclude
  // each other.
  int applying_ = 0;
  int captures_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;

  // What is on its way to disk: commits, their new names and their ids.
  int saves_ = 0;
  int64_t saving_names_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_set<std::string_view> saving_requests_
      ABSL_GUARDED_BY(mutex_);
  // What the disk has: the bytes of tensors and programs, and the last
  // Update::Advance.
  int64_t saved_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t reserved_number_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t expired_on_disk_ ABSL_GUARDED_BY(mutex_) = 0;
  // The versions whose ids were forgotten early, until the next save.
  std::vector<uint64_t> forgotten_ ABSL_GUARDED_BY(mutex_);
};

// One caller's view of a session: its shared names, and "$" names of its own.
// Thread-safe.
class Handle {
 public:
  using WaitId = uint64_t;
  using WaitCallback = absl::AnyInvocable<void(absl::StatusOr<TensorInfo>) &&>;

  Handle(std::shared_ptr<Session> session, bool read_only);

  Session& session() const { return *session_; }
  bool read_only() const { return read_only_; }

  absl::StatusOr<TensorInfo> Describe(std::string_view name);

  // Private names if the prefix begins with "$", else shared ones.
  Page<TensorInfo> List(const PageRequest& request);

  // Calls `callback` exactly once: when `name` has a version above
  // `newer_than`, which may be before this returns, or when the wait is ended.
  // No thread waits meanwhile, so the callback must not block.
  WaitId Wait(std::string_view name, uint64_t newer_than,
              WaitCallback callback);
  // Does nothing if the wait is over.
  void EndWait(WaitId id, absl::Status reason);
  void EndWaits(const absl::Status& reason, Aftermath& aftermath);
  // Ends every wait, present and future.
  void RefuseWaits(const absl::Status& reason, Aftermath& aftermath);

  // Frees those of `names` that are private and exist.
  void Release(absl::Span<const std::string_view> names);

  // Frees those of the request ids that exist. Those of shared writes go only
  // if the caller `may_write`, and so may the handle.
  void ForgetRequests(absl::Span<const std::string_view> ids, bool may_write);

  // Frees the private names. Waits and transactions fail with `reason`.
  void Close(const absl::Status& reason, Aftermath& aftermath);

 private:
  friend class DurableCommit;
  friend class Transaction;

  struct PendingWait {
    SlotRef slot;
    uint64_t newer_than;
    WaitCallback callback;
  };

  // These need the session's mutex.
  NameTable& TableOf(std::string_view name);
  void FinishWait(WaitId id, absl::StatusOr<TensorInfo> result,
                  Aftermath& aftermath);
  static void NotifyWaits(const SlotRef& slot, Aftermath& aftermath);

  const std::shared_ptr<Session> session_;
  const bool read_only_;
  const RequestLog::Owner number_;

  // The session's mutex guards these.
  NameTable private_;
  absl::flat_hash_map<WaitId, PendingWait> waits_;
  absl::Status wait_refusal_;
  absl::Status closure_;  // Why it was closed.
};

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_SESSION_H_
