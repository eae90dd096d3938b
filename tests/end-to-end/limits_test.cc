// A limit is refused with the name and the value that GetServerInfo reports.

#include <deque>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "grpcpp/create_channel.h"
#include "tests/end-to-end/operated_fixture.h"

namespace tensord {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kRequests =
    R"(tensord_memory_bytes{kind="requests"})";
constexpr std::string_view kReplies = R"(tensord_memory_bytes{kind="replies"})";

class LimitsTest : public OperatedFixture {
 protected:
  int64_t Limit(const std::string& name) {
    return Call(&Stub::GetServerInfo)->limits().at(name);
  }
  auto Meets(const std::string& name) { return NamesLimit(name, Limit(name)); }

  // It shares no connection, and lets in little that nobody has asked to read.
  std::shared_ptr<grpc::Channel> NewChannel() const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    return grpc::CreateCustomChannel(
        server_->address(), grpc::InsecureChannelCredentials(), arguments);
  }
};

TEST_F(LimitsTest, SizesOfARequest) {
  Operate({});
  const std::string name(Limit("max_name_bytes") + 1, 'n');
  EXPECT_THAT(Call(&Stub::OpenSession, absl::StrCat("name: '", name, "'")),
              Meets("max_name_bytes"));

  std::string header = "name: 'x' dtype: DTYPE_U8";
  for (int64_t i = Limit("max_rank"); i >= 0; --i) header += " shape: 1";
  EXPECT_THAT(Upload(header, "1"), Meets("max_rank"));

  auto request = WithHandle<v1::ExecuteRequest>("");
  for (int64_t i = Limit("max_steps"); i >= 0; --i) {
    request.mutable_program()->add_steps();
  }
  EXPECT_THAT(Call(&Stub::Execute, request), Meets("max_steps"));

  request.clear_program();
  request.set_request_id(std::string(Limit("max_request_bytes"), 'r'));
  EXPECT_THAT(Call(&Stub::Execute, request), Meets("max_request_bytes"));
}

TEST_F(LimitsTest, ASmallMessageThatWouldBeLargeOnceParsed) {
  Operate({});
  // An unknown group, and then five million empty preconditions.
  std::string message = "\x7b\x7c";
  for (int i = 0; i < 5'000'000; ++i) message.append("\x2a\x00", 2);
  EXPECT_THAT(CallRaw("Execute", message), Meets("max_parsed_request_bytes"));
  EXPECT_THAT(Upload("name: 'x' dtype: DTYPE_I32 shape: 5000000",
                     Iota(5'000'000), /*chunk=*/20'000'000),
              Succeeds());
}

TEST_F(LimitsTest, NestingOfStoredPrograms) {
  Operate({});
  const auto define = [&](int depth) {
    const std::string body =
        depth == 1
            ? ""
            : absl::StrCat("steps { call { program: '", depth - 1, "' }}");
    return Call(
        &Stub::DefineProgram,
        absl::StrCat("name: '", depth, "' definition { body {", body, "} }"));
  };
  const int limit = Limit("max_call_depth");
  for (int depth = 1; depth <= limit; ++depth) {
    ASSERT_THAT(define(depth), Succeeds()) << depth;
  }
  EXPECT_THAT(define(limit + 1), Meets("max_call_depth"));
}

TEST_F(LimitsTest, OpenStreamsOfWhichATenantGetsHalf) {
  token_ = "a";
  Operate(
      {"--max_open_streams=2"},
      Entry("a", "a write") + Entry("b", "b write") + Entry("c", "c write"));
  const auto first = Converse();
  EXPECT_THAT(Download("name: 'x'"), Meets("tenant_max_open_streams"));
  Become("b");
  const auto second = Converse();
  Become("c");
  EXPECT_THAT(Upload("name: 'x' dtype: DTYPE_U8", "1"),
              Meets("max_open_streams"));

  first->context.TryCancel();
  EXPECT_TRUE(Eventually(
      [&] { return Upload("name: 'x' dtype: DTYPE_U8", "1").status.ok(); }));
  second->context.TryCancel();
}

