// Callers that take too much: the server stays small, and answers the others.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/faults/fault_fixture.h"

namespace tensord {
namespace {

using PressureTest = FaultFixture;
// A sanitizer's own memory would swamp what these measure.
using ResidentMemoryTest = FaultFixture;

TEST_F(PressureTest, HealthChecksAreAnsweredWhileAllWorkersAreBusy) {
  std::vector<std::unique_ptr<BareClient>> callers;
  std::vector<std::unique_ptr<BareCall>> calls;
  const absl::Duration busy = Cpu() + absl::Milliseconds(500);
  for (int i = 0; i < 16; ++i) {
    const BareClient& caller = *callers.emplace_back(Connect(""));
    calls.push_back(Begin(caller, "Execute", caller.Compile(kEndless).value()));
  }
  ASSERT_TRUE(Eventually([&] { return Cpu() > busy; }));

  std::vector<absl::Duration> times;
  for (int i = 0; i < 21; ++i) {
    const absl::Time start = absl::Now();
    // As a probe does, it connects anew.
    const BareClient probe(server_->address());
    const auto check = probe.Start("/grpc.health.v1.Health/Check");
    check->Send("");
    constexpr std::string_view kServing = "\x08\x01";
    ASSERT_THAT(check->Finish().value(), testing::ElementsAre(kServing));
    times.push_back(absl::Now() - start);
  }
  // The machine may stall any one of them.
  std::ranges::sort(times);
  EXPECT_LT(times[times.size() / 2], absl::Milliseconds(100));
}

TEST_F(PressureTest, ReadersThatNeverReadHoldUpNoWriter) {
  ASSERT_THAT(watcher_->Eval("x = reshape(arange(4000000), (2000, 2000))"),
              Succeeds());
  const auto reader = Connect();
  const auto reads_and_writes = reader->Compile("x; x[0, 0] = -1").value();
  // More of them than there are workers.
  std::vector<std::unique_ptr<BareCall>> calls;
  for (int i = 0; i < 6; ++i) {
    calls.push_back(
        Begin(*reader, "ExecuteStream", InStream(reads_and_writes)));
    calls.push_back(Begin(*reader, "Download",
                          reader->Make<v1::DownloadRequest>("name: 'x'")));
  }
  ASSERT_TRUE(Eventually(
      [&] { return watcher_->Session().value().version() == 1 + 6; }));
  for (const char* write : {"x[1] = 7", "x = append(x, x[1])", "x += 1"})
    ASSERT_THAT(watcher_->Eval(write), Succeeds());
  EXPECT_EQ(Number("x[2000, 5]"), 8);
  EXPECT_THAT(
      watcher_->Call("DeleteSession",
                     watcher_->Make<v1::DeleteSessionRequest>("name: 'shop'")),
      Succeeds());
}

TEST_F(ResidentMemoryTest, ReadersThatNeverReadCannotPassTheLimit) {
  std::string fill = "x = reshape(arange(4000000), (2000, 2000))";
  for (int i = 0; i < 1000; ++i)
    absl::StrAppend(&fill, "; ", std::string(500, 'n'), i, " = arange(1)");
  ASSERT_THAT(watcher_->Eval(fill), Succeeds());
  auto whole = watcher_->Make<v1::DownloadRequest>("name: 'x'");
  auto strided = watcher_->Make<v1::DownloadRequest>(
      "name: 'x' subscripts { slice { step { value: -1 } } }");
  auto bytes = watcher_->Compile("x[:150]").value();
  auto chunks = InStream(watcher_->Compile("flip(x)").value());
  auto numbers = InStream(bytes);
  numbers.mutable_request()->set_encoding(v1::ENCODING_NUMBERS);
  auto listing = watcher_->Make<v1::ListTensorsRequest>("page_size: 1000");
  auto dump = watcher_->Make<v1::DumpSessionRequest>("name: 'shop'");
  const std::pair<const char*, google::protobuf::Message&> kinds[] = {
      {"Download", whole},        {"Download", strided},
      {"Execute", bytes},         {"ExecuteStream", chunks},
      {"ExecuteStream", numbers}, {"ListTensors", listing},
      {"DumpSession", dump}};

  for (const auto& [method, request] : kinds) {
    SCOPED_TRACE(absl::StrCat(method, " ", request.ShortDebugString()));
    StartServer({"--memory_limit=64MiB", "--message_memory_limit=32MiB"});
    ASSERT_THAT(watcher_->Eval(fill), Succeeds());
    SetHandle(watcher_->handle(), request);
    ASSERT_EQ(Begin(*watcher_, method, request)->Finish().status(),
              absl::OkStatus());

    const BareClient reader(server_->address());
    std::vector<std::unique_ptr<BareCall>> calls(400);
    for (auto& call : calls) call = Begin(reader, method, request);
    AwaitRest();
    EXPECT_LT(PeakResidentBytes(server_->pid()), (64 + 200) * kMiB);
  }
}

TEST_F(ResidentMemoryTest, FallsOnceTensorsOfAnySizeAreFreed) {
  const int64_t idle = Resident();
  // Mappings of their own and blocks of the heap, among names that stay.
  for (const auto& [count, bytes] : {std::pair<int, int64_t>(2, 1024 * kMiB),
                                     {2000, 200'000},
                                     {4000, 100'000}}) {
    SCOPED_TRACE(bytes);
    const auto owner = Connect();
    std::string statements;
    for (int i = 0; i < count; ++i) {
      absl::StrAppend(&statements, "my_", i, " = arange(", bytes / 8, "); ");
      if (i % 10 == 0)
        absl::StrAppend(&statements, "kept", i, " = arange(9); ");
    }
    ASSERT_THAT(owner->Eval(statements), Succeeds());
    ASSERT_GT(Resident(), count * bytes);
    ASSERT_EQ(owner->Close(), absl::OkStatus());
    EXPECT_TRUE(Eventually([&] { return Resident() < idle + 32 * kMiB; },
                           absl::Seconds(20)))
        << (Resident() - idle) / kMiB << " MiB remain";
  }
}

TEST_F(ResidentMemoryTest, FallsOnceLargeRequestsHaveBeenAnswered) {
  const int64_t idle = Resident();
  v1::ExecuteRequest request = watcher_->Compile("kept = arange(9)").value();
  const v1::Step step = request.program().steps(0);
  for (int i = 0; i < 150'000; ++i) {
    v1::Step& unused = *request.mutable_program()->add_steps() = step;
    unused.set_outputs(0, absl::StrCat(i));
  }
  std::vector<std::unique_ptr<BareCall>> calls;
  for (int i = 0; i < 4; ++i) {
    request.mutable_program()->mutable_store(0)->set_name(absl::StrCat(i));
    calls.push_back(Begin(*watcher_, "Execute", request));
  }
  for (const auto& call : calls) ASSERT_THAT(call->Finish(), Succeeds());
  EXPECT_TRUE(Eventually([&] { return Resident() < idle + 32 * kMiB; },
                         absl::Seconds(20)))
      << (Resident() - idle) / kMiB << " MiB remain";
}

}  // namespace
}  // namespace tensord
