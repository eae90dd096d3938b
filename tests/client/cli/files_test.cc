#include <cmath>
#include <random>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/reader.h"
#include "client/cli/files/writer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/cli/parquet_file.h"
#include "tests/client/cli/sample_files.h"
#include "tests/client/cli/scratch_folder.h"

namespace tensord::cli {
namespace {

using std::string_literals::operator""s;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Csv(std::string_view contents, const ReadOptions& options = {}) {
  return Read("x.CSV", contents, options);
}

TEST(CsvTest, EverySpellingGivesTheSameTensor) {
  for (const std::string& contents :
       {"1.5,-2\n3000,4\n"s,
        "1.5,-2\r\n3000,4"s,
        "1.5,-2\r3000,4\r"s,
        "1.5,-2\r\r\n3000,4\r\r\n"s,
        "1.5;-2\n3000;4\n"s,
        "1.5\t-2\n3000\t4\n"s,
        "1.5|-2\n3000|4\n"s,
        "  1.5    -2\n3000 \t 4 \n"s,
        "1,5;-2\n3000;4\n"s,
        "1,5\t-2\n3 000\t4\n"s,
        "1,5 -2\n3000 4\n"s,
        "1,5;-2\n3.000;4\n"s,
        "1.5,-2\n\"3,000\",4\n"s,
        "\"1,5\",\"-2\"\n\"3000\",\"4\"\n"s,
        "1.5;\u22122\n3'000;4\n"s,
        "1,5;-2\n3\u202F000,0;4\u00A0\n"s,
        " 1.5 , -2\t\n +3e3 , \"4\" \n"s,
        "15D-1,-2.\n.3E+4,04\n"s,
        "1.5,-2,\n3000,4,\n"s,
        "\n1.5,-2\n3000,4\n\n,\n \n\"\",\"\"\n"s,
        "a,b\n\n1.5,-2\n3000,4\n"s,
        "1.5, -2\n\"3,000\", \"4\"\n"s,
        "2019-01,2019-02\n1.5,-2\n3000,4\n"s,
        "Title\n1.5,-2\n3000,4\n"s,
        "Title,\n,\n1.5,-2\n3000,4\n"s,
        "# a,\"b\n1.5,-2\n\"3000\",4\n"s,
        "\uFEFF1.5,-2\n3000,4\n"s,
        "\xFF\xFE" + Utf16("1.5\t-2\r\n3000\t4\r\n", false),
        "\xFE\xFF" + Utf16("1.5,-2\n3000,4", true),
        "\xFF\xFE\0\0"s + Utf16(Utf16("1.5,-2\n3000,4", false), false),
        "a,b\n1.5,-2\n3000,4\n"s,
        "\"a,\n\"\"x\"\"\",b\n1.5,-2\n3000,4\n"s,
        "Report for 2024\n\nExported,2025\na,b\nkg,m\n1.5,-2\n3000,4\n"s,
        "Title,,\n,,\na,b,\n1.5,-2,\n3000,4,\n"s,
        "# 1,2\n#3,4\n1.5,-2\n# note\n3000,4\n"s,
        "sep=;\n1.5;-2\n3000;4\n"s,
        ",a,b\n0,1.5,-2\n1,3000,4\n"s,
        ",0,1\n0,1.5,-2\n1,3000,4\n"s,
        "\"\",a,b\nx,1.5,-2\ny,3000,4\n"s,
        "Gr\xF6\xDF"
        "e,b\n1.5,-2\n3000,4\n"s}) {
    EXPECT_EQ(Csv(contents), "f64 [[1.5, -2.0], [3000.0, 4.0]]") << contents;
  }
}

TEST(CsvTest, LongRowsMixPlainAndDressedCells) {
  EXPECT_EQ(
      Csv("1,123456789012,,\"3\", 4,5\u00A0,6,7,8,9\n"),
      R"(f64 [[1.0, 123456789012.0, "NaN", 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]])");
}

TEST(CsvTest, AColumnOfGroupedNumbersIsNotTakenForTwo) {
  for (const char* contents : {"1.234,56\n12.345,50\n", "1,234.56\n12,345.50\n",
                               "1 234,56\n12 345,50\n999,99\n"}) {
    EXPECT_THAT(Csv(contents), HasSubstr("may be one number or several"));
  }
  EXPECT_EQ(Csv("1.234,56\n12.345,50\n", {.csv = {.decimal = ','}}),
            "f64 [1234.56, 12345.5]");
  EXPECT_EQ(Csv("a,b\n1.234,56\n"), "f64 [[1.234, 56.0]]");
  EXPECT_EQ(Csv("0.125,1\n0.375,0\n"), "f64 [[0.125, 1.0], [0.375, 0.0]]");
}

TEST(CsvTest, PlaceholdersBelowTheHeaderAreNotHeadings) {
  EXPECT_THAT(Csv("a,b\n?,?\n?,?\n1,2\n"), HasSubstr("line 2, column 1"));
  EXPECT_THAT(Csv("v\nn.a.\nmissing\n2\n"), HasSubstr("line 2, column 1"));
}

TEST(CsvTest, SpacesInsideANumberDoNotSplitIt) {
  EXPECT_EQ(Csv("amount\n1 234.50\n"), "f64 [1234.5]");
  EXPECT_EQ(Csv("amount\n1 234\n12 345\n"), "i64 [1234, 12345]");
  EXPECT_EQ(Csv("56\n1 234\n1 234 567\n"), "i64 [56, 1234, 1234567]");
  EXPECT_EQ(Csv("100 200\n300 400\n"), "i64 [[100, 200], [300, 400]]");
  EXPECT_EQ(Csv("x y\n1 2.5\n3 456\n"), "f64 [[1.0, 2.5], [3.0, 456.0]]");
  for (const char* contents : {"1 234.50\n", "net amount\n1 234.50\n"}) {
    EXPECT_THAT(Csv(contents), AllOf(HasSubstr("--delimiter=space"),
                                     HasSubstr("--delimiter=none")));
    EXPECT_EQ(Csv(contents, {.csv = {.delimiter = kNoDelimiter}}),
              "f64 [1234.5]");
    EXPECT_EQ(Csv(contents, {.csv = {.delimiter = kSpaces}}),
              "f64 [[1.0, 234.5]]");
  }
}

TEST(CsvTest, AFirstRowThatMayBeLabelsNeedsAFlag) {
  struct Case {
    std::string_view contents;
    std::vector<std::string> columns;
    std::string_view first_row, rest;
  };
  const Case cases[] = {
      {"country,2019,2020\nAruba,1.5,1.6\n",
       {"1:3"},
       "[2019.0, 2020.0]",
       "[1.5, 1.6]"},
      {"country,2019,2020\nAruba,15,16\n", {"1:3"}, "[2019, 2020]", "[15, 16]"},
      {"country,2019\nAruba,1.5\n", {"1"}, "2019.0", "1.5"},
      {"2019,2020\n1.5,2\n", {}, "[2019.0, 2020.0]", "[1.5, 2.0]"},
      {"400,410\n1.5,2.5\n", {}, "[400.0, 410.0]", "[1.5, 2.5]"},
      {"0,1\n7,2.5\n", {}, "[0.0, 1.0]", "[7.0, 2.5]"},
      {"# Title\n,10,20\nx,1,2\n", {"1:"}, "[10, 20]", "[1, 2]"},
      {"Title\n2019;2020\n1;2\n", {}, "[2019, 2020]", "[1, 2]"},
      {"0\n2.5\n", {}, "0.0", "2.5"},
      {"id,0,1\na,5,7\n", {"1:"}, "[0, 1]", "[5, 7]"},
      {"id,3\n7,4\n", {"1"}, "3", "4"},
      {"x,1,high\ny,2,3\n", {"1"}, "1", "2"}};
  for (const auto& [contents, columns, first_row, rest] : cases) {
    EXPECT_THAT(Csv(contents, {.columns = columns}),
                HasSubstr("--no_header or --header"));
    EXPECT_EQ(
        Csv(contents, {.columns = columns, .csv = {.header = true}}).substr(4),
        absl::StrCat("[", rest, "]"));
    EXPECT_EQ(
        Csv(contents, {.columns = columns, .csv = {.header = false}}).substr(4),
        absl::StrCat("[", first_row, ", ", rest, "]"));
  }
}

TEST(CsvTest, NumbersAreAHeaderWhereNothingElseFits) {
  EXPECT_EQ(Csv("id,0,1\n7,0.5,1.5\n"), "f64 [[7.0, 0.5, 1.5]]");
  EXPECT_EQ(Csv("id,0,1\n7,5,6\n", {.columns = {"1:3"}}), "i64 [[5, 6]]");
  EXPECT_EQ(Csv("country,2019,2020\nAruba,1.5,1.6\n", {.columns = {"2020"}}),
            "f64 [1.6]");
  EXPECT_EQ(Csv(",10,20\nx,1,2\n"), "i64 [[1, 2]]");
  EXPECT_EQ(Csv("0,1,2\n3,4,5\n"), "i64 [[0, 1, 2], [3, 4, 5]]");
  EXPECT_EQ(Csv("2.25\n4.5\n"), "f64 [2.25, 4.5]");
  EXPECT_EQ(Csv("2019,7\n2020,8.5\n"), "f64 [[2019.0, 7.0], [2020.0, 8.5]]");
}

TEST(CsvTest, NoRowOfDataIsTakenForAHeaderOrAComment) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"tag,n\n#python,20\nrust,5\n", "i64 [20, 5]"},
      {"# Tags\ntag,n\nrust,20\n# of tags,5\n", "i64 [20, 5]"},
      {"tag,n\n%,20\n//,5\n", "i64 [20, 5]"},
      {"# Tags\n#python,20\nrust,5\n", "i64 [20, 5]"},
      {"#python,20\n#rust,5\n", "i64 [20, 5]"},
      {"#c,\nrust,3\n", R"(f64 ["NaN", 3.0])"},
      {"x,NA\ny,3\n", R"(f64 ["NaN", 3.0])"},
      {"x,\ny,null\nz,3\n", R"(f64 ["NaN", "NaN", 3.0])"},
      {"\"x,20\n\"y,5\n", "i64 [20, 5]"},
      {"\"x,\ny\",20\n5\" nail,5\n", "i64 [20, 5]"},
      {"x,?\ny,3\n", "error: line 1, column 2: '?' is not a number"},
      {"x,5%\ny,3\n", "error: line 1, column 2: '5%' is not a number"},
      {"tag,n\nx,none yet\ny,3\n", "error: line 2, column 2"},
      {"tag,n\n#python\ny,3\n", "error: line 2, column 2: this row has 1 cell"},
      {"#3,4\n5,6\n",
       "error: line 1, column 1: this line may be data or a comment"}};
  for (const auto& [contents, result] : cases) {
    EXPECT_THAT(Csv(contents, {.columns = {"1"}}), testing::StartsWith(result))
        << contents;
  }
  EXPECT_EQ(Csv("#3,4\n5,6\n", {.columns = {"1"}, .csv = {.header = false}}),
            "i64 [4, 6]");
  EXPECT_THAT(Csv("# x,y\n5,6\n7,8\n", {.csv = {.header = true}}),
              HasSubstr("--skip=1 or by leaving out --header"));
  EXPECT_EQ(Csv("1 2\n3 4\n# the end\n"), "i64 [[1, 2], [3, 4]]");
  EXPECT_THAT(Csv("1,2\n#3,4\n5,6\n"),
              AllOf(HasSubstr("line 2,"), HasSubstr("--skip_comments")));
  EXPECT_EQ(Csv("1,2\n#3,4\n5,6\n", {.csv = {.skip_comments = true}}),
            "i64 [[1, 2], [5, 6]]");
}

