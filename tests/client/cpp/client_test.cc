#include "tensord/client/client.h"

#include <array>
#include <numeric>
#include <thread>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server_process/server_process.h"

namespace tensord::client {
namespace {

using ::absl_testing::IsOkAndHolds;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using Code = absl::StatusCode;

auto Fails(Code code,
           const testing::Matcher<std::string>& message = testing::_) {
  return testing::ResultOf(
      [](const auto& result) {
        return std::pair(result.status().code(),
                         std::string(result.status().message()));
      },
      testing::Pair(code, message));
}

// More than one message holds, and no whole number of chunks.
std::vector<int32_t> ManyNumbers() {
  std::vector<int32_t> numbers(1'500'001);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class ClientTest : public testing::Test {
 protected:
  template <typename T>
  std::vector<T> Stored(std::string_view name,
                        const DownloadOptions& options = {}) {
    return Elements<T>(session_.Download(name, options).value()).value();
  }

  std::unique_ptr<ServerProcess> server_ = ServerProcess::Start().value();
  Client client_{server_->address(), {.retry_window = absl::ZeroDuration()}};
  Session session_ = client_.OpenSession("test").value();
};

TEST(TensorTest, KnowsTheDtypesOfCppTypes) {
  EXPECT_EQ(kDtypeOf<bool>, v1::DTYPE_BOOL);
  EXPECT_EQ(kDtypeOf<uint16_t>, v1::DTYPE_U16);
  EXPECT_EQ(kDtypeOf<int8_t>, v1::DTYPE_I8);
  EXPECT_EQ(kDtypeOf<int64_t>, v1::DTYPE_I64);
  EXPECT_EQ(kDtypeOf<std::complex<float>>, v1::DTYPE_C64);
}

TEST(TensorTest, ElementsAreNeverConverted) {
  EXPECT_THAT(Elements<int32_t>(MakeTensor(std::vector<float>{1})),
              Fails(Code::kInvalidArgument, HasSubstr("f32[1]")));
}

TEST(TensorTest, ByteCountRefusesOverflow) {
  EXPECT_THAT(ByteCount(v1::DTYPE_F64, {int64_t{1} << 60}),
              Fails(Code::kInvalidArgument));
  EXPECT_THAT(ByteCount(v1::DTYPE_F64, {int64_t{1} << 60, 0}), IsOkAndHolds(0));
}

TEST_F(ClientTest, LargeTensorMakesTheRoundTripWithChecksumsAndProgress) {
  const std::vector<int32_t> numbers = ManyNumbers();
  std::vector<int64_t> reports;
  const Progress progress = [&](int64_t done, int64_t total) {
    reports.push_back(total - done);
  };
  ABSL_ASSERT_OK(session_.Upload("x", numbers, {1'500'001},
                                 {.checksum = true, .progress = progress}));
  EXPECT_THAT(reports, SizeIs(6));
  EXPECT_EQ(reports.back(), 0);

  std::vector<int32_t> back(numbers.size());
  ABSL_ASSERT_OK(session_.DownloadInto("x", back, {.checksum = true}));
  EXPECT_TRUE(back == numbers);
  EXPECT_THAT(Stored<int32_t>("x", {.subscripts = {Slice(7, 2, -2)}}),
              ElementsAre(7, 5, 3));
}

TEST_F(ClientTest, EmptyAndRankZeroTensorsMakeTheRoundTrip) {
  ABSL_ASSERT_OK(session_.Upload("none", std::vector<float>(), {3, 0}));
  EXPECT_THAT(session_.Download("none")->shape(), ElementsAre(3, 0));
  ABSL_ASSERT_OK(session_.Upload("one", std::array{true}, {}));
  EXPECT_THAT(Stored<bool>("one"), ElementsAre(true));
}

TEST_F(ClientTest, RefusedUploadGivesTheServersReason) {
  EXPECT_EQ(ErrorReason(session_.Upload("x", ManyNumbers(), {2}).status()),
            "SIZE_MISMATCH");
  EXPECT_EQ(ErrorReason(session_
                            .Upload("x", ManyNumbers(), {1'500'001},
                                    {.preconditions = {{"x", 9}}})
                            .status()),
            "VERSION_CONFLICT");
}

TEST_F(ClientTest, FailingSourceStoresNothing) {
  int calls = 0;
  const auto source = [&](absl::Span<char> chunk) {
    std::ranges::fill(chunk, 1);
    return ++calls < 3 ? absl::OkStatus() : absl::DataLossError("bad disk");
  };
  EXPECT_THAT(session_.UploadFrom("x", v1::DTYPE_U8, {3 << 20}, source),
              Fails(Code::kDataLoss, "bad disk"));
  EXPECT_EQ(ErrorReason(session_.GetTensorInfo("x").status()),
            "TENSOR_NOT_FOUND");
}

TEST_F(ClientTest, DownloadRefusesAnArrayOfAnotherDtypeOrSize) {
  ABSL_ASSERT_OK(session_.Upload("x", ManyNumbers(), {1'500'001}));
  std::vector<int32_t> small(2);
  EXPECT_THAT(session_.DownloadInto("x", small),
              Fails(Code::kInvalidArgument, HasSubstr("i32[1500001]")));
  std::vector<float> floats(1'500'001);
  EXPECT_THAT(session_.DownloadInto("x", floats),
              Fails(Code::kInvalidArgument));
}

TEST_F(ClientTest, BuiltProgramComputesFetchesAndStores) {
  Program program;
  const Value x =
      Reshape(program.Input(std::vector<float>{1, 2, 3, 4}), {2, 2});
  program.Store("y", Where(x > 2, -x, x * 10) + 0.5);
  const int sums =
      program.Fetch(Sum(Matmul(x, MatrixTranspose(x)), {.axes = {{0}}}));
  const int row = program.Fetch(Cast(Index(x, {At(-1)}), v1::DTYPE_U8));
  const v1::ExecuteResponse response = session_.Execute(program).value();
  EXPECT_THAT(Elements<float>(response.results(sums).tensor()),
              IsOkAndHolds(ElementsAre(16, 36)));
  EXPECT_THAT(Elements<uint8_t>(response.results(row).tensor()),
              IsOkAndHolds(ElementsAre(3, 4)));
  EXPECT_THAT(Stored<float>("y"), ElementsAre(10.5, 20.5, -2.5, -3.5));
}

TEST_F(ClientTest, StoredProgramIsCalledByNameAndAsAStep) {
  Program slope;
  const Value x = slope.Parameter("x", v1::DTYPE_F32);
  slope.Result("dx", Gradient(Sum(x * x), {x})[0]);
  ABSL_ASSERT_OK(session_.DefineProgram("slope", slope.ToDefinition()));
  EXPECT_THAT(session_.ListPrograms(), IsOkAndHolds(SizeIs(1)));
  EXPECT_EQ(
      session_.GetProgramInfo("slope").value().program().results(0).name(),
      "dx");

  const std::vector<float> at = {1, 3};
  const std::map<std::string, v1::Tensor> arguments = {{"x", MakeTensor(at)}};
  EXPECT_THAT(
      Elements<float>(
          session_.CallProgram("slope", arguments).value().results(0).tensor()),
      IsOkAndHolds(ElementsAre(2, 6)));
  Program caller;
  caller.Store("y", caller.Call("slope", {caller.Input(at)}, 1)[0] + 1);
  ABSL_ASSERT_OK(session_.Execute(caller));
  EXPECT_THAT(Stored<float>("y"), ElementsAre(3, 7));

  ABSL_ASSERT_OK(session_.DeleteProgram("slope"));
  EXPECT_EQ(ErrorReason(session_.Execute(caller).status()),
            "PROGRAM_NOT_FOUND");
}

TEST_F(ClientTest, OpenSessionCarriesOnWithTheBackupThatReplacesIt) {
  ABSL_ASSERT_OK(session_.Upload("x", std::vector<int32_t>{1}, {1}));
  std::string dump;
  ABSL_ASSERT_OK(client_.DumpSession("test", [&](std::string_view bytes) {
    dump += bytes;
    return absl::OkStatus();
  }));
  ABSL_ASSERT_OK(session_.Upload("x", std::vector<int32_t>{2}, {1}));
  std::string_view rest = dump;
  const auto read = [&] { return std::exchange(rest, {}); };
  ABSL_ASSERT_OK(client_.RestoreSession("", read, {}, {.replace = true}));
  EXPECT_THAT(Stored<int32_t>("x"), ElementsAre(1));
}

TEST_F(ClientTest, ErrorNamesItsReasonAndStep) {
  Program program;
  program.Fetch(-program.Input(std::vector<float>(2)) +
                program.Input(std::vector<float>(3)));
  Pipeline pipeline = session_.OpenPipeline().value();
  pipeline.Send(program);
  for (const absl::Status& status :
       {session_.Execute(program).status(), pipeline.Receive().status()}) {
    EXPECT_EQ(status.code(), Code::kInvalidArgument);
    EXPECT_EQ(ErrorReason(status), "SHAPE_MISMATCH");
    EXPECT_EQ(ErrorStep(status), 1);
  }
}

TEST_F(ClientTest, RequestIdAppliesAProgramOnce) {
  ABSL_ASSERT_OK(session_.Upload("n", std::array{0}, {}));
  Program increment;
  increment.Store("n", increment.Stored("n") + 1);
  EXPECT_FALSE(session_.Execute(increment, {.request_id = "a"})
                   .value()
                   .already_applied());
  EXPECT_TRUE(session_.Execute(increment, {.request_id = "a"})
                  .value()
                  .already_applied());
  EXPECT_THAT(Stored<int>("n"), ElementsAre(1));
}

TEST_F(ClientTest, PipelineCarriesLargeResultsPastAFailure) {
  const std::vector<int32_t> numbers = ManyNumbers();
  ABSL_ASSERT_OK(session_.Upload("x", numbers, {1'500'001}));
  Program bad, good;
  bad.Fetch(bad.Stored("absent"));
  good.Fetch(good.Stored("x"));
  good.Fetch(Index(good.Stored("x"), {At(5)}));
  Pipeline pipeline = session_.OpenPipeline().value();
  for (const Program* program : {&bad, &good, &good}) pipeline.Send(*program);
  EXPECT_THAT(pipeline.Receive(), Fails(Code::kNotFound));
  const v1::ExecuteResponse response = pipeline.Receive().value();
  EXPECT_TRUE(Elements<int32_t>(response.results(0).tensor()).value() ==
              numbers);
  EXPECT_THAT(Elements<int32_t>(response.results(1).tensor()),
              IsOkAndHolds(ElementsAre(5)));
}

TEST_F(ClientTest, ProgramsAndCallsGiveResultsOfAnySize) {
  const std::vector<int32_t> numbers = ManyNumbers();
  ABSL_ASSERT_OK(session_.Upload("$x", numbers, {1'500'001}));
  Program same;
  same.Result("y", same.Parameter("x"));
  ABSL_ASSERT_OK(session_.DefineProgram("same", same.ToDefinition()));
  const v1::ExecuteResponse called =
      session_.CallProgram("same", {{"x", numbers}}).value();
  EXPECT_TRUE(FindResult(called, "y")->data() == BytesOf(numbers));

  Program fetch;
  fetch.Fetch(fetch.Stored("$x"));
  for (const ExecuteOptions& options :
       {ExecuteOptions(), {.release = {"$x"}}}) {
    const v1::ExecuteResponse reply = session_.Execute(fetch, options).value();
    EXPECT_TRUE(reply.results(0).tensor().data() == BytesOf(numbers));
  }
}

TEST_F(ClientTest, RowsOfAnySizeAreAppendedAndLeaveNoTemporary) {
  ABSL_ASSERT_OK(session_.Upload("x", std::array{7}, {1}));
  ABSL_ASSERT_OK(session_.Append("x", std::array{8}, {1}));
  ABSL_ASSERT_OK(session_.Append("x", ManyNumbers(), {1'500'001}));
  EXPECT_THAT(Stored<int>("x", {.subscripts = {Slice(0, 4)}}),
              ElementsAre(7, 8, 0, 1));
  ABSL_ASSERT_OK(session_.Delete({"x"}));
  EXPECT_THAT(session_.Append("x", ManyNumbers(), {1'500'001}),
              Fails(Code::kNotFound));
  EXPECT_THAT(session_.ListTensors("$"), IsOkAndHolds(SizeIs(0)));
}

TEST_F(ClientTest, CallersChannelArgumentsComeBeforeTheLibrarys) {
  ClientOptions options = {.retry_window = absl::ZeroDuration()};
  options.channel_arguments.SetServiceConfigJSON(
      R"({"methodConfig": [{"name": [{}], "maxResponseMessageBytes": 1}]})");
  EXPECT_THAT(Client(server_->address(), options).GetServerInfo(),
              Fails(Code::kResourceExhausted));
}

TEST_F(ClientTest, WaitEndsWithANewerVersionOrTheTimeout) {
  const uint64_t first =
      session_.Upload("x", std::array{1}, {}).value().tensor().version();
  EXPECT_THAT(session_.Wait("x", absl::Milliseconds(20), first),
              Fails(Code::kDeadlineExceeded));
  const std::jthread writer(
      [&] { ABSL_EXPECT_OK(session_.Upload("x", std::array{2}, {})); });
  EXPECT_GT(session_.Wait("x", absl::Minutes(1), first).value().version(),
            first);
}

TEST_F(ClientTest, ListingJoinsPages) {
  Program program;
  const Value one = program.Input(std::array{1});
  for (int i = 0; i < 2500; ++i) program.Store(absl::StrCat("x", i), one);
  ABSL_ASSERT_OK(session_.Execute(program));
  EXPECT_THAT(session_.ListTensors(), IsOkAndHolds(SizeIs(2500)));
  EXPECT_THAT(session_.ListTensors("x249"), IsOkAndHolds(SizeIs(11)));
}

TEST_F(ClientTest, IdleHandleOutlivesItsLease) {
  const Session idle =
      client_.OpenSession("", {.handle_ttl = absl::Seconds(3)}).value();
  // Another handle's wait lets the time pass.
  EXPECT_THAT(session_.Wait("never", absl::Seconds(5)),
              Fails(Code::kDeadlineExceeded));
  ABSL_EXPECT_OK(idle.Info());
}

TEST_F(ClientTest, HandleClosesWithItsObject) {
  {
    const Session second = client_.OpenSession("test").value();
    EXPECT_FALSE(second.created());
    EXPECT_EQ(session_.Info().value().handle_count(), 2);
  }
  EXPECT_EQ(session_.Info().value().handle_count(), 1);
  ABSL_EXPECT_OK(session_.Close());
  EXPECT_THAT(session_.Info(), Fails(Code::kFailedPrecondition));
  EXPECT_THAT(client_.ListSessions(), IsOkAndHolds(SizeIs(1)));
  ABSL_EXPECT_OK(client_.DeleteSession("test"));
  EXPECT_THAT(client_.ListSessions(), IsOkAndHolds(SizeIs(0)));
}

TEST_F(ClientTest, EveryKindOfCallReportsALostServer) {
  Pipeline pipeline = session_.OpenPipeline().value();
  server_->Stop(SIGKILL);
  for (int i = 0; i < 2; ++i) {
    pipeline.Send(Program());
    EXPECT_THAT(pipeline.Receive(), Fails(Code::kUnavailable));
  }
  EXPECT_THAT(session_.Upload("x", ManyNumbers(), {1'500'001}),
              Fails(Code::kUnavailable));
  EXPECT_THAT(session_.Download("x"), Fails(Code::kUnavailable));
  EXPECT_EQ(ErrorReason(client_.GetServerInfo().status()), "");
}

TEST_F(ClientTest, TokenThatNoHeaderCanCarryIsAnError) {
  EXPECT_THAT(Client(server_->address(), {.token = "a\nb"}).GetServerInfo(),
              Fails(Code::kInvalidArgument, HasSubstr("token")));
}

}  // namespace
}  // namespace tensord::client
