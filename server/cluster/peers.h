// The channels to the other servers of the cluster.

#ifndef TENSORD_SERVER_CLUSTER_PEERS_H_
#define TENSORD_SERVER_CLUSTER_PEERS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "grpcpp/channel.h"
#include "server/auth/certificates.h"
#include "server/cluster/cluster.h"

namespace tensord::cluster {

// How far another server may run ahead of the message being read from it.
inline constexpr int64_t kPeerWindowBytes = 256 << 10;

// Callers' tokens go through these channels, so their addresses come from the
// cluster alone. A name may be anything that a caller has sent.
//
// A channel that has lost its connection is replaced, since gRPC would wait up
// to two minutes to resolve a name again. That is also when the cluster is
// asked whether the server still exists, and when renewed certificates take
// effect. Thread-safe.
class Peers {
 public:
  using Channel = std::shared_ptr<grpc::Channel>;

  // `certificates` is null for plain text. Both must outlive this.
  Peers(Cluster& cluster, const auth::Certificates* certificates)
      : cluster_(cluster), certificates_(certificates) {}

  // Null if it takes Dial to get one.
  Channel Find(std::string_view server) const;

  // It may block, and fails as Cluster::AddressOf does.
  absl::StatusOr<Channel> Dial(std::string_view server);

  // Drops a channel that leads to another server than the one it was made for.
  void Forget(std::string_view server);

 private:
  struct Peer {
    bool IsUsable() const;

    std::string address;
    Channel channel;
    absl::Time dialled;
  };

  Channel NewChannel(const std::string& address) const;

  Cluster& cluster_;
  const auth::Certificates* const certificates_;
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Peer> peers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::cluster

#endif  // TENSORD_SERVER_CLUSTER_PEERS_H_
