#include "server/cluster/watched_leases.h"

#include "absl/log/log.h"
#include "core/runtime/error.h"

namespace tensord::cluster {

absl::Status WatchedLeases::CheckAnswering() const {
  if (!silent_) return absl::OkStatus();
  return Error(Reason::kClusterUnavailable,
               "the Kubernetes API server does not answer");
}

absl::Status WatchedLeases::Note(const absl::Status& outcome) {
  silent_ = absl::IsDeadlineExceeded(outcome);
  if (outcome.ok() || absl::IsAborted(outcome)) return outcome;
  ++errors_;
  absl::Status error = Error(
      Reason::kClusterUnavailable,
      "a request to the Kubernetes API server failed: ", outcome.message());
  LOG_EVERY_N_SEC(WARNING, 30) << error.message();
  return error;
}

absl::StatusOr<NameLease> WatchedLeases::Read(
    const sessions::SessionKey& session) {
  ABSL_RETURN_IF_ERROR(CheckAnswering());
  absl::StatusOr<NameLease> lease = leases_.Read(session);
  ABSL_RETURN_IF_ERROR(Note(lease.status()));
  return lease;
}

absl::Status WatchedLeases::Write(NameLease& lease) {
  ABSL_RETURN_IF_ERROR(CheckAnswering());
  return Note(leases_.Write(lease));
}

absl::StatusOr<std::vector<NameLease>> WatchedLeases::List(
    std::optional<std::string_view> server) {
  ABSL_RETURN_IF_ERROR(CheckAnswering());
  absl::StatusOr<std::vector<NameLease>> leases = leases_.List(server);
  ABSL_RETURN_IF_ERROR(Note(leases.status()));
  return leases;
}

absl::StatusOr<Presence> WatchedLeases::PresenceOf(std::string_view server) {
  ABSL_RETURN_IF_ERROR(CheckAnswering());
  absl::StatusOr<Presence> presence = leases_.PresenceOf(server);
  ABSL_RETURN_IF_ERROR(Note(presence.status()));
  return presence;
}

void WatchedLeases::Probe() {
  if (silent_) Note(leases_.Read({}).status()).IgnoreError();
}

}  // namespace tensord::cluster
