// The whole server inside the fuzzer's process, where its coverage counts. Its
// data directory is on a simulated disk.

#ifndef TENSORD_TESTS_FUZZ_SERVER_LOCAL_SERVER_H_
#define TENSORD_TESTS_FUZZ_SERVER_LOCAL_SERVER_H_

#include <string_view>

#include "absl/log/check.h"
#include "server/grpc/service.h"
#include "tests/fuzz/server/direct_call.h"

namespace tensord::fuzz {

// The server starts on first use, and stops at exit.
rpc::RawService& LocalService();

// A unary call of it.
template <typename Response>
absl::StatusOr<Response> Ask(std::string_view method,
                             const google::protobuf::Message& request) {
  ABSL_ASSIGN_OR_RETURN(
      const DirectCall::Messages replies,
      DirectCall::Start(LocalService(), method, {request.SerializeAsString()})
          ->Finish());
  Response response;
  CHECK(response.ParseFromString(replies.at(0)));
  return response;
}

// Deletes every named session, and checks that all memory comes back.
void EmptyLocalServer();

// Checks that a failure has a reason, and is not the server's own fault.
void CheckExplained(const absl::Status& status);

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_SERVER_LOCAL_SERVER_H_
