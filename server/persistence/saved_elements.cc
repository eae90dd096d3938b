#include "server/persistence/saved_elements.h"

#include <algorithm>

#include "core/kernels/text/codec.h"
#include "core/ops/wire.h"
#include "core/tensor/strings.h"

namespace tensord::persistence {

Tensor SavedPart(const Tensor& tensor) {
  return tensor.View(tensor.layout().Unbroadcast());
}

int64_t LoadedBytes(const Tensor& tensor) {
  const Tensor saved = SavedPart(tensor);
  if (saved.buffer() == nullptr) return saved.bytes();
  return SaturatingAdd(saved.bytes(), TextBytes(saved, {{0, saved.count()}}));
}

int64_t TextBytes(const Tensor& tensor, absl::Span<const ElementRun> runs) {
  if (!IsString(tensor.dtype())) return 0;
  const Tensor strings = tensor.View(tensor.layout().Coalesced());
  int64_t bytes = 0;
  for (const ElementRun& run : runs) {
    for (int64_t i = run.begin; i < run.end(); ++i) {
      bytes = SaturatingAdd(bytes, StringAt(strings, i).text_bytes());
    }
  }
  return bytes;
}

dump::Elements DescribeElements(const Tensor& tensor, bool table_key) {
  const Shape saved = tensor.layout().Unbroadcast().shape;
  dump::Elements message;
  message.set_dtype(NameOf(tensor.dtype()));
  message.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
  message.mutable_saved_shape()->Assign(saved.begin(), saved.end());
  message.set_table_key(table_key);
  return message;
}

absl::StatusOr<SavedElements> SavedElements::Check(
    const dump::Elements& message) {
  const auto facts = std::ranges::find(
      kDtypes, std::string_view(message.dtype()), &DtypeFacts::name);
  if (facts == kDtypes.end() || !Validate(message.shape()).ok() ||
      message.saved_shape_size() != message.shape_size() ||
      !Validate(message.saved_shape()).ok() ||
      !BroadcastsTo(message.saved_shape(), message.shape())) {
    return Error(Reason::kDataLoss, "a tensor's dtype or shape is not valid");
  }
  SavedElements elements;
  elements.shape_.assign(message.shape().begin(), message.shape().end());
  elements.saved_ = {facts->dtype, Shape(message.saved_shape().begin(),
                                         message.saved_shape().end())};
  return elements;
}

bool SavedElements::CanHave(int64_t bytes) const {
  if (!IsString(saved_.dtype)) return bytes == saved_.bytes();
  return bytes >= saved_.count() * kernels::kLengthBytes;
}

Tensor SavedElements::Lost() const {
  return {saved_.dtype, Layout::RowMajor(saved_.shape).BroadcastTo(shape_),
          nullptr};
}

Tensor SavedElements::From(const Tensor& saved) const {
  if (saved.dtype() == Dtype::kBool) {
    ops::NormalizeBools(
        {saved.mutable_data(), static_cast<size_t>(saved.bytes())});
  }
  return saved.View(saved.layout().BroadcastTo(shape_));
}

}  // namespace tensord::persistence
