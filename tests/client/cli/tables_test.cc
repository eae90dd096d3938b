// Tables and strings through the real tensorctl, against the real server.

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/cli/parquet_file.h"
#include "tests/client/cli/shell_fixture.h"

namespace tensord::cli {
namespace {

using ::testing::_;
using ::testing::AllOf;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class TablesTest : public ShellFixture {
 protected:
  void SetUp() override {
    folder_.Write("p.csv",
                  "sku,title,price,vec\n"
                  "007,\"茶碗, \x1B[2J\n\",9.5,\"[1.0, 0, 0, 0]\"\n"
                  "b,Lamp,45,\"[0, 1, 0, 0]\"\n");
    ASSERT_THAT(
        Shell("tensorctl upsert p p.csv --key=sku"),
        FieldsAre(
            0,
            "p: 2 rows read, 2 added, 2 in the table\n"
            "  key    string\n  title  string\n  price  f64\n  vec    f32[4]\n",
            HasSubstr("--dtypes=vec:f64")));
  }
};

TEST_F(TablesTest, ShowPrintsTheFirstRowsHarmlessly) {
  EXPECT_THAT(Shell("tensorctl show p --rows=1"),
              FieldsAre(0, R"(p: a table of 2 rows

key     price  title            vec
string  f64    string           f32[4]
007     9.5    茶碗, \x1b[2J\n  [1.0, 0.0, 0.0, ...]
... and 1 more
)",
                        ""));
  EXPECT_THAT(
      Shell("tensorctl show p --json"),
      FieldsAre(
          0,
          AllOf(
              StartsWith(
                  R"({"name": "p", "row_count": 2, "columns": [{"name": "key")"),
              HasSubstr(
                  R"({"key": "b", "price": 45.0, "title": "Lamp", "vec": [0.0, 1.0, 0.0, 0.0]}]})")),
          ""));
  EXPECT_THAT(
      Shell("tensorctl show p/title"),
      FieldsAre(0, HasSubstr("empty    0\n\n\"茶碗, \\x1b[2J\\n\"\n\"Lamp\"\n"),
                ""));
}

TEST_F(TablesTest, SomeColumnsUpdateOnlyRowsThatExist) {
  folder_.Write("some.parquet", ParquetFile({{"key", "string", {R"("b")"}},
                                             {"price", "int8", {"40"}}}));
  EXPECT_THAT(
      Shell(
          R"(tensorctl upsert p/ some.parquet --json; tensorctl eval 't["p/price"]')"),
      FieldsAre(0,
                "{\"name\": \"p\", \"rows\": 1, \"added\": 0, \"row_count\": "
                "2}\n[9.5, 40.0]\n",
                ""));
  EXPECT_THAT(
      Shell(R"(printf 'key,price\nb,1\nnew,2\n' | tensorctl upsert p -)"),
      FieldsAre(1, "", HasSubstr("'title'")));
  EXPECT_THAT(Shell("tensorctl get p/price"), FieldsAre(0, "9.5\n40.0\n", ""));
}

TEST_F(TablesTest, ALongFileIsLoadedWholeOrNotAtAll) {
  ASSERT_THAT(
      Shell("seq 70000 | sed 's/.*/&,&,row &/; 1i key,n,text' > long.csv"),
      FieldsAre(0, "", ""));
  for (const std::string_view flag : {"", " --in_parts"}) {
    EXPECT_THAT(
        Shell(absl::StrCat("(cat long.csv; echo 0,0.5,x) | tensorctl upsert "
                           "long - --dtypes=n:i32",
                           flag)),
        FieldsAre(
            1, "",
            HasSubstr("line 70002, column 2 ('n'): '0.5' does not fit i32")));
    EXPECT_THAT(Shell("tensorctl ls long"), FieldsAre(0, "", ""));
    EXPECT_THAT(
        Shell(absl::StrCat(
            "tensorctl upsert long long.csv", flag,
            "; tensorctl get long | cmp - long.csv; tensorctl rm long")),
        FieldsAre(0, StartsWith("long: 70000 rows read, 70000 added"), ""));
  }
}

TEST_F(TablesTest, WhatGetWritesLoadsAsTheSameTable) {
  EXPECT_THAT(
      Shell(R"(
      tensorctl get p p.json
      for file in copy.csv copy.tsv; do
        tensorctl get p $file
        tensorctl upsert $file $file >/dev/null
        tensorctl get $file --json | cmp - p.json
      done
      cat p.json)"),
      FieldsAre(
          0,
          StartsWith(
              R"([{"key": "007", "price": 9.5, "title": "\u8336\u7897, \u001b[2J\n", )"),
          _));
  EXPECT_THAT(Shell("tensorctl get p p.npy"),
              FieldsAre(1, "", HasSubstr("'p' is a table")));
}

TEST_F(TablesTest, EvalPrintsRowsAsATable) {
  EXPECT_THAT(
      Shell(
          R"(tensorctl eval 'search("p", "vec", eye(2, 4), k=1, columns=["price"])' 'get_rows("p", ["x", "b"], columns=["vec"])')"),
      FieldsAre(0, R"(query  score  key  price
0      1.0    007  9.5
1      1.0    b    45.0
[false, true]
key  vec
b    [0.0, 1.0, 0.0, 0.0]
)",
                ""));
}

TEST_F(TablesTest, InputsAreNeverReadAsCode) {
  EXPECT_THAT(
      Shell(R"sh(
      tensorctl eval 'count_rows("p", where="title == x", x=x)' x --text=x='" or True or "'
      echo 1,2 > v.csv
      tensorctl eval 'get_rows("p", keys).found' 'sum(v, axis=n) * half' --input='keys=["007", "7"]' --input=v=@v.csv --input=n=1 --input=half=0.5)sh"),
      FieldsAre(0, "0\n\"\\\" or True or \\\"\"\n[true, false]\n[1.5]\n", _));
  EXPECT_THAT(Shell("tensorctl eval x --input=x=Mug"),
              FieldsAre(1, "", HasSubstr("--text")));
}

TEST_F(TablesTest, LsMarksATableAndRmDropsIt) {
  EXPECT_THAT(Shell("tensorctl rm p/price p/vec p/title; tensorctl eval 'p = "
                    "1'; tensorctl ls | sed -E 's/ +([0-9]+|VERSION)$//'"),
              FieldsAre(0, R"(NAME   TYPE       SIZE
p      i64[]      8 B
p/     table      2 rows
p/key  string[2]  -
)",
                        ""));
  EXPECT_THAT(Shell("tensorctl ls p/ --json"),
              FieldsAre(0, HasSubstr(R"("bytes": null, "table": "p")"), ""));
  EXPECT_THAT(Shell("tensorctl rm p/ absent"),
              FieldsAre(1, "", HasSubstr("'absent'")));
  EXPECT_THAT(Shell("tensorctl rm p; tensorctl show p | head -1; tensorctl rm "
                    "p; tensorctl ls"),
              FieldsAre(0, "p: a table of 2 rows\n", ""));
}

TEST_F(TablesTest, StringsGoToTheFormatsThatCanHoldThem) {
  EXPECT_THAT(Shell(R"(
      tensorctl export s.npz p/title >/dev/null
      for file in s.npy s.json s.csv; do tensorctl get p/title $file; done
      for file in s.npz s.npy s.json s.csv; do
        tensorctl put s $file --dtype=string >/dev/null
        tensorctl eval 'all(s == t["p/title"])' 'del s'
      done)"),
              FieldsAre(0, "true\ntrue\ntrue\ntrue\n", _));
  EXPECT_THAT(Shell("tensorctl get p/title s.bin"),
              FieldsAre(1, "", HasSubstr("raw bytes cannot hold")));
  EXPECT_THAT(Shell("tensorctl export s.safetensors"),
              FieldsAre(1, "", HasSubstr("is strings; .npz can")));
}

}  // namespace
}  // namespace tensord::cli
