// What the store and programs both know about tensors' names.

#ifndef TENSORD_CORE_TENSOR_NAMES_H_
#define TENSORD_CORE_TENSOR_NAMES_H_

#include <string>
#include <string_view>

#include "core/runtime/error.h"

namespace tensord::inline tensor {

// Whether a tensor of this name belongs to one handle, not to its session.
inline bool IsPrivate(std::string_view name) { return name.starts_with('$'); }

// A table's columns are the tensors named "TABLE/COLUMN".
inline constexpr std::string_view kKeyColumn = "key";

inline std::string ColumnName(std::string_view table, std::string_view column) {
  return absl::StrCat(table, "/", column);
}

// The table that a tensor of this name would be a column of; empty if none.
inline std::string_view TableOfName(std::string_view name) {
  const size_t slash = name.rfind('/');
  if (slash >= name.size() - 1 || IsPrivate(name)) return {};
  return name.substr(0, slash);
}

inline absl::Status TensorNotFound(std::string_view name) {
  return WithDetail(
      Error(Reason::kTensorNotFound, "no tensor is named ", Quote(name)),
      "name", name);
}

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_NAMES_H_
