// Callers that take too much: the server stays small, and answers the others.

#include <algorithm>
#include <atomic>
#include <list>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/faults/fault_fixture.h"

namespace tensord {
namespace {

using PressureTest = FaultFixture;

// A sanitizer's own memory would swamp what these measure.
class ResidentMemoryTest : public FaultFixture {
 protected:
  static constexpr int64_t kLimit = 1024 * kMiB;

  void StartLimited() { StartServer({"--memory_limit=1GiB"}); }

  // Fills a session of its own, until about `spare` bytes of the limit are
  // free.
  void Fill(int64_t spare) {
    const int64_t count = (kLimit - spare - UsedBytes() - kMiB) / 8;
    ballast_ = Connect("");
    ASSERT_THAT(ballast_->Eval(absl::StrCat("ballast = arange(", count, ")")),
                Succeeds());
  }

  // A client that has connected and stored `bytes`.
  absl::StatusOr<std::unique_ptr<BareClient>> Store(int64_t bytes) const {
    auto client = std::make_unique<BareClient>(server_->address());
    ABSL_RETURN_IF_ERROR(client->Open("name: 'shop'"));
    auto request = client->Make<v1::UploadRequest>(absl::StrCat(
        "header { name: 'stored' dtype: DTYPE_U8 shape: ", bytes, " }"));
    request.set_data(std::string(bytes, 'x'));
    ABSL_RETURN_IF_ERROR(client->Call("Upload", request).status());
    return client;
  }

  // A request that takes `bytes` as it arrives, and again once it is parsed.
  std::string Padded(int64_t bytes) const {
    auto request = watcher_->Make<v1::GetSessionRequest>();
    const std::string padding(bytes, 'x');
    request.GetReflection()->MutableUnknownFields(&request)->AddLengthDelimited(
        15, padding);
    return request.SerializeAsString();
  }

  // Starts a server that is nearly full, and gives `test` a method and a
  // request for each kind of large reply.
  void ForEachLargeReply(
      absl::FunctionRef<void(const char*, const google::protobuf::Message&)>
          test);

  void ExpectPeakWithinBound() const {
    EXPECT_LE(PeakResidentBytes(server_->pid()), kLimit / 3 * 4);
  }

