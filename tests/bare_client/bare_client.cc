#include "tests/bare_client/bare_client.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "google/protobuf/text_format.h"
#include "grpcpp/create_channel_posix.h"
#include "tensord/client/internal/connection.h"
#include "tests/bare_client/http2.h"

namespace tensord {
namespace {

template <typename Peer>
int ConnectTo(int family, const Peer& peer) {
  const int connection = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  PCHECK(connect(connection, reinterpret_cast<const sockaddr*>(&peer),
                 sizeof(peer)) == 0);
  return connection;
}

int Connect(std::string_view address) {
  if (absl::ConsumePrefix(&address, "unix:")) {
    sockaddr_un peer = {.sun_family = AF_UNIX};
    address.copy(peer.sun_path, sizeof(peer.sun_path) - 1);
    return ConnectTo(AF_UNIX, peer);
  }
  uint32_t port = 0;
  CHECK(absl::ConsumePrefix(&address, "127.0.0.1:") &&
        absl::SimpleAtoi(address, &port));
  const int connection =
      ConnectTo(AF_INET, sockaddr_in{.sin_family = AF_INET,
                                     .sin_port = htons(port),
                                     .sin_addr = {htonl(INADDR_LOOPBACK)}});
  const int on = 1;
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  return connection;
}

std::string PathOf(std::string_view method) {
  return absl::StrCat(
      method.starts_with('/') ? "" : "/tensord.v1.TensorService/", method);
}

}  // namespace

BareCall::BareCall(grpc::Channel& channel, std::string_view method,
                   absl::Duration timeout)
    : path_(PathOf(method)) {
  context_.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  // What a generated stub does, with bytes for messages.
  using grpc::internal::RpcMethod;
  stream_.reset(
      grpc::internal::
          ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>::Create(
              &channel, {path_.c_str(), RpcMethod::BIDI_STREAMING}, &context_));
}

BareCall::~BareCall() {
  if (finished_) return;
  Cancel();
  Finish().IgnoreError();
}

void BareCall::Send(std::string_view bytes) {
  const grpc::Slice slice(bytes.data(), bytes.size());
  sending_ = sending_ && stream_->Write(grpc::ByteBuffer(&slice, 1));
}

void BareCall::EndSending() {
  if (std::exchange(sending_, false)) stream_->WritesDone();
}

absl::StatusOr<std::vector<std::string>> BareCall::Finish() {
  EndSending();
  std::vector<std::string> replies;
  for (grpc::ByteBuffer reply; stream_->Read(&reply);) {
    grpc::Slice slice;
    CHECK(reply.DumpToSingleSlice(&slice).ok());
    replies.emplace_back(reinterpret_cast<const char*>(slice.begin()),
                         slice.size());
  }
  finished_ = true;
  const grpc::Status status = stream_->Finish();
  // The library would put any cancellation down to the server.
  if (status.error_code() == grpc::CANCELLED)
    return absl::CancelledError(status.error_message());
  ABSL_RETURN_IF_ERROR(client::internal::ToStatus(status));
  return replies;
}

FrozenClient::FrozenClient(std::string_view address, uint32_t window)
    : socket_(Connect(address)) {
  using http2::BigEndian, http2::Frame;
  constexpr uint32_t kInitialWindowSetting = 4;
  Send(http2::kPreface);
  Send(Frame(http2::kSettings, 0,
             BigEndian(kInitialWindowSetting, 2) + BigEndian(window, 4)));
  if (window > 0) Send(Frame(http2::kWindowUpdate, 0, BigEndian(window, 4)));
}

FrozenClient::~FrozenClient() { close(socket_); }

void FrozenClient::Start(std::string_view method,
                         const std::optional<std::string>& request) {
  using http2::Frame, http2::Header;
  const uint32_t stream = std::exchange(next_stream_, next_stream_ + 2);
  Send(Frame(
      http2::kHeaders, stream,
      Header(":method", "POST") + Header(":scheme", "http") +
          Header(":path", PathOf(method)) + Header(":authority", "localhost") +
          Header("content-type", "application/grpc") + Header("te", "trailers"),
      http2::kEndHeaders));
  if (!request) return;
  Send(Frame(http2::kData, stream, http2::Prefix(request->size()) + *request,
             http2::kEndStream));
}

void FrozenClient::Send(std::string_view bytes) const {
  send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

BareClient::BareClient(std::string_view address) : socket_(Connect(address)) {
  grpc::ChannelArguments arguments;
  // Otherwise gRPC would itself read far ahead of a caller who does not.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  channel_ = grpc::CreateCustomInsecureChannelFromFd(
      "tensord", fcntl(socket_, F_DUPFD_CLOEXEC, 0), arguments);
}

BareClient::~BareClient() { close(socket_); }

void BareClient::Vanish() const { shutdown(socket_, SHUT_RDWR); }

absl::Status BareClient::Open(std::string_view request) {
  ABSL_ASSIGN_OR_RETURN(
      const auto opened,
      Call<v1::OpenSessionResponse>("OpenSession",
                                    Make<v1::OpenSessionRequest>(request)));
  handle_ = opened.handle();
  return absl::OkStatus();
}

absl::Status BareClient::Close() const {
  return Call("CloseSession", Make<v1::CloseSessionRequest>()).status();
}

v1::ExecuteRequest BareClient::Text(std::string_view source) const {
  auto request = Make<v1::ExecuteRequest>();
  request.mutable_program()->set_source(source);
  return request;
}

absl::StatusOr<v1::ExecuteResponse> BareClient::Eval(
    std::string_view statements, absl::Duration timeout) const {
  v1::ExecuteRequest request = Text(statements);
  request.set_encoding(v1::ENCODING_NUMBERS);
  return Call<v1::ExecuteResponse>("Execute", request, timeout);
}

absl::StatusOr<v1::SessionInfo> BareClient::Session() const {
  ABSL_ASSIGN_OR_RETURN(const auto response,
                        Call<v1::GetSessionResponse>(
                            "GetSession", Make<v1::GetSessionRequest>()));
  return response.session();
}

void BareClient::Fill(std::string_view text,
                      google::protobuf::Message& request) const {
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &request)) << text;
  SetHandle(handle_, request);
}

}  // namespace tensord