TEST_F(LimitsTest, ARequestCountsForAsLongAsItsCallWaits) {
  token_ = "a";
  Operate({"--message_memory_limit=64MiB"},
          Entry("a", "a write") + Entry("b", "b write"));
  const auto padded = [&](std::string_view text) {
    auto request = WithHandle<v1::GetTensorInfoRequest>(text);
    // An unknown field of 20 MiB.
    EXPECT_TRUE(request.MergeFromString("\x7a\x80\x80\x80\x0a" +
                                        std::string(20 << 20, 'x')));
    return request;
  };
  const v1::GetTensorInfoRequest wait = padded("name: 'x' wait: true");
  grpc::ClientContext context;
  v1::GetTensorInfoResponse info;
  absl::Notification waited;
  stub_->async()->GetTensorInfo(WithToken(context), &wait, &info,
                                [&](const grpc::Status&) { waited.Notify(); });
  EXPECT_TRUE(Eventually([&] { return Metric(kRequests) > 20 << 20; }));
  EXPECT_THAT(Call(&Stub::GetTensorInfo, padded("name: 'x'")),
              Meets("tenant_request_memory_limit"));
  Become("b");
  EXPECT_THAT(Call(&Stub::GetTensorInfo, padded("name: 'x'")),
              FailsWith(grpc::NOT_FOUND, "TENSOR_NOT_FOUND"));
  context.TryCancel();
  waited.WaitForNotification();
  EXPECT_TRUE(Eventually([&] { return Metric(kRequests) == 0; }));
}

