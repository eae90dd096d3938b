#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files/table_reader.h"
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

// A line for each column, or only the error. The key is in the column "k".
std::vector<std::string> ReadColumns(std::string_view contents,
                                     TableOptions options) {
  const ScratchFolder folder;
  if (!options.key) options.key = "k";
  const auto source = OpenTableFile(folder.Write("x", contents), options);
  if (!source.ok()) return {std::string(source.status().message())};
  std::vector<v1::Tensor> tensors(source->columns.size());
  const absl::Status status = source->read([&](const RowBatch& batch) {
    for (size_t i = 0; i < tensors.size(); ++i)
      tensors[i].mutable_data()->append(batch.columns[i].bytes);
    return absl::OkStatus();
  });
  if (!status.ok()) return {std::string(status.message())};
  std::vector<std::string> lines;
  for (const FileColumn& column : source->columns) {
    v1::Tensor& tensor = tensors[lines.size()];
    tensor.set_dtype(*column.dtype);
    tensor.add_shape(source->rows);
    tensor.mutable_shape()->Add(column.shape->begin(), column.shape->end());
    lines.push_back(absl::StrCat(column.name, " ",
                                 client::DtypeName(*column.dtype), " ",
                                 JsonValues(tensor)));
  }
  return lines;
}

std::string Whole(std::string_view contents, const TableOptions& options = {}) {
  return absl::StrJoin(ReadColumns(contents, options), "; ");
}

// The column "a" of a file that has these cells in it.
std::string Cells(const std::vector<std::string_view>& cells,
                  const TableOptions& options = {}) {
  std::string contents = "k,a\n";
  for (const std::string_view cell : cells)
    absl::StrAppend(&contents, "x,", cell, "\n");
  return ReadColumns(contents, options).back();
}

std::string Values(std::string_view type,
                   const std::vector<std::string>& values,
                   const TableOptions& options = {}) {
  return ReadColumns(
             ParquetFile(
                 {{"k", "int8", std::vector<std::string>(values.size(), "1")},
                  {"a", std::string(type), values}}),
             options)
      .back();
}

// A table whose column "a" has this type.
TableOptions Existing(v1::Dtype dtype, const std::vector<int64_t>& shape = {0},
                      v1::Dtype keys = v1::DTYPE_STRING) {
  TableOptions options;
  options.existing["key"].set_dtype(keys);
  options.existing["key"].add_shape(0);
  options.existing["a"].set_dtype(dtype);
  options.existing["a"].mutable_shape()->Assign(shape.begin(), shape.end());
  return options;
}

TEST(CsvTableTest, EverySpellingGivesTheSameTable) {
  for (
      const std::string& contents :
      {"k,t,p\n007,\"a, \"\"b\"\"\",1.5\nx,c d,2\n"s,
       "k,t,p\r\n007,\"a, \"\"b\"\"\",1.5\r\nx,c d,2"s,
       "\uFEFFk,t,p\n007,\"a, \"\"b\"\"\",1.5\n\n,,\nx,c d,2\n\n \n"s,
       "k;t;p\n007;a, \"b\";1,5\nx;c d;2\n"s,
       "sep=|\nk|t|p\n007|a, \"b\"|1.5\nx|c d|2\n"s,
       "\xFF\xFE" +
           Utf16("k\tt\tp\r\n007\ta, \"b\"\t1.5\r\nx\tc d\t2\r\n", false),
       "k, t, p\n007, \"a, \"\"b\"\"\", 1.5\nx , c d , 2\n"s,
       "\"k\",\"t\",\"p\"\n\"007\",\"a, \"\"b\"\"\",\"1.5\"\n\"x\",\"c d\",\"2\"\n"s,
       "Prices,,\n# as of,May,1\n\nk,t,p\n007,\"a, \"\"b\"\"\",1.5\nx,c d,2\n"s,
       "k,t,p,\n007,\"a, \"\"b\"\"\",1.5,\nx,c d,2,\n"s,
       "t,k,p\n\"a, \"\"b\"\"\",007,1.5,\nc d,x,2,\n"s,
       ",k,t,p\n0,007,\"a, \"\"b\"\"\",1.5\n1,x,c d,2\n"s}) {
    EXPECT_EQ(
        Whole(contents),
        R"(k string ["007", "x"]; t string ["a, \"b\"", "c d"]; p f64 [1.5, 2.0])")
        << contents;
  }
}

