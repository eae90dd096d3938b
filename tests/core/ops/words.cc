#include "tests/core/ops/words.h"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "tests/core/ops/examples.h"

namespace tensord::ops::testing {
namespace {

// Short and long, and often the start or the end of each other.
const std::vector<std::string>& Words() {
  using std::string_view_literals::operator""sv;
  static const auto& words = *new std::vector<std::string>([] {
    constexpr std::array kParts = {"a"sv, "\0"sv, "é"sv, "abcd"sv,
                                   "a long syllable"sv};
    Dice dice(1);
    std::set<std::string> drawn = {""};
    while (drawn.size() < 256) {
      std::string word;
      for (int64_t parts = dice.Between(1, 5); parts > 0; --parts) {
        word += dice.Pick(kParts);
      }
      drawn.insert(word);
    }
    return std::vector<std::string>(drawn.begin(), drawn.end());
  }());
  return words;
}

}  // namespace

const std::string& WordOf(Number number) {
  return Words()[static_cast<uint8_t>(static_cast<Int128>(number.real()))];
}

Number NumberOfWord(std::string_view text) {
  const auto found = std::ranges::lower_bound(Words(), text, std::less<>());
  if (found == Words().end() || *found != text) return -1;
  return static_cast<Real>(found - Words().begin());
}

}  // namespace tensord::ops::testing
