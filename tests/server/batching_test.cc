// Requests that share work, from their messages to their replies. A session has
// one worker here, which a test holds while it queues them.

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/clock.h"
#include "google/protobuf/text_format.h"
#include "server/grpc/execution.h"
#include "server/grpc/open_call.h"
#include "tests/server/blocker.h"
#include "tests/server/transaction_fixture.h"

namespace tensord::rpc {
namespace {

using sessions::FailsWith;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::SizeIs;

// Small integers, so that products are exact in any order.
constexpr std::string_view kTensors = R"(
w = astype(random.integers(-3, 4, (512, 256), seed=1), f32)
v = astype(random.integers(-3, 4, (256, 512), seed=2), f32)
table = astype(random.integers(-3, 4, (10, 256), seed=3), f32)
)";

constexpr std::string_view kDocuments = R"(
docs = astype(random.integers(-9, 10, (1024, 256), seed=4), f32)
others = docs + 1
labels = arange(1024) * 7
)";

struct Request {
  std::string source;
  // The input `x` has this shape, and elements that follow from the seed.
  std::vector<int64_t> shape = {1, 256};
  int seed = 0;
  std::string more;    // Other fields of the message, as text.
  std::string handle;  // By default a new one.
  absl::Time deadline = absl::InfiniteFuture();
};

class BatchingTest : public sessions::StoreFixture {
 protected:
  struct Call {
    Call(const Backend& backend, const auth::Caller& caller,
         absl::Time deadline)
        : job(backend, caller, deadline) {}

    const absl::Status& Await() const {
      ended.WaitForNotification();
      return status;
    }
    // How many calls shared its work, as `explain` says.
    int Company() const {
      Await().IgnoreError();
      for (const std::string& line : response.kernels()) {
        if (line.starts_with("batch: ")) return std::stoi(line.substr(7));
      }
      return 1;
    }
    // All that must not depend on its company.
    std::string Answer() const {
      if (!Await().ok()) return std::string(status.message());
      v1::ExecuteResponse answer;
      *answer.mutable_results() = response.results();
      *answer.mutable_warnings() = response.warnings();
      *answer.mutable_read() = response.read();
      return answer.SerializeAsString();
    }

    Job job;
    v1::ExecuteRequest request;
    v1::ExecuteResponse response;
    Execution execution{job, request, response};
    absl::Status status;
    int place = 0;  // Among the calls that have ended.
    absl::Notification ended;
  };
  using Calls = std::vector<const Call*>;

  void SetUp() override {
    ref_.emplace(Acquire());
    ref_->handle().session().options().memory->set_limit(32 << 20);
    Do(kTensors);
  }

  Call& Start(const Request& request) {
    Call& call = calls_.emplace_back(backend_, caller_, request.deadline);
    CHECK(google::protobuf::TextFormat::ParseFromString(request.more,
                                                        &call.request));
    call.request.set_handle(request.handle.empty() ? Open() : request.handle);
    call.request.set_explain(true);
    v1::Program& program = *call.request.mutable_program();
    program.set_source(request.source);
    v1::Tensor& x = (*program.mutable_inputs())["x"];
    x.set_dtype(v1::DTYPE_F32);
    x.mutable_shape()->Assign(request.shape.begin(), request.shape.end());
    for (int i = 0; i < CountOf(request.shape); ++i) {
      x.add_floats((i * i + request.seed * (i + 3)) % 7);
    }
    call.execution.Start(request_bytes_, [this, &call](absl::Status status) {
      call.place = ++ended_;
      call.status = std::move(status);
      call.ended.Notify();
    });
    return call;
  }

  void Do(std::string_view source, const std::string& handle = "") {
    ASSERT_EQ(Start({.source = std::string(source), .handle = handle}).Await(),
              absl::OkStatus());
  }

  void Define(std::string_view signature, std::string_view body) {
    const std::string define =
        absl::StrCat("define { name: 'f' definition { signature: '", signature,
                     "' body { source: '", body, "' } } }");
    ASSERT_EQ(Start({.more = define}).Await(), absl::OkStatus());
  }

  std::unique_ptr<scheduler::Blocker> Hold() {
    return std::make_unique<scheduler::Blocker>(
        queue_.Admit(&ref_->handle().session()).value());
  }

  Calls Together(const std::vector<Request>& requests) {
    const auto held = Hold();
    Calls calls;
    for (const Request& request : requests) calls.push_back(&Start(request));
    return calls;
  }