// Calls whose replies are made and never read.
class UnreadTest : public LimitsTest {
 protected:
  void SetUp() override {
    LimitsTest::SetUp();
    Operate({"--message_memory_limit=16MiB"});
    ASSERT_THAT(
        Upload("name: 'x' dtype: DTYPE_I32 shape: 5000000", Iota(5'000'000)),
        Succeeds());
    ASSERT_THAT(
        Upload("name: 'y' dtype: DTYPE_I32 shape: 500000", Iota(500'000)),
        Succeeds());
  }

  // Makes calls until there is no room for one more, which `attempt` tells.
  template <typename Attempt>
  void FillAndRecover(const char* path,
                      const google::protobuf::Message& request,
                      Attempt attempt) {
    using Ignored = v1::DeleteSessionResponse;
    const auto channel = NewChannel();
    std::deque<OpenStream<grpc::ClientReader<Ignored>>> calls;
    ASSERT_TRUE(Eventually([&] {
      // Many at once, or a slow server would end them as fast as they came.
      for (int i = 0; i < 16; ++i) {
        auto& call = calls.emplace_back();
        call.stream.reset(grpc::internal::ClientReaderFactory<Ignored>::Create(
            channel.get(), {path, grpc::internal::RpcMethod::SERVER_STREAMING},
            &call.context, request));
      }
      return testing::Value(attempt(), Meets("reply_memory_limit"));
    }));
    EXPECT_LE(Metric(kReplies), 16 << 20);
    EXPECT_THAT(
        Upload("name: 'z' dtype: DTYPE_I32 shape: 500000", Iota(500'000)),
        Succeeds());
    EXPECT_TRUE(Eventually([&] { return Metric(kReplies) < 12 << 20; }));
    EXPECT_THAT(attempt(), Succeeds());
    for (auto& call : calls) call.context.TryCancel();
    EXPECT_TRUE(Eventually([&] { return Metric(kReplies) == 0; }));
  }
};

TEST_F(UnreadTest, ResultsAreBoundedAndGiveWayToClientsThatRead) {
  const auto request = WithHandle<v1::ExecuteRequest>(
      "program { steps { inputs { stored: 'y' } index {} outputs: 'r' } "
      "fetch: 'r' }");
  FillAndRecover("/tensord.v1.TensorService/Execute", request,
                 [&] { return Call(&Stub::Execute, request); });
}

TEST_F(UnreadTest, SoAreTheChunksOfDownloads) {
  FillAndRecover("/tensord.v1.TensorService/Download",
                 WithHandle<v1::DownloadRequest>("name: 'x'"),
                 [&] { return Download("name: 'x'"); });
}

TEST_F(UnreadTest, ARefusedRequestKeepsWhatItsRetryNeeds) {
  bool released = true;
  const auto attempt = [&] {
    if (released) {
      EXPECT_THAT(
          Upload("name: '$y' dtype: DTYPE_I32 shape: 500000", Iota(500'000)),
          Succeeds());
    }
    auto reply = Call(&Stub::Execute,
                      "release: '$y' program { fetch: 'r' steps { "
                      "inputs { stored: '$y' } index {} outputs: 'r' } }");
    released = reply.status.ok();
    return reply;
  };
  FillAndRecover("/tensord.v1.TensorService/Download",
                 WithHandle<v1::DownloadRequest>("name: 'x'"), attempt);
}

TEST_F(LimitsTest, AConnectionTooManyIsClosed) {
  Operate({"--max_connections=2"});
  EXPECT_EQ(Limit("max_connections"), 2);
  const auto connect = [&] {
    stub_ = v1::TensorService::NewStub(NewChannel());
    return Call(&Stub::GetServerInfo).status.error_code();
  };
  EXPECT_EQ(connect(), grpc::OK);
  auto second = std::move(stub_);
  EXPECT_EQ(connect(), grpc::UNAVAILABLE);
  EXPECT_EQ(Metric("tensord_connections"), 2);
  EXPECT_GE(Metric(R"(tensord_refusals_total{limit="max_connections"})"), 1);
  EXPECT_THAT(Log(), HasSubstr("refused a connection at max_connections"));
  second.reset();
  EXPECT_TRUE(Eventually([&] { return connect() == grpc::OK; }));
}

TEST_F(LimitsTest, CompressedMessagesAreRefused) {
  Operate({});
  for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP}) {
    grpc::ClientContext context;
    context.set_compression_algorithm(algorithm);
    v1::ListSessionsRequest request;
    request.set_prefix(std::string(1 << 20, 'x'));
    v1::ListSessionsResponse response;
    const grpc::Status status =
        stub_->ListSessions(&context, request, &response);
    EXPECT_EQ(status.error_code(), grpc::UNIMPLEMENTED);
    EXPECT_THAT(status.error_message(), HasSubstr("ompression"));
  }
}

TEST_F(LimitsTest, AnUploadThatStallsEndsAndAnIdleStreamDoesNot) {
  Operate({"--stall_timeout=1s"});
  const auto idle = Converse();
  Uploading silent;
  silent.stream = stub_->Upload(&silent.context, &silent.uploaded);
  // BeginUpload would wait for a charge that lasts only until the timeout.
  Uploading begun;
  begun.stream = stub_->Upload(&begun.context, &begun.uploaded);
  begun.stream->Write(Header("name: 'x' dtype: DTYPE_U8"));
  const Reply<bool> stalled = begun.Finish();
  EXPECT_THAT(stalled, Meets("stall_timeout_seconds"));
  EXPECT_THAT(stalled.status.error_message(), HasSubstr("stalled"));
  EXPECT_THAT(silent.Finish(), Meets("stall_timeout_seconds"));
  AwaitUsedBytes(0);
  idle->stream->WritesDone();
  EXPECT_THAT(idle->Finish(), Succeeds());
}

// The tensor is larger than all the windows and buffers on the way.
class StallTest : public LimitsTest {
 protected:
  static constexpr int kChunks = 48;

  void SetUp() override {
    LimitsTest::SetUp();
    Operate({"--stall_timeout=2s"});
    ASSERT_THAT(
        Upload(absl::StrCat("name: 'x' dtype: DTYPE_U8 shape: ", kChunks << 20),
               std::string(kChunks << 20, 'x')),
        Succeeds());
  }
};

TEST_F(StallTest, StreamsThatAreNotReadEndAndGiveBackWhatTheyHeld) {
  const auto stub = v1::TensorService::NewStub(NewChannel());
  OpenStream<grpc::ClientReader<v1::DownloadResponse>> download;
  download.stream = stub->Download(
      &download.context, WithHandle<v1::DownloadRequest>("name: 'x'"));
  OpenStream<grpc::ClientReader<v1::DumpSessionResponse>> dump;
  dump.stream = stub->DumpSession(
      &dump.context, Proto<v1::DumpSessionRequest>("name: 'shop'"));
  v1::ExecuteStreamRequest request;
  *request.mutable_request() = WithHandle<v1::ExecuteRequest>(
      "program { steps { inputs { stored: 'x' } index {} outputs: 'r' } "
      "fetch: 'r' }");
  Conversation conversation;
  conversation.stream = stub->ExecuteStream(&conversation.context);
  ASSERT_TRUE(conversation.stream->Write(request));

  EXPECT_TRUE(Eventually([&] {
    return Metric(R"(tensord_refusals_total{limit="stall_timeout_seconds"})") ==
           3;
  }));
  ASSERT_THAT(Call(&Stub::DeleteSession, "name: 'shop'"), Succeeds());
  EXPECT_TRUE(Eventually([&] {
    return Metric(R"(tensord_memory_bytes{kind="tensors"})") == 0 &&
           Metric(kReplies) == 0 && Metric("tensord_open_streams") == 0;
  }));
  for (v1::DownloadResponse chunk; download.stream->Read(&chunk);) continue;
  EXPECT_THAT(download.Finish(), testing::Not(Succeeds()));
}

TEST_F(StallTest, ADownloadThatIsReadSlowlyGoesOn) {
  // Left to itself, this client would tell of its reading every 8 MiB.
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 16 << 20);
  const auto stub = v1::TensorService::NewStub(grpc::CreateCustomChannel(
      server_->address(), grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  const auto reader =
      stub->Download(&context, WithHandle<v1::DownloadRequest>("name: 'x'"));
  int chunks = 0;
  for (v1::DownloadResponse chunk;; ++chunks) {
    if (chunks < 10) absl::SleepFor(absl::Milliseconds(450));
    if (!reader->Read(&chunk)) break;
  }
  EXPECT_TRUE(reader->Finish().ok());
  EXPECT_GE(chunks, kChunks);
}

}  // namespace
}  // namespace tensord
