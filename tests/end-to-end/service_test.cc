// What each call does when it is used as meant.

#include <atomic>
#include <chrono>
#include <thread>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "tests/end-to-end/service_fixture.h"

namespace tensord {
namespace {

using ServiceTest = ServiceFixture;
using ::testing::Contains;
using ::testing::ElementsAre;

constexpr std::string_view kIncrement = R"(
    steps { inputs { stored: 'x' } inputs { scalar { int_value: 1 } }
            elementwise { function: FUNCTION_ADD } outputs: 'y' }
    store { name: 'x' local: 'y' })";

// 10^12 powers. Only with the partial maxima does it take over 8 MiB.
constexpr std::string_view kEndless = R"(
    steps { fill { how: HOW_IOTA dtype: DTYPE_F32 shape { value: 1000000 } shape { value: 1 } }
            outputs: 'column' }
    steps { fill { how: HOW_IOTA dtype: DTYPE_F32 shape { value: 1000000 } } outputs: 'row' }
    steps { inputs { local: 'column' } inputs { local: 'row' }
            elementwise { function: FUNCTION_POW } outputs: 'table' }
    steps { inputs { local: 'table' } reduce { function: FUNCTION_MAX } outputs: 'y' }
    store { name: 'x' local: 'y' })";

TEST_F(ServiceTest, DescribesTheServer) {
  const auto info = Call(&Stub::GetServerInfo);
  EXPECT_EQ(info->threads(), 2);
  EXPECT_EQ(info->limits().at("memory_limit"), 256 << 20);
  EXPECT_EQ(info->limits().at("max_reply_bytes"), 4 << 20);
  EXPECT_EQ(info->dtypes_size(), 16);
  EXPECT_THAT(info->ops(), Contains("elementwise.add"));
}

TEST_F(ServiceTest, OpensListsClosesAndDeletesSessions) {
  const auto other =
      Call(&Stub::OpenSession, "name: 'attic' session_ttl { seconds: 90 }");
  EXPECT_TRUE(other->created());
  EXPECT_EQ(other->handle_ttl().seconds(), 300);
  EXPECT_THAT(Call(&Stub::OpenSession), Succeeds());

  const auto first = Call(&Stub::ListSessions, "page_size: 1");
  ASSERT_EQ(first->sessions_size(), 1);
  EXPECT_EQ(first->sessions(0).name(), "attic");
  EXPECT_EQ(first->sessions(0).ttl().seconds(), 90);
  const auto rest =
      Call(&Stub::ListSessions,
           absl::StrCat("page_token: '", first->next_page_token(), "'"));
  ASSERT_EQ(rest->sessions_size(), 1);
  EXPECT_EQ(rest->sessions(0).name(), "shop");
  EXPECT_EQ(rest->next_page_token(), "");

  EXPECT_THAT(Call(&Stub::CloseSession), Succeeds());
  EXPECT_THAT(Call(&Stub::GetSession),
              FailsWith(grpc::FAILED_PRECONDITION, "HANDLE_EXPIRED"));
  EXPECT_THAT(Call(&Stub::DeleteSession, "name: 'shop'"), Succeeds());
  EXPECT_THAT(Call(&Stub::OpenSession, "name: 'shop' mode: MODE_EXISTING"),
              FailsWith(grpc::NOT_FOUND, "SESSION_NOT_FOUND"));
}