  // Expects the answers that the requests get alone, and returns how much
  // company each had.
  std::vector<int> CompanyOf(const std::vector<Request>& requests) {
    const Calls calls = Together(requests);
    std::vector<int> company;
    for (const Call* call : calls) company.push_back(call->Company());
    for (size_t i = 0; i < calls.size(); ++i) {
      const Call& alone = Start(requests[i]);
      EXPECT_TRUE(calls[i]->Answer() == alone.Answer())
          << requests[i].source << ", call " << i << ": " << calls[i]->status;
      EXPECT_EQ(alone.Company(), 1);
    }
    return company;
  }

  // Requests that differ only in the elements of `x`.
  static std::vector<Request> Several(int count, Request request) {
    std::vector<Request> requests;
    for (; request.seed < count; ++request.seed) requests.push_back(request);
    return requests;
  }

  // The same for a text that must succeed, both sent and stored.
  void ExpectCompany(int company, const std::string& text,
                     const std::vector<int64_t>& shape) {
    SCOPED_TRACE(text);
    Define("x", text);
    for (const std::string& source : {text, std::string("call('f', x)")}) {
      EXPECT_THAT(CompanyOf(Several(3, {source, shape})), Each(company));
      EXPECT_EQ(calls_.back().status, absl::OkStatus());
    }
  }

