#include "core/tensor/scalar.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "absl/functional/overload.h"
#include "absl/strings/str_format.h"
#include "core/runtime/error.h"
#include "core/tensor/convert.h"

namespace tensord::inline tensor {

Scalar::Scalar(uint64_t value) : value_(value) {
  if (std::in_range<int64_t>(value)) value_ = static_cast<int64_t>(value);
}

Scalar Scalar::Read(Dtype dtype, const void* element) {
  return VisitDtype(dtype, [element]<typename T>() {
    const T value = *static_cast<const T*>(element);
    if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, uint64_t>) {
      return Scalar(value);
    } else if constexpr (std::is_integral_v<T>) {
      return Scalar(Convert<int64_t>(value));
    } else if constexpr (kIsComplex<T>) {
      return Scalar(Convert<Complex128>(value));
    } else {
      return Scalar(Convert<double>(value));
    }
  });
}

Dtype Scalar::dtype() const {
  return std::visit([]<typename T>(T) { return kDtypeOf<T>; }, value_);
}

Dtype Scalar::PromoteWith(Dtype strong) const {
  const Dtype own = dtype();
  if (KindOf(own) <= KindOf(strong) || (IsInteger(own) && IsInteger(strong))) {
    return strong;
  }
  return IsComplex(own) && IsFloat(strong) ? Promote(strong, Dtype::kC64) : own;
}

absl::Status Scalar::CheckFits(Dtype target) const {
  if (IsComplex(dtype()) && !IsComplex(target) && target != Dtype::kBool) {
    return Error(Reason::kDtypeUnsupported, "the complex number ", Text(),
                 " does not fit ", target);
  }
  if (!IsInteger(target)) return absl::OkStatus();
  const auto [lowest, highest] = IntegerLimitsOf(target);
  bool fits;
  if (const auto* real = std::get_if<double>(&value_)) {
    fits = std::trunc(*real) >= static_cast<double>(lowest) &&
           std::trunc(*real) < static_cast<double>(highest) + 1;
  } else if (dtype() == Dtype::kI64 && As<int64_t>() < 0) {
    fits = As<int64_t>() >= lowest;
  } else {
    fits = As<uint64_t>() <= highest;
  }
  if (fits) return absl::OkStatus();
  return Error(Reason::kValueOutOfRange, Text(), " does not fit ", target,
               ", which holds ", lowest, " to ", highest);
}

void Scalar::Write(Dtype dtype, void* element) const {
  VisitDtype(dtype, [&]<typename T>() {
    const T converted =
        std::visit([](auto value) { return Convert<T>(value); }, value_);
    std::memcpy(element, &converted, sizeof(T));
  });
}

std::string Scalar::Text() const {
  return std::visit(
      absl::Overload{
          [](bool value) { return std::string(value ? "true" : "false"); },
          [](double value) {
            // Or a number that is nearly whole would look whole.
            const bool deceives =
                value != std::round(value) &&
                std::fabs(value - std::round(value)) < 1e-14 * std::fabs(value);
            return absl::StrFormat("%.*g", deceives ? 17 : 15, value);
          },
          [](Complex128 value) {
            return absl::StrFormat("%.15g%+.15gj", value.real(), value.imag());
          },
          [](auto integer) { return absl::StrCat(integer); }},
      value_);
}

}  // namespace tensord::inline tensor