TEST(CsvTest, AnEmptyRowAmongTheDataNeedsAFlag) {
  const std::string_view cases[][3] = {
      {"1,2\n\n3,4\n\n", R"(f64 [[1.0, 2.0], ["NaN", "NaN"], [3.0, 4.0]])",
       "i64 [[1, 2], [3, 4]]"},
      {"a,b\n,\n3,4\n", R"(f64 [["NaN", "NaN"], [3.0, 4.0]])", "i64 [[3, 4]]"},
      {"1\n \n3\n\n", R"(f64 [1.0, "NaN", 3.0])", "i64 [1, 3]"},
      {"v\n\n3\n", R"(f64 ["NaN", 3.0])", "i64 [3]"}};
  for (const auto& [contents, kept, skipped] : cases) {
    EXPECT_THAT(Csv(contents),
                AllOf(HasSubstr("line 2,"), HasSubstr("--keep_empty_rows"),
                      HasSubstr("--skip_empty_rows")));
    EXPECT_EQ(Csv(contents, {.csv = {.keep_empty_rows = true}}), kept);
    EXPECT_EQ(Csv(contents, {.csv = {.keep_empty_rows = false}}), skipped);
  }
  EXPECT_EQ(Csv("1,2\n,\n\n", {.csv = {.keep_empty_rows = true}}),
            R"(f64 [[1.0, 2.0], ["NaN", "NaN"]])");
}

