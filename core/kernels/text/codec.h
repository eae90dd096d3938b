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

// Fills a tensor's elements from their bytes. After an error, drop both.
class StringDecoder {
 public:
  static constexpr int64_t kUnknownSize = std::numeric_limits<int64_t>::max();

  // For all elements of a new tensor. A string gets its memory when its length
  // arrives, unless `most_bytes`, a bound on all that will come, belies that.
  static absl::StatusOr<StringDecoder> ForNew(
      const Context& context, ShapeView shape,
      int64_t most_bytes = kUnknownSize);

  // For runs of elements that Seek names. `strings` is row-major, has only
  // valid elements (as from EmptyStrings), and is used by nobody else.
  explicit StringDecoder(Tensor strings);

  // The next bytes replace `count` elements from the `begin`th. The text of
  // those that earlier runs replaced is given back from time to time.
  void Seek(const Context& context, int64_t begin, int64_t count,
            int64_t most_bytes = kUnknownSize);

  // Takes all of `bytes`; SIZE_MISMATCH if they go on after the last element.
  absl::Status Feed(const Context& context, std::string_view bytes);
  // Takes bytes from the front of `bytes`, and stops after the last element.
  absl::Status FeedSome(const Context& context, std::string_view& bytes);

  bool done() const { return next_ == end_; }
  // SIZE_MISMATCH unless done().
  absl::Status Finish() const;

  const Tensor& tensor() const { return strings_; }

 private:
  // Each takes what it can of the next element from `bytes`.
  absl::Status ReadLength(const Context& context, std::string_view& bytes);
  absl::Status ReadText(std::string_view& bytes);

  Tensor strings_;
  StringPacker packer_;
  bool replacing_ = true;
  int64_t next_ = 0;
  int64_t end_ = 0;
  int64_t most_bytes_ = kUnknownSize;  // After the strings that have begun.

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
