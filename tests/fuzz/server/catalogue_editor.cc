#include "tests/fuzz/server/catalogue_editor.h"

#include <array>

#include "absl/crc/crc32c.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace tensord::fuzz {
namespace {

constexpr std::array kTables = {"pieces", "recent_pieces", "objects",
                                "sessions", "requests"};

// Two bytes of a database's header say whether it has a log, which one in
// memory cannot.
void SetHasLog(std::string& file, bool has_log) {
  file.replace(18, 2, 2, has_log ? 2 : 1);
}

sqlite3* OpenInMemory() {
  sqlite3* connection = nullptr;
  CHECK_EQ(sqlite3_open(":memory:", &connection), SQLITE_OK);
  return connection;
}

std::string Counted(const char* blob) {
  return absl::Substitute("length($0) || ':' || $0 || ','", blob);
}

}  // namespace

// A deserialized database would serialize without its open transaction, so it
// is copied into an ordinary one.
CatalogueEditor::CatalogueEditor(std::string file)
    : connection_(OpenInMemory()) {
  SetHasLog(file, false);
  sqlite3* source = OpenInMemory();
  CHECK_EQ(sqlite3_deserialize(source, "main",
                               reinterpret_cast<uint8_t*>(file.data()),
                               file.size(), file.size(), 0),
           SQLITE_OK);
  sqlite3_backup* copy =
      sqlite3_backup_init(connection_, "main", source, "main");
  CHECK_EQ(sqlite3_backup_step(copy, -1), SQLITE_DONE);
  sqlite3_backup_finish(copy);
  sqlite3_close(source);
  for (const char* table : kTables) {
    columns_[table] = Run(
        absl::Substitute("SELECT name FROM pragma_table_info('$0')", table));
  }
}

CatalogueEditor::~CatalogueEditor() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

std::string CatalogueEditor::Edited(absl::Span<const Edit> edits) {
  Run("BEGIN");
  for (const Edit& edit : edits) Apply(edit);
  sqlite3_int64 size = 0;
  uint8_t* bytes = sqlite3_serialize(connection_, "main", &size, 0);
  std::string file(reinterpret_cast<char*>(bytes), size);
  sqlite3_free(bytes);
  Run("ROLLBACK");
  SetHasLog(file, true);
  return file;
}

void CatalogueEditor::Apply(const Edit& edit) {
  if (edit.kind() == Edit::kMendChecksums) return MendChecksums();
  const std::string table = kTables[edit.table_or_file % kTables.size()];
  const std::vector<std::string>& columns = columns_[table];
  const std::string& column = columns[edit.column % columns.size()];
  const std::string row = absl::Substitute(
      " WHERE ($1, $2) = (SELECT $1, $2 FROM $0 LIMIT 1 OFFSET ?1 % "
      "max(1, (SELECT count(*) FROM $0)))",
      table, columns[0], columns[1]);
  const std::string set =
      absl::Substitute("UPDATE $0 SET $1 = ", table, column);
  switch (edit.kind()) {
    case Edit::kSetCell:
      Run(set + "?2" + row, {edit.row, edit.value});
      break;
    case Edit::kNudgeCell:
      Run(set + column + " + ?2" + row, {edit.row, edit.value % 40});
      break;
    case Edit::kOverwriteCell:
      for (std::string& bytes :
           Run(absl::StrCat("SELECT ", column, " FROM ", table, row),
               {edit.row})) {
        edit.Overwrite(bytes);
        Run(absl::StrCat(set, "?2", row), {edit.row, bytes});
      }
      break;
    default:
      Run("DELETE FROM " + table + row, {edit.row});
  }
}

// As docs/contributing/storage-format.md defines them.
void CatalogueEditor::MendChecksums() {
  const auto mend = [&](const char* table, const char* which,
                        const std::string& summed) {
    for (const std::string& number :
         Run(absl::StrCat("SELECT number FROM ", table, which))) {
      constexpr std::string_view kRow = " WHERE number = CAST(?1 AS INTEGER)";
      const std::string text =
          Run(absl::StrCat("SELECT ", summed, " FROM ", table, kRow), {number})
              .at(0);
      Run(absl::StrCat("UPDATE ", table, " SET checksum = ?2", kRow),
          {number, static_cast<uint32_t>(absl::ComputeCrc32c(text))});
    }
  };
  mend("pieces", " WHERE file = 0", "bytes");
  mend("recent_pieces", "", "bytes");
  mend("objects", "",
       "session || ',' || kind || ',' || " + Counted("name") +
           " || version || ',' || " + Counted("description") +
           " || size || ','");
  Run("UPDATE objects SET checksum_sum = (SELECT total(checksum) FROM pieces "
      "WHERE object = objects.number) + (SELECT total(checksum) "
      "FROM recent_pieces WHERE object = objects.number)");
}

std::vector<std::string> CatalogueEditor::Run(
    const std::string& sql, persistence::Database::Values values) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr) {
    CHECK_EQ(
        sqlite3_prepare_v2(connection_, sql.c_str(), -1, &statement, nullptr),
        SQLITE_OK)
        << sql;
  }
  int index = 0;
  for (const persistence::Database::Value& value : values) {
    CHECK_EQ(value.BindTo(statement, ++index), SQLITE_OK);
  }
  std::vector<std::string> cells;
  while (sqlite3_step(statement) == SQLITE_ROW) {
    cells.push_back(persistence::Database::Row(statement).Bytes(0));
  }
  sqlite3_reset(statement);
  return cells;
}

}  // namespace tensord::fuzz
