#include "core/ops/subscripts.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/kernels/indexing/positions.h"

namespace tensord::ops {
namespace {

using SubscriptList = google::protobuf::RepeatedPtrField<v1::Subscript>;

// Enough to drop every axis, add as many, and have masks of rank 0 to spare.
constexpr int kMaxSubscripts = 4 * kMaxRank;

// How many axes the ellipsis stands for, whether it is written or not.
absl::StatusOr<int> SpareAxes(const SubscriptList& subscripts,
                              const Inputs& inputs, int first_tensor) {
  int tensors = 0;
  int ellipses = 0;
  int used = 0;
  for (const v1::Subscript& subscript : subscripts) {
    tensors += subscript.has_tensor();
    ellipses += subscript.has_ellipsis();
    used += subscript.has_at() || subscript.has_slice();
  }
  ABSL_RETURN_IF_ERROR(inputs.Expect(first_tensor + tensors));
  for (int i = first_tensor; i < inputs.size(); ++i) {
    if (!IsInteger(inputs[i].dtype) && inputs[i].dtype != Dtype::kBool) {
      return Error(
          Reason::kDtypeUnsupported,
          "a subscript must hold integers or bools: ", inputs.Describe(i));
    }
    used += inputs[i].dtype == Dtype::kBool ? inputs[i].rank() : 1;
  }
  if (ellipses > 1) {
    return Error(Reason::kIndexOutOfRange, "there can be only one ellipsis");
  }
  if (used > inputs[0].rank()) {
    return Error(Reason::kIndexOutOfRange, "too many indices, for ", used,
                 " axes: ", inputs.Describe(0));
  }
  return inputs[0].rank() - used;
}

}  // namespace

// Takes the subscripts one by one, from left to right.
class Subscripts::Checker {
 public:
  Checker(const Inputs& inputs, int first_tensor, int spare_axes)
      : inputs_(inputs), next_tensor_(first_tensor), spare_axes_(spare_axes) {}

  absl::Status Add(const v1::Subscript& subscript) {
    NotePlace(subscript.has_at() || subscript.has_tensor());
    switch (subscript.kind_case()) {
      case v1::Subscript::kAt:
        return AddPosition(subscript.at());
      case v1::Subscript::kSlice:
        return AddSlice(subscript.slice());
      case v1::Subscript::kTensor:
        return AddTensor(next_tensor_++);
      case v1::Subscript::kNewAxis:
        Keep({.kind = Cut::kNew});
        return absl::OkStatus();
      case v1::Subscript::kEllipsis:
        AddEllipsis();
        return absl::OkStatus();
      default:
        return Error(
            Reason::kInvalidArgument,
            "a subscript has no kind, or one that this server does not know");
    }
  }

  Subscripts Finish() && {
    AddEllipsis();
    if (result_.is_view()) return std::move(result_);
    // A mask is as long as it has true elements, and that must broadcast.
    const bool unknown = most_true_ >= 0 && listed_.back() == 1;
    int64_t count = unknown ? most_true_ : 1;
    Shape& shape = result_.shape_;
    shape.insert(shape.begin() + result_.place_, listed_.begin(),
                 listed_.end());
    for (const int64_t extent : shape) {
      count = SaturatingMultiply(count, std::max<int64_t>(extent, 1));
    }
    result_.cost_ = SaturatingAdd(result_.cost_, count);
    if (unknown) shape[result_.place_ + listed_.size() - 1] = kUnknownExtent;
    return std::move(result_);
  }

 private:
  int64_t extent() const { return inputs_[0].shape[source_axis_]; }

  // The tensors' axes stand where the tensors and positions do if these are all
  // adjacent, and otherwise come first.
  void NotePlace(bool picks) {
    if (picks && !previous_picks_) {
      result_.place_ = any_picks_ ? 0 : result_.shape_.size();
      any_picks_ = true;
    }
    previous_picks_ = picks;
  }

  // Adds an axis to the view.
  void Append(Cut cut) {
    result_.cuts_.push_back(cut);
    source_axis_ += cut.kind != Cut::kNew;
    ++view_axis_;
  }

  // Adds an axis to the view that is also one of the result.
  void Keep(Cut cut) {
    Append(cut);
    result_.shape_.push_back(cut.count);
  }

  void AddEllipsis() {
    for (; spare_axes_ > 0; --spare_axes_) Keep({.count = extent()});
  }

  absl::Status AddPosition(const v1::Integer& at) {
    ABSL_ASSIGN_OR_RETURN(const int64_t index, inputs_.Resolve(at));
    if (index < -extent() || index >= extent()) {
      return kernels::IndexOutOfRange(Scalar(index), {source_axis_, extent()});
    }
    result_.cuts_.push_back({Cut::kDrop, index < 0 ? index + extent() : index});
    ++source_axis_;
    return absl::OkStatus();
  }

