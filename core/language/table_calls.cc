#include "core/language/table_calls.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "core/language/names.h"
#include "core/tensor/names.h"

namespace tensord::language {
namespace {

using Table = v1::Table;

bool ChangesOneColumn(Table::Function function) {
  return function == Table::FUNCTION_SET_COLUMN ||
         function == Table::FUNCTION_DROP_COLUMN;
}

bool HasKeyword(const Node& call, std::string_view keyword) {
  return std::ranges::any_of(call.children, [&](const Node& argument) {
    return argument.kind == Node::kKeyword && argument.text == keyword;
  });
}

// `get_rows` and `scan_rows` give every column unless they are told otherwise.
absl::Status AddDefaultColumns(Draft& draft, Table& op, const Node& call) {
  if (op.function() == Table::FUNCTION_SEARCH || !op.columns().empty() ||
      HasKeyword(call, "columns")) {
    return absl::OkStatus();
  }
  if (!draft.knows_types()) {
    return ErrorAt(call.focus,
                   "a stored program's results are fixed, so list the columns, "
                   "as in columns=[\"price\"]");
  }
  for (const auto& [name, full] : draft.builder()->StateOf(op.name()).columns) {
    if (name != kKeyColumn) op.add_columns(name);
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<program::TableUse> TableUseOf(const Node& node) {
  const std::vector<Node>& parts = node.children;
  if (node.kind != Node::kCall || parts.size() < 2 ||
      parts[1].kind != Node::kString) {
    return std::nullopt;
  }
  const Function* function = FindFunction(FunctionName(node).value_or(""));
  if (!function || function->op->number() != v1::Step::kTable) {
    return std::nullopt;
  }
  program::TableUse use = {
      static_cast<Table::Function>(function->member->number()), parts[1].text};
  if (ChangesOneColumn(use.function)) {
    if (parts.size() < 3 || parts[2].kind != Node::kString) return std::nullopt;
    use.columns = {parts[2].text};
  } else if (use.function == Table::FUNCTION_UPSERT) {
    if (parts.size() < 3 || parts[2].kind == Node::kKeyword)
      return std::nullopt;
    for (const Node& part : parts) {
      if (part.kind == Node::kKeyword) use.columns.emplace_back(part.text);
    }
  }
  return use;
}

program::TableUse ChangeOfColumn(Table::Function function,
                                 std::string_view name) {
  const std::string_view table = TableOfName(name);
  return {function, table, {name.substr(table.size() + 1)}};
}

absl::StatusOr<Value> AddTableCall(Draft& draft, const Function& function,
                                   v1::Step& step,
                                   absl::Span<const Value> inputs,
                                   const Node& call) {
  Table& op = *step.mutable_table();
  if (!TableUseOf(call)) {
    return ErrorAt(call.focus, function.signature,
                   " needs the table's name first, in quotes",
                   ChangesOneColumn(op.function()) ? ", and then the column's"
                   : op.function() == Table::FUNCTION_UPSERT
                       ? ", and then the keys"
                       : "");
  }
  for (const std::string& parameter : op.parameters()) {
    if (absl::StrContains(op.where(), parameter)) continue;
    return ErrorAt(call.focus, NoSuchKeyword(function, parameter));
  }
  if (function.results.empty()) {
    const bool counts = !ChangesOneColumn(op.function()) &&
                        op.function() != Table::FUNCTION_DROP_TABLE;
    if (counts) return draft.AddStep(step, inputs, call);
    ABSL_RETURN_IF_ERROR(draft.AddStep(step, inputs, 0, call).status());
    return draft.MakeSequence(Value::kTuple, {}, call.focus);
  }
  ABSL_RETURN_IF_ERROR(AddDefaultColumns(draft, op, call));
  std::vector<std::string_view> labels = function.results;
  labels.insert(labels.end(), op.columns().begin(), op.columns().end());
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> results,
                        draft.AddStep(step, inputs, std::ssize(labels), call));
  for (size_t i = 0; i < labels.size(); ++i) results[i].label = labels[i];
  return draft.MakeSequence(Value::kTuple, std::move(results), call.focus);
}

absl::Status AddColumnChange(Draft& draft, std::string_view name,
                             const Value* values, const Node& target) {
  const program::TableUse use = ChangeOfColumn(
      values ? Table::FUNCTION_SET_COLUMN : Table::FUNCTION_DROP_COLUMN, name);
  v1::Step& step = draft.NewStep();
  step.mutable_table()->set_function(use.function);
  step.mutable_table()->set_name(use.table);
  step.mutable_table()->set_column(use.columns[0]);
  return draft.AddStep(step, {values, values ? 1U : 0U}, 0, target).status();
}

}  // namespace tensord::language
