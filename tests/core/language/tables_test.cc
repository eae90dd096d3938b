// Steps on tables, written as text.

#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/language/eval_fixture.h"

namespace tensord::language {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class TablesTest : public EvalFixture {
 protected:
  void SetUp() override {
    ASSERT_EQ(Eval(R"(upsert("p", ["mug", "lamp", "a-rather-long-key"],
                             price=[9.5, 20, 3], name=["Mug", "Lamp", "Pin"],
                             vec=asarray([[1, 0], [0, 2], [3, 4]], f32)))"),
              "i64 3");
  }

  std::string Rows() { return Eval(R"(scan_rows("p", columns=["price"]))"); }

  // The statement fails, and the table is as it was.
  void ExpectRefusals(const Cases& cases) {
    const std::string before = Rows();
    for (const auto& [source, message] : cases) {
      EXPECT_THAT(Eval(source), AllOf(StartsWith("error"), HasSubstr(message)))
          << source;
      EXPECT_EQ(Rows(), before) << source;
    }
  }
};

TEST_F(TablesTest, TheLastOfARepeatedKeyWins) {
  ExpectValues({
      {R"(upsert("p", ["pen", "mug", "pen", "mug"], price=[1, 2, 3, 4],
                 name="?", vec=zeros((4, 2))))",
       "i64 1"},
      {R"(t["p/key"])", "string ['mug', 'lamp', 'a-rather-long-key', 'pen']"},
      {R"(t["p/price"])", "f64 [4, 20, 3, 3]"},
      {R"(upsert("q", [7, 8, 7], n=[1, 2, 3]); t["q/key"]; t["q/n"])",
       "i64 2; i64 [7, 8]; i64 [3, 2]"},
  });
}

TEST_F(TablesTest, ExistingRowsMayBeGivenSomeColumns) {
  EXPECT_EQ(Eval(R"(upsert("p", ["lamp"], price=[18]))"), "i64 0");
  EXPECT_EQ(session_.patch_count(), 1);
  EXPECT_EQ(Eval(R"(get_rows("p", ["lamp"]))"),
            "bool [true]; string ['lamp']; string ['Lamp']; f64 [18]; "
            "f32 [[0, 2]]");
}

TEST_F(TablesTest, AnUpsertThatDoesNotFitIsRefused) {
  ExpectRefusals({
      {R"(upsert("p", ["mug", "pen"], price=[1, 2]))",
       "the key 'pen' is new, so it needs a value for every column, and "
       "'name'"},
      {R"(upsert("p", ["mug"], cost=[1]))",
       "has no column 'cost'; it has 'key', 'name', 'price', 'vec'"},
      {R"(upsert("p", ["mug"], price=[1, 2]))",
       "for 1 key the column 'price' needs values of shape [1]"},
      {R"(upsert("p", ["mug"], price=[1], vec=[1, 2]))", "of shape [1,2]"},
      {R"(upsert("p", ["mug"], price=["free"]))", "'price' holds f64"},
      {R"(upsert("p", ["mug"], price=[1], vec=[[1e300, 0]]))",
       "the column 'vec'"},
      {R"(upsert("p", [1], price=[1]))", "the table's keys are strings"},
      {R"(upsert("p", "mug", price=1))", "the keys must be a vector"},
      {R"(upsert("p", ["mug"], key=["cup"]))", "'key' holds the keys"},
      {R"(upsert("p", ["mug"], price=1, price=2))", "'price' is given twice"},
      {"_unused = upsert('p', ['pen'])", "the key 'pen' is new"},
      {"upsert('q', [], n=[])", "keys are strings or integers"},
      {R"(upsert("q", [1.5], n=[1]))", "keys are strings or integers"},
      {R"(upsert("$q", [1], n=[1]))", "may not be empty or begin with '$'"},
      {R"(_n = "p"; upsert(_n, ["mug"], price=1))", "name first, in quotes"},
  });
}

TEST_F(TablesTest, GetSaysWhichKeysAreMissing) {
  ExpectValues({
      {R"(get_rows("p", ["lamp", "pen", "mug", "lamp"], columns=["price"]))",
       "bool [true, false, true, true]; string ['lamp', 'mug', 'lamp']; "
       "f64 [20, 9.5, 20]"},
      {R"(get_rows("p", []).price)", "f64 []"},
  });
}

