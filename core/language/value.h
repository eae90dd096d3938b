// What an expression stands for while a program is being built: a constant, or
// the name of a tensor.

#ifndef TENSORD_CORE_LANGUAGE_VALUE_H_
#define TENSORD_CORE_LANGUAGE_VALUE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/numeric/int128.h"
#include "core/language/position.h"
#include "core/tensor/scalar.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::language {

// Each kind includes those before it.
enum class NumberKind { kBool, kInteger, kReal, kComplex };

NumberKind NumberKindOf(Dtype dtype);

// Unlike a Scalar it holds integers beyond 64 bits, as `2 ** 64 - 1` needs.
struct Number {
  absl::int128 integer = 0;  // For bools and integers.
  double real = 0;           // For every kind, rounded if need be.
  double imag = 0;
  NumberKind kind = NumberKind::kInteger;
};

// Its texts point into the source, the draft or a signature.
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
  bool IsConstant() const {
    return kind == kNumber || (IsSequence() && holds_only_numbers);
  }
  // Likewise for strings. An empty sequence counts as numbers.
  bool IsText() const {
    return kind == kString ||
           (IsSequence() && holds_only_strings && !items.empty());
  }
  // What a copy of it takes, or an operand made of it.
  int64_t bytes() const { return sizeof(Value) + text.size() + item_bytes; }
  // "expected WHAT, found a list", at this value.
  absl::Status Expected(std::string_view what) const;

  Kind kind = kNone;
  int focus = 0;  // Where in the source an error about it points.
  Number number;
  std::string_view text;   // A string, or a tensor's name.
  std::string_view label;  // Its name among a function's results.

  // Of a sequence; a slice has three. Draft::MakeSequence sums them up.
  std::vector<Value> items;
  int64_t item_bytes = 0;
  int depth = 0;
  bool holds_only_numbers = true;
  bool holds_only_strings = true;

  // Of a local. It is a number if it is sure to be a weak scalar, as `len(x)`
  // is. A parameter without a dtype only may be one.
  bool may_be_weak = false;
  bool is_number = false;
  // The calls that its step is or follows.
  int calls_before = 0;
};

Value IntegerValue(absl::int128 integer, int focus);
Value NumberValue(const Scalar& scalar, int focus);
absl::StatusOr<Value> ParseNumber(std::string_view text, int focus);

absl::Status WriteScalar(const Value& value, v1::Scalar& scalar);

// A constant or a text as a tensor, by default of the dtype that NumPy would
// give it.
absl::StatusOr<v1::Tensor> ToTensor(const Value& constant,
                                    std::optional<Dtype> dtype);

// The dtype that tensord or NumPy calls so: "f32" or "float32".
std::optional<Dtype> DtypeNamed(std::string_view name);
// A dtype's name, bare or as a string.
absl::StatusOr<Dtype> ToDtype(const Value& value);

// Applies an operator to two numbers as Python does, so that `x * (1 / 3)`
// keeps the dtype of x. Nothing for what is left to a step: comparisons,
// and logic on bools.
absl::StatusOr<std::optional<Number>> Fold(std::string_view symbol,
                                           const Number& left,
                                           const Number& right, int focus);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_VALUE_H_
