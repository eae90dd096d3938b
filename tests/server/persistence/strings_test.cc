// Strings in a data directory.

#include "absl/strings/escaping.h"
#include "server/persistence/string_log.h"
#include "tests/server/persistence/disk_fixture.h"
#include "tests/server/persistence/row_edits.h"

namespace tensord::sessions {
namespace {

using ::testing::ElementsAre;
using std::string_literals::operator""s;

class SavedStringsTest : public DiskFixture {
 protected:
  int64_t Counted() { return handle().session().options().saved->used(); }

  absl::Status SetOne(int64_t size, int64_t position, const std::string& text) {
    return Write({.stores = {"x"}},
                 RowEdits({size}).Set(position, Strings({text})).Done());
  }

  // Gives the log to the reader a few bytes at a time.
  absl::StatusOr<Tensor> ReadLog(int64_t count, std::string_view log) {
    return persistence::ReadStringLog(
        ContextOf(handle()), {count}, [&](persistence::PieceFiles::Sink sink) {
          absl::Status status;
          for (size_t at = 0; at < log.size() && status.ok(); at += 3) {
            status = sink(at, log.substr(at, 3));
          }
          return status;
        });
  }
};

// As docs/contributing/storage-format.md lays it out.
std::string Entry(int64_t begin, const std::vector<std::string>& texts) {
  const int64_t header[] = {begin, std::ssize(texts)};
  std::string bytes(reinterpret_cast<const char*>(header), sizeof(header));
  for (const std::string& text : texts) {
    const uint32_t length = text.size();
    bytes.append(reinterpret_cast<const char*>(&length), sizeof(length));
    bytes += text;
  }
  return bytes;
}

TEST_F(SavedStringsTest, KeepsAnyTextInAnyLayout) {
  const std::string huge(3 << 20, 'h');
  const Tensor row = Strings({"", "a\0b"s, "twelve bytes", "größer als zwölf"});
  ASSERT_OK(Write({.stores = {"row", "flipped", "wide", "none", "huge"}}, row,
                  row.View(row.layout().Sliced(0, 3, 2, -2)),
                  row.View(row.layout().BroadcastTo({10'000, 4})), Strings({}),
                  Strings({"x", huge, "y"})));
  const State before = Observe();
  CutPower();
  EXPECT_TRUE(Observe() == before);
  EXPECT_THAT(Texts("row"),
              ElementsAre("", "a\0b"s, "twelve bytes", "größer als zwölf"));
  EXPECT_THAT(Texts("flipped"), ElementsAre("größer als zwölf", "a\0b"s));
  EXPECT_EQ(Hold(handle(), "wide").strides()[0], 0);
  EXPECT_EQ(Counted(), 16 * (4 + 2 + 4 + 3) + 3 * 19 + huge.size());
}

TEST_F(SavedStringsTest, APatchWritesNoneOfItsNeighbours) {
  const std::string large(1 << 20, 'n');
  ASSERT_OK(Write({.stores = {"x"}}, Strings({"a", large, "b"})));
  const int64_t written = disk_->counts().written_bytes;
  ASSERT_OK(Write(
      {.stores = {"x"}},
      RowEdits({3}).Set(0, Strings({"c"})).Set(2, Strings({"d"})).Done()));
  EXPECT_LT(disk_->counts().written_bytes - written, 40 << 10);
  CutPower();
  EXPECT_TRUE(Texts("x") == (std::vector<std::string>{"c", large, "d"}));
}

TEST_F(SavedStringsTest, OverwrittenAndDroppedTextLeavesTheDisk) {
  ASSERT_OK(Write({.stores = {"x"}},
                  Strings(std::vector(10, std::string(20'000, 'a')))));
  for (int i = 0; i < 200; ++i) {
    ASSERT_OK(SetOne(10, i % 10, std::string(20'000, 'a' + i / 10)));
    ASSERT_LT(PieceBytes(), 5 * 200'000) << "with a merge under way";
    if (i == 100) CutPower();
  }
  CutPower();
  EXPECT_TRUE(Texts("x") == std::vector(10, std::string(20'000, 't')));
  ASSERT_OK(Write({.stores = {"x"}}, RowEdits({10}).Truncate(1).Done()));
  directory_->AwaitMerges();
  EXPECT_LT(PieceBytes(), 21'000);
}

TEST_F(SavedStringsTest, LoadsInLittleMoreMemoryThanItsLiveStringsTake) {
  constexpr int kCount = 500;
  const auto texts = [](int count, char letter) {
    return std::vector(count, std::string(4000, letter));
  };
  ASSERT_OK(Write({.stores = {"x"}}, Strings(texts(kCount, 'a'))));
  ASSERT_OK(Write({.stores = {"x"}},
                  RowEdits({kCount}).Set(1, Strings(texts(480, 'b'))).Done()));
  ASSERT_GT(PieceBytes(), 3'900'000);
  options_.session_memory_limit = Counted();
  CutPower();
  EXPECT_EQ(Texts("x")[480], std::string(4000, 'b'));
  EXPECT_EQ(Texts("x")[481], std::string(4000, 'a'));
}

TEST_F(SavedStringsTest, TextThatElementsShareCountsForEachOfThem) {
  options_.session_memory_limit = 1 << 20;
  CutPower();
  const Tensor one = Strings({std::string(100'000, 's')});
  const auto repeated = [&](int64_t count) {
    return one.View(one.layout().BroadcastTo({count}));
  };
  const std::vector<std::string> blank(2000);
  ASSERT_OK(Write({.stores = {"x"}}, Strings(blank)));
  EXPECT_THAT(
      Write({.stores = {"x"}}, RowEdits({2000}).Set(5, repeated(11)).Done()),
      FailsWith("MEMORY_LIMIT"));
  EXPECT_EQ(Texts("x"), blank);
  EXPECT_EQ(Counted(), 32'000);
  ASSERT_OK(
      Write({.stores = {"x"}}, RowEdits({2000}).Set(5, repeated(9)).Done()));
  EXPECT_EQ(Counted(), 932'000);
}

TEST_F(SavedStringsTest, AFailedCommitLeavesNoTextBehind) {
  const std::vector<std::string> texts(2000, "a text that is not inline");
  ASSERT_OK(Write({.stores = {"x"}}, Strings(texts)));
  const int64_t used = store_->used_bytes();
  for (int i = 0; i < 5; ++i) {
    disk_->Fail(0, 1, Reason::kStorageFailed);
    EXPECT_THAT(SetOne(2000, i, std::string(100'000, 'n')),
                FailsWith("STORAGE_FAILED"));
  }
  EXPECT_LT(store_->used_bytes(), used + 50'000);
  EXPECT_EQ(Texts("x"), texts);
}

TEST_F(SavedStringsTest, TheLastEntryForAPositionCounts) {
  const std::string log = Entry(0, {"first of its kind", "b", "dropped"}) +
                          Entry(0, {}) + Entry(1, {"a longer replacement"}) +
                          Entry(0, {""});
  const Tensor read = ReadLog(2, log).value();
  EXPECT_THAT(TextsOf(read), ElementsAre("", "a longer replacement"));
}

TEST_F(SavedStringsTest, ALogThatMakesNoSenseIsDataLoss) {
  const std::string good = Entry(0, {"a", "longer than twelve"});
  ASSERT_OK(ReadLog(2, good));
  std::vector<std::string> logs = {
      Entry(0, {"a"}) + Entry(2, {"c"}), good + Entry(-1, {"a"}),
      good + Entry(INT64_MAX, {"a", "b"}), good + Entry(0, {"\xff"}),
      good + Entry(1, {"a cut character: \xc3"})};
  for (size_t size = 1; size < good.size(); ++size) {
    logs.push_back(good + good.substr(0, size));
  }
  const int64_t used = store_->used_bytes();
  for (const std::string& log : logs) {
    EXPECT_THAT(ReadLog(2, log), FailsWith("DATA_LOSS")) << absl::CEscape(log);
  }
  EXPECT_EQ(store_->used_bytes(), used);
}

TEST_F(SavedStringsTest, DamageLosesOneTensorWhichCanBeReplaced) {
  ASSERT_OK(Write({.stores = {"x", "spared"}},
                  Strings({"a", std::string(20'000, 'b')}), Strings({"c"})));
  ASSERT_OK(SetOne(2, 0, "a recent piece"));
  Shutdown();
  const auto stopped = disk_;
  for (const auto& [path, text] :
       {std::pair(PieceFiles().at(0), "bbb"),
        std::pair("catalogue.db"s, "a recent piece")}) {
    const auto disk = stopped->AfterKill();
    std::string bytes = disk->Contents().at(path);
    bytes.at(bytes.find(text)) ^= 1;
    disk->Replace(path, bytes);
    Boot(disk);
    EXPECT_EQ(Observe().at("x@2"), "lost");
    EXPECT_THAT(Texts("spared"), ElementsAre("c"));
    ASSERT_OK(Write({.stores = {"x"}}, Strings({"d"})));
    EXPECT_EQ(Counted(), 32);
    CutPower();
    EXPECT_THAT(Texts("x"), ElementsAre("d"));
  }
}

}  // namespace
}  // namespace tensord::sessions
