// Single numbers, between text and the elements of a tensor.
//
// The plain spelling of a number is Python's: `-12`, `1.5e-3`, `1+2j`, and in
// any letter case `inf`, `infinity`, `nan`, `true` and `false`.

#ifndef TENSORD_CLIENT_CLI_FILES_NUMBER_H_
#define TENSORD_CLIENT_CLI_FILES_NUMBER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::cli {

// Each kind includes those before it.
enum class NumberKind { kBool, kInteger, kReal, kComplex };

// Of any dtype but string.
NumberKind KindOf(v1::Dtype dtype);
// Nothing unless `text` is a number in plain spelling.
std::optional<NumberKind> KindOf(std::string_view text);

// The exact value of an element of any dtype.
struct Number {
  NumberKind kind = NumberKind::kInteger;
  absl::int128 integer = 0;  // For bools and integers.
  double real = 0;           // For every kind, rounded if need be.
  double imag = 0;
};

Number LoadElement(v1::Dtype dtype, const char* element);

// Finds the dtype for numbers in text: bool, i64, u64, f64 or c128.
class DtypeGuess {
 public:
  void Add(NumberKind kind, std::string_view text);
  v1::Dtype dtype() const;

 private:
  std::optional<NumberKind> kind_;
  bool above_i64_ = false;
};

// The quick way to read most numbers: fills `elements` from the front of
// `text`, which has one `separator` between each two. Returns the length of
// what it read, or 0 if they need an ElementWriter's closer look.
size_t ParseQuickly(std::string_view text, char separator, v1::Dtype dtype,
                    absl::Span<char> elements);

// Makes elements of one dtype. Floats are rounded to nearest; any other number
// that the dtype cannot hold is an error.
class ElementWriter {
 public:
  // Integers are rounded to floats only in a dtype that the user has `chosen`.
  // `advice` ends the error for a number that does not fit; by default it
  // speaks of --dtype.
  ElementWriter(v1::Dtype dtype, bool chosen, std::string advice = "");

  absl::Status Store(const Number& number, char* element);
  absl::Status Parse(std::string_view text, char* element);

  int64_t rounded_integers() const { return rounded_integers_; }

 private:
  bool TryStore(const Number& number, char* element);
  bool TryParse(NumberKind kind, std::string_view text, char* element);
  bool CountRoundedInteger();
  absl::Status DoesNotFit(std::string_view text) const;

  v1::Dtype dtype_;
  NumberKind kind_;
  int size_;
  bool chosen_;
  std::string advice_;
  int64_t rounded_integers_ = 0;
};

enum class Spelling {
  kPlain,
  // As plain, and a NaN keeps its sign.
  kExact,
  // What JSON has no number for is a string: "NaN", "-Infinity", "1.0+2.0j".
  kJson,
};

// Appends the shortest text that reads back, in this dtype, as the same number.
void AppendElement(v1::Dtype dtype, const char* element, Spelling spelling,
                   std::string& text);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_NUMBER_H_
