// Keeps each name's lease as a Kubernetes Lease:
//
//   metadata:
//     name: CLUSTER-HASH            # of the tenant and the session's name
//     labels:
//       tensord.io/cluster: CLUSTER
//       server.tensord.io/SERVER: holder      # or spare
//     annotations:
//       tensord.io/tenant, /session, /address, /ticket
//   spec:
//     holderIdentity: SERVER
//
// A server is the Pod of its name, which the StatefulSet CLUSTER may keep.

#ifndef TENSORD_SERVER_CLUSTER_KUBERNETES_LEASES_H_
#define TENSORD_SERVER_CLUSTER_KUBERNETES_LEASES_H_

#include <functional>
#include <string>
#include <string_view>

#include "server/cluster/api_server.h"
#include "server/cluster/leases.h"

namespace tensord::cluster {

// Fails unless `name` is a DNS label, as a cluster's or a server's must be.
absl::Status ValidateLabel(std::string_view what, std::string_view name);

class KubernetesLeases final : public Leases {
 public:
  using Send = std::function<absl::StatusOr<ApiReply>(const ApiRequest&)>;

  KubernetesLeases(std::string cluster, std::string_view pod_namespace,
                   Send send);

  absl::StatusOr<NameLease> Read(const sessions::SessionKey& session) override;
  absl::Status Write(NameLease& lease) override;
  absl::StatusOr<std::vector<NameLease>> List(
      std::optional<std::string_view> server) override;
  absl::StatusOr<Presence> PresenceOf(std::string_view server) override;

 private:
  const std::string cluster_;
  const std::string namespace_;
  const std::string collection_;  // The path of the namespace's Leases.
  const Send send_;
};

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_KUBERNETES_LEASES_H_