  absl::Status AddSlice(const v1::Slice& slice) {
    int64_t step = 1;
    if (slice.has_step()) {
      ABSL_ASSIGN_OR_RETURN(step, inputs_.Resolve(slice.step()));
    }
    if (step == 0) {
      return Error(Reason::kInvalidArgument,
                   "the step of a slice must not be 0");
    }
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = extent() + low;
    const auto clamp = [&](int64_t bound) {
      return std::clamp(bound < 0 ? bound + extent() : bound, low, high);
    };
    int64_t start = step > 0 ? low : high;
    int64_t stop = step > 0 ? high : low;
    if (slice.has_start()) {
      ABSL_ASSIGN_OR_RETURN(start, inputs_.Resolve(slice.start()));
      start = clamp(start);
    }
    if (slice.has_stop()) {
      ABSL_ASSIGN_OR_RETURN(stop, inputs_.Resolve(slice.stop()));
      stop = clamp(stop);
    }
    if (step > 0 ? start >= stop : start <= stop) {
      Keep({.count = 0});
      return absl::OkStatus();
    }
    const int64_t count = (stop - start - (step > 0 ? 1 : -1)) / step + 1;
    // A step that is never taken could overflow the stride.
    Keep({Cut::kSlice, start, count, count > 1 ? step : 1});
    return absl::OkStatus();
  }

  absl::Status AddTensor(int input) {
    const TensorType& type = inputs_[input];
    const bool is_mask = type.dtype == Dtype::kBool;
    result_.selectors_.push_back({view_axis_, source_axis_});
    result_.cost_ = SaturatingAdd(result_.cost_, type.count());
    auto both = BroadcastShapes(listed_, is_mask ? Shape{1} : type.shape);
    if (!both.ok()) {
      return Error(Reason::kShapeMismatch,
                   "the subscripts do not broadcast: ", inputs_.Describe(input),
                   ", and those before it make ", ShapeText(listed_));
    }
    listed_ = *std::move(both);
    if (!is_mask) {
      Append({.count = extent()});
      return absl::OkStatus();
    }
    most_true_ = std::max(most_true_, type.count());
    if (type.rank() == 0) Append({.kind = Cut::kNew});
    for (const int64_t mask_extent : type.shape) {
      // As in NumPy, an empty axis of a mask selects nothing of any axis.
      if (mask_extent != extent() && mask_extent != 0) {
        return Error(Reason::kIndexOutOfRange, "the mask does not match axis ",
                     source_axis_, ": ", inputs_.Describe(0), ", ",
                     inputs_.Describe(input));
      }
      Append({.count = extent()});
    }
    return absl::OkStatus();
  }

  const Inputs& inputs_;
  int next_tensor_;
  int spare_axes_;
  int source_axis_ = 0;
  int view_axis_ = 0;
  bool any_picks_ = false;
  bool previous_picks_ = false;
  Shape listed_;            // What the tensors broadcast to, each mask as [1].
  int64_t most_true_ = -1;  // The size of the largest mask, if there is one.
  Subscripts result_;
};

absl::StatusOr<Subscripts> Subscripts::Check(const SubscriptList& subscripts,
                                             const Inputs& inputs,
                                             int first_tensor) {
  if (subscripts.size() > kMaxSubscripts) {
    return LimitExceeded("subscripts", kMaxSubscripts, subscripts.size());
  }
  ABSL_ASSIGN_OR_RETURN(const int spare_axes,
                        SpareAxes(subscripts, inputs, first_tensor));
  Checker checker(inputs, first_tensor, spare_axes);
  for (const v1::Subscript& subscript : subscripts) {
    ABSL_RETURN_IF_ERROR(checker.Add(subscript));
  }
  return std::move(checker).Finish();
}

Layout Subscripts::View(const Layout& layout) const {
  Layout view = {.offset = layout.offset};
  int axis = 0;
  for (const Cut& cut : cuts_) {
    const int64_t stride = cut.kind == Cut::kNew ? 0 : layout.strides[axis++];
    view.offset += cut.start * stride;
    if (cut.kind == Cut::kDrop) continue;
    view.shape.push_back(cut.count);
    view.strides.push_back(cut.step * stride);
  }
  return view;
}

absl::StatusOr<kernels::Selection> Subscripts::Select(
    const Context& context, Layout layout,
    absl::Span<const Tensor> tensors) const {
  absl::InlinedVector<kernels::Selector, 2> selectors;
  for (int i = 0; i < tensors.size(); ++i) {
    Tensor tensor = tensors[i];
    if (tensor.dtype() == Dtype::kBool && tensor.rank() == 0) {
      tensor = tensor.View(tensor.layout().Expanded(0));
    }
    selectors.push_back(
        {std::move(tensor), selectors_[i].axis, selectors_[i].source_axis});
  }
  layout.offset = 0;
  return kernels::Select(context, View(layout), selectors, place_);
}

}  // namespace tensord::ops