// Plain lines are skimmed, and padded ones are checked cell by cell.
TEST(CsvTest, SkimmingALongFileChangesNothing) {
  for (const std::string usual : {"12,345,6\n", "-1,2,3\r\n", "0.5,-2e3,7\n"}) {
    std::string plain, padded;
    for (int i = 0; i < 300; ++i) {
      plain += usual;
      padded += " " + usual;
    }
    for (const char* odd : {"",
                            "\n",
                            "# note\n",
                            "1,,3\n",
                            ",2,3\n",
                            "1,2,\n",
                            "1,2\n",
                            "1,2\n3,4,5,6\n",
                            "1,2,3\r4,5,6\n",
                            "1,2.5,3\n",
                            "1,1e400,3\n",
                            "1,-2,3\n",
                            "1,+2,3\n",
                            "1,2-,3\n",
                            "1,-,3\n",
                            "1,1.2.3,3\n",
                            "1,e,3\n",
                            "1,nan,3\n",
                            "1,\"2\",3\n",
                            "1,9007199254740993,3\n",
                            "1,18446744073709551615,3\n"}) {
      // Up to any advice on flags.
      const auto read = [&](const std::string& rows) {
        const std::string result = Csv(absl::StrCat(rows, odd, rows));
        return result.substr(0, result.find(';'));
      };
      EXPECT_TRUE(read(plain) == read(padded))
          << usual << odd << read(plain).substr(0, 200);
    }
  }
}

