// What an expression stands for while a program is being built: a constant, or
// the name of a tensor on the server.

#ifndef TENSORD_CLIENT_CLI_EVAL_VALUE_H_
#define TENSORD_CLIENT_CLI_EVAL_VALUE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/number.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::cli {

struct Value {
  enum Kind {
    kNone,
    kEllipsis,
    kNumber,
    kString,
    kStored,
    kLocal,
    kList,
    kTuple,
    kSlice
  };

  bool IsTensor() const { return kind == kStored || kind == kLocal; }
  bool IsSequence() const { return kind == kList || kind == kTuple; }
  bool IsInteger() const {
    return kind == kNumber && number.kind == NumberKind::kInteger;
  }
  // Whether it is a number, or nested sequences of nothing else.
  bool IsConstant() const;
  // "expected WHAT, found a list", at this value.
  absl::Status Expected(std::string_view what) const;

  Kind kind = kNone;
  int64_t focus = 0;  // Where in the source an error about it points.
  Number number;
  std::string text;          // A string, or a tensor's name.
  std::vector<Value> items;  // Of a sequence; a slice has three.
  std::string label;         // Its name among a function's results.
};

Value IntegerValue(absl::int128 integer, int64_t focus);
absl::StatusOr<Value> ParseNumber(std::string_view text, int64_t focus);

absl::StatusOr<v1::Scalar> ToScalar(const Value& value);

// A constant as a tensor, by default of the dtype that NumPy would give it.
absl::StatusOr<v1::Tensor> ToTensor(const Value& constant,
                                    std::optional<v1::Dtype> dtype);

// Applies an operator to two numbers as Python does, so that `x * (1 / 3)`
// keeps the dtype of x. Nothing for what is left to the server: comparisons,
// and logic on bools.
std::optional<Number> Fold(std::string_view symbol, const Number& left,
                           const Number& right);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_EVAL_VALUE_H_
