// The error for a name that has no tensor, which the store and programs both
// give.

#ifndef TENSORD_CORE_TENSOR_NOT_FOUND_H_
#define TENSORD_CORE_TENSOR_NOT_FOUND_H_

#include <string_view>

#include "core/runtime/error.h"

namespace tensord {

inline absl::Status TensorNotFound(std::string_view name) {
  return WithDetail(
      Error(Reason::kTensorNotFound, "no tensor is named ", Quote(name)),
      "name", name);
}

}  // namespace tensord

#endif  // TENSORD_CORE_TENSOR_NOT_FOUND_H_