TEST(CsvTest, RowsKeepTheirNumbersFromBlockToBlock) {
  std::string contents = "a,b\n";
  std::vector<double> expected;
  for (int i = 0; i < 200'000; ++i) {
    const bool empty = i % 7'001 == 5;
    absl::StrAppend(&contents, empty ? "" : absl::StrCat("0,", i), "\n");
    expected.push_back(empty ? NAN : i);
  }
  const auto tensor = Load(
      "x.csv", contents, {.columns = {"b"}, .csv = {.keep_empty_rows = true}});
  ABSL_ASSERT_OK(tensor);
  EXPECT_TRUE(tensor->data() == client::BytesOf(expected));
}

TEST(CsvTest, DtypeAndShapeFollowTheCells) {
  EXPECT_EQ(Csv("Title\n\"\"\nv\n1\n"), "i64 [1]");
  EXPECT_EQ(Csv("1,2,3"), "i64 [[1, 2, 3]]");
  EXPECT_EQ(Csv("n\n9007199254740993\n-1\n"), "i64 [9007199254740993, -1]");
  EXPECT_EQ(Csv("18446744073709551615\n"), "u64 [18446744073709551615]");
  EXPECT_EQ(Csv("TRUE,false\n"), "bool [[true, false]]");
  EXPECT_EQ(Csv("True,2\n"), "i64 [[1, 2]]");
  EXPECT_EQ(Csv("(1+2j),3\n"), R"(c128 [["1.0+2.0j", "3.0+0.0j"]])");
  EXPECT_EQ(Csv("1.234,2.500\n"), "f64 [[1.234, 2.5]]");
  EXPECT_EQ(Csv("#N/A,na,NaN\n-INF,,1\n"),
            R"(f64 [["NaN", "NaN", "NaN"], ["-Infinity", "NaN", 1.0]])");
  EXPECT_EQ(Csv("1,\n2,3\n"), R"(f64 [[1.0, "NaN"], [2.0, 3.0]])");
  EXPECT_EQ(Csv("1\n\"\"\n"), R"(f64 [1.0, "NaN"])");
}

TEST(CsvTest, FaultsAndDoubtsNameTheirPlace) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"1,2\n3\n", "line 2, column 2: this row has 1 cell, but line 1 has 2"},
      {"1,2\n3,4,5\n", "line 2, column 3: this row has 3 cells"},
      {"1,2,3,\n4,5,\n", "line 2, column 3: this row has 2 cells"},
      {"a,b\n1,5,2,5\n",
       "line 2, column 3: this row has 4 cells, but line 1 has 2"},
      {"1,2\n3,x\n", "line 2, column 2: 'x' is not a number"},
      {"x,2\n3,4\n", "--header skips a header"},
      {"1,x\n3,4\n", "line 1, column 2: 'x' is not a number"},
      {"a,b\n1,2\ntotal,3\n", "line 3, column 1: 'total'"},
      {"v\nabout 1.5\n2\n", "line 2, column 1: 'about 1.5'"},
      {"v\n１．５\n2\n", "line 2, column 1"},
      {"a,b\nunknown,\n1,2\n", "line 2, column 1: 'unknown'"},
      {"5%\n6\n", "line 1, column 1: '5%'"},
      {"#DIV/0!,1\n2,3\n", "line 1, column 1"},
      {"1,2\n\"3,4\n", "line 2, column 1"},
      {"1,234;5\n",
       "'1,234' is 1234 with --decimal=. and 1.234 with --decimal=,"},
      {"1.234;5\n", "--decimal"},
      {"1,5;2\n2.5;3\n",
       "line 2, column 1: '2.5' has another decimal mark than '1,5' in line 1"},
      {"price\n1,5\n2,25\n", "--decimal=,"},
      {"1,05\n2,25\n", "--delimiter=,"},
      {"9007199254740993,0.5\n", "does not fit f64 exactly"},
      {"-1,18446744073709551615\n", "'-1' does not fit u64"},
      {"1,2\n3,4\xA0\n", "line 2, column 2: '4\\xa0' is not UTF-8"},
      {std::string_view("1\0\n\0", 4), "need a byte-order mark"},
      {"\xFF\xFE"
       "1",
       "says UTF-16LE, but the text ends in the middle"},
      {"\xFF\xFE\x01\xDC", "says UTF-16LE, but the text is damaged"},
      {"1e999\n", "does not fit f64"},
      {"a,b\n", "no numbers"},
      {"", "no numbers"}};
  for (const auto& [contents, error] : cases)
    EXPECT_THAT(Csv(contents), HasSubstr(error)) << contents;
}

