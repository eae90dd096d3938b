#include "client/cli/files/table_reader.h"

#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/arrow/module.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

class Planner {
 public:
  Planner(const TableOptions& options, absl::Span<const std::string> names)
      : options_(options), names_(names.begin(), names.end()) {}

  absl::StatusOr<std::vector<FileColumn>> Run(
      absl::Span<const int64_t> indexes) {
    if (options_.key) ABSL_RETURN_IF_ERROR(AddKey());
    ABSL_RETURN_IF_ERROR(AddOthers(indexes));
    if (columns_.empty())
      return absl::InvalidArgumentError("it has no columns");
    for (const auto& [name, dtype] : options_.dtypes) {
      ABSL_RETURN_IF_ERROR(ForEach(name, [&](FileColumn& column) {
        column.dtype = dtype;
        column.chosen = true;
      }));
    }
    for (const auto& [name, text] : options_.missing) {
      ABSL_RETURN_IF_ERROR(
          ForEach(name, [&](FileColumn& column) { column.missing = text; }));
    }
    if (!options_.key) return columns_;
    for (FileColumn& column : columns_) {
      if (column.role != FileColumn::kKey) ABSL_RETURN_IF_ERROR(Claim(column));
      if (!options_.existing.empty()) ABSL_RETURN_IF_ERROR(Match(column));
    }
    return columns_;
  }

 private:
  absl::StatusOr<std::vector<int64_t>> Choose(
      absl::Span<const std::string> choices) const {
    return ChooseColumns(choices, names_, names_.size());
  }

  void Add(int64_t position, decltype(FileColumn::role) role) {
    columns_.push_back({.position = position,
                        .name = std::string(names_[position]),
                        .role = role,
                        .dtype = options_.file.dtype});
  }

  absl::Status AddKey() {
    const auto chosen = Choose({*options_.key});
    if (chosen.ok() && chosen->size() == 1) {
      Add(chosen->front(), FileColumn::kKey);
      columns_[0].shape.emplace();
      return absl::OkStatus();
    }
    constexpr size_t kMostListed = 12;
    const auto quote = [](std::string* out, auto name) { *out += Quote(name); };
    return absl::InvalidArgumentError(absl::StrCat(
        "--key must name one column, and ", Quote(*options_.key),
        " does not; the columns are ",
        absl::StrJoin(absl::MakeSpan(names_).subspan(0, kMostListed), ", ",
                      quote),
        names_.size() > kMostListed ? " and more" : ""));
  }

