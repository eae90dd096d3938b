#include "client/cli/commands/results.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/strip.h"
#include "client/cli/files/rows.h"
#include "client/cli/files/writer.h"

namespace tensord::cli {
namespace {

// The results from `begin` to `end`, which are the columns of some rows.
struct Run {
  int begin = 0;
  int end = 0;
  std::string_view prefix;  // Of their names, with the dot.
  client::Shape shape;      // Of the keys: [rows], or [queries, rows].
};

bool IsColumn(const v1::Result& result, const Run& run) {
  std::string_view name = result.name();
  const client::Shape shape = result.tensor().shape();
  return absl::ConsumePrefix(&name, run.prefix) && name != "key" &&
         shape.subspan(0, run.shape.size()) == run.shape;
}

// The table that begins with result `first`; empty if none does. Only a score
// comes before the keys: `found` has a flag for each key that was asked for.
Run TableAt(const v1::ExecuteResponse& response, int first) {
  const int keys = first + response.results(first).name().ends_with(".score");
  if (keys == response.results_size()) return {};
  const v1::Result& result = response.results(keys);
  const int rank = result.tensor().shape_size();
  if (!result.name().ends_with(".key") || rank < 1 || rank > 2) return {};
  Run run = {first, keys + 1, absl::StripSuffix(result.name(), "key"),
             result.tensor().shape()};
  if (first < keys && !IsColumn(response.results(first), run)) return {};
  while (run.end < response.results_size() &&
         IsColumn(response.results(run.end), run))
    ++run.end;
  return run;
}

std::string TableText(const v1::ExecuteResponse& response, const Run& run,
                      bool brief) {
  std::vector<RowColumn> columns;
  for (int i = run.begin; i < run.end; ++i) {
    const v1::Result& result = response.results(i);
    columns.push_back({result.name().substr(run.prefix.size()),
                       SplitRows(result.tensor(), run.shape.size())});
  }
  TableRows rows = RowsAsCells(columns, brief);
  for (size_t i = 0; run.shape.size() == 2 && i < rows.size(); ++i) {
    rows[i].insert(rows[i].begin(),
                   i == 0 ? "query" : absl::StrCat((i - 1) / run.shape[1]));
  }
  return Table(rows);
}

}  // namespace

void PrintResults(const v1::ExecuteResponse& response, bool brief,
                  std::ostream& out) {
  for (int i = 0; i < response.results_size();) {
    if (const Run run = TableAt(response, i); run.end > run.begin + 1) {
      out << TableText(response, run, brief);
      i = run.end;
    } else {
      out << DisplayValues(response.results(i++).tensor(), brief) << "\n";
    }
  }
}

}  // namespace tensord::cli
