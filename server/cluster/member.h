// A server as a member of a Kubernetes cluster: the parts, and their thread.

#ifndef TENSORD_SERVER_CLUSTER_MEMBER_H_
#define TENSORD_SERVER_CLUSTER_MEMBER_H_

#include <filesystem>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/cluster/api_server.h"
#include "server/cluster/cluster.h"
#include "server/cluster/kubernetes_leases.h"

namespace tensord::cluster {

struct MemberOptions {
  std::string cluster;
  std::filesystem::path service_account_dir;
  std::filesystem::path data_dir;  // Empty if there is none.
};

class Member {
 public:
  // Fails outside a pod. It sends nothing yet.
  static absl::StatusOr<std::unique_ptr<Member>> Create(
      sessions::SessionStore& store, const MemberOptions& options);

  // Call it once the store has loaded its sessions, and before it serves any.
  // An API server that does not answer delays it by a few seconds.
  void Join();

  Cluster& cluster() { return cluster_; }

 private:
  Member(sessions::SessionStore& store, const MemberOptions& options,
         std::unique_ptr<ApiServer> api);

  const std::unique_ptr<ApiServer> api_;
  KubernetesLeases leases_;
  Cluster cluster_;
  std::jthread maintainer_;
};

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_MEMBER_H_
