// Callers that give up or vanish: the server gets its CPUs and memory back.

#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/faults/fault_fixture.h"

namespace tensord {
namespace {

using AbandonmentTest = FaultFixture;
using ::testing::AnyOf;

constexpr std::string_view kOperands =
    "r = random.uniform(2**24, seed=1, dtype=f64);"
    "m = astype(reshape(r, (4096, 4096)), f32)";
constexpr std::string_view kViews =
    "_one = m[0, 0]; _tall = reshape(m, (1, -1, 64));"
    "_vast = broadcast_to(r, (100000, 2**24));"
    "_anywhere = astype(r[:2**22] * 2**24, i32)";

// Left alone, each would take from a second to days.
constexpr const char* kLongOps[] = {
    // Products, on each of their kernels.
    "m @ m",
    "astype(m, f64) @ m",
    "astype(m, i32) @ astype(m, i32)",
    "astype(m, c64) @ m",
    "broadcast_to(_one, 10**13) @ broadcast_to(_one, 10**13)",
    "einsum('ij,jk,kl->il', m, m, m)",
    // Neural networks. A stored weight's packed copy would stay.
    "nn.linear(m, -m)",
    "nn.conv2d(reshape(m, (1, 256, 256, 256)), full((256, 256, 3, 3), 1, f32))",
    "nn.conv2d(reshape(m, (1, 64, 512, 512)), full((64, 64, 31, 31), 1, f32))",
    "nn.conv1d(reshape(m, (1, 16, -1)), -m[:16, None], groups=16)",
    "nn.max_pool1d(reshape(m, (1, 1, -1)), 1000000, 1)",
    "nn.scaled_dot_product_attention(_tall, _tall, _tall)",
    "nn.softmax(broadcast_to(m, (16, 4096, 4096)), 0)",
    // Order.
    "argsort(r)",
    "argpartition(broadcast_to(r, (4, r.size)), (1, 1000000, -1000000))",
    "bincount(broadcast_to(True, 10**13))",
    "top_k(r * 1j, 1000000)[0]",
    "unique_all(r).counts",
    "searchsorted(r, r)",
    // Transforms, in one pass after another and by convolution.
    "fft.fft(r)",
    "fft.fft(r[:8388593])",
    // Reductions and scans.
    "sum(_vast, axis=1)",
    "argmax(_vast)",
    "allclose(_vast, r)",
    "cumulative_sum(sin(_vast[:12]), axis=1)",
    // Elementwise work, and moves.
    "pow(r * 1j, r)",
    "diff(r, n=1000000)",
    "random.normal(2**28, seed=1)",
    "random.integers(0, 7, 2**30, seed=1, dtype=u8)",
    "take(r, broadcast_to(_anywhere, (8, 4194304)))",
    // Decompositions: of one matrix, of a batch, and by products.
    "linalg.svd(m).S",
    "linalg.svdvals(m * 1j)",
    "linalg.eigh(m).eigenvalues",
    "linalg.eigvals(m)",
    "linalg.qr(astype(m, c128)).R",
    "linalg.det(astype(m, c128))",
    "linalg.det(astype(m[:1500, :1500], f64) * 1e-300)",
    "linalg.inv(astype(m, c128))",
    "linalg.cholesky(eye(8000) + 1)",
    "linalg.svdvals(reshape(m, (4, 2048, 2048)))",
    "linalg.eigvals(reshape(m, (-1, 64, 64)))",
    "linalg.matrix_power(m, 1000000)",
};

TEST_F(AbandonmentTest, CancellingStopsEveryFamilyOfOps) {
  ASSERT_THAT(watcher_->Eval(kOperands), Succeeds());
  for (const char* op : kLongOps) {
    SCOPED_TRACE(op);
    const int64_t before = UsedBytes();
    // However fast the machine, the call cannot end by itself.
    const auto request =
        watcher_->Text(absl::StrCat(kViews, "; y = ", op, "; ", kEndless));
    const absl::Duration well_under_way = Cpu() + absl::Milliseconds(150);
    const auto call = Begin(*watcher_, "Execute", request);
    ASSERT_TRUE(Eventually([&] { return Cpu() > well_under_way; }));
    call->Cancel();
    const absl::Status status = call->Finish().status();
    ASSERT_TRUE(absl::IsCancelled(status)) << status;
    ASSERT_TRUE(ComesBackTo(before));
  }
}

TEST_F(AbandonmentTest, LongProgramsHoldUpNoShortOneAndAllEndWhenCancelled) {
  ASSERT_THAT(watcher_->Eval("m = random.uniform((2000, 2000), seed=1)"),
              Succeeds());
  const int64_t before = UsedBytes();
  std::vector<std::unique_ptr<BareCall>> calls;
  for (int i = 0; i < 16; ++i) {
    // It stores nothing, so none waits for another's lock.
    const auto request = watcher_->Text(absl::StrCat(
        i % 2 == 0 ? "linalg.svdvals(m)[0];" : "",
        "_row = arange(1e6); max(_row[:, None] * _row + _row[:, None])"));
    calls.push_back(Begin(*watcher_, "Execute", request));
  }
  const absl::Duration under_way = Cpu() + absl::Milliseconds(300);
  ASSERT_TRUE(Eventually([&] { return Cpu() > under_way; }));
  EXPECT_EQ(Number("count_nonzero(m >= 0)"), 4'000'000);
  for (const auto& call : calls) call->Cancel();
  for (const auto& call : calls) {
    EXPECT_TRUE(absl::IsCancelled(call->Finish().status()));
  }
  EXPECT_TRUE(ComesBackTo(before));
}

TEST_F(AbandonmentTest, EveryKindOfCallEndsHoweverItIsLeft) {
  ASSERT_THAT(watcher_->Eval("x = reshape(arange(8000000), (2000, 4000))"),
              Succeeds());
  auto define = watcher_->Make<v1::DefineProgramRequest>("name: 'endless'");
  *define.mutable_definition()->mutable_body() =
      watcher_->Text(kEndless).program();
  ASSERT_THAT(watcher_->Call("DefineProgram", define), Succeeds());

  const v1::ExecuteRequest endless = watcher_->Text(kEndless);
  const v1::ExecuteRequest large = watcher_->Text("x + 1");
  const auto by_name =
      watcher_->Make<v1::CallProgramRequest>("name: 'endless'");
  const auto part = watcher_->Make<v1::UploadRequest>(
      "header { name: 'y' dtype: DTYPE_U8 shape: 9000000 } data: 'abc'");
  const auto whole = watcher_->Make<v1::DownloadRequest>("name: 'x'");
  const auto strided = watcher_->Make<v1::DownloadRequest>(
      "name: 'x' subscripts { slice { step { value: -1 } } }");
  const auto computing = InStream(endless);
  const auto sending = InStream(large);
  const std::pair<const char*, const google::protobuf::Message&> calls[] = {
      {"Execute", endless},
      {"CallProgram", by_name},
      {"ExecuteStream", computing},
      {"ExecuteStream", sending},
      {"Upload", part},
      {"Download", whole},
      {"Download", strided}};

  // Read once, since a call that starts just at its deadline can still hold
  // memory when the next begins.
  const int64_t before = UsedBytes();
  for (const auto& [method, request] : calls) {
    for (const std::string_view how : {"cancel", "deadline", "vanish"}) {
      SCOPED_TRACE(
          absl::StrCat(how, " ", method, " ", request.ShortDebugString()));
      const BareClient caller(server_->address());
      const auto call =
          Begin(caller, method, request,
                how == "deadline" ? absl::Milliseconds(150) : kPatience);
      if (how != "deadline") {
        // A download shows in the charge once `x` is another buffer.
        ASSERT_TRUE(Eventually([&] {
          if (&request == &whole || &request == &strided)
            EXPECT_THAT(watcher_->Eval("x = x + 1"), Succeeds());
          return UsesMoreThan(before);
        }));
      }
      if (how == "cancel") call->Cancel();
      if (how == "vanish") caller.Vanish();
      if (how == "deadline") absl::SleepFor(absl::Milliseconds(150));
      ASSERT_TRUE(ComesBackTo(before));
      EXPECT_THAT(call->Finish(), testing::Not(Succeeds()));
    }
  }
  // None has left a name locked or written.
  EXPECT_EQ(watcher_->Session().value().tensor_count(), 1);
  EXPECT_THAT(watcher_->Eval("sum = asarray(0); y = asarray(0)"), Succeeds());
}

TEST_F(AbandonmentTest, AKilledClientsTemporariesGoWithItsLease) {
  ASSERT_THAT(watcher_->Eval("shared = arange(1000)"), Succeeds());
  const int64_t before = UsedBytes();
  const auto doomed = Connect("name: 'shop' handle_ttl { seconds: 3 }");

  // Each of these calls would hold the lease open for as long as it lasted.
  const auto stream =
      Begin(*doomed, "ExecuteStream",
            InStream(doomed->Text("t['$x'] = arange(1000000)")));
  const auto wait =
      Begin(*doomed, "GetTensorInfo",
            doomed->Make<v1::GetTensorInfoRequest>("name: 'never' wait: true"));
  ASSERT_TRUE(Eventually([&] { return doomed->Eval("t['$x'][0]").ok(); }));
  ASSERT_GE(UsedBytes(), before + 8'000'000);
  doomed->Vanish();

  ASSERT_TRUE(Eventually([&] { return UsedBytes() == before; }));
  EXPECT_EQ(watcher_->Session().value().handle_count(), 1);
  EXPECT_EQ(Number("shared[-1]"), 999);

  // If it comes back, it learns which of two things has happened.
  const auto again = doomed->Make<v1::GetSessionRequest>();
  EXPECT_EQ(ReasonOf(watcher_->Call("GetSession", again)), "HANDLE_EXPIRED");
  StartServer();
  EXPECT_EQ(ReasonOf(watcher_->Call("GetSession", again)), "SERVER_RESTARTED");
}

TEST_F(AbandonmentTest, AHugeViewIsCheapAndAnyUseOfItMeetsALimitOrADeadline) {
  StartServer({"--memory_limit=256MiB"});
  ASSERT_THAT(watcher_->Eval("t['$v'] = broadcast_to(arange(1e3, dtype=f32), "
                             "(1000000, 1000000, 1000))"),
              Succeeds());
  const int64_t before = UsedBytes();
  EXPECT_LT(before, 10'000);
  EXPECT_EQ(Number("size(t['$v'])"), 1'000'000'000'000'000);

  EXPECT_EQ(ReasonOf(watcher_->Eval("v = t['$v']")), "MEMORY_LIMIT");
  EXPECT_EQ(ReasonOf(watcher_->Eval("t['$v']")), "LIMIT_EXCEEDED");
  EXPECT_EQ(ReasonOf(watcher_->Call(
                "Download", watcher_->Make<v1::DownloadRequest>("name: '$v'"))),
            "MEMORY_LIMIT");
  const auto streamed = watcher_->Call<v1::ExecuteStreamResponse>(
      "ExecuteStream", InStream(watcher_->Text("t['$v']")));
  EXPECT_EQ(streamed.value().error().reason(), "MEMORY_LIMIT");

  std::vector<std::string> uses = {"_v + 1",
                                   "cumulative_sum(_v, axis=0)",
                                   "sort(_v)",
                                   "top_k(_v, 1, axis=0)[0]",
                                   "unique_values(_v)",
                                   "nonzero(_v)[0]",
                                   "_v[_v > 2000]",
                                   "allclose(_v, _v)",
                                   "reshape(_v, -1)",
                                   "einsum('ijk,ijk->', _v, _v)",
                                   "vecdot(_v, _v, axis=0)",
                                   "linalg.vector_norm(_v)",
                                   "linalg.matrix_norm(_v)",
                                   "fft.rfft(_v)",
                                   "nn.mse_loss(_v, _v)",
                                   "nn.adaptive_avg_pool2d(_v, 1)"};
  for (const char* reduction : {"sum", "prod", "mean", "var", "max", "any",
                                "count_nonzero", "argmin", "logsumexp"}) {
    uses.push_back(absl::StrCat(reduction, "(_v)"));
    uses.push_back(absl::StrCat(reduction, "(_v, axis=0)"));
  }
  for (const std::string& use : uses) {
    SCOPED_TRACE(use);
    const auto request =
        watcher_->Text(absl::StrCat("_v = t['$v']; y = ", use));
    const absl::Status status =
        watcher_->Call("Execute", request, absl::Milliseconds(100)).status();
    EXPECT_THAT(status.code(), AnyOf(absl::StatusCode::kResourceExhausted,
                                     absl::StatusCode::kDeadlineExceeded))
        << status;
    ASSERT_TRUE(ComesBackTo(before));
  }
}

}  // namespace
}  // namespace tensord
