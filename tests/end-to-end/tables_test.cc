// Tables through the bare protocol, and beside other requests. tests/core has
// what each step gives.

#include <atomic>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/end-to-end/operated_fixture.h"

namespace tensord {
namespace {

using grpc::FAILED_PRECONDITION;
using grpc::NOT_FOUND;
using ::testing::AnyOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr std::string_view kUpsertCup = R"(steps {
    table { function: FUNCTION_UPSERT name: 'items' columns: ['price', 'vec'] fetch: true }
    inputs { literal { shape: 1 strings: 'cup' } }
    inputs { scalar { int_value: 4 } }
    inputs { literal { shape: [1, 2] floats: [1, 1] } } })";

constexpr std::string_view kScan = R"(steps {
    table { function: FUNCTION_SCAN_ROWS name: 'items' fetch: true all_columns: true } })";

using Results = std::map<std::string, v1::Tensor>;

Results ByName(const Reply<v1::ExecuteResponse>& reply) {
  Results results;
  for (const v1::Result& result : reply->results()) {
    results[result.name()] = result.tensor();
  }
  return results;
}

class TablesTest : public ServiceFixture {
 protected:
  void SetUp() override {
    ServiceFixture::SetUp();
    ASSERT_THAT(Eval("upsert('items', ['mug', 'a lamp with a long name'], "
                     "price=[9, 20], vec=asarray([[1, 0], [0, 1]], f32))"),
                Succeeds());
  }

  int64_t Count() {
    return Eval("count_rows('items')")->results().at(0).tensor().ints(0);
  }

  // The names, types and versions of the session's tensors, and every row.
  std::string State() {
    std::string state = Call(&Stub::ListTensors)->DebugString();
    for (const auto& [name, tensor] : ByName(Execute(kScan))) {
      state += tensor.DebugString();
    }
    return state;
  }
};

TEST_F(TablesTest, AStepSendsItsResultsBackByName) {
  EXPECT_THAT(ByName(Execute(kUpsertCup))["added"].ints(), ElementsAre(1));

  Results got = ByName(Execute(R"(steps {
      table { function: FUNCTION_GET_ROWS name: 'items' columns: 'price' fetch: true }
      inputs { literal { shape: 3 strings: ['cup', 'sofa', 'mug'] } } })"));
  EXPECT_THAT(got["found"].bools(), ElementsAre(true, false, true));
  EXPECT_THAT(got["items/key"].strings(), ElementsAre("cup", "mug"));
  EXPECT_THAT(got["items/price"].ints(), ElementsAre(4, 9));

  Results hits = ByName(Execute(R"(steps {
      table { function: FUNCTION_SEARCH name: 'items' column: 'vec' fetch: true all_columns: true
              where: 'price < most' parameters: 'most' }
      inputs { literal { shape: 2 floats: [1, 2] } }
      inputs { scalar { int_value: 10 } } })"));
  EXPECT_THAT(hits["score"].floats(), ElementsAre(3, 1));
  EXPECT_THAT(hits["items/key"].strings(), ElementsAre("cup", "mug"));
  EXPECT_THAT(hits["items/vec"].floats(), ElementsAre(1, 1, 1, 0));

  Results both = ByName(Execute(R"(
      steps { table { function: FUNCTION_DELETE_ROWS name: 'items' fetch: true
                      where: 'key == it' parameters: 'it' }
              inputs { literal { strings: 'mug' } } }
      steps { table { function: FUNCTION_COUNT_ROWS name: 'items' fetch: true } })"));
  EXPECT_THAT(both["deleted"].ints(), ElementsAre(1));
  EXPECT_THAT(both["count"].ints(), ElementsAre(2));
}

TEST_F(TablesTest, OnlyTheKeysOfATableAreMarkedAsSuch) {
  ASSERT_THAT(Eval("t['other/key'] = [1, 1]"), Succeeds());
  std::map<std::string, bool> marks;
  const auto listed = Call(&Stub::ListTensors);
  for (const v1::TensorInfo& info : listed->tensors()) {
    marks[info.name()] = info.table_key();
  }
  EXPECT_THAT(marks,
              ElementsAre(Pair("items/key", true), Pair("items/price", false),
                          Pair("items/vec", false), Pair("other/key", false)));
  const auto is_marked = [&](std::string_view request) {
    return Call(&Stub::GetTensorInfo, request)->tensor().table_key();
  };
  EXPECT_TRUE(is_marked("name: 'items/key'"));
  EXPECT_TRUE(is_marked("name: 'items/key' wait: true"));
  ASSERT_THAT(Eval("drop_table('items')"), Succeeds());
  ASSERT_THAT(Eval("t['items/key'] = [1, 1]"), Succeeds());
  EXPECT_FALSE(is_marked("name: 'items/key'"));
}

TEST_F(TablesTest, ADirectWriteThatWouldBreakATableChangesNothing) {
  ASSERT_THAT(Execute("", R"(define { name: 'grow' definition { body {
      source: 't["items/price"] = append(t["items/price"], [1])' } } })"),
              Succeeds());
  const std::string before = State();
  const auto breaks = FailsWith(FAILED_PRECONDITION, "BREAKS_TABLE");
  for (const char* write :
       {"t['items/key'][1] = 'mug'", "t['items/key'] = ['a', 'a']",
        "t['items/key'] = [0.5, 1.5]", "del t['items/key']",
        "t['items/key'] = append(t['items/key'], ['cup'])",
        "t['items/price'] = [1, 2, 3]", "t['items/price'] = 1",
        "t['items/new'] = [1]", "t['items/vec'][0] = 7; call('grow')"}) {
    const auto reply = Eval(absl::StrCat("other = 1; ", write));
    EXPECT_THAT(reply, breaks) << write;
    EXPECT_THAT(reply.status.error_message(), HasSubstr("items"));
  }
  EXPECT_THAT(Upload("name: 'items/price' dtype: DTYPE_I32 shape: 3", Iota(3)),
              breaks);
  EXPECT_THAT(Upload("name: 'items/key' dtype: DTYPE_STRING shape: 2",
                     std::string(8, '\0')),
              breaks);
  EXPECT_EQ(State(), before);
}

