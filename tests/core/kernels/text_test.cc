#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <set>
#include <string>

#include "absl/strings/match.h"
#include "core/kernels/search/search.h"
#include "core/kernels/sort/sort.h"
#include "core/kernels/text/codec.h"
#include "core/kernels/text/predicates.h"
#include "gmock/gmock.h"
#include "tests/core/kernels/texts.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using std::string_view_literals::operator""sv;
using ::testing::HasSubstr;

std::string Encoded(const Texts& texts) {
  std::string bytes;
  for (const std::string& text : texts) {
    for (int shift = 0; shift < 32; shift += 8) {
      bytes += static_cast<char>(text.size() >> shift);
    }
    bytes += text;
  }
  return bytes;
}

class TextTest : public ThreadedTest {
 protected:
  // Many are equal, or share a start of any length.
  Texts Drawn(int count, const std::string& start = "") {
    constexpr std::array kParts = {"a"sv,  "b"sv,       "\0"sv,
                                   "😀"sv, "abcdefg"sv, "a rather long part"sv};
    Texts texts(count, start);
    for (std::string& text : texts) {
      for (int parts = random_() % 7; parts > 0; --parts) {
        text += kParts[random_() % kParts.size()];
      }
    }
    return texts;
  }

  Tensor Vector(const Texts& texts) { return VectorOfTexts(context_, texts); }

  Tensor Repeated(const std::string& text, int64_t count) {
    const Tensor one = Vector({text});
    return one.View(one.layout().BroadcastTo({count}));
  }

  absl::StatusOr<Tensor> Decode(std::string_view bytes, int64_t count,
                                size_t piece) {
    ABSL_ASSIGN_OR_RETURN(StringDecoder decoder,
                          StringDecoder::ForNew(context_, {count}));
    for (size_t at = 0; at < bytes.size(); at += piece) {
      ABSL_RETURN_IF_ERROR(decoder.Feed(context_, bytes.substr(at, piece)));
    }
    ABSL_RETURN_IF_ERROR(decoder.Finish());
    return decoder.tensor();
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): failures must repeat.
  std::mt19937 random_{1};
};

TEST_P(TextTest, BytesCanBeCutAnywhere) {
  Texts texts = Drawn(600);
  texts[7] = std::string(70'000, 'x') + "é";
  texts.emplace_back();
  const std::string bytes = Encoded(texts);
  const Tensor backwards = Vector({texts.rbegin(), texts.rend()});
  const Tensor strings =
      backwards.View(backwards.layout().Sliced(0, 600, 601, -1));
  EXPECT_EQ(EncodedBytes(strings), bytes.size());
  for (const size_t piece : {1, 3, 5, 1000, 1 << 20}) {
    EXPECT_EQ(TextsOf(Decode(bytes, 601, piece).value()), texts);
    std::string encoded;
    std::string out(piece, '?');
    for (StringEncoder encoder(strings); !encoder.done();) {
      encoded.append(out, 0, encoder.Next(absl::MakeSpan(out)));
    }
    EXPECT_EQ(encoded, bytes);
  }
}

TEST_P(TextTest, ABroadcastIsSizedWithoutVisitingIt) {
  EXPECT_EQ(EncodedBytes(Repeated("abcd", int64_t{1} << 50)), int64_t{8} << 50);
}

TEST_P(TextTest, InvalidTextIsRefusedWhereverItIsCut) {
  for (const std::string bad : {"\xff", "\xc3", "\xc0\x80", "\xed\xa0\x80",
                                "\xf4\x90\x80\x80", "\xe2\x82 and more text"}) {
    for (const size_t piece : {1, 2, 100}) {
      const absl::Status status =
          Decode(Encoded({"ok", "é" + bad, "\xa9"}), 3, piece).status();
      EXPECT_EQ(ReasonOf(status), "INVALID_UTF8");
      EXPECT_EQ(status.message(), "string 1 is not valid UTF-8 at byte 2");
    }
  }
}

TEST_P(TextTest, BytesMustEndWithTheLastString) {
  const std::string bytes = Encoded({"ab", "longer than twelve"});
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(ReasonOf(Decode(bytes.substr(0, size), 2, 7).status()),
              "SIZE_MISMATCH");
  }
  EXPECT_THAT(Decode(bytes + '\0', 2, 7).status().message(),
              HasSubstr("go on after"));
  EXPECT_EQ(ReasonOf(Decode("\xff\xff\xff\xff", 1, 7).status()),
            "MEMORY_LIMIT");
  EXPECT_EQ(context_.budget().used(), 0);
}