TEST(CsvTableTest, TextIsKeptExactly) {
  EXPECT_EQ(Cells({"a\0b"s}), R"(a string ["a\u0000b"])");
  EXPECT_EQ(
      Cells({" a ", "\"b\r\n\nc\"", "NA", "", "5\" nail", "\" \"", "1984"}),
      R"(a string [" a ", "b\r\n\nc", "NA", "", "5\" nail", " ", "1984"])");
}

TEST(CsvTableTest, KeysAreIntegersOnlyIfAllArePlain) {
  EXPECT_EQ(Whole("k\n-1\n9007199254740993\n"), "k i64 [-1, 9007199254740993]");
  for (const std::string key :
       {"007", "1e5", "+1", "1.0", "-0", "NA", "9223372036854775808"})
    EXPECT_EQ(Whole("k\n7\n" + key), R"(k string ["7", ")" + key + "\"]");
  EXPECT_EQ(Whole("k\n7\n", Existing(v1::DTYPE_F32)), R"(k string ["7"])");
  TableOptions integers = Existing(v1::DTYPE_F32, {0}, v1::DTYPE_I64);
  EXPECT_THAT(
      Whole("k\n007\n", integers),
      HasSubstr("line 2, column 1 ('k'): the table's keys are integers"));
  integers.dtypes["k"] = v1::DTYPE_I64;
  EXPECT_EQ(Whole("k\n007\n", integers), "k i64 [7]");
}

TEST(CsvTableTest, ADtypeFollowsFromAllCells) {
  EXPECT_EQ(Cells({"TRUE", "false"}), "a bool [true, false]");
  EXPECT_EQ(Cells({"1", "-2"}), "a i64 [1, -2]");
  EXPECT_EQ(Cells({"1", "2e3"}), "a f64 [1.0, 2000.0]");
  EXPECT_EQ(Cells({"94110", "02134"}), R"(a string ["94110", "02134"])");
  EXPECT_EQ(Cells({"+4930123456"}), R"(a string ["+4930123456"])");
  EXPECT_EQ(Cells({"2024-01-02"}), R"(a string ["2024-01-02"])");
  EXPECT_EQ(Cells({"[]", "[]", "['new']"}),
            R"(a string ["[]", "[]", "['new']"])");
  EXPECT_EQ(Cells({"[1 2]"}), "a i64 [[1, 2]]");
  EXPECT_EQ(Cells({"\"[1, 2]\"", "\"[ 0.1  2.\n ]\"", "\"{3,4}\""}),
            "a f32 [[1.0, 2.0], [0.1, 2.0], [3.0, 4.0]]");
  EXPECT_EQ(Cells({"\"[[1], [2]]\""}), "a i64 [[[1], [2]]]");
  EXPECT_EQ(Cells({"[0.1 2]"}, {.dtypes = {{"a", v1::DTYPE_F16}}}),
            "a f16 [[0.1, 2.0]]");
}

TEST(CsvTableTest, OneColumnSettlesTheDecimalMarkOfAnother) {
  EXPECT_EQ(Whole("k;a;b\n1;1.200;0,5\n"),
            "k i64 [1]; a i64 [1200]; b f64 [0.5]");
  EXPECT_EQ(Whole("k;a;b\n1;1.200;0.5\n"),
            "k i64 [1]; a f64 [1.2]; b f64 [0.5]");
}

TEST(CsvTableTest, TheTablesTypesDecide) {
  EXPECT_EQ(Cells({"1.50"}, Existing(v1::DTYPE_STRING)),
            R"(a string ["1.50"])");
  EXPECT_EQ(Cells({"1", "0"}, Existing(v1::DTYPE_BOOL)),
            "a bool [true, false]");
  EXPECT_EQ(Cells({"[1 2]"}, Existing(v1::DTYPE_F32, {0, 2})),
            "a f32 [[1.0, 2.0]]");
  EXPECT_EQ(Cells({"300"}, Existing(v1::DTYPE_U8)),
            "line 2, column 2 ('a'): '300' does not fit u8, the column's dtype "
            "in the table");
  EXPECT_THAT(
      Cells({"[1 2]"}, Existing(v1::DTYPE_F32, {0, 3})),
      HasSubstr("a list of 2, but each row of the table has a list of 3"));
  EXPECT_THAT(Whole("k,b\nx,1\n", Existing(v1::DTYPE_F32)),
              HasSubstr("the table has no column 'b'; --skip_columns=b"));
}

