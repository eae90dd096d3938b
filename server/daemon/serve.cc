#include "server/daemon/serve.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/log/log.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/heap.h"
#include "server/cluster/peers.h"
#include "server/daemon/process_memory.h"
#include "server/grpc/limits.h"
#include "server/grpc/open_call.h"
#include "server/grpc/server.h"
#include "server/host/repeater.h"
#include "server/host/resources.h"
#include "server/host/stop_signals.h"
#include "server/metrics/http_endpoint.h"
#include "server/persistence/data_directory.h"

namespace tensord::daemon {
namespace {

constexpr int kBlockingThreads = 8;

// Connections must not take the descriptors that the data directory needs.
int ConnectionsThatFit(const Settings& settings) {
  const int64_t files = host::RaiseFileLimit();
  const int64_t fit = std::max<int64_t>(files / 4 * 3, 1);
  if (fit >= settings.max_connections) return settings.max_connections;
  LOG(INFO) << "taking only " << fit << " connections, since the process may "
            << "open only " << files << " files";
  return static_cast<int>(fit);
}

metrics::Readings Sample(const rpc::Backend& backend,
                         const auth::AccessFiles& access) {
  const sessions::StoreCounts store = backend.store.Counts();
  rpc::CallGate& gate = backend.gate;
  // Each parcel has as much again set aside, to be parsed in.
  const int64_t transport = gate.parcels().used();
  const int64_t messages =
      2 * transport + gate.request_bytes() + gate.reply_bytes();
  return {.queue_requests = backend.queue.requests(),
          .idle_workers = backend.queue.idle_workers(),
          .tensor_bytes = store.memory_bytes,
          .bookkeeping_bytes = store.bookkeeping_bytes,
          .cached_bytes = backend.allocator.kept_bytes(),
          .connection_bytes =
              std::max<int64_t>(gate.overhead().used() - messages, 0),
          .transport_bytes = transport,
          .request_bytes = gate.request_bytes(),
          .reply_bytes = gate.reply_bytes(),
          .resident_bytes = ResidentBytes(),
          .memory_limit_bytes = backend.store.options().memory_limit,
          .sessions = store.sessions,
          .handles = store.handles,
          .open_streams = gate.open_streams(),
          .unloadable_sessions = store.unloadable_sessions,
          .storage_errors = store.storage_errors,
          .cluster_errors = backend.cluster ? backend.cluster->errors() : 0,
          .reload_errors = access.reload_errors()};
}

// Null if there is to be none.
absl::StatusOr<std::unique_ptr<metrics::HttpEndpoint>> StartHttp(
    const Settings& settings, metrics::HttpEndpoint::Sources sources) {
  if (!settings.http_address) return nullptr;
  ABSL_ASSIGN_OR_RETURN(
      std::unique_ptr<metrics::HttpEndpoint> endpoint,
      metrics::HttpEndpoint::Start(*settings.http_address, std::move(sources)));
  std::cout << "tensord serving HTTP on " << endpoint->address().Text() << '\n'
            << std::flush;
  return endpoint;
}

absl::Status LoadSessions(
    const std::string& path, std::shared_ptr<persistence::FileSystem> files,
    const rpc::Backend& backend,
    std::unique_ptr<persistence::DataDirectory>& directory) {
  if (files == nullptr) {
    ABSL_ASSIGN_OR_RETURN(files, persistence::OpenFileSystem(path));
  }
  ABSL_ASSIGN_OR_RETURN(directory,
                        persistence::DataDirectory::Open(std::move(files)));
  ABSL_RETURN_IF_ERROR(
      backend.store.Load({*directory, backend.allocator, backend.pool}));
  const sessions::StoreCounts counts = backend.store.Counts();
  LOG(INFO) << "loaded " << counts.sessions - counts.unloadable_sessions
            << " of " << counts.sessions << " durable sessions, in "
            << (counts.memory_bytes >> 20) << " MiB";
  return absl::OkStatus();
}

void Announce(const Settings& settings, const rpc::Server& server) {
  LOG(INFO) << "computing on " << settings.threads << " threads with "
            << kernels::InstructionSet() << ", in at most "
            << (settings.store.memory_limit >> 20) << " MiB";
  for (const host::Address& address : server.addresses()) {
    std::cout << "tensord listening on " << address.Text() << '\n';
  }
  std::cout.flush();
}

// Lets the requests under way end, for `timeout` or until another signal.
void Drain(const rpc::Backend& backend, rpc::Server& server,
           absl::Duration timeout, const host::StopSignals& signals) {
  LOG(INFO) << "draining";
  server.Drain();
  const absl::Time deadline = sessions::SteadyNow() + timeout;
  const auto await = [&](absl::Time until) {
    do {
      backend.open_calls.Review(/*draining=*/true);
      if (backend.open_calls.AwaitNone(absl::Milliseconds(50))) return true;
    } while (sessions::SteadyNow() < until &&
             !signals.Await(absl::ZeroDuration()));
    return false;
  };
  if (await(deadline)) return;

  LOG(WARNING) << "cancelling the requests still under way";
  backend.open_calls.InterruptAll(rpc::CallGate::Draining());
  if (await(sessions::SteadyNow() + absl::Seconds(2))) return;

  // Every acknowledged commit of a durable session is on disk already.
  LOG(WARNING) << "leaving work that cannot be interrupted";
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace

absl::Status Serve(const Settings& settings, const Embedding& embedding) {
  const host::StopSignals signals;
  std::signal(SIGPIPE, SIG_IGN);
  // A limit on the size of files then fails a write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);

  Allocator allocator;
  ThreadPool pool(settings.threads);
  std::unique_ptr<persistence::DataDirectory>
      directory;  // It outlives the store.
  sessions::SessionStore store(settings.store);
  std::unique_ptr<cluster::Member> member;
  if (settings.member) {
    ABSL_ASSIGN_OR_RETURN(member,
                          cluster::Member::Create(store, *settings.member));
  }
  auth::AccessFiles access(
      settings.access, [&](const auto& quotas) { store.SetQuotas(quotas); });
  ABSL_RETURN_IF_ERROR(access.Load());
  metrics::Metrics metrics(rpc::Server::MethodNames());
  rpc::CallGate gate(rpc::kMaxCalls, settings.max_open_streams,
                     settings.messages, BesideTensors(store, allocator));
  HeapTrimmer heap(gate.overhead());
  rpc::OpenCalls open_calls(settings.stall_timeout);
  scheduler::Batcher batcher(settings.threads);
  // The spare workers let short requests start while long ones fill the pool.
  scheduler::WorkQueue queue(
      {.workers = settings.threads + 2, .turns = settings.threads});
  scheduler::WorkQueue blocking({.workers = kBlockingThreads});
  language::SourceCache source_cache;
  std::optional<cluster::Peers> peers;
  if (member) peers.emplace(member->cluster(), access.certificates());
  const rpc::Backend backend{
      .allocator = allocator,
      .pool = pool,
      .store = store,
      .queue = queue,
      .batcher = batcher,
      .blocking = blocking,
      .gate = gate,
      .open_calls = open_calls,
      .metrics = metrics,
      .sources = source_cache,
      .tokens = access.tokens(),
      .cluster = member ? &member->cluster() : nullptr,
      .peers = peers ? &*peers : nullptr,
      .max_connections = ConnectionsThatFit(settings),
      .role_without_tokens = settings.access.RoleWithoutTokens()};

  // HTTP comes first, so that probes are answered during a long start.
  std::atomic<bool> ready = false;
  const metrics::HttpEndpoint::Sources sources{
      .ready = [&] { return ready.load(); },
      .metrics = [&] { return metrics.Render(Sample(backend, access)); }};
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<metrics::HttpEndpoint> http,
                        StartHttp(settings, sources));
  if (!settings.data_dir.empty()) {
    ABSL_RETURN_IF_ERROR(WithPrefix(
        LoadSessions(settings.data_dir, embedding.files, backend, directory),
        absl::StrCat("cannot use the data directory ", Quote(settings.data_dir),
                     ": ")));
  }

  if (member) member->Join();
  ABSL_ASSIGN_OR_RETURN(
      const std::unique_ptr<rpc::Server> server,
      rpc::Server::Start(backend, settings.addresses, access.certificates()));
  ready = true;
  Announce(settings, *server);
  if (embedding.on_ready) embedding.on_ready(backend);

  // A sweep may wait for the disk, which must not delay a revocation.
  const host::Repeater sweeper(absl::Seconds(1), [&] { store.Sweep(); });
  const host::Repeater trimmer(HeapTrimmer::kPause, [&] { heap.Tick(); });
  while (!signals.Await(absl::Seconds(1))) {
    access.Reload();
    open_calls.Review(/*draining=*/false);
    gate.parcels().Review(transport::Instant::clock::now());
    allocator.ReleaseIdle();
  }

  ready = false;
  Drain(backend, *server, settings.drain_timeout, signals);
  return absl::OkStatus();
}

}  // namespace tensord::daemon