TEST_F(TablesTest, DirectWritesAddChangeAndDropColumns) {
  ASSERT_THAT(Upload("name: 'items/stock' dtype: DTYPE_I32 shape: 2", Iota(2)),
              Succeeds());
  ASSERT_THAT(Eval("t['items/price'] *= 2; del t['items/vec']"), Succeeds());
  Results rows = ByName(Execute(kScan));
  EXPECT_EQ(rows.size(), 3);
  EXPECT_THAT(rows["items/price"].ints(), ElementsAre(40, 18));
  EXPECT_THAT(rows["items/stock"].ints(), ElementsAre(1, 0));
}

TEST_F(TablesTest, AnUploadIsJudgedByTheTableAtItsCommit) {
  const int64_t used = Session().used_bytes();
  grpc::ClientContext context;
  Reply<v1::UploadResponse> reply;
  const auto writer = stub_->Upload(&context, &reply.response);
  v1::UploadRequest request =
      Header("name: 'items/stock' dtype: DTYPE_I32 shape: 2");
  request.set_data(Iota(2));
  ASSERT_TRUE(writer->Write(request));
  AwaitUsedBytesOtherThan(used);
  ASSERT_THAT(Execute(kUpsertCup), Succeeds());
  writer->WritesDone();
  reply.status = writer->Finish();
  EXPECT_THAT(reply, FailsWith(FAILED_PRECONDITION, "BREAKS_TABLE"));
}

TEST_F(TablesTest, ARequestThatFailsLaterLeavesItsTablesAlone) {
  const std::string before = State();
  EXPECT_THAT(Eval("upsert('items', ['mug'], price=1); upsert('new', [1]); "
                   "x = arange(2)[delete_rows('items', ['mug']) + 5]"),
              FailsWith(grpc::OUT_OF_RANGE, "INDEX_OUT_OF_RANGE"));
  EXPECT_THAT(Execute(kUpsertCup, "preconditions { name: 'items/key' }"),
              FailsWith(grpc::ABORTED, "VERSION_CONFLICT"));
  EXPECT_THAT(Eval("upsert('items', ['mug'], colour=1)"),
              FailsWith(NOT_FOUND, "COLUMN_NOT_FOUND"));
  EXPECT_THAT(Eval("search('absent', 'vec', [1.0, 0.0])"),
              FailsWith(NOT_FOUND, "TABLE_NOT_FOUND"));
  EXPECT_THAT(Execute(kUpsertCup, "check_only: true"), Succeeds());
  EXPECT_EQ(State(), before);
}

TEST_F(TablesTest, AReadOnlyHandleReadsATableAndCannotChangeIt) {
  handle_ = Call(&Stub::OpenSession, "name: 'shop' read_only: true")->handle();
  const std::string before = State();
  for (const char* write :
       {"upsert('items', ['mug'], price=1)", "upsert('new', [1])",
        "delete_rows('items', ['mug'])", "set_column('items', 'n', 0)",
        "drop_column('items', 'vec')", "drop_table('items')"}) {
    EXPECT_THAT(Eval(write), FailsWith(grpc::PERMISSION_DENIED, "READ_ONLY"))
        << write;
  }
  ASSERT_THAT(Eval("t['$p'] = get_rows('items', ['mug'], columns=['price'])"
                   ".price"),
              Succeeds());
  EXPECT_THAT(Ints("$p"), ElementsAre(9));
  EXPECT_EQ(State(), before);
}

