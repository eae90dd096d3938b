#include "server/grpc/server.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/passive_listener.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/grpc/health_service.h"
#include "server/grpc/limits.h"
#include "server/grpc/open_call.h"
#include "server/grpc/service.h"
#include "server/transport/transport.h"
#include "tensord/v1/service.grpc.pb.h"

namespace tensord::rpc {
namespace {

// Each stream of the reflection service occupies a thread.
constexpr int kMaxReflectionThreads = 64;

// What holds for anyone who can connect, with or without a token. The quota has
// no size, since gRPC would keep to one by ending calls of its own choice.
void BoundTransport(grpc::ServerBuilder& builder) {
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(kMaxReflectionThreads));
  // It keeps a record of each connection, which nothing here shows.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
  // gRPC would inflate a message a thousandfold outside of any budget.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
}

void ConfigureTransport(grpc::ServerBuilder& builder) {
  // gRPC's own refusal names no limit and ends a whole stream, so it is left
  // only the messages that are far too large.
  builder.SetMaxReceiveMessageSize(2 * kMaxRequestBytes);

  // Left to itself, gRPC widens a stream's window to hundreds of megabytes, all
  // of which a client could send ahead.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                             kWindowBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 2 * kChunkBytes);

  // A peer that has vanished must not hold uploads and leases open. The timeout
  // is long because a client's answer can be stuck behind its own bulk data.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Clients may ping every 10 seconds, which is as often as Go and Java allow.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(
      GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

}  // namespace

std::vector<std::string> Server::MethodNames() {
  const google::protobuf::ServiceDescriptor& service =
      *v1::ExecuteRequest::descriptor()->file()->service(0);
  std::vector<std::string> names(service.method_count());
  for (int i = 0; i < service.method_count(); ++i) {
    names[i] = service.method(i)->name();
  }
  return names;
}

Server::Server(const Backend& backend)
    : backend_(backend),
      service_(MakeService(backend)),
      health_(std::make_unique<HealthService>(
          backend, v1::TensorService::service_full_name())) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const Backend& backend, const std::vector<host::Address>& addresses,
    const auth::Certificates* certificates) {
  std::unique_ptr<Server> server(new Server(backend));
  std::vector<std::unique_ptr<transport::Listener>> listeners;
  for (const host::Address& address : addresses) {
    ABSL_ASSIGN_OR_RETURN(listeners.emplace_back(),
                          transport::Listener::Open(address));
    server->addresses_.push_back(listeners.back()->address());
  }

  // The linker keeps only what is referred to.
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  BoundTransport(builder);
  ConfigureTransport(builder);
  builder.RegisterService(server->service_.get());
  builder.RegisterService(server->health_.get());
  std::unique_ptr<grpc::experimental::PassiveListener> entrance;
  builder.experimental().AddPassiveListener(grpc::InsecureServerCredentials(),
                                            entrance);
  server->server_ = builder.BuildAndStart();
  if (server->server_ == nullptr)
    return absl::InternalError("gRPC did not start");

  CallGate& gate = backend.gate;
  server->transport_ = std::make_unique<transport::Transport>(
      std::move(listeners),
      transport::Transport::Options{
          .threads = std::clamp(backend.pool.threads() / 2, 2, 32),
          .max_connections = backend.max_connections,
          .tls =
              [certificates] {
                return certificates ? certificates->Context() : nullptr;
              }},
      transport::ConnectionContext{
          .overhead = gate.overhead(),
          .parcels = gate.parcels(),
          .metrics = backend.metrics,
          .stall_timeout =
              absl::ToChronoNanoseconds(backend.open_calls.stall_timeout()),
          .short_of_memory =
              [&gate] {
                return gate.IsShortOfMemory("") || gate.overhead().IsShort();
              },
          .serve =
              [entrance = std::shared_ptr(std::move(entrance))](auto endpoint) {
                // It fails only once the server is stopping.
                entrance->AcceptConnectedEndpoint(std::move(endpoint))
                    .IgnoreError();
              }});
  return server;
}

Server::~Server() {
  if (server_ == nullptr) return;
  transport_->Stop();
  // A moment for the last replies to leave. A health watch would stay for ever.
  server_->Shutdown(std::chrono::system_clock::now() +
                    std::chrono::milliseconds(500));
  transport_.reset();
}

void Server::Drain() {
  health_->StopServing();
  backend_.gate.Close();
  backend_.store.RefuseWaits(CallGate::Draining());
}

}  // namespace tensord::rpc