  std::unique_ptr<BareClient> ballast_;
};

TEST_F(PressureTest, HealthChecksAreAnsweredWhileAllWorkersAreBusy) {
  std::vector<std::unique_ptr<BareClient>> callers;
  std::vector<std::unique_ptr<BareCall>> calls;
  const absl::Duration busy = Cpu() + absl::Milliseconds(500);
  for (int i = 0; i < 16; ++i) {
    const BareClient& caller = *callers.emplace_back(Connect(""));
    calls.push_back(Begin(caller, "Execute", caller.Text(kEndless)));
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
  const auto reads_and_writes = reader->Text("x; x[0, 0] = -1");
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

void ResidentMemoryTest::ForEachLargeReply(
    absl::FunctionRef<void(const char*, const google::protobuf::Message&)>
        test) {
  StartLimited();
  ASSERT_THAT(watcher_->Eval("x = reshape(arange(4000000), (2000, 2000))"),
              Succeeds());
  for (int i = 0; i < 1000; ++i) {
    const std::string long_name = absl::StrCat(std::string(500, 'n'), i);
    ASSERT_THAT(watcher_->Eval(long_name + " = arange(1)"), Succeeds());
  }
  Fill(/*spare=*/16 * kMiB);
  auto whole = watcher_->Make<v1::DownloadRequest>("name: 'x'");
  auto strided = watcher_->Make<v1::DownloadRequest>(
      "name: 'x' subscripts { slice { step { value: -1 } } }");
  auto bytes = watcher_->Text("x[:150]");
  auto chunks = InStream(watcher_->Text("flip(x)"));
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
    // It works once the readers of the kind before have gone.
    ASSERT_TRUE(Eventually(
        [&] { return Begin(*watcher_, method, request)->Finish().ok(); }));
    test(method, request);
  }
}

TEST_F(ResidentMemoryTest, ReadersThatNeverReadCannotPassTheLimit) {
  ForEachLargeReply([&](const char* method, const auto& request) {
    const BareClient reader(server_->address());
    std::vector<std::unique_ptr<BareCall>> calls(2000);
    for (auto& call : calls) call = Begin(reader, method, request);
    AwaitRest();
    ExpectPeakWithinBound();
  });
}

TEST_F(ResidentMemoryTest, ReadersThatAreFrozenCannotPassTheLimit) {
  ForEachLargeReply([&](const char* method, const auto& request) {
    std::list<FrozenClient> readers;
    for (int i = 0; i < 300; ++i) {
      readers.emplace_back(server_->address(), /*window=*/1024 * kMiB)
          .Start(method, request.SerializeAsString());
    }
    AwaitRest();
    EXPECT_GT(PeakResidentBytes(server_->pid()), kLimit + 100 * kMiB);
    ExpectPeakWithinBound();
  });
}

TEST_F(ResidentMemoryTest, CallsThatNeverEndLockNobodyOut) {
  const std::tuple<const char*, std::optional<std::string>, uint32_t> kinds[] =
      {{"Execute", std::nullopt, kMiB},
       {"/grpc.health.v1.Health/Check", "", 0},
       {"/grpc.health.v1.Health/Watch", "", kMiB}};
  for (const auto& [method, request, window] : kinds) {
    SCOPED_TRACE(method);
    StartLimited();
    Fill(/*spare=*/16 * kMiB);
    std::list<FrozenClient> clients;
    for (int i = 0; i < 500; ++i) {
      FrozenClient& client = clients.emplace_back(server_->address(), window);
      for (int call = 0; call < 30; ++call) client.Start(method, request);
    }
    AwaitRest();
    EXPECT_GT(PeakResidentBytes(server_->pid()), kLimit + 100 * kMiB);
    EXPECT_TRUE(
        Eventually([&] { return Store(4 * kMiB).ok(); }, absl::Seconds(30)));
    ExpectPeakWithinBound();
  }
}

TEST_F(ResidentMemoryTest, IdleClientsTakeLittleWhateverTheyHaveStored) {
  StartLimited();
  std::vector<std::unique_ptr<BareClient>> idle;
  const auto add_clients = [&](int count) {
    for (int i = 0; i < count; ++i) idle.push_back(Store(4 * kMiB).value());
  };
  add_clients(20);
  const int64_t before = Resident();
  add_clients(400);
  EXPECT_TRUE(Eventually([&] {
    return Resident() - before < 400 * (32 << 10);
  })) << (Resident() - before) / 400
      << " bytes each";
}

TEST_F(ResidentMemoryTest, LargeMessagesTakeTurnsAndHoldUpNobodyElse) {
  StartLimited();
  Fill(/*spare=*/16 * kMiB);
  const std::string large = Padded(60 * kMiB);
  const std::string rubbish(127 * kMiB, '\7');
  std::atomic<int> busy = 0;
  std::vector<std::jthread> senders;
  const auto send = [&](std::string_view method, const std::string& message,
                        const testing::Matcher<std::string>& reason) {
    ++busy;
    senders.emplace_back([&, method, reason] {
      const BareClient client(server_->address());
      const auto call = client.Start(method);
      call->Send(message);
      const auto outcome = call->Finish();
      EXPECT_THAT(outcome.ok() ? "OK" : ReasonOf(outcome), reason)
          << outcome.status();
      --busy;
    });
  };
  for (int i = 0; i < 20; ++i) {
    send("GetSession", large, testing::AnyOf("OK", "OVERLOADED"));
  }
  for (int i = 0; i < 3; ++i) {
    send("Execute", rubbish, "LIMIT_EXCEEDED");
    send("/grpc.health.v1.Health/Check", rubbish, "");
  }
  while (busy > 0) ASSERT_EQ(Store(kMiB).status(), absl::OkStatus());

  send("GetSession", large, "OK");
  senders.clear();
  ExpectPeakWithinBound();
}

TEST_F(ResidentMemoryTest, LargeMessagesOnOneConnectionAreRefusedOneByOne) {
  StartLimited();
  Fill(/*spare=*/0);
  const std::string large = Padded(60 * kMiB);
  std::atomic<int> answered = 0;
  std::vector<std::jthread> senders(10);
  for (std::jthread& sender : senders) {
    sender = std::jthread([&] {
      const auto call = watcher_->Start("GetSession");
      call->Send(large);
      const auto outcome = call->Finish();
      if (outcome.ok()) ++answered;
      EXPECT_TRUE(outcome.ok() || ReasonOf(outcome) == "OVERLOADED")
          << outcome.status();
    });
  }
  senders.clear();
  EXPECT_GT(answered, 0);
  EXPECT_EQ(Number("sum(arange(4))"), 6);
  ExpectPeakWithinBound();
}

// A request of one step and one store, to be multiplied.
std::string Arange(int stop) {
  return absl::StrCat(
      "program { steps { arange {} inputs { scalar { int_value: ", stop,
      " } } outputs: 'y' } store { name: 'kept' local: 'y' } }");
}

TEST_F(ResidentMemoryTest, AServerFullOfEverythingCanBeEmptied) {
  StartLimited();
  // Names, until bookkeeping is at its limit.
  v1::ExecuteRequest names = watcher_->Make<v1::ExecuteRequest>(Arange(1));
  const v1::Store store = names.program().store(0);
  for (int i = 1; i < 2000; ++i) *names.mutable_program()->add_store() = store;
  absl::Status stored;
  for (int count = 0; stored.ok();) {
    for (v1::Store& next : *names.mutable_program()->mutable_store()) {
      next.set_name(absl::StrCat(std::string(500, 'n'), ++count));
    }
    stored = watcher_->Call("Execute", names).status();
  }
  ASSERT_THAT(stored.message(), testing::HasSubstr("bookkeeping_limit"));
  Fill(/*spare=*/0);

  std::vector<std::unique_ptr<BareClient>> clients(300);
  for (auto& client : clients) {
    client = std::make_unique<BareClient>(server_->address());
  }
  std::vector<std::unique_ptr<BareCall>> streams;
  for (const auto& client : clients) {
    for (int i = 0; i < 30; ++i) {
      streams.push_back(client->Start("ExecuteStream"));
    }
  }
  AwaitRest();
  ExpectPeakWithinBound();
  EXPECT_THAT(
      watcher_->Call("DeleteSession",
                     watcher_->Make<v1::DeleteSessionRequest>("name: 'shop'")),
      Succeeds());
  EXPECT_EQ(ballast_->Close(), absl::OkStatus());
  EXPECT_EQ(Store(4 * kMiB).status(), absl::OkStatus());
}

TEST_F(ResidentMemoryTest, SmallTensorsThatHaveGoneMakeWayForALargeOne) {
  StartLimited();
  const auto owner = Connect();
  std::string statements;
  for (int i = 0; i < 5000; ++i) {
    absl::StrAppend(&statements, "t['$", i, "'] = arange(12000); ");
    if (i % 10 == 0) absl::StrAppend(&statements, "kept", i, " = arange(9); ");
  }
  ASSERT_THAT(owner->Eval(statements), Succeeds());
  ASSERT_EQ(owner->Close(), absl::OkStatus());
  Fill(/*spare=*/0);
  ExpectPeakWithinBound();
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
      absl::StrAppend(&statements, "t['$", i, "'] = arange(", bytes / 8, "); ");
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
  v1::ExecuteRequest request = watcher_->Make<v1::ExecuteRequest>(Arange(9));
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
