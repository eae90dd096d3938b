// Turns the failures of Leases into what callers and operators need.

#ifndef TENSORD_SERVER_CLUSTER_WATCHED_LEASES_H_
#define TENSORD_SERVER_CLUSTER_WATCHED_LEASES_H_

#include <atomic>
#include <cstdint>

#include "server/cluster/leases.h"

namespace tensord::cluster {

// Every failure but a conflict is counted, logged, and becomes
// CLUSTER_UNAVAILABLE. After a timeout, calls fail at once until a probe gets
// an answer, so that a silent API server does not tie up the threads that also
// open existing sessions.
class WatchedLeases final : public Leases {
 public:
  explicit WatchedLeases(Leases& leases) : leases_(leases) {}

  absl::StatusOr<NameLease> Read(const sessions::SessionKey& session) override;
  absl::Status Write(NameLease& lease) override;
  absl::StatusOr<std::vector<NameLease>> List(
      std::optional<std::string_view> server) override;
  absl::StatusOr<Presence> PresenceOf(std::string_view server) override;

  // Does nothing unless calls are failing at once.
  void Probe();

  int64_t errors() const { return errors_; }

 private:
  absl::Status CheckAnswering() const;
  absl::Status Note(const absl::Status& outcome);

  Leases& leases_;
  std::atomic<int64_t> errors_ = 0;
  std::atomic<bool> silent_ = false;
};

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_WATCHED_LEASES_H_
