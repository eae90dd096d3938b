// Loads a file into a table. Its rows gather under a "$" name for each column,
// and one upsert commits them all.

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/file_input.h"
#include "client/cli/commands/stored_table.h"
#include "client/cli/files/table_reader.h"
#include "client/cli/terminal/progress_bar.h"

namespace tensord::cli {
namespace {

// The items of a flag's list, however often the flag is given.
std::vector<std::string> Items(const Invocation& invocation,
                               std::string_view flag) {
  std::vector<std::string> items;
  for (const std::string& list : invocation.Flags(flag)) {
    for (const std::string_view item : absl::StrSplit(list, ','))
      items.emplace_back(item);
  }
  return items;
}

absl::StatusOr<TableOptions> TableFlags(const Invocation& invocation) {
  TableOptions options = {.key = invocation.Flag("key").value_or("key"),
                          .skip_columns = Items(invocation, "skip_columns")};
  ABSL_ASSIGN_OR_RETURN(options.file, ReadFlags(invocation));
  // A dtype has no colon, so the name may. A value may have one, as a time
  // does.
  for (const std::string& item : Items(invocation, "dtypes")) {
    const size_t colon = item.rfind(':');
    ABSL_ASSIGN_OR_RETURN(options.dtypes[item.substr(0, colon)],
                          DtypeInFlag("dtypes", item.substr(colon + 1)));
  }
  for (const std::string& item : Items(invocation, "missing")) {
    const size_t colon = item.find(':');
    options.missing[item.substr(0, colon)] = item.substr(colon + 1);
  }
  return options;
}

// `ls` prints it with a slash.
std::string_view TableName(const Invocation& invocation) {
  return absl::StripSuffix(invocation.operands[0], "/");
}

struct Outcome {
  int64_t committed = 0;  // Rows of the file.
  int64_t added = 0;
  int64_t row_count = 0;  // Of the table, afterwards.
};

class Loader {
 public:
  Loader(const Invocation& invocation, const client::Session& session,
         const TableSource& source)
      : invocation_(invocation), session_(session), source_(source) {}

  absl::Status Run() {
    if (source_.rows == 0) {
      ABSL_ASSIGN_OR_RETURN(
          outcome_.row_count,
          client::Table(session_, table(), invocation_.timeout).Count());
      return absl::OkStatus();
    }
    return invocation_.Has("in_parts")
               ? LoadInParts()
               : session_.WithTemporaries([this] { return LoadWhole(); });
  }

  const Outcome& outcome() const { return outcome_; }

 private:
  std::string_view table() const { return TableName(invocation_); }
  static std::string StagedName(size_t column) {
    return absl::StrCat("$", column);
  }

  absl::Status LoadWhole() {
    staged_ = 0;
    ABSL_RETURN_IF_ERROR(
        Read([this](const RowBatch& batch) { return Stage(batch); }));
    return Commit();
  }

  // A first reading finds any bad row before a part is committed.
  absl::Status LoadInParts() {
    ABSL_RETURN_IF_ERROR(
        Read([](const RowBatch&) { return absl::OkStatus(); }));
    return Read([this](const RowBatch& batch) {
      return session_.WithTemporaries([&]() -> absl::Status {
        staged_ = 0;
        ABSL_RETURN_IF_ERROR(Stage(batch));
        return Commit();
      });
    });
  }

  // Reads the file under a progress bar. The sink's errors are not the file's.
  absl::Status Read(BatchSink sink) const {
    const int64_t size = source_.file->contents().size();
    const auto bar = ProgressBar();
    int64_t rows = 0;
    absl::Status taken;
    const absl::Status read = source_.read([&](const RowBatch& batch) {
      taken = sink(batch);
      bar(1.0 * size * (rows += batch.rows) / source_.rows, size);
      return taken;
    });
    return taken.ok() ? InFile(PlaceOf(invocation_.operands[1]), read) : taken;
  }

  absl::Status Stage(const RowBatch& batch) {
    for (size_t i = 0; i < batch.columns.size(); ++i) {
      const v1::Dtype dtype = *source_.columns[i].dtype;
      const std::string& bytes = batch.columns[i].bytes;
      std::vector<int64_t> shape = *source_.columns[i].shape;
      shape.insert(shape.begin(), batch.rows);
      ABSL_RETURN_IF_ERROR(
          staged_ == 0 ? session_
                             .UploadBytes(StagedName(i), dtype, shape, bytes,
                                          {.timeout = invocation_.timeout})
                             .status()
                       : session_
                             .AppendBytes(StagedName(i), dtype, shape, bytes,
                                          invocation_.timeout)
                             .status());
    }
    staged_ += batch.rows;
    return absl::OkStatus();
  }