TEST_F(ServiceTest, ATensorLargerThanAMessageMakesTheRoundTrip) {
  const std::string bytes = Iota(3'000'000);
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  const auto stored = Upload(
      absl::StrCat("name: 'x' dtype: DTYPE_I32 shape: [1000, 3000] crc32c: ",
                   crc),
      bytes, /*chunk=*/999'983);
  EXPECT_EQ(stored->tensor().version(), 1);
  const auto fetched = Download("name: 'x' checksum: true");
  EXPECT_EQ(fetched->header.SerializeAsString(),
            stored->tensor().SerializeAsString());
  EXPECT_EQ(fetched->total_bytes, 12'000'000);
  EXPECT_TRUE(fetched->bytes == bytes);
  EXPECT_EQ(fetched->crc32c, crc);
}

TEST_F(ServiceTest, TheChecksumIsCrc32c) {
  EXPECT_THAT(Upload("name: 'x' dtype: DTYPE_U8 shape: 9 crc32c: 0xE3069283",
                     "123456789", 4),
              Succeeds());
  EXPECT_EQ(Download("name: 'x' checksum: true")->crc32c, 0xE3069283);
}

TEST_F(ServiceTest, MovesEmptyTensorsAndNormalisesBools) {
  EXPECT_THAT(Upload("name: 'none' dtype: DTYPE_F32 shape: [0, 3]", ""),
              Succeeds());
  EXPECT_THAT(Download("name: 'none'")->header.shape(), ElementsAre(0, 3));
  EXPECT_THAT(Upload("name: 'b' dtype: DTYPE_BOOL shape: 3", {"\0\1\7", 3}),
              Succeeds());
  EXPECT_THAT(Download("name: 'b'")->bytes, ElementsAre(0, 1, 1));
}

TEST_F(ServiceTest, DownloadsAStridedSliceInRowMajorOrder) {
  ASSERT_THAT(
      Upload("name: 'x' dtype: DTYPE_I32 shape: [2000, 1000]", Iota(2'000'000)),
      Succeeds());
  const auto part =
      Download(R"(name: 'x' subscripts { slice { step { value: -1 } } }
                                subscripts { slice { start { value: 1 } step { value: 3 } } })");
  EXPECT_THAT(part->header.shape(), ElementsAre(2000, 333));
  std::string expected;
  for (int32_t row = 1999; row >= 0; --row) {
    for (int32_t number = row * 1000 + 1; number < (row + 1) * 1000;
         number += 3) {
      expected.append(reinterpret_cast<const char*>(&number), 4);
    }
  }
  EXPECT_TRUE(part->bytes == expected);
}

TEST_F(ServiceTest, ASlowDownloadSendsTheVersionThatItBeganWith) {
  const std::string bytes = Iota(16'000'000);
  ASSERT_THAT(Upload("name: 'x' dtype: DTYPE_I32 shape: 16000000", bytes),
              Succeeds());
  grpc::ClientContext context;
  const auto reader =
      stub_->Download(&context, WithHandle<v1::DownloadRequest>("name: 'x'"));
  v1::DownloadResponse message;
  ASSERT_TRUE(reader->Read(&message));
  ASSERT_THAT(
      Execute(
          R"(steps { inputs { stored: 'x' } inputs { scalar { int_value: 0 } }
                             write { subscripts { at { value: -1 } } } outputs: 'y' }
                     store { name: 'x' local: 'y' })"),
      Succeeds());
  std::string received(message.data());
  while (reader->Read(&message))
    absl::AppendCordToString(message.data(), &received);
  EXPECT_TRUE(reader->Finish().ok());
  EXPECT_TRUE(received == bytes);
  EXPECT_EQ(Download("name: 'x' subscripts { at { value: -1 } }")->bytes,
            std::string(4, '\0'));
}

// No copy of the tensor would fit the session.
TEST_F(ServiceTest, RowsChangeInPlaceUnderConstantReads) {
  StartServer({"--session_memory_limit=24MiB"});
  ASSERT_THAT(
      Execute(
          R"(steps { fill { how: HOW_IOTA dtype: DTYPE_I32 shape { value: 4000 } shape { value: 1000 } } outputs: 'y' }
                     store { name: 'x' local: 'y' })"),
      Succeeds());
  const auto set_row = [&](int value) {
    return Execute(absl::StrCat(
        "steps { inputs { stored: 'x' } inputs { scalar { int_value: ", value,
        R"( } } write { subscripts { at { value: 7 } } } outputs: 'y' }
                            store { name: 'x' local: 'y' })"));
  };
  ASSERT_THAT(set_row(0), Succeeds());
  std::atomic<bool> writing = true;
  std::thread reader([&] {
    while (writing) {
      const auto reply = Execute(R"(
          steps { inputs { stored: 'x' } reduce { function: FUNCTION_SUM axis { values: 1 } } outputs: 'sums' }
          steps { inputs { local: 'sums' } index { subscripts { at { value: 7 } } } outputs: 'sum' }
          fetch: 'sum')");
      ASSERT_THAT(reply, Succeeds());
      EXPECT_EQ(reply->results(0).tensor().ints(0),
                1000 * (reply->read(0).version() - 2));
    }
  });
  for (int value = 1; value <= 100; ++value)
    EXPECT_THAT(set_row(value), Succeeds());
  writing = false;
  reader.join();
}

TEST_F(ServiceTest, AStoredSliceDoesNotKeepALargeBufferAlive) {
  ASSERT_THAT(
      Upload("name: 'x' dtype: DTYPE_I32 shape: 1000000", Iota(1'000'000)),
      Succeeds());
  ASSERT_THAT(Execute(R"(steps { inputs { stored: 'x' } outputs: 'y'
                                 index { subscripts { at { value: 7 } } } }
                         store { name: 'x' local: 'y' })"),
              Succeeds());
  EXPECT_THAT(Ints("x"), ElementsAre(7));
  EXPECT_LT(Session().used_bytes(), 1000);
}

