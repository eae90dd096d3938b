#include "core/kernels/nn/dnnl_correlation.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/kernels/nn/convolution_primitive.h"
#include "core/kernels/nn/convolution_tiles.h"
#include "core/kernels/primitives/reordered.h"

namespace tensord::kernels {
namespace {

using Pointer = std::shared_ptr<const Primitive>;

// Each tile gives a whole weight, so the tiles are large, and all threads work
// on one at a time: for several milliseconds each.
int64_t PixelsPerTile(const ConvolutionShape& shape, int threads) {
  constexpr int64_t kProductsPerThread = 1 << 28;
  constexpr int64_t kElements = 1 << 22;
  // Fewer channels leave part of each vector idle.
  constexpr int64_t kFewestChannels = 8;
  const int64_t products =
      shape.groups * shape.taps() *
      std::max(shape.inputs / shape.groups, kFewestChannels) *
      std::max(shape.outputs / shape.groups, kFewestChannels);
  const double elements = static_cast<double>(shape.inputs) *
                          shape.input_pixels() / shape.output_pixels();
  return std::min<int64_t>(
      kProductsPerThread * threads / products,
      kElements / std::max<double>(elements, shape.outputs));
}

// The primitive that adds a weight in `layout` to a row-major one of `shape`.
absl::StatusOr<Pointer> Adder(const dnnl::memory::desc& layout, ShapeView shape,
                              int threads) {
  Shape numbers = LayoutNumbers(layout);
  numbers.insert(numbers.end(), shape.begin(), shape.end());
  return Primitive::Find(
      "add weight", numbers, threads,
      [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
        dnnl::post_ops add;
        add.append_sum();
        attributes.set_post_ops(add);
        return dnnl::reorder::primitive_desc(
            engine, layout, engine,
            Strided(Dtype::kF32, shape, Layout::RowMajor(shape).strides),
            attributes);
      });
}

struct Form {
  Pointer correlate;
  Pointer add;
};

}  // namespace

absl::StatusOr<std::optional<Tensor>> CorrelateByDnnl(
    const Context& context, const ConvolutionShape& shape, const Tensor& pixels,
    const Tensor& factors) {
  const int threads = context.pool().threads();
  const std::optional<ConvolutionTiles> tiles =
      ConvolutionTiles::OfPixels(shape, PixelsPerTile(shape, threads));
  if (!tiles) return std::nullopt;
  std::vector<Form> forms;
  size_t bytes = 0;
  for (const ConvolutionShape& part : tiles->forms()) {
    ABSL_RETURN_IF_ERROR(context.CheckCancelled());
    Form& form = forms.emplace_back();
    ABSL_ASSIGN_OR_RETURN(form.correlate,
                          WeightGradientPrimitive(part, threads));
    if (form.correlate == nullptr) return std::nullopt;
    const dnnl::memory::desc layout =
        form.correlate->layout(DNNL_ARG_DIFF_WEIGHTS);
    ABSL_ASSIGN_OR_RETURN(form.add,
                          Adder(layout, GroupedWeightShape(part), threads));
    if (form.add == nullptr) return std::nullopt;
    bytes = std::max(bytes, layout.get_size());
  }
  context.Explain("weight gradient: oneDNN ", forms[0].correlate->name());

  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> terms,
                        context.Allocate(static_cast<int64_t>(bytes)));
  ABSL_ASSIGN_OR_RETURN(
      Tensor sums, Full(context, Dtype::kF32, shape.weight_shape(), Scalar(0)));
  const auto& [depth, height, width] = shape.windows;
  const Tensor images = pixels.View(*pixels.layout().Reshaped(
      {shape.batch, depth.input, height.input, width.input, shape.inputs}));
  for (int64_t number = 0; number < tiles->count(); ++number) {
    const ConvolutionTiles::Tile tile = (*tiles)[number];
    const Form& form = forms[tile.form];
    ABSL_ASSIGN_OR_RETURN(const Tensor box,
                          Contiguous(context, tiles->BoxOf(tile, images)));
    ABSL_RETURN_IF_ERROR(form.correlate->Run(
        context, {{DNNL_ARG_SRC, box.data()},
                  {DNNL_ARG_DIFF_DST,
                   factors.data<float>() + tile.pixel * shape.outputs},
                  {DNNL_ARG_DIFF_WEIGHTS, terms->data()}}));
    ABSL_RETURN_IF_ERROR(form.add->Run(
        context,
        {{DNNL_ARG_FROM, terms->data()}, {DNNL_ARG_TO, sums.mutable_data()}}));
  }
  return sums;
}

}  // namespace tensord::kernels
