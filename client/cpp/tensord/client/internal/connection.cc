#include "tensord/client/internal/connection.h"

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/create_channel.h"
#include "tensord/internal/v1/status.pb.h"

namespace tensord::client::internal {

namespace wire = ::tensord::internal::v1;

absl::Status ToStatus(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  // At a proxy's error page gRPC cancels the call without holding a reference
  // to it, and can report the status first. Freeing the call before that
  // cancellation has ended corrupts the heap, and nothing tells when it has.
  if (status.error_message().starts_with("Received http2 header with status"))
    absl::SleepFor(absl::Milliseconds(100));
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  // gRPC answers so for a server that is stopping. Where this library cancels a
  // call, it has an error of its own to report.
  if (code == absl::StatusCode::kCancelled && status.error_details().empty()) {
    return absl::UnavailableError("the server dropped the call");
  }
  // gRPC's own refusals, such as that of an unknown method, can have no text.
  absl::Status result(code, status.error_message().empty()
                                ? absl::StatusCodeToString(code)
                                : status.error_message());
  wire::RpcStatus rich;
  if (!rich.ParseFromString(status.error_details())) return result;
  for (const wire::Detail& detail : rich.details()) {
    result.SetPayload(detail.type_url(), absl::Cord(detail.value()));
  }
  return result;
}

absl::Status ToStatus(const v1::Error& error) {
  absl::Status result(error.code() == 0
                          ? absl::StatusCode::kUnknown
                          : static_cast<absl::StatusCode>(error.code()),
                      error.message());
  wire::ErrorInfo info;
  info.set_reason(error.reason());
  info.set_domain("tensord");
  *info.mutable_metadata() = error.metadata();
  result.SetPayload(kErrorInfoUrl, info.SerializeAsCord());
  return result;
}

absl::Status Failure(absl::StatusCode code, std::string_view reason,
                     std::string_view message) {
  v1::Error error;
  error.set_code(static_cast<int>(code));
  error.set_reason(reason);
  error.set_message(message);
  return ToStatus(error);
}

Stub& Attempt::Prepare(grpc::ClientContext& context) const {
  if (deadline != absl::InfiniteFuture()) {
    context.set_deadline(absl::ToChronoTime(deadline));
  }
  const std::string& token = connection.shared_->settings->authorization;
  if (!token.empty()) context.AddMetadata("authorization", token);
  // gRPC ends the process over a header that it cannot send.
  const std::string& server = connection.server_;
  if (!server.empty() && absl::c_all_of(server, absl::ascii_isgraph)) {
    context.AddMetadata("tensord-server", server);
  }
  return *connection.stub_;
}

absl::Status Attempt::Finish(const grpc::Status& status) const {
  std::atomic<bool>& answered = connection.shared_->policy.answered;
  if (!answered && (status.ok() || !status.error_details().empty())) {
    answered = true;
  }
  return ToStatus(status);
}

Connection::Connection(std::string_view address, const ClientOptions& options)
    : address_(AddressOrDefault(address)),
      shared_(new Shared{options, Settings::Read(address_, options)}) {
  if (!shared_->settings.ok()) return;
  shared_->policy.window = shared_->settings->retry_window;
  shared_->policy.on_retry = options.on_retry;
  Dial(address_, /*is_shortcut=*/false);
}

// Of two arguments with one name gRPC takes the first, which is the user's.
void Connection::Dial(const std::string& target, bool is_shortcut) {
  grpc::ChannelArguments arguments = options().channel_arguments;
  // A server that has vanished must not hold a wait open for ever.
  // A shortcut is given up as early as the server's limit on pings allows.
  const int keepalive_ms = is_shortcut ? 10'000 : 60'000;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive_ms);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // The retry layer costs every call time, and holds on to what was sent.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A restarted server should be found within a second, at its new IP address.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS,
                   is_shortcut ? 60'000 : 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // A headless Service's name stands for all pods, which should share the load.
  arguments.SetServiceConfigJSON(
      R"({"loadBalancingConfig":[{"pick_first":{"shuffleAddressList":true}}]})");
  // Left to itself, gRPC would buffer hundreds of megabytes of a download.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 << 20);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 2 << 20);
  // A proxy could be on another machine, and would see the token.
  if (IsLocal(target)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  channel_ = grpc::experimental::CreateCustomChannelWithInterceptors(
      target, shared_->settings->credentials, arguments,
      options().interceptors ? options().interceptors() : Interceptors());
  stub_ = v1::TensorService::NewStub(channel_);
}

Connection Connection::Naming(std::string_view server) const {
  Connection other = *this;
  other.server_ = server;
  return other;
}

std::optional<Connection> Connection::Shortcut(std::string_view address) const {
  if (address == address_ || !shared_->settings->Trusts(address)) return {};
  Connection direct = Naming("");
  // Without the scheme, gRPC would take a host named "unix" for one.
  direct.Dial(absl::StrCat("dns:///", address), /*is_shortcut=*/true);
  return direct;
}

bool Connection::IsReady() const {
  return channel_->GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_READY;
}

absl::Status Connection::Run(Retries retries, Send send) const {
  ABSL_RETURN_IF_ERROR(shared_->settings.status());
  while (true) {
    absl::Status status = send({*this, retries.deadline()});
    if (!retries.Again(status)) return status;
  }
}

}  // namespace tensord::client::internal
