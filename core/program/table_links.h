// What a request's steps on tables come to as reads, stores and deletes.
//
// A step names a table and not all of its columns. So a request is linked to
// the tables as they are, as it is to stored programs, and is linked again if
// their columns have changed by its snapshot.

#ifndef TENSORD_CORE_PROGRAM_TABLE_LINKS_H_
#define TENSORD_CORE_PROGRAM_TABLE_LINKS_H_

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tensord/v1/program.pb.h"

namespace tensord::program {

struct Linkage;

// A step on a table, as far as it decides which columns there are and which
// change. It points into the step, or into the text that will make one.
struct TableUse {
  static TableUse Of(const v1::Table& step);

  bool writes() const;

  v1::Table::Function function = v1::Table::FUNCTION_UNSPECIFIED;
  std::string_view table;
  // Those that it writes or drops by name.
  std::vector<std::string_view> columns;
};

// Refuses bad names.
absl::Status ValidateUse(const TableUse& use);

// The steps of a step's filter. They read the columns by their full names, and
// the parameters as local values, and fetch one value.
using LowerFilter =
    std::function<absl::StatusOr<std::shared_ptr<const v1::Program>>(
        const v1::Table& step)>;

struct TableLinks {
  // The full name of a column that a table has, or that a step gives it.
  std::string_view NameOf(std::string_view table,
                          std::string_view column) const;

  // By table, the full names of its columns before the request, in order; none
  // if it does not exist.
  std::map<std::string_view, std::vector<std::string_view>> columns;
  // The last of Linkage::stores, in order of name, and the keys among them.
  std::vector<std::string_view> stores;
  std::vector<std::string_view> keys;
  // Needed to check a step that has a filter.
  LowerFilter lower_filter;

  // What those names point into.
  std::shared_ptr<std::set<std::string, std::less<>>> names;
};

// The full names of a table's columns in order, or none.
using FindColumns =
    absl::FunctionRef<std::vector<std::string>(std::string_view table)>;

// Completes a request's linkage from its `table_uses`.
absl::Status LinkTables(FindColumns find, Linkage& linkage);

absl::Status TableNotFound(std::string_view table);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_TABLE_LINKS_H_
