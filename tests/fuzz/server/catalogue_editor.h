// Edits a catalogue through SQLite, so that the damage gets past its checks.

#ifndef TENSORD_TESTS_FUZZ_SERVER_CATALOGUE_EDITOR_H_
#define TENSORD_TESTS_FUZZ_SERVER_CATALOGUE_EDITOR_H_

#include <sqlite3.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "server/persistence/database.h"

namespace tensord::fuzz {

// An input of the target `data_directory` is a series of these.
struct Edit {
  enum Kind : uint8_t {
    kSetCell,
    kNudgeCell,
    kOverwriteCell,
    kDeleteRow,
    kMendChecksums,
    kOverwriteFile,
    kTruncateFile,
    kRemoveFile,
    kKinds
  };

  Kind kind() const { return static_cast<Kind>(what % kKinds); }

  // Whether it takes more than damage. SQLite keeps a piece's number both in
  // the table and in an index, so damage cannot put pieces in another order.
  bool forges() const {
    constexpr int kPieceColumns[] = {6, 4};  // Of the first two tables.
    const int table = table_or_file % 5;
    return kind() == kMendChecksums || (kind() < kDeleteRow && table < 2 &&
                                        column % kPieceColumns[table] == 0);
  }

  // Puts one to eight bytes of `value` in `bytes`, or at their end.
  void Overwrite(std::string& bytes) const {
    const size_t count = 1 + what / kKinds % sizeof(value);
    bytes.replace(offset % (bytes.size() + 1), count,
                  reinterpret_cast<const char*>(&value), count);
  }

  uint8_t what;
  uint8_t table_or_file;
  uint8_t row;
  uint8_t column;
  uint32_t offset;
  int64_t value;
};

// It keeps one database in memory, and its statements, for every input.
class CatalogueEditor {
 public:
  // `file` is a catalogue that needs no log.
  explicit CatalogueEditor(std::string file);
  CatalogueEditor(const CatalogueEditor&) = delete;
  ~CatalogueEditor();

  // The file after these edits, which are all of cells and rows.
  std::string Edited(absl::Span<const Edit> edits);

 private:
  void Apply(const Edit& edit);
  void MendChecksums();

  // Returns the first column. A change that breaks a constraint is not made.
  std::vector<std::string> Run(const std::string& sql,
                               persistence::Database::Values values = {});

  sqlite3* connection_ = nullptr;
  std::map<std::string, sqlite3_stmt*> statements_;
  std::map<std::string, std::vector<std::string>> columns_;  // By table.
};

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_SERVER_CATALOGUE_EDITOR_H_
