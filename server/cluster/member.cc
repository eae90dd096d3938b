#include "server/cluster/member.h"

#include <utility>

#include "absl/synchronization/notification.h"
#include "core/runtime/error.h"

namespace tensord::cluster {
namespace {

void KeepMaintaining(const std::stop_token& stop, Cluster* cluster) {
  absl::Notification stopped;
  const std::stop_callback wake(stop, [&stopped] { stopped.Notify(); });
  do {
    cluster->Maintain(stop);
  } while (!stopped.WaitForNotificationWithTimeout(absl::Seconds(1)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Member>> Member::Create(
    sessions::SessionStore& store, const MemberOptions& options) {
  ABSL_ASSIGN_OR_RETURN(auto api, ApiServer::Find(options.service_account_dir));
  return std::unique_ptr<Member>(new Member(store, options, std::move(api)));
}

Member::Member(sessions::SessionStore& store, const MemberOptions& options,
               std::unique_ptr<ApiServer> api)
    : api_(std::move(api)),
      leases_(
          options.cluster, api_->pod_namespace(),
          [this](const ApiRequest& request) { return api_->Send(request); }),
      cluster_(store, leases_,
               {options.data_dir.empty() ? "" : options.data_dir / "serving",
                api_->pod_uid()}) {}

void Member::Join() {
  cluster_.Resume();
  maintainer_ = std::jthread(KeepMaintaining, &cluster_);
}

}  // namespace tensord::cluster
