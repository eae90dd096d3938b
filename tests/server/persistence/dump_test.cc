// Dumps that are cut anywhere, damaged, or written to mislead.

#include "absl/crc/crc32c.h"
#include "google/protobuf/text_format.h"
#include "server/persistence/dump_reader.h"
#include "server/persistence/dump_writer.h"
#include "tests/server/persistence/disk_fixture.h"

namespace tensord::sessions {
namespace {

using ::testing::HasSubstr;
using std::string_literals::operator""s;

// Frames records as docs/contributing/storage-format.md says.
class Forgery {
 public:
  explicit Forgery(uint32_t format = 1) : bytes_("TENSDUMP" + Word(format)) {}

  Forgery& Record(const std::string& text) {
    dump::Record record;
    CHECK(google::protobuf::TextFormat::ParseFromString(text, &record));
    return Payload(Word(record.ByteSizeLong()) + record.SerializeAsString());
  }
  Forgery& Payload(const std::string& bytes) {
    summed_ += bytes;
    bytes_ += bytes + Word(static_cast<uint32_t>(absl::ComputeCrc32c(summed_)));
    return *this;
  }
  Forgery& Session() {
    return Record("session { name: 'shop' version: 5 last_number: 5 }");
  }
  std::string End() { return Record("end {}").bytes_; }

 private:
  static std::string Word(uint32_t word) {
    return {reinterpret_cast<const char*>(&word), sizeof(word)};
  }

  std::string bytes_;
  std::string summed_ = bytes_;
};

class DumpTest : public DiskFixture {
 protected:
  std::string Dump(int64_t part) {
    persistence::DumpWriter writer =
        persistence::DumpWriter::For(Capture({.name = "shop"}).value()).value();
    std::string bytes;
    while (!writer.done()) bytes += writer.Next(part).value();
    EXPECT_EQ(bytes.size(), writer.size());
    return bytes;
  }

  absl::StatusOr<persistence::SessionImage> Read(std::string_view bytes,
                                                 size_t part = 4096) {
    const persistence::SessionBudgets budgets = store_->NewBudgets("");
    persistence::DumpReader reader({allocator_, budgets.memory, pool_},
                                   budgets.bookkeeping);
    for (size_t done = 0; done < bytes.size(); done += part) {
      ABSL_RETURN_IF_ERROR(reader.Feed(bytes.substr(done, part)));
    }
    return reader.Finish();
  }

