// An Array of dtype string holds numbers from 0 to 255, and each stands for one
// of these words. They ascend from "", so a reference that moves, compares or
// sorts u8 does the same to strings.

#ifndef TENSORD_TESTS_CORE_OPS_WORDS_H_
#define TENSORD_TESTS_CORE_OPS_WORDS_H_

#include <string>
#include <string_view>

#include "tests/core/ops/array.h"

namespace tensord::ops::testing {

const std::string& WordOf(Number number);
// -1 for any other text.
Number NumberOfWord(std::string_view text);

}  // namespace tensord::ops::testing

#endif  // TENSORD_TESTS_CORE_OPS_WORDS_H_
