// The elements of the dtype `string`.
//
// An element has 16 bytes, so layouts, copies and patches treat it as they
// treat a number. It holds a short string itself, and points to a longer one.
// Whoever copies elements into another buffer calls ShareStrings, so that the
// bytes which they point to stay alive.

#ifndef TENSORD_CORE_TENSOR_STRINGS_H_
#define TENSORD_CORE_TENSOR_STRINGS_H_

#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

#include "absl/types/span.h"
#include "core/tensor/tensor.h"

namespace tensord::inline tensor {

inline constexpr int64_t kMaxStringBytes = 0xFFFF'FFFF;

// Valid UTF-8. Sixteen zero bytes are the empty string.
class StringElement {
 public:
  static constexpr size_t kInlineBytes = 12;

  StringElement() = default;
  // Points to `text` unless that is short.
  explicit StringElement(std::string_view text)
      : size_(static_cast<uint32_t>(text.size())) {
    text.copy(bytes_, is_inline() ? kInlineBytes : kPrefixBytes);
    const char* const data = text.data();
    if (!is_inline()) std::memcpy(bytes_ + kPrefixBytes, &data, sizeof(data));
  }

  int64_t size() const { return size_; }
  bool is_inline() const { return size_ <= kInlineBytes; }

  // It may point into this object.
  std::string_view view() const {
    const char* data = bytes_;
    if (!is_inline()) std::memcpy(&data, bytes_ + kPrefixBytes, sizeof(data));
    return {data, size_};
  }

  friend bool operator==(const StringElement& a, const StringElement& b) {
    if (std::memcmp(&a, &b, sizeof(size_) + kPrefixBytes) != 0) return false;
    return std::memcmp(&a, &b, sizeof(a)) == 0 ||
           (!a.is_inline() && a.view() == b.view());
  }

 private:
  // Of a long string, so that most comparisons follow no pointer.
  static constexpr size_t kPrefixBytes = 4;

  uint32_t size_ = 0;
  char bytes_[kInlineBytes] = {};
};
static_assert(sizeof(StringElement) == SizeOf(Dtype::kString));

// The element that is `index`th in row-major order.
inline const StringElement& StringAt(const Tensor& strings, int64_t index) {
  return strings.buffer()
      ->as<const StringElement>()[strings.layout().PositionOf(index)];
}

// Lets `to` hold elements of `from`. It does nothing for other dtypes.
void ShareStrings(const Tensor& from, const Tensor& to);

// A vector that has a copy of each, which the caller knows to be UTF-8.
absl::StatusOr<Tensor> StringVector(const Context& context,
                                    absl::Span<const std::string_view> texts);

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_STRINGS_H_
