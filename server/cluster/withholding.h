// Keeps a server from serving the sessions that may not be its own, across a
// restart too.

#ifndef TENSORD_SERVER_CLUSTER_WITHHOLDING_H_
#define TENSORD_SERVER_CLUSTER_WITHHOLDING_H_

#include <filesystem>
#include <set>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/sessions/session_store.h"

namespace tensord::cluster {

// The store forgets a freeze when it restarts, and the leases may then be out
// of reach. So while nothing is withheld, a file that names the Pod is kept
// fresh. A server that finds it so has only paused: its Pod has been there all
// along, so its names were not released, and it may go on as it would have
// without the restart. Thread-safe, and calls may block.
class Withholding {
 public:
  // Above the five minutes that Kubernetes may wait to restart a container, and
  // below the time in which anyone should call a server gone for good.
  static constexpr absl::Duration kLongestPause = absl::Minutes(10);

  struct Mark {
    std::filesystem::path path;  // Empty if nothing outlives the process.
    std::string pod_uid;         // Empty if it is unknown.
  };

  Withholding(sessions::SessionStore& store, Mark mark);

  // Whether the last process was serving all of its sessions a moment ago.
  bool OnlyPaused() const;

  // Makes the session's callers fail with `why`. It may be called ahead of a
  // session that will arrive frozen.
  absl::Status Begin(const sessions::SessionKey& session,
                     const absl::Status& why);
  // Serves the session again, if it is withheld and still here.
  void End(const sessions::SessionKey& session);
  bool Contains(const sessions::SessionKey& session) const;

  // To be called every few seconds.
  void RenewMark();

 private:
  absl::Status EraseMark() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  sessions::SessionStore& store_;
  const Mark mark_;

  mutable absl::Mutex mutex_;
  std::set<sessions::SessionKey> withheld_ ABSL_GUARDED_BY(mutex_);
  bool marked_ ABSL_GUARDED_BY(mutex_) = true;  // Whether the file may exist.
};

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_WITHHOLDING_H_
