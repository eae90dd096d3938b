// Steps on a table as part of a Program, so that they share its commit.
//
//   Program program;
//   TableSteps stock(program, "stock");
//   stock.Upsert(skus, {{"count", counts}});
//   program.Store("sold_out", stock.DeleteWhere({"count <= 0"}));
//
// table.h runs such steps one at a time, and says what each does.

#ifndef TENSORD_CLIENT_TABLE_STEPS_H_
#define TENSORD_CLIENT_TABLE_STEPS_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensord/client/program.h"
#include "tensord/v1/table.pb.h"

namespace tensord::client {

// Chooses rows, as in `{"price < most", {{"most", 30}}}`. A name in the
// expression is a parameter or a column. Without one, every row passes.
struct Filter {
  std::string where;
  std::map<std::string, Value> parameters;
};

// The columns to read besides the keys: a list of names, or All().
struct Columns {
  Columns() = default;
  Columns(std::initializer_list<std::string> names) : names(names) {}
  // NOLINTNEXTLINE(google-explicit-constructor): it is a list of names
  Columns(std::vector<std::string> names) : names(std::move(names)) {}

  static Columns All() {
    Columns columns;
    columns.all = true;
    return columns;
  }

  std::vector<std::string> names;
  bool all = false;
};

struct ScanOptions {
  std::optional<Value> after;  // A key. By default the scan is from the start.
  int64_t limit = 1000;
  Filter filter;
  Columns columns = Columns::All();
};

struct SearchOptions {
  int64_t k = 10;
  v1::Table::Metric metric = v1::Table::METRIC_DOT;
  Filter filter;
  Columns columns;
};

// The steps take effect in their order, and later steps of the program see
// their changes. Their results are values like any other, so a program has only
// the columns that it names: here Columns::All() stands for none.
class TableSteps {
 public:
  // The program must outlive this object.
  TableSteps(Program& program, std::string_view name)
      : program_(program), name_(name) {}

  // These give a number of rows.
  Value Upsert(const Value& keys, const std::map<std::string, Value>& columns);
  Value Delete(const Value& keys);
  Value DeleteWhere(const Filter& filter);
  Value Count(const Filter& filter = {});

  // Gives whether each key was found, the keys that were, and the columns.
  std::vector<Value> Get(const Value& keys, const Columns& columns);
  // Gives the keys and the columns.
  std::vector<Value> Scan(const ScanOptions& options);
  // Gives the scores, the keys and the columns.
  std::vector<Value> Search(std::string_view column, const Value& query,
                            const SearchOptions& options);

  void SetColumn(std::string_view column, const Value& values);
  void FillColumn(std::string_view column, const Value& row);
  void DropColumn(std::string_view column);
  void Drop();

 private:
  // The step has `results`, and then one for each of `columns`.
  std::vector<Value> Add(v1::Table op, std::vector<Value> inputs, int results,
                         const Filter& filter = {},
                         const Columns& columns = {});

  Program& program_;
  std::string name_;
};

}  // namespace tensord::client

#endif  // TENSORD_CLIENT_TABLE_STEPS_H_
