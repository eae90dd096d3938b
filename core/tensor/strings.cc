#include "core/tensor/strings.h"

#include <algorithm>
#include <utility>

namespace tensord::inline tensor {

void ShareStrings(const Tensor& from, const Tensor& to) {
  if (!IsString(from.dtype())) return;
  to.buffer()->strings()->Add(from.buffer()->strings()->Share());
}

int64_t HeldTextBytes(const Tensor& tensor) {
  return IsString(tensor.dtype()) ? tensor.buffer()->strings()->bytes() : 0;
}

absl::StatusOr<char*> StringPacker::Reserve(const Context& context,
                                            int64_t size, int64_t expected) {
  if (size > kLongestPacked) return blocks_->Allocate(context, size);
  if (size > room_) {
    // Blocks grow with the text so far, in case `expected` is always small.
    const int64_t bytes =
        std::clamp(std::max(expected, packed_ / 8), size, kBlockBytes);
    ABSL_ASSIGN_OR_RETURN(next_, blocks_->Allocate(context, bytes));
    room_ = bytes;
  }
  room_ -= size;
  packed_ += size;
  return std::exchange(next_, next_ + size);
}

absl::StatusOr<StringElement> StringPacker::Copy(const Context& context,
                                                 std::string_view text,
                                                 int64_t& expected) {
  if (text.size() <= StringElement::kInlineBytes) return StringElement(text);
  ABSL_ASSIGN_OR_RETURN(char* const copy,
                        Reserve(context, std::ssize(text), expected));
  expected -= std::ssize(text);
  return StringElement({copy, text.copy(copy, text.size())});
}

absl::StatusOr<Tensor> EmptyStrings(const Context& context, ShapeView shape) {
  ABSL_ASSIGN_OR_RETURN(Tensor strings,
                        Tensor::Allocate(context, Dtype::kString, shape));
  auto* const elements = strings.mutable_data<StringElement>();
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {strings.count(), 2}, [=](int, int64_t begin, int64_t end) {
        std::fill(elements + begin, elements + end, StringElement());
      }));
  return strings;
}

absl::StatusOr<Tensor> StringVector(const Context& context,
                                    absl::Span<const std::string_view> texts) {
  return StringsOf(context, {std::ssize(texts)},
                   [texts](int64_t index) { return texts[index]; });
}

absl::StatusOr<Tensor> StringsOf(
    const Context& context, ShapeView shape,
    absl::FunctionRef<std::string_view(int64_t index)> text_at) {
  ABSL_ASSIGN_OR_RETURN(Tensor strings,
                        Tensor::Allocate(context, Dtype::kString, shape));
  const int64_t count = strings.count();
  int64_t bytes = 0;
  for (int64_t i = 0; i < count; ++i) {
    bytes += StringElement(text_at(i)).text_bytes();
  }
  StringPacker packer(strings);
  auto* const elements = strings.mutable_data<StringElement>();
  for (int64_t i = 0; i < count; ++i) {
    ABSL_ASSIGN_OR_RETURN(elements[i], packer.Copy(context, text_at(i), bytes));
  }
  return strings;
}

}  // namespace tensord::inline tensor
