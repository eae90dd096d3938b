// Turns a text into steps, which are the only form that runs.
//
// A request's text is linked, which says what its snapshot needs, and compiled
// against that snapshot, so `x.shape` is a constant that cannot go stale. A
// definition's text is lowered once, without types. Errors have their line and
// column.

#ifndef TENSORD_CORE_LANGUAGE_COMPILER_H_
#define TENSORD_CORE_LANGUAGE_COMPILER_H_

#include <string_view>
#include <vector>

#include "core/language/draft.h"
#include "core/language/source.h"
#include "core/program/linkage.h"
#include "core/program/plan.h"

namespace tensord::language {

// program::StoredInputs for a program whose text is `source`, except that a
// name may come twice, or turn out to be no tensor's.
std::vector<std::string_view> StoredInputs(const Source& source,
                                           const v1::Program& program);

// Linkage::Of for a `request` whose text is `source`. The result points into
// both.
absl::StatusOr<program::Linkage> Link(const Source& source,
                                      const v1::Program& request,
                                      program::FindProgram find);

// Plan::Check for a `request` whose text is the source of `draft`, which is
// new. The draft must outlive the plan, and locates the errors of running it.
absl::StatusOr<program::Plan> Compile(Draft& draft, const Context& context,
                                      const v1::Program& request,
                                      const program::Linkage& linkage,
                                      program::Snapshot snapshot,
                                      bool check_only);

// Replaces the text of the definition's body, which is `source`, by steps, and
// names the results unless they are declared.
absl::Status Lower(const Source& source, program::FindProgram find,
                   Reserve reserve, v1::Definition& definition);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_COMPILER_H_
