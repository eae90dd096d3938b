// A number without a dtype.

#ifndef TENSORD_CORE_TENSOR_SCALAR_H_
#define TENSORD_CORE_TENSOR_SCALAR_H_

#include <concepts>
#include <cstdint>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "core/tensor/dtype.h"

namespace tensord::inline tensor {

// Beside a tensor a scalar is weak: it takes the tensor's dtype, unless its own
// kind is higher.
class Scalar {
 public:
  Scalar() = default;
  explicit Scalar(bool value) : value_(value) {}
  explicit Scalar(std::signed_integral auto value) : value_(int64_t{value}) {}
  explicit Scalar(uint64_t value);
  explicit Scalar(double value) : value_(value) {}
  explicit Scalar(Complex128 value) : value_(value) {}

  // The element at `element`, exactly.
  static Scalar Read(Dtype dtype, const void* element);

  // Its dtype on its own: bool, i64, u64 (only above the range of i64), f64 or
  // c128.
  Dtype dtype() const;

  // The dtype of an op on this and a tensor of dtype `strong`.
  Dtype PromoteWith(Dtype strong) const;

  // VALUE_OUT_OF_RANGE if `dtype` is an integer dtype that does not hold the
  // number once truncated; DTYPE_UNSUPPORTED if the number is complex and
  // `dtype` is real.
  absl::Status CheckFits(Dtype dtype) const;

  // Writes one element, converted as by a cast.
  void Write(Dtype dtype, void* element) const;

  template <typename T>
  T As() const {
    T element;
    Write(kDtypeOf<T>, &element);
    return element;
  }

  std::string Text() const;

 private:
  std::variant<bool, int64_t, uint64_t, double, Complex128> value_;
};

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_SCALAR_H_