TEST(CsvTest, FlagsSettleDoubts) {
  EXPECT_EQ(Csv("1,234;5\n", {.csv = {.decimal = ','}}), "f64 [[1.234, 5.0]]");
  EXPECT_EQ(Csv("1,234;5\n", {.csv = {.decimal = '.'}}), "i64 [[1234, 5]]");
  EXPECT_EQ(Csv("price\n1,5\n2\n", {.csv = {.decimal = ','}}),
            "f64 [1.5, 2.0]");
  EXPECT_EQ(Csv("1,05\n", {.csv = {.delimiter = ','}}), "i64 [[1, 5]]");
  EXPECT_EQ(Csv("id,2019\n3,4\n", {.csv = {.header = true}}), "i64 [[3, 4]]");
  EXPECT_EQ(Csv("7\n1,2\n", {.csv = {.skip_lines = 1}}), "i64 [[1, 2]]");
  constexpr std::string_view kSummed = "Day,N\nMon,2\nTotal,2\n\n";
  EXPECT_THAT(
      Csv(kSummed, {.columns = {"n"}}),
      AllOf(HasSubstr("line 3,"), HasSubstr("--skip_last=0 or --skip_last=1")));
  EXPECT_EQ(Csv(kSummed, {.columns = {"n"}, .csv = {.skip_last_lines = 0}}),
            "i64 [2, 2]");
  EXPECT_EQ(Csv(kSummed, {.columns = {"n"}, .csv = {.skip_last_lines = 1}}),
            "i64 [2]");
  EXPECT_EQ(Csv("1,2,3,4\n", {.shape = {{-1, 2}}}), "i64 [[1, 2], [3, 4]]");
  EXPECT_THAT(Csv("1,2,3\n", {.shape = {{-1, 2}}}),
              HasSubstr("does not fit --shape=-1,2"));
}

TEST(CsvTest, ColumnsAreChosenByNameOrPosition) {
  constexpr std::string_view kTable = "name,open,close\nx y,1,2\nz,3,4\n";
  EXPECT_EQ(Csv(kTable, {.columns = {"close", "1"}}), "i64 [[2, 1], [4, 3]]");
  EXPECT_EQ(Csv(kTable, {.columns = {"1:"}}), "i64 [[1, 2], [3, 4]]");
  EXPECT_EQ(Csv(kTable, {.columns = {"-1"}}), "i64 [2, 4]");
  EXPECT_EQ(Csv("id,n,note\na,1,\nb,NA,\n", {.columns = {"n"}}),
            R"(f64 [1.0, "NaN"])");
  EXPECT_EQ(Csv("# as of,2024\nid,2019\na,1\n",
                {.columns = {"1"}, .csv = {.header = true}}),
            "i64 [1]");
  EXPECT_EQ(Csv("id,n\na,\nb,2\n", {.columns = {"n"}}), R"(f64 ["NaN", 2.0])");
  EXPECT_THAT(Csv(kTable, {.columns = {"clsoe"}}),
              HasSubstr("did you mean 'close'?"));
  EXPECT_THAT(Csv(kTable, {.columns = {"3"}}),
              HasSubstr("the columns are 0 to 2"));
}

TEST(CsvTest, ValuesMustFitTheChosenDtype) {
  EXPECT_EQ(Csv("3.0,1e2,-128\n", {.dtype = v1::DTYPE_I8}),
            "i8 [[3, 100, -128]]");
  EXPECT_EQ(Csv("9007199254740993.0\n", {.dtype = v1::DTYPE_I64}),
            "i64 [9007199254740993]");
  EXPECT_EQ(Csv("0.1,65519\n", {.dtype = v1::DTYPE_F16}),
            "f16 [[0.1, 65500.0]]");
  const std::pair<std::string_view, v1::Dtype> misfits[] = {
      {"256", v1::DTYPE_U8},
      {"-1", v1::DTYPE_U64},
      {"1.5", v1::DTYPE_I32},
      {"nan", v1::DTYPE_I32},
      {"2", v1::DTYPE_BOOL},
      {"1e39", v1::DTYPE_F32},
      {"65520", v1::DTYPE_F16},
      {"1j", v1::DTYPE_F64},
      {"1.0000000000000000001", v1::DTYPE_I64}};
  for (const auto& [cell, dtype] : misfits) {
    EXPECT_THAT(
        Csv(cell, {.dtype = dtype}),
        HasSubstr(absl::StrCat("line 1, column 1: '", cell, "' does not fit")));
  }
}