  absl::Status Commit() {
    client::Program program;
    client::ExecuteOptions options = {.release = {StagedName(0)}};
    std::map<std::string, client::Value> columns;
    for (size_t i = 1; i < source_.columns.size(); ++i) {
      columns.emplace(source_.columns[i].name, program.Stored(StagedName(i)));
      options.release.push_back(StagedName(i));
    }
    client::TableSteps steps(program, table());
    program.Fetch(steps.Upsert(program.Stored(StagedName(0)), columns));
    program.Fetch(steps.Count());
    ABSL_ASSIGN_OR_RETURN(
        const v1::ExecuteResponse response,
        session_.Execute(program, options, invocation_.timeout));
    const auto number = [&](int i) {
      const std::string& bytes = response.results(i).tensor().data();
      return static_cast<int64_t>(
          LoadElement(v1::DTYPE_I64, bytes.data()).integer);
    };
    outcome_ = {outcome_.committed + staged_, outcome_.added + number(0),
                number(1)};
    return absl::OkStatus();
  }

  const Invocation& invocation_;
  const client::Session& session_;
  const TableSource& source_;
  int64_t staged_ = 0;  // The rows under the "$" names.
  Outcome outcome_;
};

// Says what a failure has left behind, or how to get past it.
absl::Status Explain(const absl::Status& status, const Invocation& invocation,
                     const Outcome& outcome) {
  if (outcome.committed > 0) {
    return WithHint(
        status,
        absl::StrCat("The file's first ", Count(outcome.committed, "row"),
                     " are in the table. Loading it again is safe."));
  }
  if (client::ErrorReason(status) != "MEMORY_LIMIT" ||
      invocation.Has("in_parts"))
    return status;
  return WithHint(status,
                  "Nothing has changed. --in_parts needs no room for a copy of "
                  "the whole file.");
}

void Report(const Invocation& invocation, const TableSource& source,
            const Outcome& outcome, bool created) {
  const std::string_view table = TableName(invocation);
  std::string text = absl::StrCat(
      Escape(table), ": ", Count(source.rows, "row"), " read, ", outcome.added,
      " added, ", outcome.row_count, " in the table\n");
  if (created) {
    TableRows types;
    for (const FileColumn& column : source.columns)
      types.push_back({"", column.name, RowType(*column.dtype, *column.shape)});
    types[0] = {"", "key",
                source.columns[0].dtype == v1::DTYPE_STRING ? "string" : "i64"};
    text += Table(types);
  }
  invocation.Print({{"name", table},
                    {"rows", source.rows},
                    {"added", outcome.added},
                    {"row_count", outcome.row_count}},
                   text);
}

}  // namespace

absl::Status Upsert(const Invocation& invocation) {
  const std::string& path = invocation.operands[1];
  ABSL_ASSIGN_OR_RETURN(TableOptions options, TableFlags(invocation));
  // Notes wait until the progress bar has gone.
  std::vector<std::string> notes;
  options.file.note = [&](std::string_view note) {
    if (!absl::c_contains(notes, note)) notes.emplace_back(note);
  };
  const auto tell = [&] {
    for (const std::string& note : std::exchange(notes, {}))
      Note(absl::StrCat(PlaceOf(path), ": ", note));
  };
  const absl::Cleanup at_failure = tell;

  // A file that cannot be read should not leave a new session behind.
  absl::StatusOr<client::Session> session =
      invocation.OpenSession(Access::kChange);
  if (client::ErrorReason(session.status()) != "SESSION_NOT_FOUND") {
    ABSL_RETURN_IF_ERROR(session.status());
    ABSL_ASSIGN_OR_RETURN(const auto columns,
                          ColumnsOf(*session, TableName(invocation)));
    for (const v1::TensorInfo& column : columns)
      options.existing[column.name()] = column;
  }
  const absl::StatusOr<TableSource> source =
      OpenTableFile(path, options, ProgressBar());
  ABSL_RETURN_IF_ERROR(InFile(PlaceOf(path), source.status()));
  if (!session.ok()) session = invocation.OpenSession(Access::kStore);
  ABSL_RETURN_IF_ERROR(session.status());

  Loader loader(invocation, *session, *source);
  const absl::Status loaded = loader.Run();
  const Outcome& outcome = loader.outcome();
  if (!loaded.ok()) return Explain(loaded, invocation, outcome);
  const bool created = options.existing.empty() && source->rows > 0;
  if (const int64_t repeats = source->rows - outcome.added;
      created && repeats > 0) {
    options.file.note(absl::StrCat(
        Count(repeats, "row"), " repeated a key; the last of each is kept"));
  }
  tell();
  Report(invocation, *source, outcome, created);
  return absl::OkStatus();
}

}  // namespace tensord::cli
