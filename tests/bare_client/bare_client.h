// A client that can misbehave. It renews no lease, retries nothing, sends
// whatever it is given, reads only when asked, and can vanish.

#ifndef TENSORD_TESTS_BARE_CLIENT_BARE_CLIENT_H_
#define TENSORD_TESTS_BARE_CLIENT_BARE_CLIENT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "grpcpp/grpcpp.h"
#include "tensord/v1/service.pb.h"
#include "tests/bare_client/set_handle.h"

namespace tensord {

// Only a test that is failing waits this long.
inline constexpr absl::Duration kPatience = absl::Seconds(60);

// A call of any method, unary or not. Destroying it cancels it.
class BareCall {
 public:
  // `method` is one of TensorService's, or a path such as "/service/Method".
  BareCall(grpc::Channel& channel, std::string_view method,
           absl::Duration timeout);
  ~BareCall();

  // Whatever goes wrong shows in Finish.
  void Send(std::string_view bytes);
  void Send(const google::protobuf::Message& message) {
    Send(message.SerializeAsString());
  }
  void EndSending();
  void Cancel() { context_.TryCancel(); }

  // Ends the sending, and reads to the end. tensord/client/error.h can tell an
  // error's reason.
  absl::StatusOr<std::vector<std::string>> Finish();

 private:
  const std::string path_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>>
      stream_;
  bool sending_ = true;
  bool finished_ = false;
};

// A connection that sends what it is told to and reads nothing, as from a
// process that has been stopped.
class FrozenClient {
 public:
  // The server may send `window` bytes of replies.
  FrozenClient(std::string_view address, uint32_t window);
  FrozenClient(const FrozenClient&) = delete;
  ~FrozenClient();

  // Begins a call, which sends no request unless it has one.
  void Start(std::string_view method,
             const std::optional<std::string>& request);

 private:
  // The server may have closed the connection.
  void Send(std::string_view bytes) const;

  const int socket_;
  uint32_t next_stream_ = 1;
};

// One connection, which is never remade, and at most one handle.
class BareClient {
 public:
  // `address` is "127.0.0.1:PORT" or "unix:PATH".
  explicit BareClient(std::string_view address);
  BareClient(const BareClient&) = delete;
  ~BareClient();

  // Breaks the connection, as the end of a client's process does.
  void Vanish() const;

  std::unique_ptr<BareCall> Start(std::string_view method,
                                  absl::Duration timeout = kPatience) const {
    return std::make_unique<BareCall>(*channel_, method, timeout);
  }

  // Sends one message, and returns the first of the replies.
  template <typename Response = v1::CloseSessionResponse>
  absl::StatusOr<Response> Call(std::string_view method,
                                const google::protobuf::Message& request,
                                absl::Duration timeout = kPatience) const {
    BareCall call(*channel_, method, timeout);
    call.Send(request);
    ABSL_ASSIGN_OR_RETURN(const auto replies, call.Finish());
    Response response;
    if (replies.empty() || !response.ParseFromString(replies[0]))
      return absl::InternalError("the call succeeded without a valid reply");
    return response;
  }

  // `request` is an OpenSessionRequest as text.
  absl::Status Open(std::string_view request);
  absl::Status Close() const;
  const std::string& handle() const { return handle_; }

  // A message from its text, with the handle where it has a place for one.
  template <typename Request>
  Request Make(std::string_view text = "") const {
    Request request;
    Fill(text, request);
    return request;
  }

  // A request whose program is `source`.
  v1::ExecuteRequest Text(std::string_view source) const;
  // Its results come as numbers.
  absl::StatusOr<v1::ExecuteResponse> Eval(
      std::string_view statements, absl::Duration timeout = kPatience) const;

  absl::StatusOr<v1::SessionInfo> Session() const;

 private:
  void Fill(std::string_view text, google::protobuf::Message& request) const;

  const int socket_;
  std::shared_ptr<grpc::Channel> channel_;
  std::string handle_;
};

}  // namespace tensord

#endif  // TENSORD_TESTS_BARE_CLIENT_BARE_CLIENT_H_