TEST(CsvTest, SaysWhatItSkippedAndAssumed) {
  std::vector<std::string> notes;
  Csv("Title\n;a;b\n0;1,5;\n1;2;3\n\n",
      {.note = [&](std::string_view note) { notes.emplace_back(note); }});
  EXPECT_THAT(notes,
              ElementsAre("skipped 1 line above the header",
                          HasSubstr("header in line 2"), HasSubstr("index"),
                          "skipped 1 empty or comment line",
                          "read ',' as the decimal mark",
                          "read 1 missing value as NaN"));
}

TEST(JsonTest, ReadsNestedLists) {
  EXPECT_EQ(Read("x.json", "\uFEFF [[1, 2],\r\n [3, 9007199254740993]] "),
            "i64 [[1, 2], [3, 9007199254740993]]");
  EXPECT_EQ(Read("x", R"([null, NaN, "-Infinity", 1e2])"),
            R"(f64 ["NaN", "NaN", "-Infinity", 100.0])");
  EXPECT_EQ(Read("x.json", "true"), "bool true");
  EXPECT_EQ(Read("x.json", "[[], []]"), "f64 [[], []]");
}

TEST(JsonTest, RefusesWhatIsNoTensor) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"[[1, 2],\n [3]]", "line 2, item [1]: this list has 1 item"},
      {"[1, [2]]", "expected a number"},
      {"[[1], 2]", "expected a list"},
      {"[[[1]], []]", "has 0 items"},
      {"[[], [[1]]]", "expected a number"},
      {"[1 2]", "expected ']'"},
      {"[1,]", "unexpected ']'"},
      {"[1", "unexpected end"},
      {"[1][2]", "expected end"},
      {"[1e999]", "item [0]: number overflow"},
      {R"([1, "a"])", "'a' is not a number"},
      {R"({"a": 1})", "object"},
      {std::string(100'000, '['), "at most 32 axes"}};
  for (const auto& [contents, error] : cases)
    EXPECT_THAT(Read("x.json", contents), HasSubstr(error));
}

TEST(NpyTest, ReadsEveryVersionOrderAndRank) {
  for (const char version : {1, 2, 3}) {
    EXPECT_EQ(Read("x.npy", Npy(version, "'<i2'", false, "(2,)", "\1\0\0\1"s)),
              "i16 [1, 256]");
  }
  EXPECT_EQ(Read("x.npy", Npy(1, "'>i2'", false, "(2,)", "\1\0\0\1"s)),
            "i16 [256, 1]");
  EXPECT_EQ(
      Read("x.npy", Npy(1, "'>c8'", false, "()", "\x3F\x80\0\0\x40\0\0\0"s)),
      R"(c64 "1.0+2.0j")");
  EXPECT_EQ(Read("x.npy", Npy(1, "'|u1'", true, "(2, 1, 3)", "\1\2\3\4\5\6")),
            "u8 [[[1, 3, 5]], [[2, 4, 6]]]");
  EXPECT_EQ(Read("x.npy", Npy(1, "'<f4'", true, "(2, 0)", "")), "f32 [[], []]");
  EXPECT_EQ(Read("x.npy", Npy(1, "'|i1'", false, "(1,)", "\xFF"),
                 {.dtype = v1::DTYPE_F32}),
            "f32 [-1.0]");
}

TEST(NpyTest, RefusesOtherArraysByName) {
  EXPECT_THAT(Read("x.npy", Npy(1, "'|O'", false, "(1,)", "x")),
              HasSubstr("object array"));
  EXPECT_THAT(Read("x.npy", Npy(1, "[('a', '<i4')]", false, "(1,)", "1234")),
              HasSubstr("structured array"));
  EXPECT_THAT(Read("x.npy", Npy(1, "'<f16'", false, "()", "")),
              HasSubstr("no dtype for NumPy's '<f16'"));
  EXPECT_THAT(Read("x.npy", Npy(1, "'|u1'", false, "(1,)", "12")),
              HasSubstr("more than one array"));
  EXPECT_THAT(Read("x.npy", Npy(1, "'|u1'", false, "(-1,)", "")),
              HasSubstr("negative"));
  EXPECT_THAT(Read("x.npy", Npy(1, "'|i1'", false, "()", "\xFF"),
                   {.dtype = v1::DTYPE_U8}),
              HasSubstr("'-1' does not fit u8"));
}

TEST(NpyTest, RefusesAFileCutAnywhere) {
  const std::string whole = Npy(2, "'<i2'", false, "(2,)", "1234");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(Read("x.npy", whole.substr(0, size)), HasSubstr("error: "))
        << size;
  }
}

TEST(NpyTest, HeaderIsWhatNumPyWrites) {
  EXPECT_EQ(
      NpyHeader(v1::DTYPE_F32, {3}),
      "\x93NUMPY\1\0v\0{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }"s +
          std::string(60, ' ') + "\n");
}

TEST(RawTest, NeedsADtypeAndIsNeverConfusedWithText) {
  EXPECT_EQ(
      Read("x.dat", "\1\0\2\0"s, {.dtype = v1::DTYPE_U16, .shape = {{2, 1}}}),
      "u16 [[1], [2]]");
  EXPECT_THAT(Read("x.bin", "\1\0"s), HasSubstr("--dtype"));
  EXPECT_THAT(Read("x.bin", "\1", {.dtype = v1::DTYPE_U16}),
              HasSubstr("whole number"));
  EXPECT_THAT(Read("x", "1,2\n", {.dtype = v1::DTYPE_U16, .shape = {{2}}}),
              HasSubstr("--format"));
}

TEST(SafetensorsTest, Fp8IsWidenedToF16) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"F8_E4M3", R"(f16 [0.001953, 1.0, 384.0, "NaN", -0.0, -448.0])"},
      {"F8_E5M2", R"(f16 [1.526e-05, 0.5, "Infinity", "NaN", -0.0, "NaN"])"},
      {"F8_E4M3FNUZ", R"(f16 [0.000977, 0.5, 192.0, 240.0, "NaN", -224.0])"},
      {"F8_E5M2FNUZ",
       R"(f16 [7.6e-06, 0.25, 32770.0, 57340.0, "NaN", -49150.0])"},
      {"F6_E2M3", "error: tensord has no dtype for 'F6_E2M3'"}};
  for (const auto& [code, result] : cases) {
    std::string header =
        absl::StrCat(R"({"a": {"dtype": ")", code,
                     R"(", "shape": [6], "data_offsets": [0, 6]}})");
    header.resize(100, ' ');
    EXPECT_EQ(
        Read("x", "\x64\0\0\0\0\0\0\0"s + header + "\x01\x38\x7C\x7F\x80\xFE"),
        result);
  }
}

