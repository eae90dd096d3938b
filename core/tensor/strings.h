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

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/runtime/string_blocks.h"
#include "core/tensor/tensor.h"

namespace tensord::inline tensor {

inline constexpr int64_t kMaxStringBytes = 0xFFFF'FFFF;

// Valid UTF-8. Sixteen zero bytes are the empty string.
class StringElement {
 public:
  static constexpr size_t kInlineBytes = 12;
  // Of a long string, so that most comparisons follow no pointer.
  static constexpr size_t kPrefixBytes = 4;

  StringElement() = default;
  // Points to `text` unless that is short.
  explicit StringElement(std::string_view text)
      : size_(static_cast<uint32_t>(text.size())) {
    text.copy(bytes_, is_inline() ? kInlineBytes : kPrefixBytes);
    const char* const data = text.data();
    if (!is_inline())
      std::memcpy(bytes_ + kPrefixBytes, static_cast<const void*>(&data),
                  sizeof(data));
  }

  int64_t size() const { return size_; }
  bool is_inline() const { return size_ <= kInlineBytes; }
  // What it points to, outside itself.
  int64_t text_bytes() const { return is_inline() ? 0 : size_; }

  // It may point into this object.
  std::string_view view() const {
    return {is_inline() ? bytes_ : Word<const char*>(bytes_ + kPrefixBytes),
            size_};
  }

  // The element as little-endian words. The prefix is the first four bytes of
  // text, and the head is the size with the prefix. The tail is the other eight
  // bytes, or the pointer. Bytes after the end are zeros.
  uint32_t prefix() const { return Word<uint32_t>(bytes_); }
  uint64_t head() const { return Word<uint64_t>(this); }
  uint64_t tail() const { return Word<uint64_t>(bytes_ + kPrefixBytes); }

  friend bool operator==(const StringElement& a, const StringElement& b) {
    return a.head() == b.head() &&
           (a.tail() == b.tail() || (!a.is_inline() && a.view() == b.view()));
  }
  // By bytes, which is by code points.
  friend bool operator<(const StringElement& a, const StringElement& b) {
    if (a.prefix() != b.prefix()) {
      return __builtin_bswap32(a.prefix()) < __builtin_bswap32(b.prefix());
    }
    if (!a.is_inline() || !b.is_inline()) return a.view() < b.view();
    if (a.tail() == b.tail()) return a.size_ < b.size_;
    return __builtin_bswap64(a.tail()) < __builtin_bswap64(b.tail());
  }

 private:
  template <typename T>
  static T Word(const void* bytes) {
    T word;
    std::memcpy(static_cast<void*>(&word), bytes, sizeof(word));
    return word;
  }

  uint32_t size_ = 0;
  char bytes_[kInlineBytes] = {};
};
static_assert(sizeof(StringElement) == SizeOf(Dtype::kString));

// The element that is `index`th in row-major order.
inline const StringElement& StringAt(const Tensor& strings, int64_t index) {
  return strings.buffer()
      ->as<const StringElement>()[strings.layout().PositionOf(index)];
}

// Calls visit(element) for each, in row-major order.
template <typename Visit>
void VisitStrings(const Tensor& strings, Visit visit) {
  const Tensor runs = strings.View(strings.layout().Coalesced());
  const int64_t length = runs.shape().back();
  const int64_t stride = runs.strides().back();
  for (int64_t first = 0; first < runs.count(); first += length) {
    const StringElement* const run = &StringAt(runs, first);
    for (int64_t i = 0; i < length; ++i) visit(run[i * stride]);
  }
}

// Lets `to` hold elements of `from`. It does nothing for other dtypes.
void ShareStrings(const Tensor& from, const Tensor& to);

// The memory of the text that its buffer keeps alive, in O(1). 0 for numbers.
int64_t HeldTextBytes(const Tensor& tensor);

// Puts text into new blocks of a tensor, which must outlive it.
class StringPacker {
 public:
  // Blocks are small, so that a collection can work through them with little
  // free memory. A longer string has a block to itself.
  static constexpr int64_t kBlockBytes = 64 << 10;
  static constexpr int64_t kLongestPacked = kBlockBytes / 16;

  explicit StringPacker(const Tensor& strings)
      : blocks_(strings.buffer()->strings().get()) {}

  // Room for a string that is not inline. `expected` is about how many bytes
  // are still to come, with these.
  absl::StatusOr<char*> Reserve(const Context& context, int64_t size,
                                int64_t expected);
  // An element with a copy of any `text`. It counts `expected` down.
  absl::StatusOr<StringElement> Copy(const Context& context,
                                     std::string_view text, int64_t& expected);

 private:
  StringBlocks* blocks_;
  char* next_ = nullptr;
  int64_t room_ = 0;
  int64_t packed_ = 0;
};

// A row-major tensor of "".
absl::StatusOr<Tensor> EmptyStrings(const Context& context, ShapeView shape);

// These copy texts that the caller knows to be UTF-8.
absl::StatusOr<Tensor> StringsOf(
    const Context& context, ShapeView shape,
    absl::FunctionRef<std::string_view(int64_t index)> text_at);
absl::StatusOr<Tensor> StringVector(const Context& context,
                                    absl::Span<const std::string_view> texts);

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_STRINGS_H_
