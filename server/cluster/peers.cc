#include "server/cluster/peers.h"

#include <cstdlib>
#include <utility>

#include "core/runtime/error.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

namespace tensord::cluster {
namespace {

// How often a server that is down is looked for.
constexpr absl::Duration kRedialPeriod = absl::Milliseconds(500);
constexpr int kConnectTimeoutMs = 3000;
// A server whose node has vanished is noticed within twice this.
constexpr int kKeepaliveMs = 10'000;
// A streamed message then takes one frame.
constexpr int kMaxFrameBytes = 2 << 20;
// While the API server is down, callers can make up any number of pods.
constexpr size_t kManyPeers = 1024;

std::shared_ptr<grpc::ChannelCredentials> CredentialsOf(
    const auth::Certificates* certificates) {
  if (certificates == nullptr) return grpc::InsecureChannelCredentials();
  const auth::Certificates::Set set = certificates->InForce();
  grpc::SslCredentialsOptions options;
  options.pem_root_certs = set.cluster_authorities.value_or(
      absl::StrCat(set.chain, "\n", set.client_authorities.value_or("")));
  if (set.client_authorities) {
    options.pem_cert_chain = set.chain;
    options.pem_private_key = set.key;
  }
  return grpc::SslCredentials(options);
}

}  // namespace

bool Peers::Peer::IsUsable() const {
  const grpc_connectivity_state state = channel->GetState(false);
  return state == GRPC_CHANNEL_READY || state == GRPC_CHANNEL_CONNECTING ||
         sessions::SteadyNow() - dialled < kRedialPeriod;
}

Peers::Channel Peers::Find(std::string_view server) const {
  const absl::ReaderMutexLock lock(mutex_);
  const auto found = peers_.find(server);
  if (found == peers_.end() || !found->second.IsUsable()) return nullptr;
  return found->second.channel;
}

absl::StatusOr<Peers::Channel> Peers::Dial(std::string_view server) {
  if (Channel channel = Find(server)) return channel;
  absl::StatusOr<std::string> address = cluster_.AddressOf(server);

  const absl::MutexLock lock(mutex_);
  if (const auto known = peers_.find(server); known != peers_.end()) {
    if (known->second.IsUsable()) return known->second.channel;
    if (HasReason(address.status(), Reason::kClusterUnavailable)) {
      address = known->second.address;
    }
    peers_.erase(known);
  }
  ABSL_RETURN_IF_ERROR(address.status());
  if (peers_.size() >= kManyPeers) {
    absl::erase_if(peers_, [](auto& peer) { return !peer.second.IsUsable(); });
  }
  Channel channel = NewChannel(*address);
  peers_.emplace(server, Peer{*address, channel, sessions::SteadyNow()});
  return channel;
}

void Peers::Forget(std::string_view server) {
  const absl::MutexLock lock(mutex_);
  peers_.erase(server);
}

Peers::Channel Peers::NewChannel(const std::string& address) const {
  grpc::ChannelArguments arguments;
  // Otherwise it would inherit the backoff of the channel that it replaces.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, this is the time that one attempt to connect gets.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  arguments.SetInt(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS, kConnectTimeoutMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Retries keep a copy of what is sent, and a widening window would let the
  // owner send far ahead. Neither would be charged for.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kPeerWindowBytes);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxFrameBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Callers' tokens must not leave the cluster through a proxy that pods are
  // given for the internet, as in `https_proxy`.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY,
                   std::getenv("grpc_proxy") != nullptr ? 1 : 0);
  return grpc::CreateCustomChannel("dns:///" + address,
                                   CredentialsOf(certificates_), arguments);
}

}  // namespace tensord::cluster