  void Stock() {
    const Tensor row = Vector(handle(), {1, 2, 3});
    ASSERT_OK(Write({.stores = {"flipped", "wide", "empty"}, .request_id = "r"},
                    row.View(row.layout().Sliced(0, 2, 3, -1)),
                    row.View(row.layout().BroadcastTo({1000, 3})),
                    Filled(0, 0)));
    ASSERT_OK(Write({.stores = {"$own"}, .request_id = "own"}, row));
    ASSERT_OK(Define("f", "a program"));
    const Tensor words = Strings({"", "é", "longer than twelve bytes"});
    ASSERT_OK(Write({.stores = {"t/key", "t/n", "words", "no words"},
                     .table_keys = {"t/key"}},
                    words, row, words.View(words.layout().BroadcastTo({50, 3})),
                    Strings({})));
  }
};

TEST_F(DumpTest, MakesTheRoundTripHoweverItIsCut) {
  Stock();
  const State before = Observe();
  const std::string bytes = Dump(1 << 20);
  EXPECT_LT(bytes.size(), 1000);
  for (const int part : {1, 7, 100}) {
    EXPECT_EQ(Dump(part), bytes);
    ASSERT_OK(store_->Delete({.name = "shop"}));
    ASSERT_OK(store_->Install(Read(bytes, part).value()));
    EXPECT_TRUE(Observe() == before);
  }
  CutPower();
  EXPECT_TRUE(Observe() == before);
}

TEST_F(DumpTest, AnyDamageIsFoundAndFreesEverything) {
  Stock();
  const std::string good = Dump(1 << 20);
  const StoreCounts before = store_->Counts();
  for (size_t i = 0; i < good.size(); ++i) {
    std::string bytes = good;
    bytes[i] ^= 4;
    const bool in_format = i >= 8 && i < 12;
    EXPECT_THAT(Read(bytes),
                FailsWith(in_format ? "FORMAT_TOO_NEW" : "DATA_LOSS"))
        << i;
    EXPECT_THAT(Read(good.substr(0, i)), FailsWith("DATA_LOSS")) << i;
  }
  EXPECT_THAT(Read(good + good), FailsWith("DATA_LOSS"));
  EXPECT_EQ(store_->Counts().memory_bytes, before.memory_bytes);
  EXPECT_EQ(store_->Counts().bookkeeping_bytes, before.bookkeeping_bytes);
}

TEST_F(DumpTest, RightChecksumsDoNotExcuseWrongRecords) {
  const auto tensor = [](std::string_view head, std::string_view elements) {
    return absl::StrCat("tensor { ", head, " elements { ", elements, " } }");
  };
  const std::string flag = tensor("name: 'x' version: 1", "dtype: 'bool'");
  const absl::StatusOr<persistence::SessionImage> honest =
      Read(Forgery().Session().Record(flag).Payload("\x07").End());
  ASSERT_OK(honest);
  EXPECT_EQ(*honest->tensors.at(0).tensor.data<uint8_t>(), 1);

  for (const std::string& record : std::vector<std::string>{
           "", flag, "session { name: 'again' }", "constant { dtype: 'u8' }",
           "request { id: '' version: 1 }",
           "program { name: 'f' version: 1 definition_bytes: -1 }",
           "program { name: 'f' version: 1 definition_bytes: 1 }",
           tensor("name: '$own' version: 1", "dtype: 'u8'"),
           tensor("name: 'y' version: 0", "dtype: 'u8'"),
           tensor("name: 'y' version: 6", "dtype: 'u8'"),
           tensor("name: 'y' version: 1", "dtype: 'u7'"),
           tensor("name: 'y' version: 1",
                  "dtype: 'u8' shape: -1 saved_shape: 1"),
           tensor("name: 'y' version: 1",
                  "dtype: 'u8' shape: 3 saved_shape: 2"),
           tensor("name: 'y' version: 1", "dtype: 'u8' shape: 1")}) {
    Forgery forgery;
    forgery.Session().Record(flag).Payload("\x01");
    EXPECT_THAT(Read(forgery.Record(record).Payload("\x01").End()),
                FailsWith("DATA_LOSS"))
        << record;
  }
  EXPECT_THAT(Read(Forgery().End()), FailsWith("DATA_LOSS"));

  for (const char* saved : {"1", "1000000000000"}) {
    const std::string huge = tensor(
        "name: 'y' version: 1",
        absl::StrCat("dtype: 'u8' shape: 1000000000000 saved_shape: ", saved));
    EXPECT_THAT(Read(Forgery().Session().Record(huge).End()),
                FailsWith("MEMORY_LIMIT"));
  }
}

TEST_F(DumpTest, NorDoTheyExcuseWrongStrings) {
  const auto read = [&](int format, int size, const std::string& payload) {
    return Read(Forgery(format)
                    .Session()
                    .Record(absl::StrCat(
                        "tensor { name: 'x' version: 1 elements { dtype: "
                        "'string' shape: 2 saved_shape: 2 string_bytes: ",
                        size, " } }"))
                    .Payload(payload)
                    .End());
  };
  const std::string good = "\1\0\0\0a\0\0\0\0"s;
  EXPECT_THAT(TextsOf(read(2, 9, good).value().tensors.at(0).tensor),
              testing::ElementsAre("a", ""));
  EXPECT_THAT(read(1, 9, good), FailsWith("DATA_LOSS"));
  EXPECT_THAT(read(2, -1, good), FailsWith("DATA_LOSS"));
  for (const std::string& payload :
       {good + "x", good.substr(0, 8), "\1\0\0\0\xff\0\0\0\0"s,
        "\xff\xff\xff\xff-\0\0\0\0"s}) {
    EXPECT_THAT(read(2, payload.size(), payload), FailsWith("DATA_LOSS"));
  }
}

TEST_F(DumpTest, StringsComeBackWithNoRoomToSpare) {
  const std::vector texts(200, std::string(4100, 's'));
  ASSERT_OK(Write({.stores = {"x"}}, Strings(texts)));
  const persistence::SessionImage image = Read(Dump(1 << 20)).value();
  EXPECT_TRUE(TextsOf(image.tensors.at(0).tensor) == texts);
  EXPECT_LT(image.budgets.memory->used(), 200 * (16 + 4100) * 101 / 100);
}

TEST_F(DumpTest, ATableThatIsNotOneIsRefused) {
  const auto read = [&](std::string_view name, const std::string& keys,
                        const std::string& payload, std::string_view column) {
    const auto record = [](std::string_view name, std::string_view elements) {
      return absl::StrCat("tensor { name: '", name, "' version: 1 elements { ",
                          elements, " } }");
    };
    return Read(Forgery(2)
                    .Session()
                    .Record(record("t/c", absl::StrCat("dtype: 'u8' ", column)))
                    .Payload("c")
                    .Record(record(name, "table_key: true " + keys))
                    .Payload(payload)
                    .End());
  };
  const std::string two = "dtype: 'i64' shape: 2 saved_shape: 2";
  const std::string distinct = "1.......2.......";
  const std::string fits = "shape: 2 saved_shape: 1";
  EXPECT_TRUE(read("t/key", two, distinct, fits).value().tensors[1].table_key);
  for (const auto& image :
       {read("t/key", two, distinct, "shape: 3 saved_shape: 1"),
        read("t/key", two, distinct, ""), read("t/id", two, distinct, fits),
        read("key", two, distinct, fits),
        read("t/key", two, "1.......1.......", fits),
        read("t/key", "dtype: 'i64' shape: 2 saved_shape: 1", "1.......", fits),
        read("t/key", "dtype: 'f64' shape: 2 saved_shape: 2", distinct, fits),
        read("t/key", "dtype: 'i64' shape: [2, 1] saved_shape: [2, 1]",
             distinct, fits),
        read("t/key", "dtype: 'string' shape: 2 saved_shape: 2 string_bytes: 8",
             std::string(8, '\0'), fits)}) {
    EXPECT_THAT(image, FailsWith("DATA_LOSS"));
    EXPECT_THAT(image.status().message(), testing::ContainsRegex("key|rows"));
  }
}

TEST_F(DumpTest, ASessionWithALostTensorIsNotPassedOffAsWhole) {
  ASSERT_OK(Write({.stores = {"x"}}, Filled(4000, 1)));
  ASSERT_OK(disk_->Remove(PieceFiles().at(0)));
  Boot(disk_);
  const absl::Status status =
      persistence::DumpWriter::For(Capture({.name = "shop"}).value()).status();
  EXPECT_THAT(status, FailsWith("DATA_LOSS"));
  EXPECT_THAT(status.message(), HasSubstr("'x'"));
}

}  // namespace
}  // namespace tensord::sessions
