#include "client/cli/files/rows.h"

#include <utility>

#include "client/cli/files/writer.h"

namespace tensord::cli {

TableRows RowsAsCells(RowColumns columns, bool brief) {
  TableRows rows(1 + columns[0].cells.size());
  for (const auto& [name, cells] : columns) {
    rows[0].push_back(name);
    for (size_t i = 0; i < cells.size(); ++i)
      rows[1 + i].push_back(CellText(cells[i], brief));
  }
  return rows;
}

std::vector<Json> RowsAsJson(RowColumns columns) {
  std::vector<Json> rows(columns[0].cells.size(), Json::Raw("{}"));
  for (const auto& [name, cells] : columns) {
    for (size_t i = 0; i < cells.size(); ++i)
      rows[i].Add(name, Json::Raw(JsonValues(cells[i])));
  }
  return rows;
}

std::string RowEncoder::Encode(RowColumns page) {
  const bool first = !std::exchange(begun_, true);
  if (format_ == Format::kJson) {
    const auto add = [](std::string* out, const Json& row) {
      *out += row.text;
    };
    return absl::StrCat(first ? "[" : ", ",
                        absl::StrJoin(RowsAsJson(page), ", ", add));
  }
  const TableRows rows = RowsAsCells(page, /*brief=*/false);
  std::string text;
  for (const auto& row : absl::MakeSpan(rows).subspan(first ? 0 : 1)) {
    for (const std::string& cell : row) {
      AppendCsvCell(cell, text);
      text += format_ == Format::kTsv ? '\t' : ',';
    }
    text.back() = '\n';
  }
  return text;
}

}  // namespace tensord::cli
