// A server of a cluster, inside this process and on loopback.

#ifndef TENSORD_TESTS_SERVER_FORWARDING_POD_H_
#define TENSORD_TESTS_SERVER_FORWARDING_POD_H_

#include <memory>
#include <string>

#include "server/cluster/peers.h"
#include "server/grpc/limits.h"
#include "server/grpc/open_call.h"
#include "server/grpc/server.h"
#include "server/transport/listener.h"
#include "tests/server/cluster/fake_leases.h"

namespace tensord::rpc {

struct PodOptions {
  const auth::Tokens* tokens = nullptr;
  const auth::Certificates* certificates = nullptr;
  MessageLimits messages;
  absl::Duration stall_timeout = absl::Minutes(1);
  int port = 0;  // By default, a free one.
};

// Nothing in it runs by the clock: a test reviews its open calls itself.
class Pod {
 public:
  Pod(const std::string& name, cluster::FakeLeases& leases,
      const PodOptions& options = {})
      : address_(Vacancy(options.port)),
        store_({.server_name = name,
                .server_address = address_.Text(),
                .memory_limit = int64_t{1} << 30,
                .session_memory_limit = int64_t{1} << 30}),
        cluster_(store_, leases, {}),
        gate_(kMaxCalls, /*max_open_streams=*/100, options.messages),
        open_calls_(options.stall_timeout),
        peers_(cluster_, options.certificates),
        backend_{.allocator = allocator_,
                 .pool = pool_,
                 .store = store_,
                 .queue = queue_,
                 .batcher = batcher_,
                 .blocking = blocking_,
                 .gate = gate_,
                 .open_calls = open_calls_,
                 .metrics = metrics_,
                 .sources = sources_,
                 .tokens = options.tokens,
                 .cluster = &cluster_,
                 .peers = &peers_,
                 .max_connections = 100} {
    cluster_.Resume();
    server_ = Server::Start(backend_, {address_}, options.certificates).value();
  }

  const host::Address& address() const { return address_; }
  const Backend& backend() const { return backend_; }
  Server& server() const { return *server_; }

 private:
  // The store has to know the address before the server listens on it.
  static host::Address Vacancy(int port) {
    return transport::Listener::Open({.host = "127.0.0.1", .port = port})
        .value()
        ->address();
  }

  const host::Address address_;
  Allocator allocator_;
  ThreadPool pool_{2};
  sessions::SessionStore store_;
  cluster::Cluster cluster_;
  metrics::Metrics metrics_{Server::MethodNames()};
  CallGate gate_;
  OpenCalls open_calls_;
  scheduler::Batcher batcher_{pool_.threads()};
  scheduler::WorkQueue queue_{{.workers = 2}};
  scheduler::WorkQueue blocking_{{.workers = 4}};
  language::SourceCache sources_;
  cluster::Peers peers_;
  const Backend backend_;
  std::unique_ptr<Server> server_;
};

}  // namespace tensord::rpc

#endif  // TENSORD_TESTS_SERVER_FORWARDING_POD_H_
