#include "server/host/byte_size.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace tensord::host {
namespace {

constexpr std::string_view kPrefixes = "KMGTP";

}  // namespace

bool AbslParseFlag(std::string_view text, ByteSize* size, std::string* error) {
  const std::string upper = absl::AsciiStrToUpper(text);
  std::string_view number = upper;
  absl::ConsumeSuffix(&number, "B");
  const bool binary = absl::ConsumeSuffix(&number, "I");
  // Without a prefix this is npos + 1, which is 0.
  const size_t power = number.empty() ? 0 : kPrefixes.find(number.back()) + 1;
  if (power > 0) number.remove_suffix(1);

  double value = 0;
  if (absl::SimpleAtod(number, &value) && (power > 0 || !binary)) {
    value *= std::pow(binary ? 1024 : 1000, power);
    if (value >= 0 && value < 0x1p62) {
      size->bytes = static_cast<int64_t>(value);
      return true;
    }
  }
  *error = "expected a size such as 512MiB or 4GiB";
  return false;
}

std::string AbslUnparseFlag(ByteSize size) {
  int64_t number = size.bytes;
  size_t power = 0;
  while (number != 0 && number % 1024 == 0 && power < kPrefixes.size()) {
    number /= 1024;
    ++power;
  }
  if (power == 0) return absl::StrCat(number);
  return absl::StrCat(number, kPrefixes.substr(power - 1, 1), "iB");
}

}  // namespace tensord::host
