#include "server/rpc/server.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_join.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "health.pb.h"
#include "server/rpc/limits.h"
#include "server/rpc/service.h"
#include "tensord/v1/service.grpc.pb.h"

namespace tensord {
namespace {

// Each stream of the reflection service occupies a thread.
constexpr int kMaxReflectionThreads = 64;

// What holds for anyone who can connect, with or without a token.
void BoundTransport(const TransportLimits& limits,
                    grpc::ServerBuilder& builder) {
  builder.SetResourceQuota(grpc::ResourceQuota()
                               .Resize(limits.memory_limit)
                               .SetMaxThreads(kMaxReflectionThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS,
                             limits.max_connections);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
  // gRPC would inflate a message a thousandfold outside of that quota.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
}

void ConfigureTransport(grpc::ServerBuilder& builder) {
  // gRPC's own refusal names no limit and ends a whole stream, so it is left
  // only the messages that are far too large.
  builder.SetMaxReceiveMessageSize(2 * kMaxRequestBytes);
  // Otherwise a second server would share the port and take half of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);

  // Left to itself, gRPC widens a stream's window to hundreds of megabytes, all
  // of which it may buffer outside the budget.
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

Server::Server(const Backend& backend, std::vector<Address> addresses)
    : backend_(backend),
      addresses_(std::move(addresses)),
      service_(MakeService(backend)) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const Backend& backend, std::vector<Address> addresses,
    const std::shared_ptr<grpc::ServerCredentials>& credentials) {
  grpc::EnableDefaultHealthCheckService(true);
  // The linker keeps only what is referred to.
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  google::protobuf::LinkMessageReflection<
      grpc::health::v1::HealthCheckRequest>();

  std::unique_ptr<Server> server(new Server(backend, std::move(addresses)));
  grpc::ServerBuilder builder;
  BoundTransport(backend.transport, builder);
  ConfigureTransport(builder);
  builder.RegisterService(server->service_.get());
  std::vector<std::string> texts;
  for (Address& address : server->addresses_) {
    ABSL_RETURN_IF_ERROR(address.CheckVacant());
    builder.AddListeningPort(texts.emplace_back(address.Text()), credentials,
                             &address.port);
  }
  server->server_ = builder.BuildAndStart();
  if (server->server_ == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", absl::StrJoin(texts, ", ")));
  }
  server->server_->GetHealthCheckService()->SetServingStatus(
      v1::TensorService::service_full_name(), true);
  return server;
}

Server::~Server() {
  if (server_ == nullptr) return;
  // A moment for the last replies to leave. A health watch would stay for ever.
  server_->Shutdown(std::chrono::system_clock::now() +
                    std::chrono::milliseconds(500));
}

void Server::Drain() {
  server_->GetHealthCheckService()->Shutdown();
  backend_.gate.Close();
  backend_.store.RefuseWaits(CallGate::Draining());
}

}  // namespace tensord
