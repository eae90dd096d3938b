// Probes, metrics, the log, and draining.

#include <algorithm>
#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/wrappers.pb.h"
#include "tests/end-to-end/operated_fixture.h"

namespace tensord {
namespace {

using MonitoringTest = OperatedFixture;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST_F(MonitoringTest, ServesThreePathsOnAPortOfItsOwn) {
  Operate({});
  EXPECT_THAT(Http("/healthz"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(Http("/readyz?verbose"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(Http("/metrics"), HasSubstr("text/plain; version=0.0.4"));
  EXPECT_THAT(Http("/"), StartsWith("HTTP/1.1 404"));
  EXPECT_THAT(Http("/healthz", "DELETE"), StartsWith("HTTP/1.1 405"));
  EXPECT_THAT(ServerProcess::Start({"--http_listen=" + server_->http_address()},
                                   log_path_)
                  .status()
                  .message(),
              HasSubstr("exit status 1"));
}

TEST_F(MonitoringTest, MetricsFollowCallsBytesAndMemory) {
  Operate({});
  constexpr int kBytes = 4 << 20;
  ASSERT_THAT(Upload("name: 'x' dtype: DTYPE_U8 shape: 4194304",
                     std::string(kBytes, 'x')),
              Succeeds());
  ASSERT_THAT(Download("name: 'x'"), Succeeds());
  ASSERT_THAT(Download("name: 'y'"), Not(Succeeds()));
  ASSERT_THAT(Execute("steps { inputs { stored: 'x' } outputs: 'y' reduce { "
                      "function: FUNCTION_SUM } } fetch: 'y'"),
              Succeeds());
  const auto conversation = Converse();

  for (const char* series :
       {R"(tensord_calls_total{method="Upload",code="OK"})",
        R"(tensord_calls_total{method="Download",code="OK"})",
        R"(tensord_calls_total{method="Download",code="NOT_FOUND"})",
        R"(tensord_calls_total{method="ExecuteStream",code="OK"})",
        R"(tensord_call_duration_seconds_count{method="Execute"})",
        "tensord_queue_wait_seconds_count", "tensord_sessions",
        "tensord_handles", "tensord_open_streams"}) {
    EXPECT_TRUE(Eventually([&] { return Metric(series) == 1; })) << series;
  }
  for (const char* series :
       {R"(tensord_transferred_bytes_total{direction="received"})",
        R"(tensord_transferred_bytes_total{direction="sent"})",
        R"(tensord_memory_bytes{kind="tensors"})"}) {
    EXPECT_NEAR(Metric(series), kBytes, 4096) << series;
  }
  EXPECT_GT(Metric(R"(tensord_memory_bytes{kind="bookkeeping"})"), 0);
  EXPECT_GT(Metric("process_resident_memory_bytes"), kBytes);
  EXPECT_EQ(Metric("tensord_memory_limit_bytes"), 256 << 20);
  EXPECT_EQ(Metric("tensord_queue_requests"), 0);
}

TEST_F(MonitoringTest, EachRefusalIsCountedAndTheFirstIsLogged) {
  Operate({});
  for (int i = 0; i < 3; ++i) {
    ASSERT_THAT(Upload("name: 'x' dtype: DTYPE_U8 shape: 9000000000", ""),
                FailsWith(grpc::RESOURCE_EXHAUSTED, "MEMORY_LIMIT"));
  }
  EXPECT_EQ(Metric(R"(tensord_refusals_total{limit="session_memory_limit"})"),
            3);
  EXPECT_THAT(Log(),
              HasSubstr("refused Upload at session_memory_limit (1 so far)"));
  EXPECT_THAT(Log(), Not(HasSubstr("(2 so far)")));
}

TEST_F(MonitoringTest, AHealthWatchHearsOfTheDraining) {
  Operate({});
  // Its one field has the number of the health status.
  using Status = google::protobuf::UInt32Value;
  grpc::ClientContext context;
  const std::unique_ptr<grpc::ClientReader<Status>> watch(
      grpc::internal::ClientReaderFactory<Status>::Create(
          channel_.get(),
          {"/grpc.health.v1.Health/Watch",
           grpc::internal::RpcMethod::SERVER_STREAMING},
          &context, Status()));
  Status status;
  ASSERT_TRUE(watch->Read(&status));
  EXPECT_EQ(status.value(), 1) << "SERVING";
  EXPECT_EQ(server_->Stop(), 0);
  ASSERT_TRUE(watch->Read(&status));
  EXPECT_EQ(status.value(), 2) << "NOT_SERVING";
}

TEST_F(MonitoringTest, TheManualListsEveryMetricLimitAndFlag) {
  token_ = "secret";
  Operate({}, Entry(token_, "acme write 1GiB"));
  const std::string manual =
      ReadFile("docs/operations.md") + ReadFile("docs/limits.md");
  const auto check = [&](std::string_view name) {
    EXPECT_TRUE(absl::StrContains(manual, absl::StrCat("`", name, "`")))
        << name;
  };
  const auto check_words_after = [&](const std::string& text,
                                     std::string_view start) {
    EXPECT_THAT(text, HasSubstr(start));
    for (std::string_view line : absl::StrSplit(text, '\n')) {
      if (!line.starts_with(start)) continue;
      line.remove_prefix(start.rfind(' ') + 1);
      check(line.substr(0, line.find(' ')));
    }
  };
  check_words_after(Http("/metrics"), "# TYPE ");
  check_words_after(
      Shell(absl::StrCat("/proc/", server_->pid(), "/exe --help || true")),
      "    --");
  const auto info = Call(&Stub::GetServerInfo);
  ASSERT_FALSE(info->limits().empty());
  for (const auto& [name, value] : info->limits()) check(name);
}

TEST_F(MonitoringTest, TheLogEscapesNames) {
  Operate({});
  const std::string name = R"(name: 'a\nE0101 forged \x1b[31m')";
  ASSERT_THAT(Call(&Stub::OpenSession, name), Succeeds());
  ASSERT_THAT(Call(&Stub::DeleteSession, name), Succeeds());
  EXPECT_THAT(Log(), HasSubstr(R"(created the session 'a\nE0101 forged \x1b)"));
  EXPECT_THAT(Log(), HasSubstr(R"(deleted the session 'a\nE0101 forged \x1b)"));
  EXPECT_THAT(Log(), Not(HasSubstr("\nE0101")));
}

TEST_F(MonitoringTest, TheLogEscapesControlsBeyondAsciiButNotLetters) {
  Operate({});
  ASSERT_THAT(Call(&Stub::OpenSession,
                   R"(name: 'é \u0085 \u009b \u2028 \u202e \u2066 東')"),
              Succeeds());
  EXPECT_THAT(Log(), HasSubstr(R"('é \xc2\x85 \xc2\x9b \xe2\x80\xa8 )"
                               R"(\xe2\x80\xae \xe2\x81\xa6 東')"));
}

TEST_F(MonitoringTest, MalformedRequestsCannotFloodTheLog) {
  Operate({});
  constexpr int kRequests = 100;
  for (int i = 0; i < kRequests; ++i) {
    // The name is not UTF-8, which protobuf logs.
    ASSERT_THAT(CallRaw("OpenSession", "\x0a\x01\xff"),
                FailsWith(grpc::INVALID_ARGUMENT, "INVALID_UTF8"));
  }
  EXPECT_THAT(Log(), HasSubstr("UTF-8"));
  EXPECT_LT(std::ranges::count(Log(), '\n'), kRequests / 10);
}

TEST_F(MonitoringTest, DrainingEndsIdleStreamsAndLetsWorkFinish) {
  Operate({"--drain_timeout=10m"});
  const auto idle = Converse();
  const auto upload = BeginUpload("x");

  kill(server_->pid(), SIGTERM);
  EXPECT_THAT(idle->Finish(), FailsWith(grpc::UNAVAILABLE, "DRAINING"));
  EXPECT_THAT(Http("/readyz"), StartsWith("HTTP/1.1 503"));
  EXPECT_THAT(Http("/healthz"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(Call(&Stub::OpenSession),
              FailsWith(grpc::UNAVAILABLE, "DRAINING"));
  EXPECT_THAT(Converse()->Finish(), FailsWith(grpc::UNAVAILABLE, "DRAINING"));

  upload->stream->WriteLast(Proto<v1::UploadRequest>("data: '1'"), {});
  EXPECT_THAT(upload->Finish(), Succeeds());
  EXPECT_EQ(server_->Stop(/*signal=*/0), 0);
}

TEST_F(MonitoringTest, ASecondSignalEndsWhatRemains) {
  Operate({"--drain_timeout=10m"});
  const auto upload = BeginUpload("x");
  kill(server_->pid(), SIGTERM);
  EXPECT_EQ(server_->Stop(SIGINT), 0);
  EXPECT_THAT(upload->Finish(), FailsWith(grpc::UNAVAILABLE, "DRAINING"));
}

}  // namespace
}  // namespace tensord
