// Kills the server at random moments while several clients write, and compares
// every byte with what they were promised. `./dev kills` runs it for longer.

#include <cstdlib>
#include <iostream>
#include <map>
#include <random>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "tests/end-to-end/durable_fixture.h"

namespace tensord {
namespace {

constexpr int kRows = 16;

// A client that has three tensors and a table of its own. Its nth commit
// appends n to its log, fills one row of its grid with n, and replaces its
// sheet with all n. It also upserts one of the table's keys and deletes
// another.
struct Writer {
  int number = 0;
  int row_size = 0;
  int sheet_size = 0;
  // Whether each commit also adds 1 to the tensor "total".
  bool counts = false;

  int32_t commits = 0;   // That were acknowledged.
  uint64_t version = 0;  // Of the last one.

  std::string Name(std::string_view tensor) const {
    return absl::StrCat(tensor, number);
  }

  static std::string Upserted(int32_t n) {
    return absl::StrCat("the key number ", n % 61);
  }
  static std::string Deleted(int32_t n) { return Upserted(7 * n + 3); }
  std::string Title(int32_t n) const {
    return absl::StrCat(n, std::string(n * 37 % row_size, '.'));
  }

  std::string NextTableSteps() const {
    const int32_t n = commits + 1;
    return absl::Substitute(R"(
        steps { inputs { literal { dtype: DTYPE_STRING shape: 1 strings: '$1' } }
                inputs { literal { dtype: DTYPE_STRING strings: '$2' } }
                inputs { local: 'n' } outputs: 'added'
                table { function: FUNCTION_UPSERT name: 'table$0' columns: ['title', 'n'] } }
        steps { inputs { literal { dtype: DTYPE_STRING shape: 1 strings: '$3' } }
                outputs: 'deleted' table { function: FUNCTION_DELETE_ROWS name: 'table$0' } })",
                            number, Upserted(n), Title(n), Deleted(n));
  }

  std::string NextProgram() const {
    return NextTableSteps() + absl::Substitute(R"(
        inputs { key: 'n' value { dtype: DTYPE_I32 ints: $1 } }
        steps { inputs { stored: 'log$0' } inputs { local: 'n' } append {} outputs: 'log' }
        steps { inputs { stored: 'grid$0' } inputs { local: 'n' }
                write { subscripts { at { value: $2 } } } outputs: 'grid' }
        steps { inputs { stored: 'sheet$0' } inputs { local: 'n' }
                elementwise { function: FUNCTION_MAXIMUM } outputs: 'sheet' }
        store { name: 'log$0' local: 'log' }
        store { name: 'grid$0' local: 'grid' }
        store { name: 'sheet$0' local: 'sheet' } $3)",
                                               number, commits + 1,
                                               (commits + 1) % kRows,
                                               counts ? kCount : "");
  }

  static constexpr std::string_view kCount = R"(
      steps { inputs { stored: 'total' } inputs { scalar { int_value: 1 } }
              elementwise { function: FUNCTION_ADD } outputs: 'total' }
      store { name: 'total' local: 'total' })";
};

std::string Repeated(int32_t value, int count) {
  const std::vector<int32_t> numbers(count, value);
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * 4};
}

class KillsTest : public DurableFixture {
 protected:
  void Create(const Writer& writer) {
    ASSERT_THAT(Put(writer.Name("log"), 1), Succeeds());
    ASSERT_THAT(
        Upload(absl::Substitute("name: '$0' dtype: DTYPE_I32 shape: [$1, $2]",
                                writer.Name("grid"), kRows, writer.row_size),
               Repeated(0, kRows * writer.row_size)),
        Succeeds());
    ASSERT_THAT(
        Upload(absl::Substitute("name: '$0' dtype: DTYPE_I32 shape: $1",
                                writer.Name("sheet"), writer.sheet_size),
               Repeated(0, writer.sheet_size)),
        Succeeds());
  }

  Reply<v1::ExecuteResponse> Commit(Writer& writer) {
    const auto reply = Execute(
        writer.NextProgram(),
        absl::Substitute("request_id: '$0/$1'", writer.number, writer.commits));
    if (!reply.status.ok()) return reply;
    EXPECT_GT(reply->version(), writer.version);
    writer.version = reply->version();
    ++writer.commits;
    return reply;
  }

