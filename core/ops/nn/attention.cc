// Scaled dot-product attention.

#include "core/kernels/nn/attention.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/nn/normalize.h"
#include "core/ops/families.h"
#include "core/ops/nn/operands.h"

namespace tensord::ops {
namespace {

enum { kQuery, kKey, kValue, kMask };

// ComputedAs must leave a bool mask as it is.
constexpr unsigned kKeepsMask = 1 << kMask;

struct AttentionShape {
  // For each input, the shape to view it under, and what that broadcasts to.
  // With enable_gqa, the heads become two axes: the groups, and their members.
  std::vector<Shape> views;
  std::vector<Shape> broadcast;
  Shape result;
  double scale = 1;
  bool causal = false;
  int64_t cost = 0;
};

// Splits axis -3 of `shape`, if it has one, into `groups` and the rest.
void SplitHeads(Shape& shape, int64_t groups) {
  if (shape.size() < 3) return;
  const auto heads = shape.end() - 3;
  const int64_t outer = *heads == 1 ? 1 : groups;
  *heads /= outer;
  shape.insert(heads, outer);
}

absl::StatusOr<AttentionShape> ShapeOf(const v1::Attention& op,
                                       std::vector<Shape> shapes) {
  const auto mismatch = [](std::string_view rule) {
    return Error(Reason::kShapeMismatch, rule);
  };
  const auto extent = [&](int input, int from_end) {
    return shapes[input].end()[-from_end];
  };
  const size_t least = op.enable_gqa() ? 3 : 2;
  for (const int input : {kQuery, kKey, kValue}) {
    if (shapes[input].size() >= least) continue;
    return mismatch(absl::StrCat(
        "the query, the key and the value need at least ", least, " axes"));
  }
  const int64_t queries = extent(kQuery, 2);
  const int64_t depth = extent(kQuery, 1);
  const int64_t keys = extent(kKey, 2);
  const int64_t width = extent(kValue, 1);
  if (depth == 0 || extent(kKey, 1) != depth) {
    return mismatch("the query and the key need one last extent, above 0");
  }
  if (extent(kValue, 2) != keys) return mismatch("each key needs one value");
  const bool masked = shapes.size() > kMask;
  if (op.enable_gqa()) {
    const int64_t heads = extent(kQuery, 3);
    const int64_t groups = extent(kKey, 3);
    if (groups == 0 || heads % groups != 0 || extent(kValue, 3) != groups ||
        (masked && shapes[kMask].size() >= 3 && extent(kMask, 3) != 1 &&
         extent(kMask, 3) != heads)) {
      return mismatch(
          "the query's heads must form a group for each of the key and the "
          "value");
    }
    for (Shape& shape : shapes) SplitHeads(shape, groups);
  }

  Shape batch;
  for (const int input : {kQuery, kKey, kValue}) {
    const ShapeView shape = shapes[input];
    absl::StatusOr<Shape> both =
        BroadcastShapes(batch, shape.first(shape.size() - 2));
    if (!both.ok()) return mismatch("batch dimensions do not broadcast");
    batch = *std::move(both);
  }
  const auto stack = [&](int64_t rows, int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  AttentionShape shape = {
      .views = shapes,
      .broadcast = {stack(queries, depth), stack(keys, depth),
                    stack(keys, width), stack(queries, keys)},
      .result = stack(queries, width),
      .scale = op.has_scale() ? op.scale() : 1 / std::sqrt(depth),
      .causal = op.is_causal(),
      .cost = kernels::MatmulCost(stack(queries + 1, keys + 1),
                                  depth + width + 16)};
  for (const Shape& each : shape.broadcast)
    ABSL_RETURN_IF_ERROR(Validate(each));
  ABSL_RETURN_IF_ERROR(Validate(shape.result));
  if (masked) {
    Shape& mask = shape.views[kMask];
    if (!BroadcastsTo(mask, shape.broadcast[kMask])) {
      return mismatch(absl::StrCat("the mask must broadcast to the scores of ",
                                   queries, " queries and ", keys, " keys"));
    }
    mask.insert(mask.begin(), shape.result.size() - mask.size(), 1);
  }
  if (op.enable_gqa()) {
    shape.result.end()[-4] *= shape.result.end()[-3];
    shape.result.erase(shape.result.end() - 3);
  }
  return shape;
}

absl::StatusOr<kernels::Attention> Arrange(const Context& context,
                                           const AttentionShape& shape,
                                           absl::Span<const Tensor> inputs) {
  const Dtype dtype = inputs[kQuery].dtype();
  Tensors tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Tensor view,
                          kernels::Reshape(context, inputs[i], shape.views[i]));
    if (view.dtype() == Dtype::kBool) {
      ABSL_ASSIGN_OR_RETURN(
          view,
          Evaluate(context,
                   Call("where", {view.View(view.layout().Unbroadcast()),
                                  Cast(Scalar(0), dtype),
                                  -std::numeric_limits<double>::infinity()})));
    }
    ABSL_ASSIGN_OR_RETURN(view,
                          kernels::AsDtype(context, std::move(view), dtype));
    tensors.push_back(view.View(view.layout().BroadcastTo(shape.broadcast[i])));
  }
  kernels::Attention attention = {tensors[kQuery], tensors[kKey],
                                  tensors[kValue], std::nullopt,
                                  shape.scale,     shape.causal};
  if (tensors.size() > kMask) attention.mask = tensors[kMask];
  return attention;
}

absl::StatusOr<CheckedOp> CheckAttention(const v1::Attention& op,
                                         const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(3, 4));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FloatDtypeOf(inputs, 3));
  if (inputs.size() > kMask && IsInteger(inputs[kMask].dtype)) {
    return Error(
        Reason::kDtypeUnsupported,
        "the mask must be bool or floating-point: ", inputs.Describe(kMask));
  }
  std::vector<Shape> shapes(inputs.size());
  for (int i = 0; i < inputs.size(); ++i) shapes[i] = inputs[i].shape;
  const absl::StatusOr<AttentionShape> shape = ShapeOf(op, std::move(shapes));
  if (!shape.ok()) return NamingInputs(shape.status(), inputs);
  return ComputedAs(
      {dtype, shape->result}, shape->cost,
      [shape = *shape](const Context& context,
                       absl::Span<Tensor> x) -> absl::StatusOr<Expression> {
        ABSL_ASSIGN_OR_RETURN(kernels::Attention attention,
                              Arrange(context, shape, x));
        ABSL_ASSIGN_OR_RETURN(const Tensor result,
                              kernels::Attend(context, std::move(attention)));
        return kernels::Reshape(context, result, shape.result);
      },
      kKeepsMask);
}

