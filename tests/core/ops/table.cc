#include "tests/core/ops/table.h"

#include <algorithm>
#include <map>

#include "core/ops/registry.h"
#include "tests/core/ops/runner.h"

namespace tensord::ops::testing {
namespace {

// The rows, under the names that AllOpNames gives.
std::map<std::string, Rows> MakeTable() {
  const std::vector<std::string> names = AllOpNames();
  std::map<std::string, Rows> table;
  for (const Row& row : AllRows()) {
    const v1::Step step = ParseStep(row.step);
    std::string name(
        v1::Step::descriptor()->FindFieldByNumber(step.op_case())->name());
    if (std::ranges::count(names, name) == 0) name += "." + OpName(step);
    table[name].push_back(row);
  }
  return table;
}

}  // namespace

std::vector<std::string> OpsInTable() {
  std::vector<std::string> ops = AllOpNames();
  for (const char* op : {"call", "gradient", "guard"}) std::erase(ops, op);
  std::erase_if(ops, [](const auto& op) { return op.starts_with("table."); });
  return ops;
}

const Rows& RowsOf(const std::string& op) {
  static auto& table = *new auto(MakeTable());
  return table[op];
}

}  // namespace tensord::ops::testing
