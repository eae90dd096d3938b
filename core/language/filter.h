// Turns the filter of a step on a table into steps.

#ifndef TENSORD_CORE_LANGUAGE_FILTER_H_
#define TENSORD_CORE_LANGUAGE_FILTER_H_

#include "core/language/draft.h"
#include "core/program/table_links.h"

namespace tensord::language {

// For the filters of one attempt at a request, which `reserve` must outlast.
program::LowerFilter FilterLowering(Reserve reserve);

// Refuses a filter that no table would take, before its program is kept.
absl::Status CheckFilters(const v1::Program& program, Reserve reserve);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_FILTER_H_
