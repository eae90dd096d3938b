// What the store and programs both know about tensors' names.

#ifndef TENSORD_CORE_TENSOR_NAMES_H_
#define TENSORD_CORE_TENSOR_NAMES_H_

#include <string_view>

#include "core/runtime/error.h"

namespace tensord::inline tensor {

// Whether a tensor of this name belongs to one handle, not to its session.
inline bool IsPrivate(std::string_view name) { return name.starts_with('$'); }

inline absl::Status TensorNotFound(std::string_view name) {
  return WithDetail(
      Error(Reason::kTensorNotFound, "no tensor is named ", Quote(name)),
      "name", name);
}

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_NAMES_H_