TEST_F(TablesTest, ARetryGetsItsFirstAnswerAndDoesNothing) {
  ASSERT_THAT(Execute(kUpsertCup, "request_id: 'once'"), Succeeds());
  ASSERT_THAT(Eval("delete_rows('items', ['cup'])"), Succeeds());
  const auto expect_first_answer = [&] {
    const std::string before = Call(&Stub::ListTensors)->DebugString();
    const auto retry = Execute(kUpsertCup, "request_id: 'once'");
    EXPECT_TRUE(retry->already_applied());
    EXPECT_THAT(ByName(retry)["added"].ints(), ElementsAre(1));
    EXPECT_EQ(Call(&Stub::ListTensors)->DebugString(), before);
  };
  expect_first_answer();
  ASSERT_THAT(Eval("drop_column('items', 'vec')"), Succeeds());
  expect_first_answer();
}

TEST_F(TablesTest, AnUpsertThatDoesNotFitChangesNoColumn) {
  StartServer({"--session_memory_limit=8MiB"});
  const auto add = [&](int64_t first) {
    return Eval(
        absl::Substitute("upsert('items', arange($0, $0 + 500), note='$1', "
                         "vec=broadcast_to(arange(512), (500, 512)))",
                         first, std::string(100, 'n')));
  };
  int64_t rows = 0;
  Reply<v1::ExecuteResponse> reply;
  while (rows < 10'000 && (reply = add(rows)).status.ok()) rows += 500;
  EXPECT_THAT(reply, NamesLimit("session_memory_limit", 8 << 20));
  ASSERT_GT(rows, 0);
  const auto listed = Call(&Stub::ListTensors);
  for (const v1::TensorInfo& column : listed->tensors()) {
    EXPECT_EQ(column.shape(0), rows) << column.name();
  }
  // A full session can be changed in place, and emptied.
  EXPECT_THAT(Eval("upsert('items', [0], vec=7)"), Succeeds());
  EXPECT_THAT(Eval("delete_rows('items', where='key >= 10')"), Succeeds());
  EXPECT_THAT(add(10), Succeeds());
  EXPECT_EQ(Count(), 510);
  ASSERT_THAT(Eval("drop_table('items')"), Succeeds());
  AwaitUsedBytes(0);
}

TEST_F(TablesTest, RowsThatDoNotFitAReplyAreRefusedBeforeTheCommit) {
  ASSERT_THAT(Eval("set_column('items', 'wide', zeros((2, 300000)))"),
              Succeeds());
  EXPECT_THAT(Execute(absl::StrCat(R"(steps {
          table { function: FUNCTION_SET_COLUMN name: 'items' column: 'n' }
          inputs { scalar { int_value: 1 } } })",
                                   kScan)),
              NamesLimit("max_reply_bytes", 4 << 20));
  EXPECT_EQ(Call(&Stub::ListTensors)->tensors_size(), 4);
}

TEST_F(TablesTest, ASlowDownloadOfAColumnOutlivesDeletesAndUpserts) {
  constexpr int kRows = 4000;
  constexpr int kWidth = 2000;
  const std::string bytes = Iota(kRows * kWidth);
  ASSERT_THAT(Upload(absl::Substitute("name: '$$v' dtype: DTYPE_I32 shape: "
                                      "[$0, $1]",
                                      kRows, kWidth),
                     bytes),
              Succeeds());
  ASSERT_THAT(
      Eval("upsert('big', arange(len(t['$v'])), vec=t['$v'])", "release: '$v'"),
      Succeeds());
  grpc::ClientContext context;
  const auto reader = stub_->Download(
      &context, WithHandle<v1::DownloadRequest>("name: 'big/vec'"));
  v1::DownloadResponse message;
  ASSERT_TRUE(reader->Read(&message));
  for (const char* change :
       {"delete_rows('big', [3000, 3500, 3998])",
        "upsert('big', [-1, -2], vec=0)", "upsert('big', [-3, -4], vec=0)",
        "delete_rows('big', where='key > 3900'); upsert('big', [-5], vec=0)"}) {
    ASSERT_THAT(Eval(change), Succeeds());
  }
  std::string received(message.data());
  while (reader->Read(&message)) {
    absl::AppendCordToString(message.data(), &received);
  }
  EXPECT_TRUE(reader->Finish().ok());
  EXPECT_TRUE(received == bytes);
}

// Each writer sets all that a row has from one number, which begins with the
// row's key. So a row that is torn, or has moved in only some columns, shows.
class BusyTableTest : public TablesTest {
 protected:
  static constexpr int kKeys = 40;
  // Few rows pass the size up to which a write may copy a tensor that is read.
  static constexpr int kWidth = 16'384;
  using Random = std::mt19937;