  void AuditTable(const Writer& writer, int32_t commits) {
    std::map<std::string, int32_t> rows;
    for (int32_t n = 1; n <= commits; ++n) {
      rows[Writer::Upserted(n)] = n;
      rows.erase(Writer::Deleted(n));
    }
    const auto page = Execute(absl::Substitute(
        "steps { table { function: FUNCTION_SCAN_ROWS name: '$0' "
        "columns: ['n', 'title'] fetch: true } }",
        writer.Name("table")));
    ASSERT_EQ(page->results_size(), 3);
    ASSERT_EQ(page->results(0).tensor().strings_size(), rows.size());
    for (int row = 0; const auto& [key, n] : rows) {
      EXPECT_EQ(page->results(0).tensor().strings(row), key);
      EXPECT_EQ(page->results(1).tensor().ints().at(row), n);
      EXPECT_TRUE(page->results(2).tensor().strings().at(row++) ==
                  writer.Title(n));
    }
  }

  // Returns how many commits the server has of the writer. Each must be whole.
  int32_t Audit(const Writer& writer) {
    const auto log = Get(writer.Name("log"));
    const int32_t commits = log->bytes.size() / 4 - 1;
    EXPECT_TRUE(log->bytes == Iota(commits + 1));
    std::vector<int32_t> rows(kRows);
    for (int32_t n = 1; n <= commits; ++n) rows[n % kRows] = n;
    std::string grid;
    for (const int32_t n : rows) grid += Repeated(n, writer.row_size);
    EXPECT_TRUE(Get(writer.Name("grid"))->bytes == grid);
    if (commits > 0) AuditTable(writer, commits);
    EXPECT_TRUE(Get(writer.Name("sheet"))->bytes ==
                Repeated(commits, writer.sheet_size));
    if (commits == writer.commits && commits > 0) {
      EXPECT_EQ(log->header.version(), writer.version);
    }
    return commits;
  }

  void WriteUntilKilled(absl::Duration time) {
    std::vector<std::jthread> threads;
    threads.reserve(writers_.size());
    for (Writer& writer : writers_) {
      threads.emplace_back([&] {
        Reply<v1::ExecuteResponse> reply;
        while (reply.status.ok()) reply = Commit(writer);
        EXPECT_EQ(ErrorInfoOf(reply.status).reason(), "")
            << reply.status.error_message();
      });
    }
    absl::SleepFor(time);
    EXPECT_EQ(server_->Stop(SIGKILL), 128 + SIGKILL);
  }

  // Between them they write pieces in the catalogue and in files, in place and
  // not, and keep merges going.
  std::vector<Writer> writers_ = {{0, 1, 1, true},   {1, 500, 1, true},
                                  {2, 500, 100},     {3, 3000, 1},
                                  {4, 20'000, 5000}, {5, 1, 100'000}};
};

TEST_F(KillsTest, LoseNoAcknowledgedCommitAndApplyNoRetryTwice) {
  int kills = 8;
  if (const char* wanted = std::getenv("TENSORD_KILLS")) {
    ASSERT_TRUE(absl::SimpleAtoi(wanted, &kills) && kills > 0)
        << "not a count of kills: " << wanted;
  }
  Boot();
  ASSERT_THAT(Put("total", 1), Succeeds());
  for (const Writer& writer : writers_) Create(writer);

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  int unanswered = 0;
  for (int kill = 0; kill < kills; ++kill) {
    WriteUntilKilled(absl::Milliseconds(20 + random() % 300));
    Boot();
    int64_t total = 0;
    for (Writer& writer : writers_) {
      SCOPED_TRACE(absl::StrCat("kill ", kill, ", writer ", writer.number));
      const int32_t ahead = Audit(writer) - writer.commits;
      ASSERT_THAT(ahead, testing::AnyOf(0, 1));
      unanswered += ahead;
      EXPECT_EQ(Commit(writer)->already_applied(), ahead == 1);
      EXPECT_EQ(Audit(writer), writer.commits);
      if (writer.counts) total += writer.commits;
    }
    EXPECT_THAT(Ints("total"), testing::ElementsAre(total));
    EXPECT_EQ(Metric("tensord_storage_errors_total"), 0);
    ASSERT_FALSE(HasFailure());
  }

  int64_t commits = 0;
  for (const Writer& writer : writers_) commits += writer.commits;
  EXPECT_GT(commits, kills * std::ssize(writers_)) << "there was no load";
  std::cout << kills << " kills, " << commits << " commits, none lost; "
            << unanswered << " were saved but not answered, and not repeated\n";
}

}  // namespace
}  // namespace tensord