TEST_F(ServiceTest, AReplyGivesWhatWasReadStoredAndFetched) {
  ASSERT_THAT(Upload("name: 'x' dtype: DTYPE_I32 shape: 2", Iota(2)),
              Succeeds());
  auto reply = Execute(
      R"(steps { inputs { stored: 'x' } inputs { stored: 'x' } append {} outputs: 'y' }
                      fetch: 'y' store { name: 'x' local: 'y' })");
  EXPECT_TRUE(reply->has_compute_time() && reply->has_queue_time());
  reply.response.clear_compute_time();
  reply.response.clear_queue_time();
  EXPECT_EQ(reply->DebugString(), Proto<v1::ExecuteResponse>(R"(
      results { name: 'y' tensor { dtype: DTYPE_I32 shape: 4 ints: [0, 1, 0, 1] } }
      stored { name: 'x' dtype: DTYPE_I32 shape: 4 version: 2 }
      read { name: 'x' dtype: DTYPE_I32 shape: 2 version: 1 }
      version: 2)")
                                      .DebugString());
}

TEST_F(ServiceTest, CheckOnlyGivesTypesAndWritesNothing) {
  const auto reply = Execute(
      R"(inputs { key: 'a' value { dtype: DTYPE_F32 shape: [2000, 3000] } }
                            steps { inputs { local: 'a' } matrix_transpose {} outputs: 'y' }
                            fetch: 'y' store { name: 'x' local: 'y' })",
      "check_only: true");
  ASSERT_THAT(reply, Succeeds());
  EXPECT_THAT(reply->results(0).tensor().shape(), ElementsAre(3000, 2000));
  EXPECT_EQ(Session().version(), 0);
}

TEST_F(ServiceTest, RetriesWithARequestIdTakeEffectOnce) {
  constexpr std::string_view kHeader =
      "name: 'x' dtype: DTYPE_I32 request_id: 'upload' preconditions { name: "
      "'x' }";
  EXPECT_FALSE(Upload(kHeader, Iota(1))->already_applied());
  EXPECT_FALSE(Execute(kIncrement, "request_id: 'add'")->already_applied());
  const auto upload = Upload(kHeader, Iota(1));
  EXPECT_TRUE(upload->already_applied());
  EXPECT_EQ(upload->tensor().version(), 1);
  const auto add = Execute(kIncrement, "request_id: 'add'");
  EXPECT_TRUE(add->already_applied());
  EXPECT_EQ(add->version(), 2);
  EXPECT_THAT(Ints("x"), ElementsAre(1));
}

TEST_F(ServiceTest, AReadOnlyHandleHasOnlyItsOwnNamesWhichReleaseFrees) {
  handle_ = Call(&Stub::OpenSession, "name: 'shop' read_only: true")->handle();
  EXPECT_THAT(Upload("name: 'x' dtype: DTYPE_I32", Iota(1)),
              FailsWith(grpc::PERMISSION_DENIED, "READ_ONLY"));
  EXPECT_THAT(Upload("name: '$x' dtype: DTYPE_I32", Iota(1)), Succeeds());
  EXPECT_THAT(Execute(kIncrement, "release: ['$x', '$never']"),
              FailsWith(grpc::PERMISSION_DENIED, "READ_ONLY"));
  EXPECT_EQ(Session().used_bytes(), 0);
}

TEST_F(ServiceTest, ReleasedNamesMakeRoomUnlessTheProgramNeedsThem) {
  StartServer({"--session_memory_limit=6MiB"});
  ASSERT_THAT(
      Upload("name: '$old' dtype: DTYPE_I32 shape: 1000000", Iota(1'000'000)),
      Succeeds());
  for (const std::string name : {"$read", "$deleted", "$required"}) {
    ASSERT_THAT(Upload("name: '" + name + "' dtype: DTYPE_I32", Iota(1)),
                Succeeds());
  }
  EXPECT_THAT(
      Execute(
          R"(steps { fill { how: HOW_IOTA dtype: DTYPE_I32 shape { value: 1000000 } }
                                 outputs: 'iota' }
                         steps { inputs { local: 'iota' } inputs { stored: '$read' }
                                 elementwise { function: FUNCTION_ADD } outputs: 'y' }
                         store { name: '$new' local: 'y' } delete: '$deleted')",
          R"(preconditions { name: '$required' version: 4 }
                         release: ['$old', '$read', '$deleted', '$required'])"),
      Succeeds());
  EXPECT_EQ(Call(&Stub::ListTensors, "prefix: '$'")->tensors_size(), 1);
}

