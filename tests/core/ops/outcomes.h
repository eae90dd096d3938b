// Tests as tables of literals: a step, its inputs, and what must come of them.

#ifndef TENSORD_TESTS_CORE_OPS_OUTCOMES_H_
#define TENSORD_TESTS_CORE_OPS_OUTCOMES_H_

#include <initializer_list>
#include <string>

#include "tests/core/ops/tolerance.h"

namespace tensord::ops::testing {

struct Case {
  std::string step;    // As ParseStep reads it.
  std::string inputs;  // As MakeArrays reads them.
  // An error's reason, or the results: their types, and any elements listed.
  std::string outcome;
};

void ExpectOutcomes(std::initializer_list<Case> cases,
                    Tolerance tolerance = {});

}  // namespace tensord::ops::testing

#endif  // TENSORD_TESTS_CORE_OPS_OUTCOMES_H_