  absl::Status AddOthers(absl::Span<const int64_t> indexes) {
    const bool all = options_.file.columns.empty();
    if (names_.empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const auto chosen,
                          all ? Choose({"0:"}) : Choose(options_.file.columns));
    ABSL_ASSIGN_OR_RETURN(const auto skipped, Choose(options_.skip_columns));
    for (const int64_t i : chosen) {
      if (absl::c_contains(skipped, i)) continue;
      if (options_.key && i == columns_[0].position) continue;
      if (all && absl::c_contains(indexes, i)) {
        options_.file.note(absl::StrCat(
            "skipped ",
            names_[i].empty() ? "the first column" : Quote(names_[i]),
            ", which is pandas' index",
            names_[i].empty() ? "" : "; --columns=: keeps it"));
      } else {
        Add(i, options_.key ? FileColumn::kValue : FileColumn::kOfTensor);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ForEach(const std::string& choice,
                       absl::FunctionRef<void(FileColumn&)> change) {
    ABSL_ASSIGN_OR_RETURN(const auto positions, Choose({choice}));
    for (FileColumn& column : columns_) {
      if (absl::c_contains(positions, column.position)) change(column);
    }
    return absl::OkStatus();
  }

  // Fails unless the column can have its name in a table.
  absl::Status Claim(const FileColumn& column) {
    const std::string& name = column.name;
    const std::string why =
        !IsUtf8(name)   ? NotUtf8(name)
        : name.empty()  ? "it has no name"
        : name == "key" ? "the name 'key' is that of the table's keys"
        : absl::StrContains(name, '/')  ? Quote(name) + " has a '/' in it"
        : !claimed_.insert(name).second ? "another is named " + Quote(name)
                                        : "";
    if (why.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("a column cannot be stored, since ", why,
                     "; --skip_columns=", column.position, " leaves it out"));
  }

  // Gives the column the type that it has in the table.
  absl::Status Match(FileColumn& column) const {
    const auto found = options_.existing.find(
        column.role == FileColumn::kKey ? "key" : column.name);
    if (found == options_.existing.end()) {
      std::vector<std::string> names;
      names.reserve(options_.existing.size());
      for (const auto& [name, info] : options_.existing) names.push_back(name);
      return absl::InvalidArgumentError(absl::StrCat(
          "the table has no column ", Quote(column.name), column.HowToSkip(),
          ", and set_column in `tensorctl eval` adds one",
          DidYouMean(column.name, names)));
    }
    const v1::TensorInfo& info = found->second;
    if (column.dtype.value_or(info.dtype()) != info.dtype()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the table has ", Quote(column.name), " as ",
          client::DtypeName(info.dtype()), ", which --dtypes cannot change"));
    }
    column.dtype = info.dtype();
    column.shape.emplace(info.shape().begin() + 1, info.shape().end());
    column.exists = true;
    return absl::OkStatus();
  }

  const TableOptions& options_;
  const std::vector<std::string_view> names_;
  std::vector<FileColumn> columns_;
  std::set<std::string> claimed_;
};

// Reads the rows, and then says what was filled in or rounded.
absl::Status ReadAndTell(const TableSource& source, const ReadOptions& options,
                         BatchSink sink) {
  std::vector<ColumnPart> totals(source.columns.size());
  ABSL_RETURN_IF_ERROR(source.read([&](const RowBatch& batch) {
    for (size_t i = 0; i < totals.size(); ++i) {
      totals[i].filled += batch.columns[i].filled;
      totals[i].rounded_integers += batch.columns[i].rounded_integers;
    }
    return sink(batch);
  }));
  for (size_t i = 0; i < totals.size(); ++i) {
    const FileColumn& column = source.columns[i];
    NoteRoundedIntegers(options, totals[i].rounded_integers, *column.dtype);
    if (totals[i].filled == 0) continue;
    options.note(absl::StrCat(
        "read ", Count(totals[i].filled, "missing value"), " in ",
        Quote(column.name), " as ",
        column.dtype == v1::DTYPE_STRING ? "the empty string" : "NaN"));
  }
  return absl::OkStatus();
}

// Writes the batch's strings row by row. A row of column i has widths[i].
absl::Status Interleave(const RowBatch& batch, absl::Span<const int64_t> widths,
                        Sink sink) {
  if (widths.size() == 1) return sink(batch.columns[0].bytes);
  std::vector<std::string_view> unread;
  unread.reserve(widths.size());
  for (const ColumnPart& part : batch.columns) unread.push_back(part.bytes);
  std::string piece;
  for (int64_t row = 0; row < batch.rows; ++row) {
    for (size_t i = 0; i < widths.size(); ++i) {
      for (int64_t item = 0; item < widths[i]; ++item)
        client::AppendString(*client::ConsumeString(unread[i]), piece);
    }
  }
  return sink(piece);
}

}  // namespace

absl::StatusOr<std::vector<FileColumn>> PlanColumns(
    const TableOptions& options, absl::Span<const std::string> names,
    absl::Span<const int64_t> indexes) {
  return Planner(options, names).Run(indexes);
}

absl::StatusOr<TableSource> OpenTableFile(const std::string& path,
                                          const TableOptions& options,
                                          const client::Progress& progress) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<InputFile> file, InputFile::Open(path));
  ABSL_ASSIGN_OR_RETURN(const Format format,
                        ChooseFormat(path, file->contents(), options.file));
  if (!IsCsv(format) && format != Format::kParquet) {
    return absl::InvalidArgumentError(
        "a table is read from CSV or Parquet, and this is neither; save a "
        "spreadsheet as CSV");
  }
  ABSL_RETURN_IF_ERROR(CheckFlagsFit(format, options.file));
  if (IsCsv(format))
    ABSL_RETURN_IF_ERROR(file->DecodeText(/*has_strings=*/true));
  TableReader* const reader =
      IsCsv(format) ? ReadCsvTable : Arrow().read_parquet_table;
  ABSL_ASSIGN_OR_RETURN(TableSource source, reader(*file, options, progress));
  source.read = std::bind_front(ReadAndTell, source, options.file);
  source.file = std::move(file);
  return source;
}

absl::StatusOr<TensorSource> ReadStrings(TableReader* reader, InputFile& file,
                                         const ReadOptions& options) {
  TableOptions as_table = {options};
  as_table.file.dtype = v1::DTYPE_STRING;
  ABSL_ASSIGN_OR_RETURN(const TableSource table, reader(file, as_table, {}));
  std::vector<int64_t> widths;
  for (const FileColumn& column : table.columns) {
    ABSL_ASSIGN_OR_RETURN(widths.emplace_back(),
                          client::ByteCount(v1::DTYPE_U8, *column.shape));
  }
  std::vector<int64_t> shape = {absl::c_accumulate(widths, int64_t{0})};
  if (widths.size() == 1) shape = *table.columns[0].shape;
  shape.insert(shape.begin(), table.rows);
  return TensorSource{v1::DTYPE_STRING, shape, [=](Sink sink) {
                        return ReadAndTell(
                            table, options, [&](const RowBatch& batch) {
                              return Interleave(batch, widths, sink);
                            });
                      }};
}

}  // namespace tensord::cli
