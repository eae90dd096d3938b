// Help with a misspelt name.

#ifndef TENSORD_CORE_LANGUAGE_SUGGESTION_H_
#define TENSORD_CORE_LANGUAGE_SUGGESTION_H_

#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace tensord::language {

// "; did you mean 'x'?" for the name that `typed` is a slip for, if any.
std::string Suggestion(std::string_view typed,
                       absl::Span<const std::string_view> names);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_SUGGESTION_H_
