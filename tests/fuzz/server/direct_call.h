// A call of the service that has no transport: this stands where gRPC would,
// and drives the call's reactor from the caller's thread. A call through gRPC
// costs more than all that the server does for it.

#ifndef TENSORD_TESTS_FUZZ_SERVER_DIRECT_CALL_H_
#define TENSORD_TESTS_FUZZ_SERVER_DIRECT_CALL_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/grpc/service.h"

namespace tensord::fuzz {

// Only a server that hangs takes this long.
inline constexpr absl::Duration kPatience = absl::Seconds(60);

class DirectCall {
 public:
  using Messages = std::vector<std::string>;

  // `method` is a name such as "Execute". Unless it takes a stream, there is
  // one request.
  static std::unique_ptr<DirectCall> Start(rpc::RawService& service,
                                           std::string_view method,
                                           Messages requests,
                                           absl::Duration timeout = kPatience);

  // Finish must have been called.
  virtual ~DirectCall() = default;

  virtual void Cancel() = 0;

  // Sends the requests and takes the replies, until the server ends the call.
  // At the deadline it cancels, as gRPC does. tensord/client/error.h can tell
  // an error's reason.
  virtual absl::StatusOr<Messages> Finish() = 0;
};

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_SERVER_DIRECT_CALL_H_