absl::Status DifferentiateAttention(const v1::Attention& op, Backward& b) {
  std::vector<Shape> shapes(b.input_count());
  for (int i = 0; i < b.input_count(); ++i) shapes[i] = b.input(i).shape();
  ABSL_ASSIGN_OR_RETURN(const AttentionShape shape, ShapeOf(op, shapes));
  std::vector<int> indices = {kQuery, kKey, kValue};
  std::optional<Shape> mask_shape;
  if (b.input_count() > kMask && b.wants(kMask)) {
    indices.push_back(kMask);
    mask_shape = shape.views[kMask];
  }
  GiveComputed(
      b, indices, SaturatingMultiply(shape.cost, 4),
      [=](const Context& context, const Tensor& g,
          absl::Span<Tensor> x) -> absl::StatusOr<std::vector<Expression>> {
        ABSL_ASSIGN_OR_RETURN(const kernels::Attention attention,
                              Arrange(context, shape, x));
        Shape split = attention.query.shape();
        split.back() = g.shape().back();
        ABSL_ASSIGN_OR_RETURN(const Tensor gradient,
                              kernels::Reshape(context, g, split));
        ABSL_ASSIGN_OR_RETURN(const Tensors totals,
                              kernels::AttentionGradients(
                                  context, attention, gradient, mask_shape));
        std::vector<Expression> results;
        for (size_t i = 0; i < totals.size(); ++i) {
          ABSL_ASSIGN_OR_RETURN(
              const Tensor sum,
              kernels::SumTo(context, totals[i], shape.views[i]));
          ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                                kernels::Reshape(context, sum, x[i].shape()));
        }
        return results;
      },
      kKeepsMask);
  return absl::OkStatus();
}

bool BatchAttention(const v1::Attention& op, const Batch& batch) {
  return batch.Broadcasts(op.enable_gqa() ? 3 : 2);
}

}  // namespace

OpDefs AttentionOps() {
  return {
      Declare(
          &v1::Step::attention,
          {.signatures = {"nn.scaled_dot_product_attention(query, key, value, "
                          "attn_mask?, is_causal, scale, enable_gqa)"},
           .check = CheckAttention,
           .gradient = DifferentiateAttention,
           .batch = BatchAttention}),
  };
}

}  // namespace tensord::ops
