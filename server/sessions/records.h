// The store's records: whose each session is, and which handles are open on it.
// The store's mutex guards them. Changing `frozen` or `unloaded` also takes the
// lock of the session's name, so either lock is enough to read those.

#ifndef TENSORD_SERVER_SESSIONS_RECORDS_H_
#define TENSORD_SERVER_SESSIONS_RECORDS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "server/sessions/session_store.h"

namespace tensord::sessions {

// Charges the process, if it has a budget, for as long as a record lives. It
// may overdraw, so that a server which is full can still be opened and emptied.
class RecordCharge {
 public:
  RecordCharge(const std::shared_ptr<Budget>& process, int64_t bytes) {
    if (process == nullptr) return;
    status_ = process->Charge(bytes, Overdraft::kAllowed);
    if (!status_.ok()) return;
    refund_ = {process.get(),
               [process, bytes](Budget*) { process->Refund(bytes); }};
  }

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
  std::shared_ptr<Budget> refund_;
};

struct SessionStore::Tenant {
  // Between the server's budgets and those of its sessions.
  persistence::SessionBudgets budgets;
  std::shared_ptr<Budget> saved;
  std::shared_ptr<Budget> kept_replies;
  // The keys point into the records.
  std::map<std::string_view, std::shared_ptr<SessionRecord>> named;
  int64_t session_count = 0;  // With the private ones and those being created.
  int64_t handle_count = 0;
};

struct SessionStore::SessionRecord {
  std::shared_ptr<Session> session;
  Tenant& tenant;
  absl::Time last_closed;
  absl::flat_hash_set<HandleRecord*> handles;
  absl::Status frozen;
  // Why its contents are only on disk, and what the catalogue says of it.
  absl::Status unloaded;
  persistence::SavedSession saved;
  RecordCharge charge;

  // Nobody can open one that is frozen or not loaded, so its time stands still.
  bool Expired(absl::Time now) const {
    return handles.empty() && now - last_closed >= session->options().ttl &&
           frozen.ok() && unloaded.ok();
  }

  SessionInfo Describe() const;
};

struct SessionStore::HandleRecord {
  std::string text;
  std::shared_ptr<SessionRecord> owner;
  Handle handle;
  absl::Duration ttl;
  absl::Time expiry;
  int64_t refs = 0;  // Each HandleRef to it.
  RecordCharge charge;

  bool Expired(absl::Time now) const { return refs == 0 && now >= expiry; }
};

// The right to create, open, load, freeze or end the session of one name. It is
// held across work on disk, which the store's mutex never is.
class SessionStore::NameLock {
 public:
  NameLock(SessionStore& store, const SessionKey& key)
      : store_(store), key_(key) {
    const auto free = [this] {
      store_.mutex_.AssertReaderHeld();
      return !store_.locked_names_.contains(key_);
    };
    const absl::MutexLock lock(store_.mutex_, absl::Condition(&free));
    store_.locked_names_.insert(key_);
  }
  NameLock(const NameLock&) = delete;
  NameLock& operator=(const NameLock&) = delete;
  ~NameLock() {
    const absl::MutexLock lock(store_.mutex_);
    store_.locked_names_.erase(key_);
  }

 private:
  SessionStore& store_;
  const SessionKey& key_;
};

// Unguessable text of twice as many characters.
std::string RandomHex(int bytes);

inline constexpr int kSecretBytes = 16;

absl::Status HandleExpired();
absl::Status SessionNotFound(std::string_view name);

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_RECORDS_H_