TEST_F(TablesTest, DeleteMovesTheLastRowsIntoTheGaps) {
  ExpectValues({
      {R"(delete_rows("p", ["pen"]))", "i64 0"},
      {R"(delete_rows("p", ["mug", "pen", "mug"]); t["p/name"])",
       "i64 1; string ['Pin', 'Lamp']"},
      {R"(delete_rows("p", where="price > least", least=5); count_rows("p"))",
       "i64 1; i64 1"},
      {R"(delete_rows("p", where="True"); t["p/vec"])", "i64 1; f32 []"},
      {R"(upsert("p", ["x"], price=1, name="", vec=0); t["p/vec"])",
       "i64 1; f32 [[0, 0]]"},
  });
  ExpectRefusals({{R"(delete_rows("p"))", "either keys or a filter"},
                  {R"(delete_rows("p", where=""))", "either keys or a filter"},
                  {R"(delete_rows("p", ["x"], where="True"))", "either keys"}});
}

TEST_F(TablesTest, FiltersHaveLogicalWordsStringsAndParameters) {
  const Cases cases = {
      {R"("price < 10 and not name == 'Pin'")", "['mug']"},
      {R"("price > 10 or price > 5 and name == 'x'")", "['lamp']"},
      {"'isin(name, some) & (vec[:, 0] > 0)', some=['Lamp', 'Mug']", "['mug']"},
      {"'key.startswith(start)', start='l'", "['lamp']"},
      {R"('name == n', n="' or True or '")", "[]"},
      {R"("t['price'] == price", price=20)", "['lamp']"}};
  for (const auto& [filter, keys] : cases) {
    EXPECT_EQ(Eval("scan_rows('p', where=" + filter + ").key"),
              "string " + keys);
  }
}

TEST_F(TablesTest, AColumnsNameMayBeginWithAnUnderscore) {
  EXPECT_EQ(
      Eval("set_column('p', '_id', [4, 5, 6]); count_rows('p', '_id > 4')"),
      "i64 2");
}

TEST_F(TablesTest, ANumberInAFilterIsWeakHoweverItArrives) {
  ExpectValues({
      {R"(upsert("q", [1], price=asarray([9.99], f32)))", "i64 1"},
      {"count_rows('q', 'isin(price, some)', some=[1, 9.99])", "i64 1"},
      {R"(count_rows("q", "price == p", p=asarray(9.99)))", "i64 1"},
      {R"(count_rows("q", "price == p", p=sum([9, 0.99])))", "i64 1"},
  });
}

TEST_F(TablesTest, ABadFilterIsRefused) {
  const auto deleting = [](std::string_view rest) {
    return absl::StrCat(R"(delete_rows("p", where=)", rest, ")");
  };
  ExpectRefusals({
      {deleting(R"("price <")"), "in the filter: line 1, column 8: expected"},
      {deleting(R"("price = 3")"), "to compare, write =="},
      {deleting(R"("price < 3, price > 4")"), "it must give one value"},
      {deleting(R"("cost < 3")"), "no column 'cost', and no parameter"},
      {deleting(R"("price")"), "must give a bool for each of the 3 rows"},
      {deleting("'sum(vec) > 2'"), "but it gives bool[]"},
      {deleting("'len(name) < 9 and price > 0'"), "of the whole column"},
      {deleting("'any(vec > 0) and price > 0'"), "write axis=1"},
      {deleting("'price > 0 AND price < 9'"), "with 'and' and 'or'"},
      {deleting("' '"), "it is blank"},
      {deleting(R"("vec > 0")"), "but it gives bool[3,2]"},
      {deleting(R"("name < 3")"), "string"},
      {deleting(R"("name in ['a']")"), "write isin(x, values)"},
      {deleting(R"("price == price", price=3)"), "hides the column"},
      {deleting(R"("price < 3", wher=3)"), "no keyword 'wher'"},
      {deleting(R"x("count_rows('p') > 0")x"), "cannot call a program or use"},
  });
}

TEST_F(TablesTest, SearchRanksByEachMetric) {
  ExpectValues({
      {R"(search("p", "vec", [1, 1], k=2, columns=["name"]))",
       "f32 [7, 2]; string ['a-rather-long-key', 'lamp']; "
       "string ['Pin', 'Lamp']"},
      {R"(search("p", "vec", [0, 8], metric="cosine").key)",
       "string ['lamp', 'a-rather-long-key', 'mug']"},
      {R"(search("p", "vec", [0, 0], metric="cosine").score)", "f32 [0, 0, 0]"},
      {R"(search("p", "vec", [0, 0], metric="l2").score)", "f32 [1, 2, 5]"},
      {R"(search("p", "vec", [[1, 0], [0, 1]], where="price > 5"))",
       "f32 [[1, 0], [2, 0]]; string [['mug', 'lamp'], ['lamp', 'mug']]"},
      {R"(search("p", "vec", [1, 0], where="price > 99", columns=["vec"]))",
       "f32 []; string []; f32 []"},
  });
  ExpectRefusals({
      {R"(search("p", "vec", [1, 2, 3]))", "a vector of 2 numbers"},
      {R"(search("p", "price", [1]))", "a column of vectors"},
      {R"(search("p", "name", [1]))", "compares real numbers"},
      {R"(search("p", "vec", [1, 2], k=-1))", "k must not be negative"},
  });
}

