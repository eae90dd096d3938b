// The server as an operator meets it: flags, signals, and stock tools.

#include <sstream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/end-to-end/operated_fixture.h"

namespace tensord {
namespace {

using ProcessTest = ServiceFixture;
using ::testing::HasSubstr;

std::string FailureOf(const std::vector<std::string>& flags) {
  return std::string(ServerProcess::Start(flags).status().message());
}

std::string Manual() { return ReadFile("docs/protocol.md"); }

// The contents of each code block in `language`, joined.
std::string Blocks(const std::string& markdown, std::string_view language) {
  std::istringstream lines(markdown);
  std::string joined;
  bool inside = false;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("```")) {
      inside = line.substr(3) == language;
    } else if (inside) {
      absl::StrAppend(&joined, line, "\n");
    }
  }
  return joined;
}

std::string WithoutSpace(std::string_view text) {
  return absl::StrReplaceAll(text, {{" ", ""}, {"\n", ""}});
}

TEST_F(ProcessTest, TheManualsGrpcurlWalkThroughPrintsWhatItShows) {
  const std::string script = absl::StrCat(
      "set -e\n",
      absl::StrReplaceAll(Blocks(Manual(), "sh"),
                          {{"127.0.0.1:7070", server_->address()}}));
  const std::string output = Shell(script);

  EXPECT_THAT(WithoutSpace(output), HasSubstr(R"("ints":["1","2"])"));
  // The manual leaves out what differs from run to run, and marks the gaps.
  size_t position = 0;
  const std::string printed = WithoutSpace(output);
  for (const std::string_view shown :
       absl::StrSplit(WithoutSpace(Blocks(Manual(), "json")), "...")) {
    position = printed.find(shown, position);
    ASSERT_NE(position, std::string::npos) << shown << " is not in " << output;
  }
}

TEST_F(ProcessTest, RefusesWrongFlags) {
  for (const char* flag :
       {"--threads=0", "--memory_limit=0", "--handle_ttl=0", "--listen=7070",
        "--http_listen=unix:http", "--server_name=a b", "--max_open_streams=0",
        "--stall_timeout=0", "--tokens_file=", "--data_dir=", "--tls_cert=crt",
        "--tls_client_ca=ca", "--message_memory_limit=1MiB",
        "--max_connections=0", "stray"}) {
    EXPECT_THAT(FailureOf({flag}), HasSubstr("exit status 2")) << flag;
  }
  EXPECT_THAT(FailureOf({"--tokens_file=absent"}), HasSubstr("exit status 1"));
}

// The server does not count a mapped address as loopback, though it is one, so
// this test opens nothing to other machines.
TEST_F(ProcessTest, ServesBeyondLoopbackOnlyIfAllowed) {
  const std::string listen = "--listen=[::ffff:127.0.0.1]:0";
  EXPECT_THAT(FailureOf({listen}), HasSubstr("exit status 2"));
  EXPECT_THAT(FailureOf({"--http_listen=[::ffff:127.0.0.1]:0"}),
              HasSubstr("exit status 2"));
  StartServer({listen, "--allow_unauthenticated"});
  EXPECT_THAT(Call(&Stub::GetSession), Succeeds());
}

TEST_F(ProcessTest, ASecondServerCannotTakeAPortOrASocket) {
  const std::string socket =
      absl::StrCat("unix:", testing::TempDir(), "tensord", server_->pid());
  EXPECT_THAT(FailureOf({"--listen=" + server_->address()}),
              HasSubstr("exit status 1"));
  StartServer({"--listen=" + socket});
  EXPECT_EQ(server_->address(), socket);
  EXPECT_THAT(FailureOf({"--listen=" + socket}), HasSubstr("exit status 1"));
  EXPECT_THAT(Call(&Stub::GetServerInfo), Succeeds());

  // The socket file of a server that was killed is in nobody's way.
  server_->Stop(SIGKILL);
  EXPECT_EQ(ServerProcess::Start({"--listen=" + socket}).value()->Stop(), 0);
  StartServer({});
}

TEST_F(ProcessTest, AHandleFromBeforeARestartSaysSo) {
  const std::string old = handle_;
  EXPECT_EQ(server_->Stop(SIGINT), 0);
  StartServer({});
  handle_ = old;
  EXPECT_THAT(Call(&Stub::GetSession),
              FailsWith(grpc::FAILED_PRECONDITION, "SERVER_RESTARTED"));
}

TEST_F(ProcessTest, TheSweepFreesWhatAVanishedClientHeld) {
  const std::string watching = handle_;
  handle_ = Call(&Stub::OpenSession, "name: 'shop' handle_ttl { seconds: 3 }")
                ->handle();
  ASSERT_THAT(Upload("name: '$x' dtype: DTYPE_I32", Iota(1)), Succeeds());
  handle_ = watching;
  AwaitUsedBytes(0);
}

TEST_F(ProcessTest, DrainingEndsWaitsRefusesNewWorkAndFinishesAnUpload) {
  grpc::ClientContext context;
  v1::UploadResponse response;
  const auto upload = stub_->Upload(&context, &response);
  ASSERT_TRUE(upload->Write(Header("name: 'x' dtype: DTYPE_U8")));
  AwaitUsedBytesOtherThan(0);

  std::thread stopping([&] { server_->Stop(); });
  EXPECT_THAT(Call(&Stub::GetTensorInfo, "name: 'never' wait: true"),
              FailsWith(grpc::UNAVAILABLE, "DRAINING"));
  EXPECT_THAT(Execute(""), FailsWith(grpc::UNAVAILABLE, "DRAINING"));
  upload->WriteLast(Proto<v1::UploadRequest>("data: '1'"),
                    grpc::WriteOptions());
  EXPECT_TRUE(upload->Finish().ok());
  stopping.join();
}

TEST_F(ProcessTest, TheDrainTimeoutCutsOffWhatRemains) {
  StartServer({"--drain_timeout=0"});
  grpc::ClientContext context;
  v1::UploadResponse response;
  const auto upload = stub_->Upload(&context, &response);
  ASSERT_TRUE(upload->Write(Header("name: 'x' dtype: DTYPE_U8")));
  AwaitUsedBytesOtherThan(0);
  EXPECT_EQ(server_->Stop(), 0);
  EXPECT_FALSE(upload->Finish().ok());
}

}  // namespace
}  // namespace tensord
