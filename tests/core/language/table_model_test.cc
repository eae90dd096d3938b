// Holds a table against a plain map, through random requests of several steps.

#include <map>
#include <random>
#include <ranges>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "tests/core/language/eval_fixture.h"

namespace tensord::language {
namespace {

struct Row {
  int64_t price = 0;
  std::string title;
};

// A statement, and the results that the map gives for it.
struct Move {
  std::string source;
  std::string results;
};

std::string List(const std::vector<std::string>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

// The parameters: whether keys are strings, and the seed.
class TableModelTest
    : public EvalFixture,
      public testing::WithParamInterface<std::tuple<bool, int>> {
 protected:
  static constexpr int kKeys = 400;

  int Below(int bound) { return static_cast<int>(dice_() % bound); }

  // In the order of their numbers, and both short and long.
  std::string Key(int number) const {
    if (!strings_) return absl::StrCat(number - 100);
    return absl::StrCat("'", absl::Dec(number, absl::kZeroPad3),
                        std::string(number % 3 * 8, 'k'), "'");
  }
  std::string KeysResult(const std::vector<int>& numbers) const {
    return absl::StrCat(strings_ ? "string " : "i64 ", Keys(numbers));
  }
  std::string Keys(const std::vector<int>& numbers) const {
    std::vector<std::string> keys;
    keys.reserve(numbers.size());
    for (const int number : numbers) keys.push_back(Key(number));
    return List(keys);
  }
  std::vector<int> SomeKeys() {
    std::vector<int> numbers(1 + Below(Below(4) == 0 ? 80 : 4));
    for (int& number : numbers) number = Below(kKeys);
    return numbers;
  }

  // What get_rows and scan_rows give for these keys.
  std::string RowsResult(const std::vector<int>& numbers) const {
    std::vector<std::string> prices, titles, vectors;
    for (const int number : numbers) {
      prices.push_back(absl::StrCat(rows_.at(number).price));
      titles.push_back(rows_.at(number).title);
      vectors.push_back(absl::StrCat("[", number, ", 1]"));
    }
    return absl::StrCat(KeysResult(numbers), "; i64 ", List(prices),
                        "; string ", List(titles), "; f32 ", List(vectors));
  }

  Move Upsert() {
    const std::vector<int> numbers = SomeKeys();
    const size_t before = rows_.size();
    std::vector<std::string> prices, titles, vectors;
    for (const int number : numbers) {
      const Row& row = rows_[number] = {
          Below(100),
          absl::StrCat("'",
                       std::string(Below(3) * Below(30),
                                   static_cast<char>('a' + Below(26))),
                       "'")};
      prices.push_back(absl::StrCat(row.price));
      titles.push_back(row.title);
      vectors.push_back(absl::StrCat("[", number, ", 1]"));
    }
    return {absl::StrCat("upsert('t', ", Keys(numbers),
                         ", price=", List(prices), ", title=", List(titles),
                         ", vec=asarray(", List(vectors), ", f32))"),
            absl::StrCat("i64 ", rows_.size() - before)};
  }

  Move Reprice() {
    std::vector<int> numbers = SomeKeys();
    std::erase_if(numbers,
                  [this](int number) { return !rows_.contains(number); });
    const int price = Below(100);
    for (const int number : numbers) rows_[number].price = price;
    return {absl::StrCat("upsert('t', ", Keys(numbers), ", price=", price, ")"),
            "i64 0"};
  }

  Move Delete() {
    const std::vector<int> numbers = SomeKeys();
    size_t deleted = 0;
    for (const int number : numbers) deleted += rows_.erase(number);
    return {absl::StrCat("delete_rows('t', ", Keys(numbers), ")"),
            absl::StrCat("i64 ", deleted)};
  }

  Move DeleteWhere() {
    const int most = Below(20) == 0 ? Below(120) : Below(5);
    const size_t deleted = std::erase_if(
        rows_, [&](const auto& row) { return row.second.price < most; });
    return {absl::StrCat("delete_rows('t', where='price < m', m=", most, ")"),
            absl::StrCat("i64 ", deleted)};
  }

  Move Get() {
    const std::vector<int> numbers = SomeKeys();
    std::vector<int> present;
    std::vector<std::string> found;
    for (const int number : numbers) {
      found.emplace_back(rows_.contains(number) ? "true" : "false");
      if (rows_.contains(number)) present.push_back(number);
    }
    return {absl::StrCat("get_rows('t', ", Keys(numbers), ")"),
            absl::StrCat("bool ", List(found), "; ", RowsResult(present))};
  }

  Move Scan() {
    const int after = Below(kKeys);
    const int least = Below(2) * Below(100);
    const size_t limit = Below(30);
    std::vector<int> page;
    for (const auto& [number, row] : rows_) {
      if (number > after && row.price >= least && page.size() < limit) {
        page.push_back(number);
      }
    }
    return {absl::StrCat(
                "scan_rows('t', ", Key(after), ", ", limit,
                least > 0 ? absl::StrCat(", 'price >= ", least, "'") : "", ")"),
            RowsResult(page)};
  }

  // A row's score is its key's number.
  Move Search() {
    const int most = Below(100);
    std::vector<int> best;
    for (const auto& [number, row] : std::views::reverse(rows_)) {
      if (row.price < most && best.size() < 5) best.push_back(number);
    }
    return {absl::StrCat("search('t', 'vec', [1, 0], 5, where='price < m', m=",
                         most, ").key; count_rows('t')"),
            absl::StrCat(KeysResult(best), "; i64 ", rows_.size())};
  }

  Move Any() {
    constexpr Move (TableModelTest::* kMoves[])() = {
        &TableModelTest::Upsert,      &TableModelTest::Upsert,
        &TableModelTest::Reprice,     &TableModelTest::Delete,
        &TableModelTest::DeleteWhere, &TableModelTest::Get,
        &TableModelTest::Scan,        &TableModelTest::Search};
    return (this->*kMoves[Below(std::size(kMoves))])();
  }

  const bool strings_ = std::get<0>(GetParam());
  std::mt19937 dice_{static_cast<uint32_t>(std::get<1>(GetParam()))};
  std::map<int, Row> rows_;
};

TEST_P(TableModelTest, AgreesWithAMap) {
  for (int request = 0; request < 300; ++request) {
    const std::map<int, Row> before = rows_;
    Move all = request == 0 ? Upsert() : Any();
    for (int more = Below(2) * Below(6); more > 0; --more) {
      const Move next = Any();
      absl::StrAppend(&all.source, "\n", next.source);
      absl::StrAppend(&all.results, "; ", next.results);
    }
    if (request > 0 && Below(10) == 0) {
      rows_ = before;
      ASSERT_TRUE(Eval(all.source + "\nguard(count_rows('t'), -1)")
                      .starts_with("error"));
    } else {
      ASSERT_EQ(Eval(all.source), all.results) << request << ": " << all.source;
    }
  }
  std::vector<int> all;
  all.reserve(rows_.size());
  for (const auto& [number, row] : rows_) all.push_back(number);
  EXPECT_EQ(Eval("scan_rows('t')"), RowsResult(all));
  session_.Clear();
  EXPECT_EQ(session_.bytes_in_use(), 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, TableModelTest,
                         testing::Combine(testing::Bool(),
                                          testing::Range(0, 3)));

}  // namespace
}  // namespace tensord::language