TEST_F(TablesTest, ALargeSearchTakesTheFastPathAndIsExact) {
  ASSERT_EQ(Eval(R"(_v = astype(sin(arange(2000 * 40.0) ** 1.5), f32)
                    upsert("big", arange(2000) + 5, v=reshape(_v, (2000, 40)),
                           half=astype(reshape(_v, (2000, 40)), f16))
                    q = astype(cos(arange(40.0)), f32))"),
            "i64 2000");
  const Cases metrics = {
      {"dot", "-(_v @ q)"},
      {"cosine", "-(_v @ q) / linalg.vector_norm(_v, axis=1)"},
      {"l2", "sum((_v - q) ** 2, axis=1)"}};
  for (const std::string column : {"v", "half"}) {
    for (const auto& [metric, badness] : metrics) {
      const std::string expected = Eval(
          absl::StrCat("_v = astype(t['big/", column,
                       "'], f64)[1::3]; argsort(", badness, ")[:5] * 3 + 6"));
      EXPECT_EQ(Eval(absl::StrCat("search('big', '", column, "', q, 5, '",
                                  metric, "', 'key % 3 == 0').key")),
                expected);
      EXPECT_THAT(session_.kernels(), Contains(StartsWith("search:")))
          << column << " " << metric;
    }
  }
}

TEST_F(TablesTest, ManyQueriesNeedNoMemoryForRowsThatFailTheFilter) {
  // All of their scores would take more than the session has.
  EXPECT_EQ(Eval("upsert('q', arange(70000), v=astype(arange(70000)[:, None] "
                 "* ones(2), f32))"),
            "i64 70000");
  EXPECT_EQ(
      Eval("search('q', 'v', ones((1000, 2)), 100, where='key < 3').key[-1]"),
      "i64 [2, 1, 0]");
}

TEST_F(TablesTest, ScanGoesOnAfterAKeyEvenIfThatIsGone) {
  ExpectValues({
      {R"(scan_rows("p", limit=2).key)",
       "string ['a-rather-long-key', 'lamp']"},
      {R"(delete_rows("p", ["lamp"]))", "i64 1"},
      {R"(scan_rows("p", "lamp", 2).key)", "string ['mug']"},
      {R"(scan_rows("p", limit=0))", "string []; string []; f64 []; f32 []"},
  });
}

TEST_F(TablesTest, ColumnsCanBeAddedAndDropped) {
  ExpectValues({
      {R"(set_column("p", "stock", 0); set_column("p", "tags", ["", "b"], True)
          drop_column("p", "vec"); drop_column("p", "name")
          get_rows("p", ["mug"]))",
       "bool [true]; string ['mug']; f64 [9.5]; i64 [0]; string [['', 'b']]"},
      {R"(drop_table("p"); upsert("p", [1], n=[2]); scan_rows("p"))",
       "i64 1; i64 [1]; i64 [2]"},
      {R"(drop_table("p"); drop_table("p"))", ""},
  });
  EXPECT_TRUE(session_.tensors().empty());
}

TEST_F(TablesTest, OneNumberKeepsTheTypeOfItsColumn) {
  EXPECT_EQ(Eval("set_column('p', 'vec', 1); t['p/vec']"),
            "f32 [[1, 1], [1, 1], [1, 1]]");
  ExpectRefusals({{"set_column('p', 'price', 'free')", "do not mix"}});
}

TEST_F(TablesTest, AColumnMustFitItsTable) {
  ExpectRefusals({
      {R"(set_column("p", "n", [1, 2]))", "the table has 3 rows"},
      {R"(set_column("p", "a/b", 1))", "may not be empty or have a '/'"},
      {R"(drop_column("p", "key"))", "'key' holds the keys"},
      {R"(drop_column("p", "n"))", "no column 'n'"},
      {R"(drop_column("p", "vec"); t["p/vec"])", "no tensor is named 'p/vec'"},
  });
}

TEST_F(TablesTest, ATableThatDoesNotExistHasNoRowsAndNoColumns) {
  ExpectValues({{R"(count_rows("q"); delete_rows("q", [1]); scan_rows("q"))",
                 "i64 0; i64 0; string []"},
                {R"(get_rows("q", [1]))", "bool [false]; i64 []"}});
  ExpectRefusals({{R"(search("q", "vec", [1]))", "no table is named 'q'"},
                  {R"(set_column("q", "n", 1))", "no table is named 'q'"}});
}

