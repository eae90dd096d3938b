// Strings as they travel and are saved: each is its length in 4 little-endian
// bytes, and then its UTF-8. The bytes may be cut into pieces anywhere.

#ifndef TENSORD_CORE_KERNELS_TEXT_CODEC_H_
#define TENSORD_CORE_KERNELS_TEXT_CODEC_H_

#include <cstdint>
#include <limits>
#include <string_view>

#include "absl/types/span.h"
#include "core/tensor/strings.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

inline constexpr int64_t kLengthBytes = 4;

// The size of the tensor's elements as bytes, for any dtype. Of strings it
// reads each distinct element, but no text. It saturates.
int64_t EncodedBytes(const Tensor& tensor);

// INVALID_UTF8 unless `text` is valid. `index` is the element's number.
absl::Status CheckUtf8(std::string_view text, int64_t index);

// Encodes elements into `out` until either runs out, and returns the bytes that
// it wrote. It drops the finished ones from `elements`. `done` counts the bytes
// of the first that are out already, and starts at 0.
int64_t EncodeStrings(absl::Span<const StringElement>& elements, int64_t& done,
                      absl::Span<char> out);

// The same for a whole tensor of any layout, in row-major order.
class StringEncoder {
 public:
  explicit StringEncoder(const Tensor& strings)
      : strings_(strings.View(strings.layout().Coalesced())) {}

  // Returns the bytes that it wrote, which fill `out` unless they are the last.
  int64_t Next(absl::Span<char> out);
  bool done() const { return next_ == strings_.count(); }

 private:
  Tensor strings_;
  int64_t next_ = 0;
  int64_t done_of_next_ = 0;
};

// Makes a tensor from the bytes of its elements. After an error, drop it.
class StringDecoder {
 public:
  static constexpr int64_t kUnknownSize = std::numeric_limits<int64_t>::max();

  // A string gets its memory when its length arrives, unless that is more than
  // `most_bytes`, a bound on all the bytes, leaves for it.
  static absl::StatusOr<StringDecoder> ForNew(
      const Context& context, ShapeView shape,
      int64_t most_bytes = kUnknownSize);

  // SIZE_MISMATCH if `bytes` go on after the last element.
  absl::Status Feed(const Context& context, std::string_view bytes);

  bool done() const { return next_ == count_; }
  // SIZE_MISMATCH unless done().
  absl::Status Finish() const;

  const Tensor& tensor() const { return strings_; }

 private:
  StringDecoder(Tensor strings, int64_t most_bytes);

  // Each takes what it can of the next element from `bytes`.
  absl::Status ReadLength(const Context& context, std::string_view& bytes);
  absl::Status ReadText(std::string_view& bytes);

  Tensor strings_;
  StringPacker packer_;
  int64_t count_;
  int64_t next_ = 0;
  int64_t most_bytes_;  // After the strings that have begun.

  // Of the next element.
  uint32_t length_ = 0;
  int64_t length_bytes_ = 0;
  int64_t filled_ = 0;
  int64_t validated_ = 0;
  char* long_text_ = nullptr;
  char short_text_[StringElement::kInlineBytes] = {};
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TEXT_CODEC_H_