TEST_F(ServiceTest, ConcurrentIncrementsLoseNothingAndWakeAWaiter) {
  // One is small enough to run where it arrives, and the other needs a worker.
  for (const int count : {1, 200'000}) {
    const uint64_t start =
        Upload(absl::StrCat("name: 'x' dtype: DTYPE_I32 shape: ", count),
               Iota(count))
            ->tensor()
            .version();
    std::vector<std::thread> callers(8);
    for (std::thread& caller : callers) {
      caller = std::thread([&] {
        for (int i = 0; i < 25; ++i)
          EXPECT_THAT(Execute(kIncrement), Succeeds());
      });
    }
    const auto last =
        Call(&Stub::GetTensorInfo,
             absl::StrCat("name: 'x' wait: true newer_than: ", start + 199));
    for (std::thread& caller : callers) caller.join();
    EXPECT_EQ(last->tensor().version(), start + 200);
    EXPECT_TRUE(Download("name: 'x'")->bytes ==
                Iota(count + 200).substr(4 * 200));
  }
}

TEST_F(ServiceTest, ADeadlineEndsAWait) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() +
                       std::chrono::milliseconds(20));
  v1::GetTensorInfoResponse response;
  EXPECT_EQ(stub_
                ->GetTensorInfo(&context,
                                WithHandle<v1::GetTensorInfoRequest>(
                                    "name: 'x' wait: true"),
                                &response)
                .error_code(),
            grpc::DEADLINE_EXCEEDED);
}

TEST_F(ServiceTest, CancellingStopsTheArithmeticWhileOthersAreServed) {
  grpc::ClientContext context;
  std::thread caller([&] {
    v1::ExecuteResponse response;
    const auto request = WithHandle<v1::ExecuteRequest>(
        absl::StrCat("program {", kEndless, "}"));
    const grpc::Status status = stub_->Execute(&context, request, &response);
    EXPECT_EQ(status.error_code(), grpc::CANCELLED) << status.error_message();
  });
  AwaitUsedBytesAbove(8 << 20);  // The maximum has begun.
  EXPECT_THAT(Execute("inputs { key: 'one' value { ints: 1 } } fetch: 'one'"),
              Succeeds());
  context.TryCancel();
  caller.join();
  AwaitUsedBytes(0);
  EXPECT_EQ(Upload("name: 'x' dtype: DTYPE_I32", Iota(1))->tensor().version(),
            1);
}

TEST_F(ServiceTest, AStreamAnswersInOrderPastAFailureAndChunksLargeResults) {
  grpc::ClientContext context;
  const auto stream = stub_->ExecuteStream(&context);
  for (const std::string_view program :
       {std::string_view(R"(
               steps { fill { how: HOW_IOTA dtype: DTYPE_I32 shape { value: 2000000 } } outputs: 'large' }
               steps { fill { how: HOW_IOTA dtype: DTYPE_I32 shape { value: 2 } } outputs: 'small' }
               fetch: ['large', 'small', 'large'] store { name: 'x' local: 'small' })"),
        std::string_view("delete: 'ghost'"), kIncrement}) {
    v1::ExecuteStreamRequest request;
    *request.mutable_request() =
        WithHandle<v1::ExecuteRequest>(absl::StrCat("program {", program, "}"));
    ASSERT_TRUE(stream->Write(request));
  }
  stream->WritesDone();

  v1::ExecuteStreamResponse reply;
  ASSERT_TRUE(stream->Read(&reply));
  ASSERT_EQ(reply.response().results_size(), 3);
  EXPECT_EQ(reply.response().results(0).streamed_bytes(), 8'000'000);
  EXPECT_EQ(reply.response().results(1).tensor().data(), Iota(2));
  std::string bytes;
  while (stream->Read(&reply) && reply.has_data())
    absl::AppendCordToString(reply.data(), &bytes);
  EXPECT_TRUE(bytes == Iota(2'000'000) + Iota(2'000'000));
  EXPECT_EQ(reply.error().reason(), "TENSOR_NOT_FOUND");
  ASSERT_TRUE(stream->Read(&reply));
  EXPECT_EQ(reply.response().version(), 2);
  EXPECT_FALSE(stream->Read(&reply));
  EXPECT_TRUE(stream->Finish().ok());
  EXPECT_THAT(Ints("x"), ElementsAre(1, 2));
}

TEST_F(ServiceTest, ListsManyNamesInPages) {
  auto request = WithHandle<v1::ExecuteRequest>(
      "program { inputs { key: 'one' value { ints: 1 } } }");
  for (int i = 0; i < 2500; ++i) {
    v1::Store& store = *request.mutable_program()->add_store();
    store.set_name(absl::StrCat("n", 10000 + i));
    store.set_local("one");
  }
  ASSERT_THAT(Call(&Stub::Execute, request), Succeeds());
  std::vector<int> sizes;
  std::string token;
  int next = 10000;
  do {
    const auto page =
        Call(&Stub::ListTensors,
             absl::StrCat("page_size: 5000 page_token: '", token, "'"));
    for (const auto& tensor : page->tensors())
      ASSERT_EQ(tensor.name(), absl::StrCat("n", next++));
    sizes.push_back(page->tensors_size());
    token = page->next_page_token();
  } while (!token.empty());
  EXPECT_THAT(sizes, ElementsAre(1000, 1000, 500));
}

}  // namespace
}  // namespace tensord
