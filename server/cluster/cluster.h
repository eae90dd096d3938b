// One server's part in giving each session's name one owner.
//
// A server creates a session only after writing its own name into the lease,
// and lets the lease go only once the session has ended. In between it needs no
// lease to serve it. Every write is conditional on what was read, so of two
// servers that race, one wins and the other names the winner in WRONG_SERVER.
// The call is then forwarded, so no caller sees that.
//
// A hand-over from A to B takes four writes:
//
//   A records a ticket, freezes the session and dumps it.   holder A, ticket
//   B says that it is about to have a copy, and stores it.  holder A, spare B
//   B takes the name if the ticket is still there.          holder B, spare A
//   A drops its copy.                                       holder B
//
// A gives up by erasing the ticket, which makes B's write fail. After a crash,
// or a write whose outcome is unknown, the lease alone tells each server what
// to do with its copy; see Align.
//
// Releasing a server that is gone takes two writes, since it may start again at
// any moment. The first leaves a ticket in each lease, and the second vacates
// those that still have it. In between, Kubernetes must say that the server is
// gone. So if it starts, it finds the ticket, and erases it before it serves.

#ifndef TENSORD_SERVER_CLUSTER_CLUSTER_H_
#define TENSORD_SERVER_CLUSTER_CLUSTER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/cluster/leases.h"
#include "server/cluster/watched_leases.h"
#include "server/cluster/withholding.h"
#include "server/sessions/session_store.h"

namespace tensord::cluster {

// Thread-safe. Calls block unless they say otherwise, and those that need a
// lease can fail with CLUSTER_UNAVAILABLE.
class Cluster {
 public:
  // A hand-over is given up after this long, and a second more for each
  // kHandOverBytesPerSecond of the session.
  static constexpr absl::Duration kHandOverTime = absl::Minutes(1);
  static constexpr int64_t kHandOverBytesPerSecond = 10 << 20;
  // How often the server compares all of its sessions with their leases.
  static constexpr absl::Duration kAuditPeriod = absl::Seconds(30);

  // Makes a session visible in the store: frozen, unless the status is OK.
  using Install = absl::FunctionRef<absl::Status(const absl::Status& frozen)>;

  // The server's name and address are the store's.
  Cluster(sessions::SessionStore& store, Leases& leases,
          Withholding::Mark mark);
  ~Cluster();

  // Checks the sessions that the store has loaded, and withholds those that may
  // no longer be this server's. It comes before every other call but errors.
  void Resume();

  // As the store's, but they fail with WRONG_SERVER for another server's name.
  absl::StatusOr<sessions::SessionStore::Opened> Open(
      const sessions::OpenOptions& options);
  absl::Status Delete(const sessions::SessionKey& session);

  // Fails with WRONG_SERVER if another server owns the name.
  absl::Status Locate(const sessions::SessionKey& session);

  // Takes a free name for a restored session, or fails with SESSION_EXISTS.
  absl::Status Restore(const sessions::SessionKey& session, Install install);

  // Freezes a session, calls `capture`, and returns the ticket.
  absl::StatusOr<std::string> BeginHandOver(
      const sessions::SessionKey& session,
      absl::FunctionRef<absl::Status()> capture);
  // Gives that hand-over up soon, if it still lasts. It does not block.
  void AbandonHandOver(const sessions::SessionKey& session,
                       std::string_view ticket);
  // The other end of a hand-over. Fails with HAND_OVER_ENDED.
  absl::Status TakeOver(const sessions::SessionKey& session,
                        std::string_view ticket, Install install);
  // Ends any hand-over of the session from this server, and returns its owner.
  absl::StatusOr<ServerAddress> Settle(const sessions::SessionKey& session);

  // Where the server of that name listens. A pod's name under its Service
  // follows from this one's, and any other address is in a lease that the
  // server keeps for itself. Fails with NOT_FOUND for a server that is gone.
  absl::StatusOr<std::string> AddressOf(std::string_view server);

  // The leases of the sessions of `tenant`, or of any.
  absl::StatusOr<std::vector<NameLease>> ListOwners(
      std::optional<std::string_view> tenant);
  // This server, and the holders of those.
  absl::StatusOr<std::vector<ServerAddress>> ListServers(
      std::optional<std::string_view> tenant);
  // Frees the names of a server that is gone, and returns their number. Fails
  // with SERVER_ALIVE for any other.
  absl::StatusOr<int64_t> ReleaseServer(std::string_view server);

  // Does what is due: releases the names of ended sessions, gives hand-overs
  // up, audits, and tries again what failed. One thread calls it every second.
  void Maintain(const std::stop_token& stop = {});

  // The requests for leases that have failed. It does not block.
  int64_t errors() const { return leases_.errors(); }

 private:
  // The sole right to work on one name's lease.
  class Turn;

  struct HandOver {
    std::string ticket;
    absl::Time deadline;
  };

  absl::StatusOr<Turn> TakeTurn(const sessions::SessionKey& session);
  bool Holds(const sessions::SessionKey& session) const;
  bool IsHandingOver(const sessions::SessionKey& session);
  void EndHandOver(const sessions::SessionKey& session);
  // Has Maintain reconcile the name.
  void Schedule(const sessions::SessionKey& session);
  std::set<sessions::SessionKey> Due();
  // Schedules the names whose leases do not say what the store does.
  absl::Status Audit();
  absl::Status RecordAddress(NameLease lease);
  absl::Status CheckGone(std::string_view server);

  // Writes what `change` makes of the lease, reading it again after a conflict.
  absl::Status Update(NameLease& lease,
                      absl::FunctionRef<absl::Status(NameLease&)> change);

  // These need the name's turn.
  //
  // Makes the store and the lease agree, and returns the lease.
  absl::StatusOr<NameLease> Reconcile(const sessions::SessionKey& session);
  absl::Status Align(NameLease& lease);
  // Fails with WRONG_SERVER, or with SESSION_MOVING in a hand-over. With
  // `claim`, a free name becomes this server's.
  absl::Status Own(const sessions::SessionKey& session, bool claim);
  absl::Status OwnByLease(const sessions::SessionKey& session, bool claim);
  absl::Status Receive(NameLease lease, std::string_view ticket,
                       Install install);

  sessions::SessionStore& store_;
  const ServerAddress self_;
  WatchedLeases leases_;
  Withholding withholding_;
  absl::Time next_audit_ = absl::InfinitePast();

  // Never held during a call of the store or the leases.
  absl::Mutex mutex_;
  // The names whose turn is taken, and whether for as long as a restore takes.
  std::map<sessions::SessionKey, bool> turns_ ABSL_GUARDED_BY(mutex_);
  std::set<sessions::SessionKey> scheduled_ ABSL_GUARDED_BY(mutex_);
  std::map<sessions::SessionKey, HandOver> hand_overs_ ABSL_GUARDED_BY(mutex_);
  // Who had a name when it was last asked for here. While the API server is
  // down, that server is worth a try, since it decides for itself.
  std::map<sessions::SessionKey, absl::Status> last_seen_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_CLUSTER_H_
