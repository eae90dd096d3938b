#include "client/cli/commands/stored_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/files/rows.h"
#include "client/cli/files/writer.h"

namespace tensord::cli {
namespace {

// What the session has under a name, if anything.
absl::StatusOr<std::optional<v1::TensorInfo>> Find(
    const client::Session& session, std::string_view name) {
  const absl::StatusOr<v1::TensorInfo> info = session.GetTensorInfo(name);
  if (info.ok()) return *info;
  // The second is for a name that is too long to be one.
  if (absl::IsNotFound(info.status()) || absl::IsInvalidArgument(info.status()))
    return std::nullopt;
  return info.status();
}

// The rows from `begin` to `end`. If `brief`, only enough of each for CellText.
client::Value Rows(const client::Value& column, int rank, int64_t begin,
                   int64_t end, bool brief = false) {
  std::vector<v1::Subscript> subscripts = {client::Slice(begin, end)};
  if (brief) subscripts.resize(rank, client::Slice(0, kBriefExtent + 1));
  return Index(column, subscripts);
}

std::vector<RowColumn> ToRowColumns(absl::Span<const v1::TensorInfo> columns,
                                    const v1::ExecuteResponse& response) {
  std::vector<RowColumn> split;
  split.reserve(columns.size());
  for (size_t i = 0; i < columns.size(); ++i)
    split.push_back(
        {columns[i].name(), SplitRows(response.results(i).tensor())});
  return split;
}

// Gives the columns the types that the program saw, which may be newer.
void Refresh(std::string_view table, const v1::ExecuteResponse& response,
             std::vector<v1::TensorInfo>& columns) {
  for (v1::TensorInfo& column : columns) {
    const auto read = std::ranges::find(response.read(),
                                        absl::StrCat(table, "/", column.name()),
                                        &v1::TensorInfo::name);
    if (read == response.read().end()) continue;
    column.set_dtype(read->dtype());
    *column.mutable_shape() = read->shape();
  }
}

absl::StatusOr<std::vector<v1::TensorInfo>> ColumnsOfExisting(
    const client::Session& session, std::string_view table) {
  ABSL_ASSIGN_OR_RETURN(auto columns, ColumnsOf(session, table));
  if (!columns.empty()) return columns;
  return absl::NotFoundError(
      absl::StrCat("the table ", Quote(table), " is gone"));
}

std::string CopyName(size_t column) { return absl::StrCat("$", column); }

}  // namespace

absl::StatusOr<std::optional<std::string>> TableMeant(
    const client::Session& session, std::string_view operand) {
  std::string table(absl::StripSuffix(operand, "/"));
  ABSL_ASSIGN_OR_RETURN(const auto keys, Find(session, table + "/key"));
  if (!keys || !keys->table_key()) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const auto tensor, Find(session, operand));
  if (tensor) return std::nullopt;
  return table;
}

absl::StatusOr<std::vector<v1::TensorInfo>> ColumnsOf(
    const client::Session& session, std::string_view table) {
  const std::string prefix = absl::StrCat(table, "/");
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::TensorInfo> columns,
                        session.ListTensors(prefix));
  for (v1::TensorInfo& column : columns)
    column.mutable_name()->erase(0, prefix.size());
  std::erase_if(columns, [](const v1::TensorInfo& column) {
    return absl::StrContains(column.name(), '/') || column.name().empty() ||
           column.shape().empty();
  });
  std::ranges::stable_partition(columns, &v1::TensorInfo::table_key);
  if (!columns.empty() && !columns[0].table_key()) columns.clear();
  return columns;
}

std::string RowType(v1::Dtype dtype, client::Shape row) {
  return row.empty() ? client::DtypeName(dtype) : client::TypeName(dtype, row);
}

absl::Status ShowTable(const Invocation& invocation,
                       const client::Session& session,
                       const std::string& table) {
  ABSL_ASSIGN_OR_RETURN(auto columns, ColumnsOfExisting(session, table));
  const bool brief = !invocation.Has("json");
  client::Program program;
  for (const v1::TensorInfo& column : columns) {
    program.Fetch(Rows(program.Stored(absl::StrCat(table, "/", column.name())),
                       column.shape_size(), 0, RowsToShow(invocation), brief));
  }
  ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response,
                        session.Execute(program, {}, invocation.timeout));
  Refresh(table, response, columns);
  const std::vector<RowColumn> first = ToRowColumns(columns, response);
  const int64_t count = columns[0].shape(0);

  std::vector<std::string> types;
  std::vector<Json> described;
  for (const v1::TensorInfo& column : columns) {
    const client::Shape row = client::Shape(column.shape()).subspan(1);
    types.push_back(RowType(column.dtype(), row));
    described.push_back({{"name", column.name()},
                         {"dtype", client::DtypeName(column.dtype())},
                         {"shape", row}});
  }
  TableRows lines = RowsAsCells(first, brief);
  lines.insert(lines.begin() + 1, types);
  const int64_t hidden = count - std::ssize(first[0].cells);
  invocation.Print(
      {{"name", table},
       {"row_count", count},
       {"columns", described},
       {"rows", RowsAsJson(first)}},
      absl::StrCat(
          Escape(table), ": a table of ", Count(count, "row"), "\n\n",
          Table(lines),
          hidden > 0 ? absl::StrCat("... and ", hidden, " more\n") : ""));
  return absl::OkStatus();
}

absl::StatusOr<int64_t> WriteTable(const Invocation& invocation,
                                   const client::Session& session,
                                   const std::string& table, Format format,
                                   Sink sink,
                                   const client::Progress& progress) {
  ABSL_ASSIGN_OR_RETURN(auto columns, ColumnsOfExisting(session, table));
  client::Program snapshot;
  for (size_t i = 0; i < columns.size(); ++i)
    snapshot.Store(CopyName(i),
                   snapshot.Stored(table + "/" + columns[i].name()));
  ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse taken,
                        session.Execute(snapshot, {}, invocation.timeout));
  Refresh(table, taken, columns);
  const int64_t count = columns[0].shape(0);

  RowEncoder encoder(format);
  // The next page's length comes from the size of the last.
  constexpr int64_t kPageBytes = 4 << 20, kMostCells = 1 << 17;
  int64_t done = 0, written = 0;
  for (int64_t rows = 16; done == 0 || done < count;) {
    client::Program page;
    for (size_t i = 0; i < columns.size(); ++i)
      page.Fetch(Rows(page.Stored(CopyName(i)), 1, done, done + rows));
    ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response,
                          session.Execute(page, {}, invocation.timeout));
    const std::string text = encoder.Encode(ToRowColumns(columns, response));
    ABSL_RETURN_IF_ERROR(sink(text));
    done += rows;
    written += text.size();
    if (progress && done < count)
      progress(written, 1.0 * written * count / done);
    rows = 1 + std::min<int64_t>(rows * kPageBytes / (text.size() + 1),
                                 kMostCells / columns.size());
  }
  ABSL_RETURN_IF_ERROR(sink(encoder.End()));
  return count;
}

}  // namespace tensord::cli
