// The part of Python's syntax that a program's text may use.

#ifndef TENSORD_CORE_LANGUAGE_SYNTAX_H_
#define TENSORD_CORE_LANGUAGE_SYNTAX_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/language/position.h"

namespace tensord::language {

// These let a tree be walked by recursion. A sum of n terms is n high.
inline constexpr int kMaxNesting = 100;
inline constexpr int kMaxHeight = 500;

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

  bool IsSequence() const { return kind == kList || kind == kTuple; }

  Kind kind;
  std::string text;
  Extent extent;
  int focus = 0;  // Where an error points: at an operator, say.
  std::vector<Node> children;
  int height = 1;
};

struct Statement {
  enum Kind { kResult, kAssign, kAugment, kDelete };

  absl::Span<const Node> targets() const {
    return {nodes.data(), nodes.size() - 1};
  }

  Kind kind;
  // kAssign: the targets, then the value. kAugment: the binary operation, whose
  // left side is the target. Otherwise one expression.
  std::vector<Node> nodes;
};

// A filter also has `and`, `or` and `not`. Python gives those an operand back
// and not a bool, which makes no difference only where a truth value is wanted.
enum class Dialect { kProgram, kFilter };

// Statements are separated by semicolons or lines.
absl::StatusOr<std::vector<Statement>> ParseStatements(
    std::string_view text, Dialect dialect = Dialect::kProgram);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_SYNTAX_H_
