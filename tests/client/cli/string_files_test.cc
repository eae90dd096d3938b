#include <random>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/writer.h"
#include "client/cli/terminal/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/cli/parquet_file.h"
#include "tests/client/cli/sample_files.h"

namespace tensord::cli {
namespace {

using std::string_literals::operator""s;
using ::testing::HasSubstr;

constexpr v1::Dtype kString = v1::DTYPE_STRING;

// The file that `get` writes, if the download comes in small pieces.
absl::StatusOr<std::string> Written(Format format, const v1::Tensor& tensor) {
  const Producer pieces = [&](Sink sink) -> absl::Status {
    for (size_t at = 0; at < tensor.data().size(); at += 7)
      ABSL_RETURN_IF_ERROR(sink(tensor.data().substr(at, 7)));
    return absl::OkStatus();
  };
  std::string file;
  if (format == Format::kNpy) {
    ABSL_ASSIGN_OR_RETURN(
        const NpyFile npy,
        EncodeNpy(
            {kString, {tensor.shape().begin(), tensor.shape().end()}, pieces}));
    ABSL_RETURN_IF_ERROR(npy.write([&](std::string_view piece) {
      file += piece;
      return absl::OkStatus();
    }));
    EXPECT_EQ(npy.bytes, file.size());
    return file;
  }
  TensorEncoder encoder(format, kString, tensor.shape());
  file = encoder.Begin();
  ABSL_RETURN_IF_ERROR(pieces([&](std::string_view piece) {
    file += encoder.Encode(piece);
    return absl::OkStatus();
  }));
  return file + encoder.End();
}

TEST(StringFilesTest, AwkwardStringsReadBackFromEveryFormat) {
  constexpr std::string_view kParts[] = {
      "a", "1",   ",",  ";", "|",  "\t",     "\"",     " ",    "\n", "\r",
      "#", "NaN", "\\", "é", "😀", "\u00A0", "\uFEFF", "sep=", "[",  ", \""};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int round = 0; round < 150; ++round) {
    std::vector<int64_t> shape = {1 + round % 4};
    if (round % 3 > 0) shape.push_back(1 + round % 3);
    std::vector<std::string> strings(*client::ByteCount(v1::DTYPE_U8, shape));
    for (std::string& text : strings) {
      for (int parts = random() % 4; parts > 0; --parts)
        text += kParts[random() % std::size(kParts)];
    }
    const v1::Tensor tensor = client::MakeTensor(strings, shape);
    for (const std::string name : {"x.csv", "x.tsv", "x.json", "x.npy"}) {
      const std::string file = Written(*FormatOfPath(name), tensor).value();
      EXPECT_EQ(Read(name, file, {.dtype = kString}),
                "string " + JsonValues(tensor))
          << name << "\n"
          << file;
    }
  }
}

TEST(StringFilesTest, CsvHasAHeaderOnlyIfTheFlagsSaySo) {
  constexpr std::string_view kFile = "id,name\n007,NA\n";
  EXPECT_EQ(Read("x.csv", kFile, {.dtype = kString}),
            R"(string [["id", "name"], ["007", "NA"]])");
  EXPECT_EQ(Read("x.csv", kFile, {.dtype = kString, .csv = {.header = true}}),
            R"(string [["007", "NA"]])");
  EXPECT_EQ(Read("x.csv", kFile, {.dtype = kString, .columns = {"id"}}),
            R"(string ["007"])");
  EXPECT_THAT(Read("x.csv", "1,2\n3,x\n"),
              HasSubstr("--dtype=string reads text"));
}

TEST(StringFilesTest, LinesOfTextNeedFlagsForCommasAndGaps) {
  EXPECT_THAT(Read("x.txt", "a\nb, c\n", {.dtype = kString}),
              HasSubstr("--delimiter=none"));
  EXPECT_EQ(Read("x.txt", "a; b\nc\nd\n\n", {.dtype = kString}),
            R"(string ["a; b", "c", "d"])");
  EXPECT_THAT(Read("x.txt", "a\n\nb\n", {.dtype = kString}),
              HasSubstr("line 2, column 1: this row is empty"));
  EXPECT_EQ(Read("x.txt", "a\n\nb\n",
                 {.dtype = kString, .csv = {.keep_empty_rows = true}}),
            R"(string ["a", "", "b"])");
}

TEST(StringFilesTest, TheFirstItemOfJsonSaysWhetherItIsText) {
  EXPECT_EQ(Read("x.json", R"(["a NaN", "1", "\u0000"])"),
            R"(string ["a NaN", "1", "\u0000"])");
  EXPECT_EQ(Read("x.json", R"(["1", "2"])"), "i64 [1, 2]");
  EXPECT_EQ(Read("x.json", R"(["1", "2"])", {.dtype = kString}),
            R"(string ["1", "2"])");
  EXPECT_THAT(Read("x.json", R"(["1", "n/a"])"), HasSubstr("--dtype=string"));
  EXPECT_THAT(Read("x.json", R"(["a", null])"),
              HasSubstr("item [1]: expected a string"));
  EXPECT_THAT(Read("x.json", R"(["a", "\ud800"])"), HasSubstr("surrogate"));
}

TEST(StringFilesTest, NpyHoldsUtf32OfOneWidth) {
  EXPECT_EQ(Read("x.npy", Npy(1, "'<U2'", false, "(2,)",
                              "\xE9\0\0\0\0\0\0\0\0\0\0\0b\0\0\0"s)),
            R"(string ["\u00e9", "\u0000b"])");
  EXPECT_EQ(Read("x.npy", Npy(1, "'>U1'", true, "(2, 2)",
                              "\0\0\0a\0\0\0b\0\0\0c\0\0\0d"s)),
            R"(string [["a", "c"], ["b", "d"]])");
  EXPECT_THAT(Read("x.npy", Npy(1, "'<U1'", false, "()", "\0\xD8\0\0"s)),
              HasSubstr("lone surrogate"));
  EXPECT_THAT(Read("x.npy", Npy(1, "'|S1'", false, "()", "a")),
              HasSubstr("bytes of no known encoding"));
  EXPECT_THAT(
      Written(Format::kNpy, client::MakeString("a\0"s)).status().message(),
      HasSubstr("would drop the NUL"));
}

TEST(StringFilesTest, NumbersAndStringsAreNotConverted) {
  EXPECT_THAT(
      Read("x.npy", Npy(1, "'|u1'", false, "()", "1"), {.dtype = kString}),
      HasSubstr("does not convert"));
  EXPECT_THAT(Read("x.bin", "abc", {.dtype = kString}),
              HasSubstr("cannot hold strings"));
}

TEST(StringFilesTest, ParquetColumnsOfTextAreStrings) {
  const std::string file =
      ParquetFile({{"a", "string", {R"("x")", "null", R"("z")"}},
                   {"b", "dictionary", {R"("p")", R"("q")", R"("p")"}}});
  EXPECT_EQ(Read("x", file), R"(string [["x", "p"], ["", "q"], ["z", "p"]])");
  EXPECT_EQ(Read("x", file, {.columns = {"b"}}), R"(string ["p", "q", "p"])");
}

TEST(StringDisplayTest, ColumnsAreAlignedByDisplayWidth) {
  EXPECT_EQ(Table({{"茶碗", "|"}, {"e\u0301", "|"}, {"😀\n", "|"}}),
            "茶碗  |\ne\u0301     |\n😀\\n  |\n");
  EXPECT_EQ(Abbreviate("茶碗茶碗", 6), "茶...");
  EXPECT_EQ(Abbreviate("茶碗茶", 6), "茶碗茶");
}

TEST(StringDisplayTest, StringsAreQuotedAndHarmless) {
  EXPECT_EQ(DisplayValues(client::MakeTensor(std::vector{"é\"\\", "\x1B[2J\n"}),
                          false),
            R"(["é\"\\", "\x1b[2J\n"])");
}

}  // namespace
}  // namespace tensord::cli
