#include "core/kernels/text/codec.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "utf8_validity.h"

namespace tensord::kernels {
namespace {

static_assert(std::endian::native == std::endian::little);

absl::Status InvalidUtf8(int64_t index, int64_t offset) {
  return Error(Reason::kInvalidUtf8, "string ", index,
               " is not valid UTF-8 at byte ", offset);
}

// Moves up to `most` bytes from the front of `bytes`, and returns how many.
int64_t TakeBytes(std::string_view& bytes, int64_t most, char* to) {
  const size_t count = bytes.copy(to, most);
  bytes.remove_prefix(count);
  return static_cast<int64_t>(count);
}

}  // namespace

int64_t EncodedBytes(const Tensor& tensor) {
  if (!IsString(tensor.dtype()) || tensor.count() == 0) return tensor.bytes();
  const Tensor distinct = tensor.View(tensor.layout().Unbroadcast());
  int64_t bytes = 0;
  VisitStrings(distinct, [&](const StringElement& element) {
    bytes = SaturatingAdd(bytes, kLengthBytes + element.size());
  });
  return SaturatingMultiply(bytes, tensor.count() / distinct.count());
}

absl::Status CheckUtf8(std::string_view text, int64_t index) {
  if (utf8_range::IsStructurallyValid(text)) return absl::OkStatus();
  return InvalidUtf8(index, utf8_range::SpanStructurallyValid(text));
}

int64_t EncodeStrings(absl::Span<const StringElement>& elements, int64_t& done,
                      absl::Span<char> out) {
  const int64_t room = std::ssize(out);
  int64_t written = 0;
  const auto write = [&](std::string_view bytes, int64_t skip) {
    const auto count = static_cast<int64_t>(
        bytes.copy(out.data() + written, room - written, skip));
    written += count;
    done += count;
  };
  while (!elements.empty() && written < room) {
    const StringElement& element = elements.front();
    const auto length = std::bit_cast<std::array<char, kLengthBytes>>(
        static_cast<uint32_t>(element.size()));
    if (done < kLengthBytes) write({length.data(), length.size()}, done);
    if (done >= kLengthBytes) write(element.view(), done - kLengthBytes);
    if (done < kLengthBytes + element.size()) break;
    done = 0;
    elements.remove_prefix(1);
  }
  return written;
}

int64_t StringEncoder::Next(absl::Span<char> out) {
  std::array<StringElement, 256> tile;
  int64_t written = 0;
  while (!done() && written < std::ssize(out)) {
    const int64_t count = std::min(std::ssize(tile), strings_.count() - next_);
    CopyRange(strings_, next_, count, tile.data());
    absl::Span<const StringElement> left(tile.data(), count);
    written += EncodeStrings(left, done_of_next_, out.subspan(written));
    next_ += count - std::ssize(left);
  }
  return written;
}

absl::StatusOr<StringDecoder> StringDecoder::ForNew(const Context& context,
                                                    ShapeView shape,
                                                    int64_t most_bytes) {
  ABSL_RETURN_IF_ERROR(Validate(shape));
  if (CountOf(shape) > most_bytes / kLengthBytes) {
    return Error(Reason::kSizeMismatch, Dtype::kString, ShapeText(shape),
                 " takes at least ", CountOf(shape) * kLengthBytes,
                 " bytes, but ", most_bytes, " were given");
  }
  ABSL_ASSIGN_OR_RETURN(Tensor strings,
                        Tensor::Allocate(context, Dtype::kString, shape));
  return StringDecoder(std::move(strings), most_bytes);
}

StringDecoder::StringDecoder(Tensor strings, int64_t most_bytes)
    : strings_(std::move(strings)),
      packer_(strings_),
      count_(strings_.count()),
      most_bytes_(most_bytes) {}

absl::Status StringDecoder::Feed(const Context& context,
                                 std::string_view bytes) {
  while (!bytes.empty()) {
    if (done()) {
      return Error(Reason::kSizeMismatch, "the bytes go on after the last of ",
                   strings_.type());
    }
    if (length_bytes_ < kLengthBytes) {
      ABSL_RETURN_IF_ERROR(ReadLength(context, bytes));
    }
    if (length_bytes_ == kLengthBytes) ABSL_RETURN_IF_ERROR(ReadText(bytes));
  }
  return absl::OkStatus();
}

absl::Status StringDecoder::Finish() const {
  if (done()) return absl::OkStatus();
  return Error(Reason::kSizeMismatch, "the bytes end ",
               length_bytes_ > 0 ? "within" : "before", " string ", next_,
               " of ", strings_.type());
}

absl::Status StringDecoder::ReadLength(const Context& context,
                                       std::string_view& bytes) {
  length_bytes_ += TakeBytes(bytes, kLengthBytes - length_bytes_,
                             reinterpret_cast<char*>(&length_) + length_bytes_);
  if (length_bytes_ < kLengthBytes) return absl::OkStatus();
  most_bytes_ -= kLengthBytes + length_;
  if (most_bytes_ < 0) {
    return Error(Reason::kSizeMismatch, "string ", next_, " of ",
                 strings_.type(), " claims ", length_,
                 " bytes, which is more than are left");
  }
  if (length_ <= StringElement::kInlineBytes) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(long_text_,
                        packer_.Reserve(context, length_, std::ssize(bytes)));
  return absl::OkStatus();
}

absl::Status StringDecoder::ReadText(std::string_view& bytes) {
  char* const start =
      length_ <= StringElement::kInlineBytes ? short_text_ : long_text_;
  filled_ += TakeBytes(bytes, length_ - filled_, start + filled_);
  const std::string_view text(start, filled_);
  validated_ += utf8_range::SpanStructurallyValid(text.substr(validated_));
  // The next bytes may complete a character of up to four.
  const int64_t undecided = filled_ < length_ ? 3 : 0;
  if (filled_ - validated_ > undecided) return InvalidUtf8(next_, validated_);
  if (filled_ < length_) return absl::OkStatus();

  strings_.mutable_data<StringElement>()[next_++] = StringElement(text);
  length_bytes_ = filled_ = validated_ = 0;
  return absl::OkStatus();
}

}  // namespace tensord::kernels
