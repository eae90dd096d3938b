#include "core/program/table_links.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/ops/op.h"
#include "core/program/linkage.h"
#include "core/program/plan.h"
#include "core/tensor/names.h"

namespace tensord::program {
namespace {

using Table = v1::Table;

// About the steps that replace one on a table, beyond one for each column.
constexpr int64_t kStepsOfAUse = 8;

// A table's columns as the request's steps change them. A step that cannot be
// carried out changes nothing here, and fails when it is checked.
class Forecast {
 public:
  Forecast(std::string_view table, FindColumns find, TableLinks& links)
      : table_(table), links_(links), key_(Intern(kKeyColumn)) {
    std::vector<std::string_view>& before = links.columns[table];
    for (std::string& name : find(table)) {
      before.emplace_back(*links.names->insert(std::move(name)).first);
    }
    present_.insert(before.begin(), before.end());
  }

  int64_t width() const { return std::ssize(present_); }

  void Add(const TableUse& use) {
    reads_ |= use.function != Table::FUNCTION_DROP_TABLE &&
              use.function != Table::FUNCTION_DROP_COLUMN;
    if (use.function == Table::FUNCTION_UPSERT) {
      Upsert(use.columns);
    } else if (use.function == Table::FUNCTION_DELETE_ROWS) {
      written_.insert(present_.begin(), present_.end());
    } else if (use.function == Table::FUNCTION_SET_COLUMN && width() > 0) {
      written_.insert(*present_.insert(Intern(use.columns[0])).first);
    } else if (use.function == Table::FUNCTION_DROP_COLUMN) {
      present_.erase(Intern(use.columns[0]));
    } else if (use.function == Table::FUNCTION_DROP_TABLE) {
      present_.clear();
    }
  }

  void Finish(Linkage& linkage) const {
    for (const std::string_view name : links_.columns.at(table_)) {
      if (reads_) linkage.reads.push_back(name);
      if (!present_.contains(name)) linkage.deletes.push_back(name);
    }
    // That there is no table is something that it has read, too.
    if (reads_) linkage.reads.push_back(key_);
    for (const std::string_view name : written_) {
      if (!present_.contains(name)) continue;
      links_.stores.push_back(name);
      if (name == key_) links_.keys.push_back(name);
    }
  }

 private:
  std::string_view Intern(std::string_view column) {
    return *links_.names->insert(ColumnName(table_, column)).first;
  }

  void Upsert(absl::Span<const std::string_view> columns) {
    const bool creates = present_.empty();
    if (creates) present_.insert(key_);
    for (const std::string_view column : columns) {
      const std::string_view name = *written_.insert(Intern(column)).first;
      if (creates) present_.insert(name);
    }
    // Only an upsert of every column can add keys.
    if (std::ssize(columns) + 1 == width()) written_.insert(key_);
  }

  const std::string_view table_;
  TableLinks& links_;
  const std::string_view key_;
  absl::flat_hash_set<std::string_view> present_;
  absl::flat_hash_set<std::string_view> written_;
  bool reads_ = false;
};

// Such a write has no place in the order of the steps.
absl::Status RefuseDirectWrites(const Linkage& linkage) {
  for (const auto* names : {&linkage.stores, &linkage.deletes}) {
    for (const std::string_view name : *names) {
      if (!linkage.tables.columns.contains(TableOfName(name))) continue;
      return WithDetail(
          Error(Reason::kUnseenWrite, "a request with steps on the table ",
                Quote(TableOfName(name)), " cannot also store or delete ",
                Quote(name), ": use set_column or drop_column"),
          "name", name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

TableUse TableUse::Of(const Table& step) {
  TableUse use = {step.function(), step.name()};
  if (use.function == Table::FUNCTION_UPSERT) {
    use.columns.assign(step.columns().begin(), step.columns().end());
  } else if (use.function == Table::FUNCTION_SET_COLUMN ||
             use.function == Table::FUNCTION_DROP_COLUMN) {
    use.columns = {step.column()};
  }
  return use;
}

bool TableUse::writes() const {
  return function != Table::FUNCTION_GET_ROWS &&
         function != Table::FUNCTION_COUNT_ROWS &&
         function != Table::FUNCTION_SCAN_ROWS &&
         function != Table::FUNCTION_SEARCH;
}

absl::Status ValidateUse(const TableUse& use) {
  if (use.function == Table::FUNCTION_UNSPECIFIED ||
      !Table::Function_IsValid(use.function)) {
    return ops::UnknownEnumValue("function", use.function);
  }
  if (use.table.empty() || IsPrivate(use.table)) {
    return Error(Reason::kInvalidArgument,
                 "a table's name may not be empty or begin with '$': ",
                 Quote(use.table));
  }
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string_view column : use.columns) {
    if (column.empty() || column.find('/') != std::string_view::npos) {
      return Error(
          Reason::kInvalidArgument,
          "a column's name may not be empty or have a '/': ", Quote(column));
    }
    if (column == kKeyColumn) {
      return Error(Reason::kBreaksTable,
                   "the column 'key' holds the keys, so it cannot be given "
                   "values of its own, or be dropped");
    }
    if (!seen.insert(column).second) {
      return Error(Reason::kDuplicateName, "the column ", Quote(column),
                   " is given twice");
    }
  }
  return absl::OkStatus();
}

std::string_view TableLinks::NameOf(std::string_view table,
                                    std::string_view column) const {
  return *names->find(ColumnName(table, column));
}

absl::Status LinkTables(FindColumns find, Linkage& linkage) {
  if (linkage.table_uses.empty()) return absl::OkStatus();
  TableLinks& links = linkage.tables;
  links.names = std::make_shared<std::set<std::string, std::less<>>>();
  std::map<std::string_view, Forecast> forecasts;
  for (const TableUse& use : linkage.table_uses) {
    Forecast& forecast =
        forecasts.try_emplace(use.table, use.table, find, links).first->second;
    linkage.step_count += kStepsOfAUse + forecast.width();
    if (linkage.step_count > kMaxSteps) {
      return LimitExceeded("max_steps", kMaxSteps, linkage.step_count);
    }
    forecast.Add(use);
  }
  ABSL_RETURN_IF_ERROR(RefuseDirectWrites(linkage));
  for (const auto& [table, forecast] : forecasts) forecast.Finish(linkage);
  for (auto* names : {&linkage.reads, &links.stores, &links.keys}) {
    std::ranges::sort(*names);
    names->erase(std::ranges::unique(*names).begin(), names->end());
  }
  linkage.stores.insert(linkage.stores.end(), links.stores.begin(),
                        links.stores.end());
  return absl::OkStatus();
}

absl::Status TableNotFound(std::string_view table) {
  return WithDetail(Error(Reason::kTableNotFound, "no table is named ",
                          Quote(table), "; its first upsert creates one"),
                    "name", table);
}

}  // namespace tensord::program
