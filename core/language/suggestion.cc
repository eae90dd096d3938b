#include "core/language/suggestion.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/runtime/error.h"

namespace tensord::language {
namespace {

// The length of the stretch in which they differ.
size_t Difference(std::string_view typed, std::string_view name) {
  // "svd" stands for "linalg.svd", and "norm" for "vector_norm".
  if (name.size() > typed.size() && name.ends_with(typed)) {
    const char before = name[name.size() - typed.size() - 1];
    if (before == '.' || before == '_') return before == '.' ? 0 : 1;
  }
  const size_t front = absl::FindLongestCommonPrefix(typed, name).size();
  typed.remove_prefix(front);
  name.remove_prefix(front);
  return std::max(typed.size(), name.size()) -
         absl::FindLongestCommonSuffix(typed, name).size();
}

}  // namespace

std::string Suggestion(std::string_view typed,
                       absl::Span<const std::string_view> names) {
  const auto nearest = std::ranges::min_element(
      names, {}, [&](auto name) { return Difference(typed, name); });
  if (nearest == names.end() ||
      Difference(typed, *nearest) > std::min<size_t>(2, typed.size() / 2)) {
    return "";
  }
  return absl::StrCat("; did you mean ", Quote(*nearest), "?");
}

}  // namespace tensord::language
