// The ops that only strings have.

#include "core/ops/families.h"

namespace tensord::ops {

OpDefs StringOps() {
  return {
      Declare(&v1::Step::match,
              {.signatures =
                   {{v1::Match::FUNCTION_STARTSWITH, "startswith(x, part)"},
                    {v1::Match::FUNCTION_ENDSWITH, "endswith(x, part)"},
                    {v1::Match::FUNCTION_CONTAINS, "contains(x, part)"}}}),
  };
}

}  // namespace tensord::ops