TEST_P(TextTest, PredicatesAgreeWithStdString) {
  using Test = bool (*)(std::string_view, std::string_view);
  const std::pair<Predicate, Test> tests[] = {
      {Predicate::kEqual, [](auto a, auto b) { return a == b; }},
      {Predicate::kNotEqual, [](auto a, auto b) { return a != b; }},
      {Predicate::kLess, [](auto a, auto b) { return a < b; }},
      {Predicate::kLessEqual, [](auto a, auto b) { return a <= b; }},
      {Predicate::kGreater, [](auto a, auto b) { return a > b; }},
      {Predicate::kGreaterEqual, [](auto a, auto b) { return a >= b; }},
      {Predicate::kStartsWith, absl::StartsWith},
      {Predicate::kEndsWith, absl::EndsWith},
      {Predicate::kContains, absl::StrContains}};
  const Texts texts = Drawn(700);
  const Tensor strings = Vector(texts);
  for (const std::string& other : Drawn(60)) {
    for (const auto& [predicate, test] : tests) {
      std::vector<uint8_t> expected;
      for (const std::string& text : texts) {
        expected.push_back(test(text, other));
      }
      for (const Tensor& b : {Vector({other}), Vector(Texts(700, other))}) {
        ASSERT_EQ(ElementsOf<uint8_t>(
                      TestStrings(context_, predicate, strings, b).value()),
                  expected)
            << static_cast<int>(predicate) << " with " << Quote(other);
      }
    }
  }
}

TEST_P(TextTest, APartIsFoundAcrossTheWindowsOfAHugeString) {
  for (const int before : {(1 << 20) - 2, 1 << 20, (1 << 20) + 1}) {
    const Tensor found =
        TestStrings(context_, Predicate::kContains,
                    Vector({std::string(before, 'a') + "xyz"}),
                    Vector({"xyz", "xyza", std::string(500'000, 'a') + "b"}))
            .value();
    EXPECT_THAT(ElementsOf<uint8_t>(found), testing::ElementsAre(1, 0, 0));
  }
}

TEST_P(TextTest, WorkOnHugeStringsStopsAtItsDeadline) {
  // Each of these would read a terabyte.
  const std::string huge(4 << 20, 'a');
  const Tensor a = Repeated(huge, 1 << 18);
  const Tensor b = Vector({huge});
  const Tensor both = Vector({huge, huge});
  const Tensor mixed = both.View(both.layout().BroadcastTo({1 << 17, 2}));
  const auto expect_stops = [&](auto work) {
    const Cancellation deadline(absl::Now() + absl::Milliseconds(5));
    EXPECT_EQ(ReasonOf(work(context_.StoppedBy(&deadline)).status()),
              "DEADLINE_EXCEEDED");
  };
  for (const Predicate predicate :
       {Predicate::kEqual, Predicate::kLess, Predicate::kStartsWith,
        Predicate::kEndsWith, Predicate::kContains}) {
    expect_stops(
        [&](const Context& c) { return TestStrings(c, predicate, a, b); });
  }
  expect_stops([&](const Context& c) { return IsIn(c, a, b, false); });
  expect_stops(
      [&](const Context& c) { return SearchSorted(c, b, a, Side::kLeft); });
  expect_stops([&](const Context& c) { return Unique(c, mixed, {}); });
}

TEST_P(TextTest, SortingIsStableWhateverTheStringsShare) {
  for (const int count : {1, 15, 300, 36'000}) {
    Texts texts =
        Drawn(count, count == 300 ? std::string(1000, 'p') : "shared ");
    // One that differs at once leaves all the others tied.
    texts.back() = "";
    for (const Direction direction :
         {Direction::kAscending, Direction::kDescending}) {
      std::vector<int64_t> expected(count);
      std::iota(expected.begin(), expected.end(), 0);
      std::ranges::stable_sort(expected, [&](int64_t a, int64_t b) {
        return direction == Direction::kAscending ? texts[a] < texts[b]
                                                  : texts[b] < texts[a];
      });
      EXPECT_EQ(ElementsOf<int64_t>(
                    ArgSort(context_, Vector(texts), 0, direction).value()),
                expected);
    }
  }
}

TEST_P(TextTest, MembershipAgreesWithStdSet) {
  const Texts texts = Drawn(3000);
  for (const int count : {1, 20, 5000}) {
    const Texts members = Drawn(count);
    const std::set<std::string> set(members.begin(), members.end());
    std::vector<uint8_t> expected;
    for (const std::string& text : texts) {
      expected.push_back(set.contains(text));
    }
    EXPECT_EQ(
        ElementsOf<uint8_t>(
            IsIn(context_, Vector(texts), Vector(members), false).value()),
        expected);
  }
}

INSTANTIATE_TEST_SUITE_P(, TextTest, testing::Values(1, 3));

}  // namespace
}  // namespace tensord::kernels
