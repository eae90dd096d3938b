#include "server/persistence/saved_elements.h"

#include <algorithm>
#include <utility>

#include "core/ops/wire.h"

namespace tensord::persistence {

Tensor SavedPart(const Tensor& tensor) {
  return tensor.View(tensor.layout().Unbroadcast());
}

int64_t SavedBytes(const Tensor& tensor) {
  return tensor.layout().Unbroadcast().count() * SizeOf(tensor.dtype());
}

dump::Elements DescribeElements(const Tensor& tensor) {
  const Shape saved = tensor.layout().Unbroadcast().shape;
  dump::Elements message;
  message.set_dtype(NameOf(tensor.dtype()));
  message.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
  message.mutable_saved_shape()->Assign(saved.begin(), saved.end());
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

Tensor SavedElements::Lost() const {
  return {saved_.dtype, Layout::RowMajor(saved_.shape).BroadcastTo(shape_),
          nullptr};
}

absl::Status SavedElements::Allocate(const Context& context) {
  ABSL_ASSIGN_OR_RETURN(tensor_,
                        Tensor::Allocate(context, saved_.dtype, saved_.shape));
  return absl::OkStatus();
}

absl::Span<char> SavedElements::room() const {
  return {tensor_.mutable_data<char>(), static_cast<size_t>(bytes())};
}

Tensor SavedElements::Finish() && {
  const Tensor saved = std::move(tensor_);
  if (saved.dtype() == Dtype::kBool) {
    ops::NormalizeBools({saved.mutable_data(), static_cast<size_t>(bytes())});
  }
  return saved.View(saved.layout().BroadcastTo(shape_));
}

}  // namespace tensord::persistence
