#include "tensord/client/table_steps.h"

namespace tensord::client {
namespace {

v1::Table Op(v1::Table::Function function, std::string_view column = {}) {
  v1::Table op;
  op.set_function(function);
  op.set_column(column);
  return op;
}

}  // namespace

std::vector<Value> TableSteps::Add(v1::Table op, std::vector<Value> inputs,
                                   int results, const Filter& filter,
                                   const Columns& columns) {
  op.set_name(name_);
  op.set_where(filter.where);
  for (const auto& [name, value] : filter.parameters) {
    op.add_parameters(name);
    inputs.push_back(value);
  }
  for (const std::string& name : columns.names) op.add_columns(name);
  return program_.Apply(
      inputs, results + columns.names.size(),
      [&](v1::Step& step) { *step.mutable_table() = std::move(op); });
}

Value TableSteps::Upsert(const Value& keys,
                         const std::map<std::string, Value>& columns) {
  v1::Table op = Op(v1::Table::FUNCTION_UPSERT);
  std::vector<Value> inputs = {keys};
  for (const auto& [name, values] : columns) {
    op.add_columns(name);
    inputs.push_back(values);
  }
  return Add(std::move(op), std::move(inputs), 1).front();
}

Value TableSteps::Delete(const Value& keys) {
  return Add(Op(v1::Table::FUNCTION_DELETE_ROWS), {keys}, 1).front();
}

Value TableSteps::DeleteWhere(const Filter& filter) {
  return Add(Op(v1::Table::FUNCTION_DELETE_ROWS), {}, 1, filter).front();
}

Value TableSteps::Count(const Filter& filter) {
  return Add(Op(v1::Table::FUNCTION_COUNT_ROWS), {}, 1, filter).front();
}

std::vector<Value> TableSteps::Get(const Value& keys, const Columns& columns) {
  return Add(Op(v1::Table::FUNCTION_GET_ROWS), {keys}, 2, {}, columns);
}

std::vector<Value> TableSteps::Scan(const ScanOptions& options) {
  v1::Table op = Op(v1::Table::FUNCTION_SCAN_ROWS);
  op.mutable_limit()->set_value(options.limit);
  std::vector<Value> inputs;
  if (options.after) inputs.push_back(*options.after);
  return Add(std::move(op), std::move(inputs), 1, options.filter,
             options.columns);
}

std::vector<Value> TableSteps::Search(std::string_view column,
                                      const Value& query,
                                      const SearchOptions& options) {
  v1::Table op = Op(v1::Table::FUNCTION_SEARCH, column);
  op.mutable_k()->set_value(options.k);
  op.set_metric(options.metric);
  return Add(std::move(op), {query}, 2, options.filter, options.columns);
}

void TableSteps::SetColumn(std::string_view column, const Value& values) {
  Add(Op(v1::Table::FUNCTION_SET_COLUMN, column), {values}, 0);
}

void TableSteps::FillColumn(std::string_view column, const Value& row) {
  v1::Table op = Op(v1::Table::FUNCTION_SET_COLUMN, column);
  op.set_fill(true);
  Add(std::move(op), {row}, 0);
}

void TableSteps::DropColumn(std::string_view column) {
  Add(Op(v1::Table::FUNCTION_DROP_COLUMN, column), {}, 0);
}

void TableSteps::Drop() { Add(Op(v1::Table::FUNCTION_DROP_TABLE), {}, 0); }

}  // namespace tensord::client