TEST(ParquetTest, ColumnsArePromotedAsInNumPy) {
  const std::string file = ParquetFile(
      {{"flag", "bool", {"true", "false", "true"}},
       {"small", "uint8", {"1", "2", "255"}},
       {"signed", "int8", {"-1", "0", "1"}},
       {"single", "float", {"0.5", "1.5", "2.5"}},
       {"big", "int64", {"1", "2", "9007199254740993"}},
       {"price", "decimal", {R"("0.10")", R"("-2.25")", R"("3.00")"}},
       {"holes", "int8", {"1", "2", "null"}},
       {"name", "string", {R"("a")", R"("b")", R"("c")"}}});
  const std::pair<std::vector<std::string>, std::string_view> cases[] = {
      {{"flag"}, "bool [true, false, true]"},
      {{"signed", "small"}, "i16 [[-1, 1], [0, 2], [1, 255]]"},
      {{"0", "single"}, "f32 [[1.0, 0.5], [0.0, 1.5], [1.0, 2.5]]"},
      {{"big", "flag"}, "i64 [[1, 1], [2, 0], [9007199254740993, 1]]"},
      {{"price"}, "f64 [0.1, -2.25, 3.0]"},
      {{"holes"}, R"(f64 [1.0, 2.0, "NaN"])"},
      {{"big", "single"},
       "error: row 2 of column 'big': '9007199254740993' does not fit f64"},
      {{}, "error: column 'name' holds 'string', not numbers; --columns"},
      {{"smal"}, "error: no column is named 'smal'; did you mean 'small'?"}};
  for (const auto& [columns, result] : cases)
    EXPECT_THAT(Read("x", file, {.columns = columns}),
                testing::StartsWith(result));
  EXPECT_EQ(Read("x", file, {.dtype = v1::DTYPE_F16, .columns = {"small"}}),
            "f16 [1.0, 2.0, 255.0]");
  EXPECT_THAT(Read("x", file, {.dtype = v1::DTYPE_I8, .columns = {"holes"}}),
              HasSubstr("row 2 of column 'holes': it is null"));
}

