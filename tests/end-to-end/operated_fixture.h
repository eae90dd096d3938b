// A server as an operator runs it: with files of its own, a log, and HTTP.

#ifndef TENSORD_TESTS_END_TO_END_OPERATED_FIXTURE_H_
#define TENSORD_TESTS_END_TO_END_OPERATED_FIXTURE_H_

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tests/end-to-end/service_fixture.h"

namespace tensord {

// What a shell command prints. It must succeed.
std::string Shell(const std::string& command);

std::string ReadFile(const std::filesystem::path& path);

// A line of a tokens file, which ends in `rights`, such as "acme read".
std::string Entry(std::string_view token, std::string_view rights);

// Waits until `condition` holds, and returns false if it never does.
bool Eventually(const std::function<bool()>& condition);

MATCHER_P2(NamesLimit, name, value, "") {
  auto details = ErrorInfoOf(arg.status).metadata();
  const testing::Matcher<std::string> message = testing::AllOf(
      testing::HasSubstr(name), testing::HasSubstr(std::to_string(value)));
  return arg.status.error_code() == grpc::RESOURCE_EXHAUSTED &&
         details["limit"] == name &&
         details["value"] == std::to_string(value) &&
         message.Matches(arg.status.error_message());
}

// A streaming call that is under way.
template <typename Stream>
struct OpenStream {
  grpc::ClientContext context;
  v1::UploadResponse uploaded;
  std::unique_ptr<Stream> stream;

  // Waits for the server to end the call.
  Reply<bool> Finish() { return {stream->Finish()}; }
};
using Conversation =
    OpenStream<grpc::ClientReaderWriter<v1::ExecuteStreamRequest,
                                        v1::ExecuteStreamResponse>>;
using Uploading = OpenStream<grpc::ClientWriter<v1::UploadRequest>>;

class OperatedFixture : public ServiceFixture {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Starts a server with HTTP, and with the tokens `entries` if there are any.
  void Operate(std::vector<std::string> flags, std::string_view entries = "");

  // Replaces the mounted files at once, as Kubernetes does for a Secret: each
  // is a link through one link to a folder, and that one is swapped.
  void Mount(const std::map<std::string, std::string>& files);
  std::string Mounted(std::string_view name) const { return folder_ / name; }

  // Goes on with another token, and a handle on its tenant's `session`.
  void Become(std::string_view token, std::string_view session = "shop");

  // Sends `bytes` as the one message of the RPC named `method`.
  Reply<grpc::ByteBuffer> CallRaw(std::string_view method,
                                  const std::string& bytes);

  // An ExecuteStream that has had its first answer, or has been refused.
  std::unique_ptr<Conversation> Converse();
  // An upload of one byte to `name` that the server is waiting for.
  std::unique_ptr<Uploading> BeginUpload(std::string_view name);

  // The whole response, with its status line.
  std::string Http(std::string_view path,
                   std::string_view method = "GET") const;
  // A series as /metrics spells it; -1 if it is absent.
  double Metric(std::string_view series) const;
  std::string Log() const { return ReadFile(log_path_); }

  std::filesystem::path folder_;

 private:
  int mounts_ = 0;
};

}  // namespace tensord

#endif  // TENSORD_TESTS_END_TO_END_OPERATED_FIXTURE_H_
