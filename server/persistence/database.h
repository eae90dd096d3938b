// An SQLite database in which every commit is synced.

#ifndef TENSORD_SERVER_PERSISTENCE_DATABASE_H_
#define TENSORD_SERVER_PERSISTENCE_DATABASE_H_

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "server/persistence/file_system.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tensord::persistence {

class SqliteVfs;

// It fails as its FileSystem does, or with DATA_LOSS if it is damaged. One
// thread at a time may use it.
class Database {
 public:
  // A statement's parameter: an integer or a blob.
  struct Value {
    // NOLINTBEGIN(google-explicit-constructor)
    Value(std::integral auto number) : held(static_cast<int64_t>(number)) {}
    Value(const std::string& bytes) : held(std::string_view(bytes)) {}
    // NOLINTEND(google-explicit-constructor)

    // Returns SQLite's code.
    int BindTo(sqlite3_stmt* statement, int index) const;

    std::variant<int64_t, std::string_view> held;
  };
  using Values = std::initializer_list<Value>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    int64_t Integer(int column) const;
    std::string Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Makes it if need be. `files` must outlive it.
  static absl::StatusOr<std::unique_ptr<Database>> Open(FileSystem& files,
                                                        const char* path);
  ~Database();

  // Closing it will now fold the log into the database and remove it. Until
  // then the log stays, since it may be needed for a repair.
  void Trust();

  // Runs any number of statements.
  absl::Status RunScript(const char* sql);

  // These run one statement, a literal, which is prepared only once.
  absl::Status Run(std::string_view sql, Values values = {});
  absl::Status Query(std::string_view sql, Values values,
                     absl::FunctionRef<void(const Row&)> visit);
  // The first column of the last row, or 0 if there is none.
  absl::StatusOr<int64_t> Integer(std::string_view sql, Values values = {});

  // Commits all that `body` does, or nothing. If the commit itself fails, it
  // may still be found after a crash, until another has been written over it.
  absl::Status Transact(absl::FunctionRef<absl::Status()> body);

 private:
  explicit Database(FileSystem& files);

  void KeepLogAtClose(bool keep);
  absl::Status Configure();
  absl::Status Verify();
  absl::Status Check(int code);

  const std::unique_ptr<SqliteVfs> vfs_;
  sqlite3* connection_ = nullptr;
  absl::flat_hash_map<std::string_view, sqlite3_stmt*> statements_;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_DATABASE_H_