TEST(ParquetTest, ListsOfOneLengthAreRowsOfAMatrix) {
  const std::string file =
      ParquetFile({{"id", "int8", {"1", "2", "3"}},
                   {"vec", "list", {"null", "[1, 2]", "[3, null]"}},
                   {"pair", "pair", {"[1, 2]", "[3, 4]", "[5, 6]"}},
                   {"ragged", "list", {"[1]", "[2]", "[]"}}});
  EXPECT_EQ(Read("x", file, {.columns = {"vec"}}),
            R"(f32 [["NaN", "NaN"], [1.0, 2.0], [3.0, "NaN"]])");
  EXPECT_EQ(Read("x", file, {.columns = {"pair", "id"}}),
            "f32 [[1.0, 2.0, 1.0], [3.0, 4.0, 2.0], [5.0, 6.0, 3.0]]");
  EXPECT_THAT(Read("x", file),
              HasSubstr("row 2 of column 'ragged': this list has 0 items"));
}

TEST(ParquetTest, TheIndexOfPandasIsLeftOut) {
  const std::string file =
      ParquetFile({{"a", "int8", {"5"}}, {"__index_level_0__", "int64", {"9"}}},
                  R"({"index_columns": ["__index_level_0__"]})");
  EXPECT_EQ(Read("x.parquet", file), "i8 [5]");
  EXPECT_EQ(Read("x.parquet", file, {.columns = {":"}}), "i64 [[5, 9]]");
}

TEST(ParquetTest, RefusesAFileCutAnywhere) {
  const std::string whole = ParquetFile({{"a", "int8", {"5", "6", "7"}}});
  for (size_t size = 0; size < whole.size(); size += 7) {
    EXPECT_THAT(Read("x.parquet", whole.substr(0, size)),
                HasSubstr("is damaged"))
        << size;
  }
}

// Random bytes in which every element is valid and no float is NaN.
std::string RandomElements(v1::Dtype dtype, int count, std::mt19937& random) {
  std::string all, element(client::ElementSize(dtype), '\0');
  while (all.size() < count * element.size()) {
    for (char& byte : element)
      byte = static_cast<char>(random() % (dtype == v1::DTYPE_BOOL ? 2 : 256));
    const Number number = LoadElement(dtype, element.data());
    if (!std::isnan(number.real) && !std::isnan(number.imag)) all += element;
  }
  return all;
}

TEST(WriterTest, EveryDtypeReadsBackToTheSameBits) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int number = v1::DTYPE_BOOL; number <= v1::DTYPE_C128; ++number) {
    const auto dtype = static_cast<v1::Dtype>(number);
    const std::string bytes = RandomElements(dtype, 6000, random);
    for (const std::string name : {"x.npy", "x.csv", "x.tsv", "x.json"}) {
      TensorEncoder encoder(*FormatOfPath(name), dtype, {2000, 3});
      std::string file = encoder.Begin();
      for (size_t at = 0; at < bytes.size(); at += 1001)
        file += encoder.Encode(bytes.substr(at, 1001));
      const auto back = Load(name, file + encoder.End(), {.dtype = dtype});
      ABSL_ASSERT_OK(back) << name << " " << client::DtypeName(dtype);
      EXPECT_THAT(back->shape(), ElementsAre(2000, 3));
      EXPECT_TRUE(back->data() == bytes)
          << name << " " << client::DtypeName(dtype);
    }
  }
}

TEST(WriterTest, HalfFloatsHaveTheirStandardBits) {
  const auto bits = [](v1::Dtype dtype) {
    return Load("x.csv", "1,-2.5,6e-8,inf", {.dtype = dtype})->data();
  };
  EXPECT_EQ(bits(v1::DTYPE_F16), "\0\x3C\0\xC1\1\0\0\x7C"s);
  EXPECT_EQ(bits(v1::DTYPE_BF16), "\x80\x3F\x20\xC0\x81\x33\x80\x7F");
}

TEST(WriterTest, LargeTensorIsSummarisedOnRequest) {
  EXPECT_EQ(DisplayValues(client::MakeTensor(std::vector<int>(2000), {2, 1000}),
                          true),
            "[[0, 0, 0, ..., 0, 0, 0],\n [0, 0, 0, ..., 0, 0, 0]]");
}

TEST(OutputFileTest, ReplacesTheFileOnlyOnCommit) {
  const ScratchFolder folder;
  const std::string path = folder.Write("x", "old");
  ABSL_ASSERT_OK(OutputFile::Create(path).value()->Write("abandoned"));
  const auto file = OutputFile::Create(path).value();
  ABSL_ASSERT_OK(file->Write("new"));
  EXPECT_EQ(ReadFile(path), "old");
  ABSL_ASSERT_OK(file->Commit());
  EXPECT_EQ(ReadFile(path), "new");
  EXPECT_EQ(
      std::ranges::distance(std::filesystem::directory_iterator(folder.path())),
      1);
}

}  // namespace
}  // namespace tensord::cli
