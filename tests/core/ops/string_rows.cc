#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/core/ops/table.h"
#include "tests/core/ops/words.h"

namespace tensord::ops::testing {
namespace {

Row Match(std::string_view function,
          bool (*matches)(std::string_view, std::string_view)) {
  return {absl::StrCat("match { function: FUNCTION_", function, " }"),
          kStrings,
          {"T[3,5] T[3,5]", "T[40,1] T[60]", "T[600] T[]=0", "T[] T[]",
           "T[0,2] T[2]"},
          [matches](const Given& x) {
            return Map(Dtype::kBool, x.inputs, [matches](const Number* pair) {
              return Truth(matches(WordOf(pair[0]), WordOf(pair[1])));
            });
          }};
}

}  // namespace

Rows StringRows() {
  return {Match("STARTSWITH", absl::StartsWith),
          Match("ENDSWITH", absl::EndsWith),
          Match("CONTAINS", absl::StrContains)};
}

}  // namespace tensord::ops::testing
