// What the calls share, and how one gets in.

#ifndef TENSORD_SERVER_GRPC_BACKEND_H_
#define TENSORD_SERVER_GRPC_BACKEND_H_

#include <string_view>
#include <utility>

#include "core/language/source_cache.h"
#include "core/runtime/allocator.h"
#include "core/runtime/thread_pool.h"
#include "server/auth/caller.h"
#include "server/auth/tokens.h"
#include "server/grpc/call_gate.h"
#include "server/metrics/metrics.h"
#include "server/scheduler/batcher.h"
#include "server/scheduler/work_queue.h"
#include "server/sessions/session_store.h"

namespace tensord::cluster {
class Cluster;
class Peers;
}  // namespace tensord::cluster

namespace tensord::rpc {

class OpenCalls;

// A request that has been let in, with the handle that it carries.
struct Admission {
  CallGate::Pass pass;
  sessions::SessionStore::HandleRef ref;

  sessions::Handle& handle() const { return ref.handle(); }
};

// server/daemon owns the parts, which are all thread-safe.
struct Backend {
  Allocator& allocator;
  ThreadPool& pool;
  sessions::SessionStore& store;
  scheduler::WorkQueue& queue;
  scheduler::Batcher& batcher;
  // For what waits on a disk or on another server, and so must hold up neither
  // gRPC's threads nor arithmetic.
  scheduler::WorkQueue& blocking;
  CallGate& gate;
  OpenCalls& open_calls;
  metrics::Metrics& metrics;
  language::SourceCache& sources;
  const auth::Tokens* tokens = nullptr;  // Null if callers need none.
  cluster::Cluster* cluster = nullptr;   // Null if the server is alone.
  cluster::Peers* peers = nullptr;       // Likewise.
  int max_connections = 0;
  auth::Role role_without_tokens = auth::Role::kAdmin;

  // Every request that carries a handle comes through here.
  absl::StatusOr<Admission> Admit(const auth::Caller& caller,
                                  std::string_view handle) const {
    ABSL_RETURN_IF_ERROR(caller.CheckCurrent());
    ABSL_ASSIGN_OR_RETURN(CallGate::Pass pass, gate.Enter(caller.tenant));
    ABSL_ASSIGN_OR_RETURN(sessions::SessionStore::HandleRef ref,
                          store.Acquire(handle, caller.tenant));
    return Admission{std::move(pass), std::move(ref)};
  }
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_BACKEND_H_