  void Upsert(Random& random) {
    const int key = random() % kKeys;
    const int n = 1000 * key + random() % 1000;
    EXPECT_THAT(Eval(absl::Substitute(
                    "upsert('busy', [$0], n=[$1], text=['this row holds $1'], "
                    "vec=full((1, $2), $1, dtype=f32))",
                    key, n, kWidth)),
                Succeeds());
  }

  void Delete(Random& random) {
    EXPECT_THAT(Eval(absl::Substitute(random() % 2 == 0
                                          ? "delete_rows('busy', [$0])"
                                          : "delete_rows('busy', "
                                            "where='n // 1000 == k', k=$0)",
                                      random() % kKeys)),
                Succeeds());
  }

  void ChangeColumns() {
    EXPECT_THAT(Eval("set_column('busy', 'n', t['busy/n'] + 0)"), Succeeds());
    EXPECT_THAT(Eval("set_column('busy', 'twin', t['busy/n']); "
                     "drop_column('busy', 'twin')"),
                Succeeds());
  }

  void Search() {
    const auto reply = Eval(absl::Substitute(
        "_q = astype(arange($0) == $0 - 1, f32);"
        "_r = search('busy', 'vec', _q, k=9, where='n >= 0', "
        "columns=['n', 'text']); _r.key, _r.n, _r.text, _r.score",
        kWidth));
    ASSERT_EQ(reply->results_size(), 4);
    const auto column = [&](int i) { return reply->results(i).tensor(); };
    for (int row = 0; row < column(0).ints_size(); ++row) {
      const int64_t n = column(1).ints(row);
      EXPECT_EQ(column(0).ints(row), n / 1000);
      EXPECT_EQ(column(2).strings(row), absl::StrCat("this row holds ", n));
      EXPECT_EQ(column(3).floats(row), n);
    }
  }

  void CheckColumns() {
    const auto reply = Eval(
        "_key = t['busy/key']; _n = t['busy/n'];"
        "all(_key == _n // 1000), all(t['busy/vec'] == _n[:, None]), "
        "len(unique_values(_key)) == len(t['busy/text'])");
    for (const v1::Result& result : reply->results()) {
      EXPECT_THAT(result.tensor().bools(), ElementsAre(true)) << result.name();
    }
  }
};

TEST_F(BusyTableTest, ReadersSeeWholeRowsWhateverIsWritten) {
  Random first(0);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int i = 0; i < kKeys; ++i) Upsert(first);
  const std::function<void(Random&)> jobs[] = {
      [this](Random& random) { Upsert(random); },
      [this](Random& random) { Upsert(random); },
      [this](Random& random) { Delete(random); },
      [this](Random&) { ChangeColumns(); },
      [this](Random&) { Search(); },
      [this](Random&) { Search(); },
      [this](Random&) { CheckColumns(); }};
  std::vector<std::jthread> clients;
  for (const auto& job : jobs) {
    clients.emplace_back([&job, seed = clients.size() + 1] {
      Random random(seed);
      for (int i = 0; i < 60; ++i) job(random);
    });
  }
}

TEST_F(TablesTest, OfManyUpsertsOfOneNewKeyOnlyOneAddsIt) {
  constexpr int kKeys = 30;
  std::atomic<int64_t> added = 0;
  std::vector<std::jthread> clients(4);
  for (std::jthread& client : clients) {
    client = std::jthread([&] {
      for (int key = 0; key < kKeys; ++key) {
        // Every other one finds no table.
        const auto reply = Eval(absl::Substitute(
            "_added = upsert('t$0', ['k$1'], n=$1); _added", key / 2, key));
        added += reply->results().at(0).tensor().ints(0);
      }
    });
  }
  clients.clear();
  EXPECT_EQ(added, kKeys);
}

TEST_F(TablesTest, AColumnThatIsAddedAmongUpsertsHasEveryRow) {
  std::atomic<bool> changing = true;
  std::jthread upserter([&] {
    for (int key = 0; changing; ++key) {
      // It is refused while the table has a column that it leaves out.
      EXPECT_THAT(
          Eval(absl::StrCat("upsert('items', ['", key, "'], price=1, vec=0)")),
          AnyOf(Succeeds(), FailsWith(FAILED_PRECONDITION, "BREAKS_TABLE")));
    }
  });
  for (int i = 0; i < 40; ++i) {
    EXPECT_THAT(
        Eval(i % 2 == 0 ? "set_column('items', 'stock', 0)"
                        : "t['items/stock'] = zeros(len(t['items/key']))"),
        Succeeds());
    EXPECT_THAT(Eval("len(t['items/stock']) - len(t['items/key'])")
                    ->results()
                    .at(0)
                    .tensor()
                    .ints(),
                ElementsAre(0));
    EXPECT_THAT(Eval("drop_column('items', 'stock')"), Succeeds());
  }
  changing = false;
}

}  // namespace
}  // namespace tensord
