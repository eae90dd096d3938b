// The steps on tables, which core/program replaces by other steps.

#include "core/ops/families.h"

namespace tensord::ops {

OpDefs TableOps() {
  using Table = v1::Table;
  return {Declare(
      &v1::Step::table,
      {.signatures = {
           {Table::FUNCTION_UPSERT, "upsert(name, keys, **columns)"},
           {Table::FUNCTION_DELETE_ROWS,
            "delete_rows(name, keys?, where, **parameters)"},
           {Table::FUNCTION_GET_ROWS,
            "get_rows(name, keys, columns) -> found, key"},
           {Table::FUNCTION_COUNT_ROWS,
            "count_rows(name, where, **parameters)"},
           {Table::FUNCTION_SCAN_ROWS,
            "scan_rows(name, after?, limit, where, columns, **parameters) -> "
            "key"},
           {Table::FUNCTION_SEARCH,
            "search(name, column, query, k, metric, where, columns, "
            "**parameters) -> score, key"},
           {Table::FUNCTION_SET_COLUMN,
            "set_column(name, column, values, fill)"},
           {Table::FUNCTION_DROP_COLUMN, "drop_column(name, column)"},
           {Table::FUNCTION_DROP_TABLE, "drop_table(name)"}}})};
}

}  // namespace tensord::ops
