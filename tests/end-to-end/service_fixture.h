// The real binary, reached through a generated stub with default settings.

#ifndef TENSORD_TESTS_END_TO_END_SERVICE_FIXTURE_H_
#define TENSORD_TESTS_END_TO_END_SERVICE_FIXTURE_H_

#include <cstdint>
#include <memory>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "tensord/internal/v1/status.pb.h"
#include "tensord/v1/service.grpc.pb.h"
#include "tests/server_process/server_process.h"

namespace tensord {

template <typename Message>
Message Proto(std::string_view text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

template <typename Response>
struct Reply {
  grpc::Status status;
  Response response;

  // Fails the test unless the call succeeded.
  const Response* operator->() const {
    EXPECT_TRUE(status.ok()) << status.error_message();
    return &response;
  }
  friend void PrintTo(const Reply& reply, std::ostream* out) {
    *out << reply.status.error_code() << ": " << reply.status.error_message();
  }
};

internal::v1::ErrorInfo ErrorInfoOf(const grpc::Status& status);

MATCHER(Succeeds, "") { return arg.status.ok(); }
MATCHER_P2(FailsWith, code, reason, "") {
  *result_listener << ErrorInfoOf(arg.status).reason();
  return arg.status.error_code() == code &&
         ErrorInfoOf(arg.status).reason() == reason;
}

struct Downloaded {
  v1::TensorInfo header;
  int64_t total_bytes = 0;
  std::string bytes;
  uint32_t crc32c = 0;
};

// The bytes of the i32 numbers 0, 1, ..., count - 1.
std::string Iota(int32_t count);

// Requests are written as text, without their handle. Each test has a server of
// its own, which must exit cleanly afterwards.
class ServiceFixture : public testing::Test {
 protected:
  using Stub = v1::TensorService::Stub;

  void SetUp() override { StartServer({}); }
  void TearDown() override;

  // Replaces the server, and opens the session "shop" on it.
  void StartServer(std::vector<std::string> flags);

  // Adds `token_`, if there is one, and returns `context`.
  grpc::ClientContext* WithToken(grpc::ClientContext& context) const;

  template <typename Request, typename Response>
  Reply<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                    const Request&, Response*),
                       const Request& request) {
    grpc::ClientContext context;
    Reply<Response> reply;
    reply.status =
        (*stub_.*method)(WithToken(context), request, &reply.response);
    return reply;
  }

  template <typename Request, typename Response>
  Reply<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                    const Request&, Response*),
                       std::string_view text = "") {
    return Call(method, WithHandle<Request>(text));
  }

  template <typename Request>
  Request WithHandle(std::string_view text) const {
    auto request = Proto<Request>(text);
    if constexpr (requires { request.handle(); }) request.set_handle(handle_);
    return request;
  }

  // Runs `program`, and fetches as numbers.
  Reply<v1::ExecuteResponse> Execute(std::string_view program,
                                     std::string_view options = "");
  // The same for a text, with the escapes of a field in double quotes.
  Reply<v1::ExecuteResponse> Eval(std::string_view source,
                                  std::string_view options = "");

  v1::UploadRequest Header(std::string_view text) const;
  Reply<v1::UploadResponse> Upload(std::string_view header,
                                   std::string_view bytes,
                                   size_t chunk = 1 << 20);
  Reply<Downloaded> Download(std::string_view request);

  // The elements of a small signed integer tensor.
  std::vector<int64_t> Ints(std::string_view name);

  v1::SessionInfo Session() { return Call(&Stub::GetSession)->session(); }
  // These return once the session's charge is, or is no longer, `bytes`.
  void AwaitUsedBytes(int64_t bytes);
  void AwaitUsedBytesOtherThan(int64_t bytes);
  void AwaitUsedBytesAbove(int64_t bytes);

  std::unique_ptr<ServerProcess> server_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
  std::string handle_;
  std::string token_;
  std::string log_path_;  // If set, the next server logs everything there.
};

}  // namespace tensord

#endif  // TENSORD_TESTS_END_TO_END_SERVICE_FIXTURE_H_
