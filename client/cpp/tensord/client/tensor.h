// Dtypes, and the way between C++ arrays and the tensors that travel in
// messages. As bytes, a string is its length in 4 bytes and then its UTF-8.

#ifndef TENSORD_CLIENT_TENSOR_H_
#define TENSORD_CLIENT_TENSOR_H_

#include <bit>
#include <complex>
#include <concepts>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/base/attributes.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::client {

static_assert(std::endian::native == std::endian::little,
              "elements travel as they lie in memory");

// The extent of each axis.
using Shape = absl::Span<const int64_t>;

// "f32" for DTYPE_F32, and so on.
std::string DtypeName(v1::Dtype dtype);
// The inverse of DtypeName. It also knows NumPy's names, such as "float32".
std::optional<v1::Dtype> DtypeFromName(std::string_view name);
// The bytes that an element takes; 0 if `dtype` is string, or is none.
int ElementSize(v1::Dtype dtype);
// The bytes that a tensor of numbers takes. Fails for strings, for a negative
// extent and on overflow.
absl::StatusOr<int64_t> ByteCount(v1::Dtype dtype, Shape shape);
// As in the server's messages: "f32[2,3]".
std::string TypeName(v1::Dtype dtype, Shape shape);

// The dtype of a C++ type. Specialise it for your own f16 or bf16 type.
template <typename T>
inline constexpr v1::Dtype kDtypeOf = [] {
  if (std::is_same_v<T, bool>) return v1::DTYPE_BOOL;
  if (std::is_same_v<T, float>) return v1::DTYPE_F32;
  if (std::is_same_v<T, double>) return v1::DTYPE_F64;
  if (std::is_same_v<T, std::complex<float>>) return v1::DTYPE_C64;
  if (std::is_same_v<T, std::complex<double>>) return v1::DTYPE_C128;
  if (!std::is_integral_v<T> || sizeof(T) > 8) return v1::DTYPE_UNSPECIFIED;
  const int narrowest = std::is_signed_v<T> ? v1::DTYPE_I8 : v1::DTYPE_U8;
  return static_cast<v1::Dtype>(narrowest + std::countr_zero(sizeof(T)));
}();

template <typename T>
concept Element = kDtypeOf<T> != v1::DTYPE_UNSPECIFIED;

// A vector, array or span of elements.
template <typename R>
concept ElementArray =
    std::ranges::contiguous_range<R> && Element<std::ranges::range_value_t<R>>;

// One string: a std::string, a std::string_view or a literal. The server
// refuses one that is not UTF-8.
template <typename T>
concept Text = std::convertible_to<const T&, std::string_view>;

// A vector, array or span of strings.
template <typename R>
concept StringArray =
    std::ranges::sized_range<R> && Text<std::ranges::range_value_t<R>>;

// What stands for a vector where a tensor is expected.
template <typename R>
concept Vector = (ElementArray<R> && !Text<R>) || StringArray<R>;

template <ElementArray R>
inline constexpr v1::Dtype kDtypeOfArray =
    kDtypeOf<std::ranges::range_value_t<R>>;

// An array's memory.
template <ElementArray R>
std::string_view BytesOf(const R& elements) {
  return {reinterpret_cast<const char*>(std::ranges::data(elements)),
          std::ranges::size(elements) * sizeof(std::ranges::range_value_t<R>)};
}

// A copy of `elements`, which are in row-major order.
template <ElementArray R>
v1::Tensor MakeTensor(const R& elements, Shape shape) {
  v1::Tensor tensor;
  tensor.set_dtype(kDtypeOfArray<R>);
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  tensor.set_data(BytesOf(elements));
  return tensor;
}

// Adds one element to the bytes of a string tensor.
void AppendString(std::string_view text, std::string& bytes);
// Removes one element from the front of such bytes, if they hold all of it.
std::optional<std::string_view> ConsumeString(std::string_view& bytes);

template <StringArray R>
v1::Tensor MakeTensor(const R& strings, Shape shape) {
  v1::Tensor tensor;
  tensor.set_dtype(v1::DTYPE_STRING);
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  for (const auto& text : strings) AppendString(text, *tensor.mutable_data());
  return tensor;
}

// A copy of `elements` as a vector.
template <typename R>
  requires ElementArray<R> || StringArray<R>
v1::Tensor MakeTensor(const R& elements) {
  return MakeTensor(elements, {std::ranges::ssize(elements)});
}

// One string, as a tensor of rank 0.
v1::Tensor MakeString(std::string_view text);

template <typename T>
concept Number =
    std::is_arithmetic_v<T> || std::same_as<T, std::complex<float>> ||
    std::same_as<T, std::complex<double>>;

// A weak number, which takes the dtype of the tensor that it meets.
template <Number T>
v1::Scalar MakeScalar(T number) {
  v1::Scalar scalar;
  if constexpr (std::same_as<T, bool>) {
    scalar.set_bool_value(number);
  } else if constexpr (std::floating_point<T>) {
    scalar.set_float_value(number);
  } else if constexpr (std::signed_integral<T>) {
    scalar.set_int_value(number);
  } else if constexpr (std::unsigned_integral<T>) {
    scalar.set_uint_value(number);
  } else {
    scalar.mutable_complex_value()->set_real(number.real());
    scalar.mutable_complex_value()->set_imag(number.imag());
  }
  return scalar;
}

namespace internal {
// Fails unless `tensor` is of `dtype` and holds all of its elements as bytes.
absl::Status CheckHoldsBytes(const v1::Tensor& tensor, v1::Dtype dtype);
}  // namespace internal

// The elements of a string tensor in row-major order. They point into it.
absl::StatusOr<std::vector<std::string_view>> StringViews(
    const v1::Tensor& tensor ABSL_ATTRIBUTE_LIFETIME_BOUND);

// A copy of the elements in row-major order. Nothing is converted: it fails
// unless T is the tensor's dtype.
template <Element T>
absl::StatusOr<std::vector<T>> Elements(const v1::Tensor& tensor) {
  ABSL_RETURN_IF_ERROR(internal::CheckHoldsBytes(tensor, kDtypeOf<T>));
  const std::string& bytes = tensor.data();
  if constexpr (std::is_same_v<T, bool>) {
    return std::vector<bool>(bytes.begin(), bytes.end());
  } else {
    std::vector<T> elements(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(elements.data()), bytes.size());
    return elements;
  }
}

template <std::same_as<std::string> T>
absl::StatusOr<std::vector<T>> Elements(const v1::Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(const auto views, StringViews(tensor));
  return std::vector<T>(views.begin(), views.end());
}

}  // namespace tensord::client

#endif  // TENSORD_CLIENT_TENSOR_H_