TEST(CsvTableTest, AMissingValueIsToldOfOrRefused) {
  std::vector<std::string> notes;
  EXPECT_EQ(
      Cells(
          {"1", "", "NA"},
          {{.note = [&](std::string_view note) { notes.emplace_back(note); }}}),
      R"(a f64 [1.0, "NaN", "NaN"])");
  EXPECT_THAT(notes, ElementsAre("read 2 missing values in 'a' as NaN"));
  for (const auto& refused :
       {Cells({"true", ""}), Cells({"[0.5]", ""}), Cells({"[0.5]", "[null]"}),
        Cells({"1", ""}, Existing(v1::DTYPE_I64))})
    EXPECT_THAT(refused,
                AllOf(HasSubstr("line 3, column 2 ('a'): a value is missing"),
                      HasSubstr("--missing=a:0")));
  EXPECT_EQ(Cells({"1", ""}, {.missing = {{"a", "-1"}}}), "a i64 [1, -1]");
  EXPECT_EQ(Cells({"", "[0.5 1]"}, {.missing = {{"a", "0"}}}),
            "a f32 [[0.0, 0.0], [0.5, 1.0]]");
  EXPECT_EQ(Cells({"x", ""}, {.missing = {{"a", "none"}}}),
            R"(a string ["x", "none"])");
}

TEST(CsvTableTest, FaultsAndDoubtsNameTheirPlace) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"k,a\nx,\"1\n\"\ny,2\nz,two\n",
       "line 5, column 2 ('a'): 'two' is not a number, as '1' in line 2 is; "
       "--dtypes=a:string"},
      {"k,a\nx,[1 2]\ny,[3]\n",
       "line 3, column 2 ('a'): this is a list of 1, but the column's first "
       "row has a list of 2"},
      {"k,a\nx,[1 ... 2]\n", "'...' is not a number"},
      {"k;a\nx;[0,5 1,5]\n", "not a regular list"},
      {"k;a\nx;[1,,2]\n", "not a regular list"},
      {"k;a\nx;[[1], 2]\n", "not a regular list"},
      {"k;a\nx;1.234\n", "--decimal"},
      {"k,a\n,1\n", "line 2, column 1 ('k'): the key is missing"},
      {"k,a\nx,Mug, large\n",
       "line 2, column 3: this row has 3 cells, but line 1 has 2"},
      {"k,a,b\nx,1,\ny,Mug, large,\n",
       "line 3, column 4: this row has 4 cells"},
      {"k,a\nx\n", "line 2, column 2: this row has 1 cell"},
      {"k,a\nx,\"open\ny,b\n", "line 2, column 2: '\"open' opens a quote"},
      {"k,a\nx,Gr\xF6\n", "line 2, column 2 ('a'): 'Gr\\xf6' is not UTF-8"},
      {"k,a\nx,1\nTotal,1\n", "--skip_last=1"},
      {"id,a\nx,k\ny,1\n", "the columns are 'id', 'a'"},
      {"k,a,a\nx,1,2\n", "another is named 'a'; --skip_columns=2"},
      {"k,key\nx,1\n", "that of the table's keys"},
      {"k,m/s\nx,1\n", "'m/s' has a '/'"},
      {"\n", "it is empty"},
      {std::string_view("k\0\n\0", 4), "need a byte-order mark"},
      {"[1]", "CSV or Parquet"}};
  for (const auto& [contents, error] : cases)
    EXPECT_THAT(Whole(contents), HasSubstr(error)) << contents;
}

TEST(CsvTableTest, ColumnsAreChosenOrSkipped) {
  constexpr std::string_view kFile = ",k,a,b\n5,x,1,2\n";
  EXPECT_EQ(Whole(kFile, {{.columns = {"b", "k"}}}),
            R"(k string ["x"]; b i64 [2])");
  EXPECT_EQ(Whole(kFile, {.skip_columns = {"b"}}),
            R"(k string ["x"]; a i64 [1])");
  EXPECT_EQ(Whole(kFile, {.file = {.columns = {"a"}}, .key = "0"}),
            " i64 [5]; a i64 [1]");
}

