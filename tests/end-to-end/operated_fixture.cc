#include "tests/end-to-end/operated_fixture.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "grpcpp/generic/generic_stub.h"

namespace tensord {
namespace {

namespace fs = std::filesystem;

std::string ReadToEnd(int file) {
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t size = 0; (size = read(file, block.data(), block.size())) > 0;) {
    text.append(block.data(), size);
  }
  return text;
}

}  // namespace

std::string Shell(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): operators use a shell.
  FILE* shell = popen(command.c_str(), "r");
  std::string output = ReadToEnd(fileno(shell));
  EXPECT_EQ(pclose(shell), 0) << command << '\n' << output;
  return output;
}

std::string ReadFile(const fs::path& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string Entry(std::string_view token, std::string_view rights) {
  const std::string digest =
      Shell(absl::StrCat("printf %s ", token, " | sha256sum")).substr(0, 64);
  return absl::StrCat("sha256:", digest, " ", rights, "\n");
}

bool Eventually(const std::function<bool()>& condition) {
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  while (!condition()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return true;
}

void OperatedFixture::SetUp() {
  folder_ = absl::StrCat(testing::TempDir(), "/operated", getpid());
  fs::remove_all(folder_);
  fs::create_directories(folder_);
  log_path_ = folder_ / "log";
}

void OperatedFixture::TearDown() {
  if (server_ != nullptr) ServiceFixture::TearDown();
  if (HasFailure()) std::cerr << Log();
  fs::remove_all(folder_);
}

void OperatedFixture::Operate(std::vector<std::string> flags,
                              std::string_view entries) {
  flags.emplace_back("--http_listen=127.0.0.1:0");
  if (!entries.empty()) {
    Mount({{"tokens", std::string(entries)}});
    flags.push_back("--tokens_file=" + Mounted("tokens"));
  }
  StartServer(flags);
}

void OperatedFixture::Mount(const std::map<std::string, std::string>& files) {
  const std::string version = absl::StrCat("..", ++mounts_);
  fs::create_directory(folder_ / version);
  for (const auto& [name, text] : files) {
    std::ofstream(folder_ / version / name) << text;
    if (!fs::is_symlink(folder_ / name)) {
      fs::create_symlink("..data/" + name, folder_ / name);
    }
  }
  fs::create_symlink(version, folder_ / "..next");
  fs::rename(folder_ / "..next", folder_ / "..data");
}

void OperatedFixture::Become(std::string_view token, std::string_view session) {
  token_ = token;
  handle_ =
      Call(&Stub::OpenSession, absl::StrCat("name: '", session, "'"))->handle();
}

Reply<grpc::ByteBuffer> OperatedFixture::CallRaw(std::string_view method,
                                                 const std::string& bytes) {
  const grpc::Slice slice(bytes);
  const grpc::ByteBuffer request(&slice, 1);
  const std::string path = absl::StrCat("/tensord.v1.TensorService/", method);
  grpc::GenericStub stub(channel_);
  grpc::ClientContext context;
  Reply<grpc::ByteBuffer> reply;
  absl::Notification done;
  stub.UnaryCall(WithToken(context), path, {}, &request, &reply.response,
                 [&](const grpc::Status& status) {
                   reply.status = status;
                   done.Notify();
                 });
  done.WaitForNotification();
  return reply;
}

std::unique_ptr<Conversation> OperatedFixture::Converse() {
  auto call = std::make_unique<Conversation>();
  call->stream = stub_->ExecuteStream(WithToken(call->context));
  v1::ExecuteStreamRequest request;
  request.mutable_request()->set_handle(handle_);
  v1::ExecuteStreamResponse answer;
  if (call->stream->Write(request) && call->stream->Read(&answer)) {
    EXPECT_TRUE(answer.has_response()) << answer.error().message();
  }
  return call;
}

std::unique_ptr<Uploading> OperatedFixture::BeginUpload(std::string_view name) {
  const int64_t before = Session().used_bytes();
  auto call = std::make_unique<Uploading>();
  call->stream = stub_->Upload(WithToken(call->context), &call->uploaded);
  EXPECT_TRUE(call->stream->Write(
      Header(absl::StrCat("name: '", name, "' dtype: DTYPE_U8"))));
  AwaitUsedBytesOtherThan(before);
  return call;
}

std::string OperatedFixture::Http(std::string_view path,
                                  std::string_view method) const {
  const std::string& address = server_->http_address();
  const sockaddr_in target{
      .sin_family = AF_INET,
      .sin_port = htons(std::stoi(address.substr(address.rfind(':') + 1))),
      .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const std::string request =
      absl::StrCat(method, " ", path, " HTTP/1.1\r\nHost: tensord\r\n\r\n");
  std::string response;
  if (connect(connection, reinterpret_cast<const sockaddr*>(&target),
              sizeof(target)) == 0 &&
      send(connection, request.data(), request.size(), MSG_NOSIGNAL) > 0) {
    response = ReadToEnd(connection);
  }
  close(connection);
  return response;
}

double OperatedFixture::Metric(std::string_view series) const {
  const std::string text = Http("/metrics");
  const size_t found = text.find(absl::StrCat("\n", series, " "));
  if (found == std::string::npos) return -1;
  return std::stod(text.substr(found + series.size() + 2));
}

}  // namespace tensord
