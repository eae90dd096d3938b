// The name of an elementwise function, in C++. The compiler checks it, so that
// Call("wehre", ...) does not build.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_FUNCTION_NAME_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_FUNCTION_NAME_H_

#include <algorithm>
#include <span>
#include <string_view>

namespace tensord::kernels {

// The functions that C++ calls by name. A test finds each in the table.
// clang-format off
inline constexpr std::string_view kProtocolFunctions[] = {
    "abs", "add", "bitwise_and", "clip", "conj", "cos", "cosh", "divide",
    "equal", "erf", "exp", "floor_divide", "greater", "greater_equal", "hypot",
    "imag", "isfinite", "isinf", "isnan", "less", "less_equal", "log", "log1p",
    "logaddexp", "logical_and", "logical_not", "logical_or", "maximum",
    "multiply", "negative", "not_equal", "pow", "real", "reciprocal", "sign",
    "sin", "sinh", "sqrt", "square", "subtract", "tanh", "where",
};
// clang-format on
// Those that are not in the protocol's Elementwise.Function.
inline constexpr std::string_view kInternalFunctions[] = {
    "complex", "gelu",    "leaky_relu", "multiply_add",
    "relu",    "sigmoid", "silu",       "tanh_gelu"};

consteval bool IsAmong(std::string_view name,
                       std::span<const std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// It is not constexpr, so the compiler's error has its name.
void NoFunctionHasThisName();

struct FunctionName {
  // NOLINTNEXTLINE(google-explicit-constructor): written as a literal.
  consteval FunctionName(const char* literal) : text(literal) {
    if (!IsAmong(text, kProtocolFunctions) &&
        !IsAmong(text, kInternalFunctions)) {
      NoFunctionHasThisName();
    }
  }

  std::string_view text;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_FUNCTION_NAME_H_