TEST_F(TablesTest, StatementsSeeEachOtherInOrder) {
  EXPECT_EQ(Eval(R"(_old = t["p/price"]
                    t["p/price"][0] = 1
                    upsert("p", ["pen"], price=2, name="Pen", vec=0)
                    t["p/price"] *= 10
                    del t["p/vec"]
                    upsert("p", ["ink"], price=3, name="Ink")
                    _old; t["p/price"]; len(t["p/key"]))"),
            "i64 1; i64 1; f64 [9.5, 20, 3]; f64 [10, 200, 30, 20, 3]; i64 5");
}

TEST_F(TablesTest, AColumnIsReadWhereItIsWritten) {
  ASSERT_EQ(Define("remove", "keys", "delete_rows('p', keys)"), "");
  ASSERT_EQ(Define("f", "", "t['p/price'] + call('remove', ['lamp'])"), "");
  ExpectValues(
      {{"t['p/price'] + upsert('p', ['mug'], price=[1])", "f64 [9.5, 20, 3]"},
       {"t['p/price'], delete_rows('p', ['mug'])", "f64 [1, 20, 3]; i64 1"},
       {"call('f')", "f64 [4, 21]"}});
}

TEST_F(TablesTest, AGradientReachesAColumnThroughACall) {
  ASSERT_EQ(Define("loss", "", "sum(t['p/price'] ** 2)"), "");
  EXPECT_EQ(
      Eval("_w = t['p/price']; count_rows('p'); gradient(call('loss'), _w)"),
      "i64 3; f64 [19, 40, 6]");
}

TEST_F(TablesTest, ARowThatScoresNanComesLast) {
  ASSERT_EQ(Eval("upsert('p', ['mug'], vec=[[nan, 0]])"), "i64 0");
  for (const std::string metric : {"dot", "cosine", "l2"}) {
    EXPECT_EQ(Eval("search('p', 'vec', [1, 1], 3, '" + metric + "').key[2]"),
              "string 'mug'");
  }
}

TEST_F(TablesTest, EditsStayPatchesWhateverReadsThem) {
  EXPECT_EQ(Eval(R"(upsert("p", ["pen"], price=2, name="Pen", vec=[[9, 9]])
                    search("p", "vec", [1, 1], k=1).key
                    delete_rows("p", where="price > 10")
                    get_rows("p", ["lamp", "pen"], columns=["name"]).name)"),
            "i64 1; string ['pen']; i64 1; string ['Pen']");
  EXPECT_EQ(session_.patch_count(), 4);
  EXPECT_EQ(Eval("t['p/price'][0] = 5; upsert('p', ['pen'], price=1)\n"
                 "kept = t['p/price']; t['p/price']"),
            "i64 0; f64 [5, 1, 3]");
  EXPECT_EQ(session_.patch_count(), 1);
  EXPECT_EQ(Eval("upsert('p', ['pen'], price=2); _between = t['p/price']\n"
                 "upsert('p', ['pen'], price=4); _between; t['p/price']"),
            "i64 0; i64 0; f64 [5, 2, 3]; f64 [5, 4, 3]");
  EXPECT_EQ(session_.patch_count(), 1);
}

TEST_F(TablesTest, StoredProgramsFollowTheTable) {
  ASSERT_EQ(Define("reprice", "key, price", R"(
                _before = sum(t["p/price"])
                upsert("p", key[None], price=price)
                sum(t["p/price"]) - _before)"),
            "");
  ASSERT_EQ(Define("remove", "keys", R"(delete_rows("p", keys))"), "");
  ASSERT_EQ(Define("both", "keys", R"(call("remove", keys)
                                      call("reprice", "mug", 1)
                                      len(t["p/key"]))"),
            "");
  ASSERT_EQ(Define("best", "q, k, most", R"(
                search("p", "vec", q, k, where="price < m", m=most).key)"),
            "");
  ExpectValues({
      {R"(call("reprice", "mug", 10); call("reprice", "mug", 12))",
       "i64 0; f64 0.5; i64 0; f64 2"},
      {R"(call("best", [1, 1], 2, 15))", "string ['a-rather-long-key', 'mug']"},
      {R"(set_column("p", "stock", [1, 2, 3]))", ""},
      {R"(call("both", ["lamp"]); t["p/stock"])",
       "i64 1; i64 0; f64 -11; i64 2; i64 [1, 3]"},
  });
  EXPECT_THAT(Define("f", "", R"(scan_rows("p"))"), HasSubstr("list the col"));
  ExpectRefusals({{R"(t["p/price"] += 1; call("remove", ["mug"]))",
                   "use set_column or drop_column"}});
}

}  // namespace
}  // namespace tensord::language
