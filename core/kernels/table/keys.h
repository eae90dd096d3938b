// What the kernels of tables share about keys, which are strings or i64.

#ifndef TENSORD_CORE_KERNELS_TABLE_KEYS_H_
#define TENSORD_CORE_KERNELS_TABLE_KEYS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/runtime/derived_cache.h"
#include "core/runtime/rounding.h"
#include "core/tensor/strings.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// In place of a row's number.
inline constexpr int64_t kNoRow = -1;

// The elements of a row-major vector of rows' numbers.
using RowNumbers = std::span<const int64_t>;
inline RowNumbers RowNumbersOf(const Tensor& rows) {
  return {rows.data<int64_t>(), static_cast<size_t>(rows.count())};
}

// The elements of a vector of keys in any layout.
template <typename Key>
class KeyReader {
 public:
  explicit KeyReader(const Tensor& keys)
      : first_(keys.data<Key>()), stride_(keys.strides()[0]) {}

  const Key& operator[](int64_t row) const { return first_[row * stride_]; }

 private:
  const Key* first_;
  int64_t stride_;
};

// The rows from `begin` up to `end`.
struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;
};

// Where a vector of keys lies in its buffer, for a copy that is derived from
// it.
class KeyPlace {
 public:
  explicit KeyPlace(const Tensor& keys)
      : offset_(keys.layout().offset),
        size_(SizeOf(keys.dtype())),
        adjacent_(keys.strides()[0] == 1) {}

  int64_t offset() const { return offset_; }

  // Those of the first `rows` that are in these bytes. Nothing if the keys have
  // gaps, since a patch in place then belongs to another tensor.
  std::optional<RowRange> RowsIn(ByteRange bytes, int64_t rows) const {
    if (!adjacent_) return std::nullopt;
    return RowRange{std::max<int64_t>(bytes.begin / size_ - offset_, 0),
                    std::min(rows, CeilDivide(bytes.end, size_) - offset_)};
  }

 private:
  int64_t offset_;
  int64_t size_;
  bool adjacent_;
};

// Returns visit.operator()<Key>() for the C++ type of such keys.
template <typename Visit>
decltype(auto) VisitKeyType(Dtype dtype, Visit&& visit) {
  return IsString(dtype) ? visit.template operator()<StringElement>()
                         : visit.template operator()<int64_t>();
}

// What is hashed and put in order.
inline int64_t ValueOfKey(int64_t key) { return key; }
inline std::string_view ValueOfKey(const StringElement& key) {
  return key.view();
}

// For a message.
inline std::string KeyText(const Tensor& keys, int64_t row) {
  return IsString(keys.dtype()) ? Quote(StringAt(keys, row).view())
                                : keys.At(row).Text();
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TABLE_KEYS_H_