  std::optional<sessions::SessionStore::HandleRef> ref_;
  int64_t request_bytes_ = 0;
  std::atomic<int> ended_ = 0;
  CallGate gate_{100'000, 100};
  OpenCalls open_calls_{absl::InfiniteDuration()};
  metrics::Metrics metrics_{{"Execute"}};
  language::SourceCache sources_;
  const auth::Caller caller_;
  scheduler::Batcher batcher_{/*threads=*/1};
  scheduler::WorkQueue queue_{{.workers = 2, .max_requests = 20}};
  const Backend backend_{allocator_, pool_, *store_,     queue_,   batcher_,
                         queue_,     gate_, open_calls_, metrics_, sources_};
  std::list<Call> calls_;
};

TEST_F(BatchingTest, ModelsAreJoinedAndAnswerAsTheyDoAlone) {
  for (const char* text : {
           "nn.linear(nn.relu(nn.linear(x, w)), v) + x",
           "x @ w.T @ v.T",
           // Shapes that come from the argument's.
           "flip(x.reshape((len(x), 2, 128)), 1).reshape((len(x), -1)) @ v",
           "nn.linear(tile(x, (1, 2)).reshape((2 * len(x), 256)), w)",
           "nn.linear(broadcast_to(x[:, None], (len(x), 3, 256)), w)",
           "nn.linear(concat([ones((len(x), 6)), x[..., 6:]], axis=1), w)",
           "nn.linear(x * len(x) + ones_like(x), w)",
           "nn.linear(table[astype(x[:, :3], i64)], w)",
           // The same numbers for each call.
           "nn.linear(x + random.integers(0, 9, (len(x), 256), seed=5), w)",
           // What follows the last product is each call's own.
           "_y = nn.linear(x, w); sum(_y), _y[0], _y - max(_y, axis=0), x",
           "_y = nn.linear(x, w); _y[_y > 0]",
           "_y = nn.linear(x, w); nn.linear(_y - max(_y, axis=0), v)",
           "_y = nn.linear(x, w); _y[0, 0] = 5; _y",
       }) {
    ExpectCompany(3, text, {1, 256});
    ExpectCompany(3, text, {2, 256});
  }
  ExpectCompany(3, "nn.linear(x[None], w)[0]", {256});
  ExpectCompany(3,
                "nn.conv2d(nn.max_pool2d(x, 2), w.reshape((128, 256, 2, 2)))",
                {1, 256, 4, 4});
}

TEST_F(BatchingTest, RowsThatDependOnEachOtherAreNotJoined) {
  for (const char* text : {
           "nn.linear(x - sum(x, axis=0), w)",
           "nn.linear(x - max(x), w)",
           "nn.linear(x[::-1], w)",
           "nn.linear(cumulative_sum(x, axis=0), w)",
           "nn.linear(x @ x.T @ x, w)",
           "nn.linear(nn.dropout(x, 0.5, seed=3), w)",
           "nn.linear(x[:1], w)",
           "nn.linear(x.T.reshape((2, 256)), w)",
       }) {
    ExpectCompany(1, text, {2, 256});
  }
}

TEST_F(BatchingTest, CallsAreNotJoinedWhereThatSavesNothing) {
  ExpectCompany(1, "sum(w * x)", {1, 256});
  ExpectCompany(1, "sum(nn.linear(x, w))", {200, 256});
}

TEST_F(BatchingTest, CallsMayHaveDifferentNumbersOfRows) {
  // It is declared for any number of rows, and the steps take it from `size`.
  Define("x: f32[n, 256]", "nn.linear(x.reshape((len(x), 1, 256)), w)");
  EXPECT_THAT(CompanyOf({{"call('f', x)", {1, 256}, 0},
                         {"call('f', x)", {3, 256}, 1},
                         {"call('f', x)", {2, 256}, 2}}),
              Each(3));
  // Unless the number is part of the arithmetic.
  Define("x", "nn.linear(x * len(x), w)");
  EXPECT_THAT(CompanyOf({{"call('f', x)", {1, 256}, 0},
                         {"call('f', x)", {3, 256}, 1},
                         {"call('f', x)", {3, 256}, 2}}),
              ElementsAre(1, 2, 2));
}

TEST_F(BatchingTest, AProgramThatIsDeclaredForOneRowIsJoined) {
  Define("x: f32[1, 256]", "nn.linear(x, w)");
  EXPECT_THAT(CompanyOf(Several(2, {"call('f', x)"})), Each(2));
}

TEST_F(BatchingTest, OnlyArgumentsOfJointStepsHaveToAgree) {
  Define("x, scale, offsets, k",
         "sort(nn.linear(x * scale + sum(offsets), w))[:, :k]");
  EXPECT_THAT(CompanyOf({{"call('f', x, 2, [1, 2], 3)", {1, 256}, 0},
                         {"call('f', x, 2, [1, 2], 4)", {1, 256}, 1},
                         {"call('f', x, 3, [1, 2], 3)", {1, 256}, 2},
                         {"call('f', x, 2, [1, 5], 3)", {1, 256}, 3}}),
              ElementsAre(2, 2, 1, 1));
}

TEST_F(BatchingTest, TextsThatDifferInAParameterAreNotJoined) {
  EXPECT_THAT(CompanyOf({{"nn.linear(roll(x, 1, axis=1), w)"},
                         {"nn.linear(roll(x, 2, axis=1), w)"},
                         {"nn.linear(roll(x, 1, axis=1), v.T)"},
                         {"nn.linear(roll(x, 1, axis=1), w) + 1"}}),
              ElementsAre(2, 1, 1, 2));
}

TEST_F(BatchingTest, ArgumentsAndResultsMayHavePrivateNames) {
  std::vector<Request> requests;
  for (int i = 0; i < 3; ++i) {
    const std::string handle = Open();
    Do(absl::StrCat("t['$x'] = x + ", i), handle);
    requests.push_back(
        {.source = "t['$y'] = nn.linear(t['$x'], w)", .handle = handle});
  }
  for (const Call* call : Together(requests)) EXPECT_EQ(call->Company(), 3);
  for (const Request& request : requests) {
    const Call& same = Start(
        {.source = "guard(all(t['$y'] == nn.linear(t['$x'], w)), 1, 'same')",
         .handle = request.handle});
    EXPECT_EQ(same.Await(), absl::OkStatus());
  }
}

TEST_F(BatchingTest, RequestsThatAreFirstCheckedOnAWorkerAreJoined) {
  auto held = Hold();
  request_bytes_ = 1 << 20;
  const Call& large = Start({"nn.linear(x, w)"});
  request_bytes_ = 0;
  const Call& small = Start({"nn.linear(x, w)"});
  held.reset();
  EXPECT_EQ(large.Company(), 2);
  EXPECT_EQ(small.Company(), 2);
}

TEST_F(BatchingTest, WritersOfSharedNamesAndOtherSessionsAreNotJoined) {
  const std::string elsewhere = Open({.name = "other"});
  store_->Acquire(elsewhere)->handle().session().options().memory->set_limit(
      32 << 20);
  Do(kTensors, elsewhere);
  const Calls calls =
      Together({{"nn.linear(x, w)"},
                {"y = nn.linear(x, w)"},
                {.source = "nn.linear(x, w)", .handle = elsewhere}});
  for (const Call* call : calls) EXPECT_EQ(call->Company(), 1);
}

TEST_F(BatchingTest, SearchesOfOneMatrixShareAPassHoweverTheyAreWritten) {
  Do(kDocuments);
  Define("q, k", "labels[top_k(docs @ q, k).indices]");
  EXPECT_THAT(CompanyOf({{"top_k(docs @ x, 3)", {256}, 0},
                         {"call('f', x, 5)", {256}, 1},
                         {"top_k(x @ docs.T, 2)", {2, 256}, 2},
                         {"argmin(sum((docs - x) ** 2, axis=1))", {256}, 3},
                         {"top_k((docs @ x)[labels % 3 == 0], 4)", {256}, 4},
                         {"top_k(others @ x, 3)", {256}, 5}}),
              ElementsAre(5, 5, 5, 5, 5, 1));
}

TEST_F(BatchingTest, AFailureBeforeOrAfterAPassIsOnlyThatOfItsCall) {
  Do(kDocuments);
  const std::vector<Request> requests = {
      {"top_k(docs @ docs[[5000]].T, 3, axis=0)"},
      {"top_k(docs @ x, 3)", {256}},
      {"labels[top_k(docs @ x, 3).indices + 5000]", {256}},
      {"top_k(docs @ (x + 1 // astype(x, i8)), 3)", {256}}};
  EXPECT_THAT(CompanyOf(requests), ElementsAre(1, 3, 1, 3));
  EXPECT_THAT(calls_.back().response.warnings(), SizeIs(1));
}

TEST_F(BatchingTest, AModelIsJoinedAndTheSearchAfterItShared) {
  Do(kDocuments);
  Define("x", "top_k(docs @ nn.linear(x[None], w)[0, :256], 3)");
  const std::vector<Request> requests = Several(3, {"call('f', x)", {256}});
  EXPECT_THAT(CompanyOf(requests), Each(3));
  for (const Call* call : Together(requests)) {
    ASSERT_EQ(call->Await(), absl::OkStatus());
    EXPECT_THAT(
        call->response.kernels(),
        IsSupersetOf({"batch: 3 calls joined", "batch: 3 calls in one pass"}));
  }
}

TEST_F(BatchingTest, ABadIndexFailsOnlyItsOwnCall) {
  Define("ids", "nn.linear(nn.embedding(ids, table), w)");
  std::vector<Request> requests;
  for (const int id : {1, 2, 3, 4, 5, 6, 99, 7}) {
    requests.push_back({absl::StrCat("call('f', [", id, "])")});
  }
  EXPECT_THAT(CompanyOf(requests), ElementsAre(4, 4, 4, 4, 2, 2, 1, 1));
  EXPECT_THAT(Start(requests[6]).Await(), FailsWith("INDEX_OUT_OF_RANGE"));
}

TEST_F(BatchingTest, OnlyTheCallThatCausedAWarningGetsIt) {
  // Before the first product, and between two.
  for (const char* body :
       {"nn.linear(x + 6 // n, w)", "nn.linear(nn.linear(x, w) + 6 // n, v)"}) {
    Define("x, n", body);
    const std::vector<Request> requests = {{"call('f', x, [[2]])"},
                                           {"call('f', x, [[0]])"}};
    CompanyOf(requests);
    const Calls calls = Together(requests);
    for (const Call* call : calls) ASSERT_EQ(call->Await(), absl::OkStatus());
    EXPECT_THAT(calls[0]->response.warnings(), IsEmpty());
    EXPECT_THAT(calls[1]->response.warnings(), SizeIs(1));
  }
}

TEST_F(BatchingTest, ACancelledOrLateCallEndsAloneEvenIfItLeads) {
  auto held = Hold();
  Call& cancelled = Start({"nn.linear(x, w)"});
  const Call& first = Start({"nn.linear(x, w)"});
  const absl::Time deadline = absl::Now() + absl::Milliseconds(20);
  const Call& late = Start({.source = "nn.linear(x, w)", .deadline = deadline});
  const Call& second = Start({"nn.linear(x, w)"});
  cancelled.job.Cancel();
  absl::SleepFor(deadline - absl::Now());
  held.reset();
  EXPECT_THAT(cancelled.Await(), FailsWith("CANCELLED"));
  EXPECT_THAT(late.Await(), FailsWith("DEADLINE_EXCEEDED"));
  EXPECT_EQ(first.Company(), 2);
  EXPECT_EQ(second.Company(), 2);
}

TEST_F(BatchingTest, ACallWithMuchLeftToDoHoldsUpNoOther) {
  const Calls calls =
      Together({{"sum(broadcast_to(nn.linear(x, w), (5000, 512)))"},
                {"nn.linear(x, w)"}});
  for (const Call* call : calls) EXPECT_EQ(call->Company(), 2);
  EXPECT_GT(calls[0]->place, calls[1]->place);
}

TEST_F(BatchingTest, ACallThatWaitsForALockHoldsUpNoOther) {
  const std::string handle = Open();
  auto held = Hold();
  const Call& waiting =
      Start({.source = "t['$y'] = nn.linear(x, w)", .handle = handle});
  const Call& behind =
      Start({.source = "t['$y'] = nn.linear(x, w) + 1", .handle = handle});
  const Call& other = Start({"nn.linear(x, w)"});
  held.reset();
  EXPECT_EQ(waiting.Company(), 2);
  EXPECT_EQ(other.Company(), 2);
  EXPECT_EQ(behind.Await(), absl::OkStatus());
  EXPECT_GT(behind.response.version(), waiting.response.version());
}

TEST_F(BatchingTest, QueuedCallsHoldUpNoWriterAndSeeItsCommit) {
  Calls calls;
  {
    const auto held = Hold();
    for (int i = 0; i < 2; ++i) calls.push_back(&Start({"nn.linear(x, w)"}));
    sessions::Handle& handle = ref_->handle();
    const auto writer = Begun(handle, {.reads = {"w"}, .stores = {"w"}});
    kernels::Patch patch;
    patch.Add({{512, 256},
               true,
               [](const Context&, const Tensor& w) {
                 w.mutable_data<float>()[1] = 1000;
                 return absl::OkStatus();
               },
               [](kernels::VisitRun visit) { visit(1, 1); }});
    ASSERT_TRUE(Commit(handle, *writer, std::move(patch)).value());
  }
  for (const Call* call : calls) EXPECT_EQ(call->Company(), 2);
  EXPECT_TRUE(calls[0]->Answer() == Start({"nn.linear(x, w)"}).Answer());
}

TEST_F(BatchingTest, QueuedCallsRunTheProgramThatHasReplacedTheirs) {
  Define("x", "nn.linear(x, w)");
  auto held = Hold();
  Start({.more = "define { name: 'f' definition { signature: 'x' body { "
                 "source: 'sum(x * w)' } } }"});
  const Calls calls = {&Start({"call('f', x)"}), &Start({"call('f', x)"})};
  held.reset();
  for (const Call* call : calls) {
    ASSERT_EQ(call->Await(), absl::OkStatus());
    EXPECT_THAT(call->response.results(0).tensor().shape(), IsEmpty());
  }
}

TEST_F(BatchingTest, ABatchThatHasNoRoomRunsItsCallsAlone) {
  // Each call needs 64 KiB for its input, and 128 KiB for its product.
  const Request request = {"sum(nn.linear(x, w), axis=1)", {64, 256}};
  Budget& budget = *ref_->handle().session().options().memory;
  budget.set_limit(budget.used() + (512 << 10));
  EXPECT_THAT(CompanyOf(Several(16, request)), Each(1));
  EXPECT_EQ(calls_.back().status, absl::OkStatus());
}

TEST_F(BatchingTest, CallsRunAloneAfterTheirJointRunHasRunOutOfMemory) {
  // Each call holds 30 products of 32 KiB at once, which no estimate foresees.
  std::string products;
  for (int i = 0; i < 30; ++i) {
    absl::StrAppend(&products, "_p", i, " = nn.linear(x + ", i, ", w); ");
  }
  std::string total = "_p29";
  for (int i = 28; i >= 0; --i) absl::StrAppend(&total, " + _p", i);
  Define("x", absl::StrCat(products, "nn.linear(", total, ", v)"));
  const Request request = {"call('f', x)", {16, 256}};
  EXPECT_THAT(CompanyOf(Several(5, request)), Each(5));
  Budget& budget = *ref_->handle().session().options().memory;
  budget.set_limit(budget.used() + (2400 << 10));
  EXPECT_THAT(CompanyOf(Several(5, request)), Each(1));
  EXPECT_EQ(calls_.back().status, absl::OkStatus());
}

TEST_F(BatchingTest, CallsInLineCountAgainstTheQueuesLimit) {
  const Calls calls = Together(Several(21, {"nn.linear(x, w)"}));
  EXPECT_THAT(calls[20]->Await(), FailsWith("OVERLOADED"));
  for (int i = 0; i < 20; ++i) EXPECT_EQ(calls[i]->Company(), 20);
}

TEST_F(BatchingTest, EachCallIsCountedAndToldOfTheKernels) {
  const Calls calls = Together(Several(3, {"nn.linear(x, w)"}));
  for (const Call* call : calls) {
    ASSERT_EQ(call->Await(), absl::OkStatus());
    EXPECT_THAT(call->response.kernels(), Contains("batch: 3 calls joined"));
    EXPECT_GT(call->response.kernels_size(), 1);
    EXPECT_GT(call->response.compute_time().nanos(), 0);
  }
  const std::string metrics = metrics_.Render({});
  EXPECT_THAT(metrics, HasSubstr("tensord_batches_total 1\n"));
  EXPECT_THAT(metrics, HasSubstr("tensord_batched_calls_total 3\n"));
  // The first was the request that stored the tensors.
  EXPECT_THAT(metrics, HasSubstr("tensord_queue_wait_seconds_count 4\n"));
}

}  // namespace
}  // namespace tensord::rpc
