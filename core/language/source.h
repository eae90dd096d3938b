// A program's text, parsed, with the names that it touches.

#ifndef TENSORD_CORE_LANGUAGE_SOURCE_H_
#define TENSORD_CORE_LANGUAGE_SOURCE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/language/syntax.h"
#include "core/program/table_links.h"

namespace tensord::language {

// For all the texts of one request together.
inline constexpr int64_t kMaxSourceBytes = 256 << 10;
// The most memory that a byte of text takes while and once it is parsed.
inline constexpr int64_t kMemoryPerSourceByte = 256;

// Where a text first names a stored tensor or a program.
struct Mention {
  std::string_view name;
  int offset = 0;
  // Written `x` and not `t["x"]`, so that an input of that name hides it.
  bool bare = false;
};

// A call of a stored program, or else a step on a table.
struct Action {
  Mention mention;
  std::optional<program::TableUse> use;
};

// What a text touches. It follows from the syntax alone, because a transaction
// needs it before there is a snapshot to compile the text against.
struct Outline {
  // It may have names that turn out to be no tensors, such as `f32`.
  std::vector<Mention> reads;
  std::vector<Mention> stores;
  std::vector<Mention> deletes;
  // In the order in which they are evaluated.
  std::vector<Action> actions;
  // The tables that it has steps on. What it stores in their columns, or
  // deletes, becomes such a step too, so that all take effect in order.
  absl::flat_hash_set<std::string_view> tables;
  // The names that a gradient is taken with respect to.
  absl::flat_hash_set<std::string_view> variables;
};

// It depends on nothing but its text, and any number of threads may use it.
class Source {
 public:
  // The caller bounds the text's size.
  static absl::StatusOr<std::shared_ptr<const Source>> Parse(
      std::string_view text, Dialect dialect = Dialect::kProgram);

  // Its outline points into it.
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  std::string_view text() const { return text_; }
  const std::vector<Statement>& statements() const { return statements_; }
  Dialect dialect() const { return dialect_; }
  const Outline& outline() const { return outline_; }

  // Gives an error its line and column, if it has an offset or is about a
  // tensor that the text names.
  absl::Status Locate(absl::Status status) const;

 private:
  Source(std::string_view text, Dialect dialect,
         std::vector<Statement> statements);

  const std::string text_;
  const Dialect dialect_;
  const std::vector<Statement> statements_;
  Outline outline_;
};

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_SOURCE_H_
