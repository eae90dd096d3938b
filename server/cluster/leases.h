// The record of who owns each session's name, which all servers share.

#ifndef TENSORD_SERVER_CLUSTER_LEASES_H_
#define TENSORD_SERVER_CLUSTER_LEASES_H_

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/sessions/session_store.h"

namespace tensord::cluster {

struct ServerAddress {
  std::string server;
  std::string address;

  bool operator==(const ServerAddress&) const = default;
};

// It never expires: a server that is down still owns its names.
struct NameLease {
  bool vacant() const { return holder.server.empty(); }

  sessions::SessionKey session;
  // The one server that may serve the session.
  ServerAddress holder;
  // While the holder is handing the session over: what lets a server take it.
  // A release under way leaves one too, which no server is told.
  std::string ticket;
  // The servers that a hand-over may have left with a copy that is not the
  // session. The lease stays, even vacant, until each has dropped its copy.
  std::set<std::string> spares;
  // Tells this state from any before or after it. Empty if nothing is recorded.
  std::string revision;
};

// What Kubernetes knows of a server. Whether it answers plays no part.
enum class Presence {
  kExists,    // It has a Pod, in whatever state.
  kExpected,  // Its Pod is about to be made again.
  kGone,
};

// Calls block, and any thread may make them. They fail with DEADLINE_EXCEEDED
// if no answer came in time.
class Leases {
 public:
  virtual ~Leases() = default;

  // A name that is not recorded has a vacant lease.
  virtual absl::StatusOr<NameLease> Read(
      const sessions::SessionKey& session) = 0;

  // Records `lease` and gives it a new revision, even if nothing else differs,
  // or fails with ABORTED if the record has changed since it was read. After
  // any other failure the write may have happened, or may yet, until another
  // does. A vacant lease without spares is removed.
  virtual absl::Status Write(NameLease& lease) = 0;

  // Every lease, or those that have `server` as their holder or a spare.
  virtual absl::StatusOr<std::vector<NameLease>> List(
      std::optional<std::string_view> server) = 0;

  virtual absl::StatusOr<Presence> PresenceOf(std::string_view server) = 0;
};

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_LEASES_H_
