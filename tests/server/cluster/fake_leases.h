// Leases in memory, whose calls fail as a test says.

#ifndef TENSORD_TESTS_SERVER_CLUSTER_FAKE_LEASES_H_
#define TENSORD_TESTS_SERVER_CLUSTER_FAKE_LEASES_H_

#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/runtime/error.h"
#include "server/cluster/leases.h"

namespace tensord::cluster {

// Thread-safe, except that `fate` and `pods` are set only between calls.
class FakeLeases final : public Leases {
 public:
  enum class Fate {
    kWorks,
    kRefused,
    kTimesOut,
    kReplyLost,  // A write fails, but has had its effect.
    kDelayed,    // A write fails, and has its effect at Deliver.
  };

  absl::StatusOr<NameLease> Read(const sessions::SessionKey& session) override {
    ABSL_RETURN_IF_ERROR(Outcome(fate(false)));
    const absl::MutexLock lock(mutex_);
    const auto found = records_.find(session);
    return found == records_.end() ? NameLease{session} : found->second;
  }

  absl::Status Write(NameLease& lease) override {
    const Fate drawn = fate(true);
    const absl::MutexLock lock(mutex_);
    if (drawn == Fate::kWorks) return Apply(lease);
    NameLease copy = lease;
    if (drawn == Fate::kReplyLost) Apply(copy).IgnoreError();
    if (drawn == Fate::kDelayed) delayed_.push_back(copy);
    return Outcome(drawn);
  }

  absl::StatusOr<std::vector<NameLease>> List(
      std::optional<std::string_view> server) override {
    ABSL_RETURN_IF_ERROR(Outcome(fate(false)));
    const absl::MutexLock lock(mutex_);
    std::vector<NameLease> leases;
    for (const auto& [session, lease] : records_) {
      if (!server || lease.holder.server == server ||
          lease.spares.contains(std::string(*server))) {
        leases.push_back(lease);
      }
    }
    return leases;
  }

  absl::StatusOr<Presence> PresenceOf(std::string_view server) override {
    ABSL_RETURN_IF_ERROR(Outcome(fate(false)));
    const auto found = pods.find(std::string(server));
    return found == pods.end() ? Presence::kGone : found->second;
  }

  void Deliver() {
    const absl::MutexLock lock(mutex_);
    for (NameLease& lease : std::exchange(delayed_, {})) {
      Apply(lease).IgnoreError();
    }
  }

  void SetFate(Fate always) {
    fate = [always](bool) { return always; };
  }

  // Asked before each call, with no lock held.
  std::function<Fate(bool is_write)> fate = [](bool) { return Fate::kWorks; };
  std::map<std::string, Presence> pods;

 private:
  static absl::Status Outcome(Fate drawn) {
    if (drawn == Fate::kWorks) return absl::OkStatus();
    return drawn == Fate::kTimesOut ? absl::DeadlineExceededError("timed out")
                                    : absl::UnavailableError("no connection");
  }

  absl::Status Apply(NameLease& lease) {
    const auto found = records_.find(lease.session);
    if (lease.revision !=
        (found == records_.end() ? "" : found->second.revision)) {
      return absl::AbortedError("conflict");
    }
    if (lease.vacant() && lease.spares.empty()) {
      lease.revision.clear();
      records_.erase(lease.session);
    } else {
      lease.revision = absl::StrCat(++writes_);
      records_[lease.session] = lease;
    }
    return absl::OkStatus();
  }

  absl::Mutex mutex_;
  std::map<sessions::SessionKey, NameLease> records_;
  std::vector<NameLease> delayed_;
  int writes_ = 0;
};

}  // namespace tensord::cluster

#endif  // TENSORD_TESTS_SERVER_CLUSTER_FAKE_LEASES_H_