TEST(ParquetTableTest, EachTypeIsConvertedExactly) {
  for (const char* type :
       {"string", "large_string", "string_view", "dictionary"})
    EXPECT_EQ(Values(type, {R"("x")", R"("longer than twelve")", "null"}),
              R"(a string ["x", "longer than twelve", ""])");
  EXPECT_EQ(Values("bool", {"true", "false"}), "a bool [true, false]");
  EXPECT_EQ(Values("uint16", {"1", "2", "3"}), "a u16 [1, 2, 3]");
  EXPECT_EQ(Values("float", {"0.5", "null"}), R"(a f32 [0.5, "NaN"])");
  EXPECT_EQ(Values("decimal", {R"("19.99")"}), "a f64 [19.99]");
  EXPECT_EQ(Values("whole decimal", {R"("9007199254740993")"}),
            "a i64 [9007199254740993]");
  EXPECT_EQ(Values("date32[day]", {"-1", "19724"}),
            R"(a string ["1969-12-31", "2024-01-02"])");
  EXPECT_EQ(Values("utc", {"1500"}),
            R"(a string ["1970-01-01T00:00:01.500Z"])");
  EXPECT_EQ(Values("local", {"-1"}),
            R"(a string ["1969-12-31T23:59:59.999999999"])");
  EXPECT_EQ(Values("time", {"3600000001"}), R"(a string ["01:00:00.000001"])");
  EXPECT_EQ(Values("utc", {"1500"}, {.dtypes = {{"a", v1::DTYPE_I64}}}),
            "a i64 [1500]");
  for (const char* type : {"list", "pair"})
    EXPECT_EQ(Values(type, {"[1, 2]", "[3, 4]", "[5, 6]"}),
              "a f32 [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]");
  EXPECT_EQ(Values("matrix", {"[[1], [2]]"}), "a f64 [[[1.0], [2.0]]]");
  EXPECT_EQ(Values("words", {R"(["x", "y"])"}), R"(a string [["x", "y"]])");
}

TEST(ParquetTableTest, WhatCannotBeKeptIsRefusedByName) {
  EXPECT_THAT(Values("struct", {R"({"a": 1})"}),
              AllOf(HasSubstr("column 'a' holds 'struct"),
                    HasSubstr("--skip_columns=a")));
  EXPECT_THAT(Values("binary", {R"("x")"}), HasSubstr("--dtypes=a:string"));
  EXPECT_THAT(Values("list", {"[1]", "[2]", "[]"}),
              HasSubstr("row 2 of column 'a': this is a list of 0"));
  EXPECT_THAT(Values("list", {"null", "[2]"}),
              HasSubstr("row 0 of column 'a': a value is missing"));
  EXPECT_THAT(Values("int32", {"1", "null"}),
              HasSubstr("row 1 of column 'a': a value is missing"));
  const std::vector<std::string> wide = {R"("12345678901234567.89")"};
  EXPECT_THAT(Values("wide decimal", wide),
              HasSubstr("more digits than f64 keeps"));
  EXPECT_EQ(Values("wide decimal", wide, {.dtypes = {{"a", v1::DTYPE_STRING}}}),
            R"(a string ["12345678901234567.89"])");
  EXPECT_THAT(Whole(ParquetFile({{"k", "double", {"1"}}})),
              HasSubstr("keys are strings or integers"));
  EXPECT_THAT(Whole(ParquetFile({{"k", "string", {"null"}}})),
              HasSubstr("the key is missing"));
}

TEST(ParquetTableTest, TheTablesTypesDecide) {
  EXPECT_THAT(ReadColumns(ParquetFile({{"k", "int64", {"7"}},
                                       {"a", "string", {R"("[1, 2]")"}}}),
                          Existing(v1::DTYPE_F16, {0, 2})),
              ElementsAre(R"(k string ["7"])", "a f16 [[1.0, 2.0]]"));
  EXPECT_THAT(
      Whole(ParquetFile({{"k", "double", {"7"}}}), Existing(v1::DTYPE_I32)),
      HasSubstr("keys are strings or integers"));
  EXPECT_THAT(Values("double", {"1.5"}, Existing(v1::DTYPE_I32)),
              HasSubstr("'1.5' does not fit i32"));
}

TEST(ParquetTableTest, TheIndexOfPandasIsReadOnlyAsTheKey) {
  EXPECT_EQ(
      Whole(ParquetFile(
          {{"a", "int8", {"5"}}, {"k", "int8", {"1"}}, {"row", "int8", {"9"}}},
          R"({"index_columns": ["k", "row"]})")),
      "k i8 [1]; a i8 [5]");
}

}  // namespace
}  // namespace tensord::cli
