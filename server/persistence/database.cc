#include "server/persistence/database.h"

#include <sqlite3.h>

#include "absl/cleanup/cleanup.h"
#include "server/persistence/sqlite_vfs.h"

namespace tensord::persistence {

int Database::Value::BindTo(sqlite3_stmt* statement, int index) const {
  if (const int64_t* number = std::get_if<int64_t>(&held)) {
    return sqlite3_bind_int64(statement, index, *number);
  }
  const auto bytes = std::get<std::string_view>(held);
  return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(),
                             SQLITE_STATIC);
}

int64_t Database::Row::Integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string Database::Row::Bytes(int column) const {
  const void* data = sqlite3_column_blob(statement_, column);
  if (data == nullptr) return "";
  return {static_cast<const char*>(data),
          static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(FileSystem& files)
    : vfs_(std::make_unique<SqliteVfs>(files)) {}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(FileSystem& files,
                                                         const char* path) {
  std::unique_ptr<Database> database(new Database(files));
  ABSL_RETURN_IF_ERROR(database->Check(sqlite3_open_v2(
      path, &database->connection_,
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
      database->vfs_->name())));
  ABSL_RETURN_IF_ERROR(database->Configure());
  ABSL_RETURN_IF_ERROR(database->Verify());
  return database;
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

void Database::Trust() { KeepLogAtClose(false); }

void Database::KeepLogAtClose(bool keep) {
  sqlite3_db_config(connection_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep ? 1 : 0,
                    nullptr);
}

absl::Status Database::Configure() {
  KeepLogAtClose(true);
  ABSL_RETURN_IF_ERROR(RunScript(R"sql(
      PRAGMA locking_mode = EXCLUSIVE;
      PRAGMA synchronous = FULL;
      PRAGMA temp_store = MEMORY;
      PRAGMA secure_delete = OFF;
      PRAGMA trusted_schema = OFF;
      PRAGMA cell_size_check = ON;
      PRAGMA wal_autocheckpoint = 256;
      PRAGMA journal_size_limit = 2097152;)sql"));
  // This one writes, and an existing database must open on a full disk.
  ABSL_ASSIGN_OR_RETURN(const int64_t pages, Integer("PRAGMA page_count"));
  if (pages == 0) ABSL_RETURN_IF_ERROR(RunScript("PRAGMA auto_vacuum = FULL"));
  return RunScript("PRAGMA journal_mode = WAL");
}

absl::Status Database::Verify() {
  const auto check = [this](std::string_view pragma) -> absl::Status {
    std::string verdict;
    ABSL_RETURN_IF_ERROR(
        Query(pragma, {}, [&](const Row& row) { verdict = row.Bytes(0); }));
    if (verdict == "ok") return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(vfs_->TakeFailure());
    return Error(Reason::kDataLoss,
                 "the catalogue is damaged: ", Quote(verdict));
  };
  absl::Status whole = check("PRAGMA integrity_check(1)");
  if (!absl::IsDataLoss(whole)) return whole;
  // An index that disagrees with its table would hide rows. If that is all, the
  // table is believed, since its rows have checksums.
  ABSL_RETURN_IF_ERROR(check("PRAGMA quick_check(1)"));
  return RunScript("REINDEX");
}

absl::Status Database::Check(int code) {
  if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(vfs_->TakeFailure());
  const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  return Error(
      damaged ? Reason::kDataLoss : Reason::kStorageFailed,
      damaged ? "the catalogue is damaged: " : "the catalogue cannot be used: ",
      Quote(sqlite3_errmsg(connection_)));
}

absl::Status Database::RunScript(const char* sql) {
  return Check(sqlite3_exec(connection_, sql, nullptr, nullptr, nullptr));
}

absl::Status Database::Run(std::string_view sql, Values values) {
  return Query(sql, values, [](const Row&) {});
}

absl::Status Database::Query(std::string_view sql, Values values,
                             absl::FunctionRef<void(const Row&)> visit) {
  // SQLite passes over some failures, such as that of a checkpoint.
  vfs_->TakeFailure().IgnoreError();
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr) {
    ABSL_RETURN_IF_ERROR(Check(sqlite3_prepare_v2(
        connection_, sql.data(), sql.size(), &statement, nullptr)));
  }
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int index = 0;
  for (const Value& value : values) {
    ABSL_RETURN_IF_ERROR(Check(value.BindTo(statement, ++index)));
  }
  int code = sqlite3_step(statement);
  for (; code == SQLITE_ROW; code = sqlite3_step(statement)) {
    visit(Row(statement));
  }
  return Check(code);
}

absl::StatusOr<int64_t> Database::Integer(std::string_view sql, Values values) {
  int64_t number = 0;
  ABSL_RETURN_IF_ERROR(
      Query(sql, values, [&](const Row& row) { number = row.Integer(0); }));
  return number;
}

absl::Status Database::Transact(absl::FunctionRef<absl::Status()> body) {
  absl::Status status = Run("BEGIN IMMEDIATE");
  if (status.ok()) status = body();
  if (status.ok()) status = Run("COMMIT");
  // After most failures SQLite has rolled back by itself.
  if (sqlite3_get_autocommit(connection_) == 0) Run("ROLLBACK").IgnoreError();
  return status;
}

}  // namespace tensord::persistence
