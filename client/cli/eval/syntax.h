// The part of Python's syntax that `tensorctl eval` takes, and errors that
// point into its source.

#ifndef TENSORD_CLIENT_CLI_EVAL_SYNTAX_H_
#define TENSORD_CLIENT_CLI_EVAL_SYNTAX_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace tensord::cli {

// Bytes of the source.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};

struct Node {
  enum Kind {
    kNumber,     // `text` in plain spelling
    kString,     // `text`
    kName,       // `text`, which may be "None" or "..."
    kList,       // [children]
    kTuple,      // (children)
    kUnary,      // `text` child
    kBinary,     // child `text` child
    kAttribute,  // child.`text`
    kCall,       // child(children)
    kKeyword,    // `text`=child, in a call
    kSubscript,  // child[child]
    kSlice,      // child:child:child, with None for those left out
  };

  Kind kind;
  std::string text;
  Extent extent;
  int64_t focus = 0;  // Where an error points: at an operator, say.
  std::vector<Node> children;
  int height = 1;  // Bounded, so that a tree can be walked by recursion.
};

struct Statement {
  enum Kind { kPrint, kAssign, kAugment, kDelete };

  Kind kind;
  // kAssign: the targets, then the value. kAugment: the binary operation, whose
  // left side is the target. Otherwise one expression.
  std::vector<Node> nodes;
};

// Statements are separated by semicolons or lines.
absl::StatusOr<std::vector<Statement>> Parse(std::string_view source);

// Errors carry a position as an offset in the source.
absl::Status ErrorAt(int64_t offset, std::string_view message);
absl::Status WithPosition(absl::Status status, int64_t offset);

struct Position {
  int64_t line;         // Counted from 1.
  int64_t column;       // In characters, counted from 1.
  std::string excerpt;  // The line, escaped, and another with a caret.
};
std::optional<Position> PositionOf(const absl::Status& status,
                                   std::string_view source);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_EVAL_SYNTAX_H_
