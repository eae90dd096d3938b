#include "core/tensor/strings.h"

#include <utility>

#include "core/runtime/string_blocks.h"

namespace tensord::inline tensor {

void ShareStrings(const Tensor& from, const Tensor& to) {
  if (from.dtype() != Dtype::kString) return;
  to.buffer()->strings()->Borrow(from.buffer()->strings());
}

absl::StatusOr<Tensor> StringVector(const Context& context,
                                    absl::Span<const std::string_view> texts) {
  ABSL_ASSIGN_OR_RETURN(Tensor vector, Tensor::Allocate(context, Dtype::kString,
                                                        {std::ssize(texts)}));
  int64_t bytes = 0;
  for (const std::string_view text : texts) {
    if (text.size() > StringElement::kInlineBytes) bytes += std::ssize(text);
  }
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Buffer> block, context.Allocate(bytes));
  char* next = block->as<char>();
  auto* element = vector.mutable_data<StringElement>();
  for (std::string_view text : texts) {
    if (text.size() > StringElement::kInlineBytes) {
      text = {next, text.copy(next, text.size())};
      next += text.size();
    }
    *element++ = StringElement(text);
  }
  if (bytes > 0) vector.buffer()->strings()->Add(std::move(block));
  return vector;
}

}  // namespace tensord::inline tensor
