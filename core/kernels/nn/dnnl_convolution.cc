#include "core/kernels/nn/dnnl_convolution.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/kernels/nn/channels_last.h"
#include "core/kernels/nn/convolution_primitive.h"
#include "core/kernels/nn/convolution_tiles.h"
#include "core/kernels/primitives/reordered.h"
#include "core/kernels/primitives/underflow.h"
#include "core/kernels/reduce/reduce.h"
#include "core/runtime/rounding.h"
#include "core/tensor/derived.h"

namespace tensord::kernels {
namespace {

using Tile = ConvolutionTiles::Tile;

absl::StatusOr<bool> IsFinite(const Context& context, const Tensor& tensor) {
  const Axes order = MemoryOrder(tensor.layout());
  const Tensor in_order = tensor.View(tensor.layout().Permuted(order));
  ABSL_ASSIGN_OR_RETURN(const Tensor all, Reduce(context, Fold::kMin,
                                                 Call("isfinite", {in_order}),
                                                 AllAxes(tensor.rank())));
  return all.At(0).As<bool>();
}

struct Finiteness : Derived {
  int64_t bytes() const override { return 0; }

  bool finite = false;
};

absl::StatusOr<bool> IsFiniteWeight(const Context& context,
                                    const Tensor& weight) {
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<Finiteness> known,
      DerivedSlot<Finiteness>::Of(weight).FindOrMake(
          [&]() -> absl::StatusOr<std::shared_ptr<Finiteness>> {
            auto made = std::make_shared<Finiteness>();
            ABSL_ASSIGN_OR_RETURN(made->finite, IsFinite(context, weight));
            return made;
          }));
  return known->finite;
}

// Whether the instructions for 16-bit floats give what f32 would.
absl::StatusOr<bool> MayStayNarrow(const Context& context,
                                   const ConvolutionShape& shape, Flow flow,
                                   const Tensor& source, const Tensor& weight) {
  // They take up to this many channels at once. Where fewer are left, oneDNN
  // reads on into the next pixel, and multiplies what it finds there by 0.
  constexpr int64_t kChannelsAtOnce = 32;
  const int64_t channels = shape.channels(SideRead(flow)) / shape.groups;
  if (channels % kChannelsAtOnce != 0 && !shape.depthwise()) {
    ABSL_ASSIGN_OR_RETURN(const bool finite, IsFinite(context, source));
    if (!finite) return false;
  }
  if (source.dtype() != Dtype::kBf16) return true;
  ABSL_ASSIGN_OR_RETURN(const bool underflows,
                        MayUnderflow(context, source, weight));
  return !underflows;
}

// One convolution's tiles, and what they run with.
class TiledConvolution {
 public:
  TiledConvolution(const ConvolutionTiles& tiles, Flow flow)
      : tiles_(tiles), flow_(flow) {}

  // Returns false if some tile has none.
  absl::StatusOr<bool> FindPrimitives(const Context& context, Dtype dtype) {
    dtype_ = dtype;
    forms_.clear();
    for (const ConvolutionShape& shape : tiles_.forms()) {
      ABSL_RETURN_IF_ERROR(context.CheckCancelled());
      ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Primitive> primitive,
                            ConvolutionPrimitive(shape, flow_, dtype));
      if (primitive == nullptr) return false;
      forms_.push_back({.primitive = std::move(primitive),
                        .box = tiles_.BoxShape(static_cast<int>(forms_.size())),
                        .rows = shape.batch * shape.Product(SideWritten(flow_)),
                        .columns = shape.channels(SideWritten(flow_))});
    }
    return true;
  }

  absl::Status PackWeights(const Context& context, const Tensor& weight) {
    const int axis = flow_ == Flow::kForward ? 0 : 1;
    for (size_t i = 0; i < forms_.size(); ++i) {
      Form& form = forms_[i];
      const dnnl::memory::desc layout =
          form.primitive->layout(DNNL_ARG_WEIGHTS);
      const auto same = std::find_if(forms_.data(), &form, [&](Form& other) {
        return other.primitive->layout(DNNL_ARG_WEIGHTS) == layout;
      });
      if (same != &form) {
        form.weights = same->weights;
        continue;
      }
      form.weights.resize(tiles_.blocks());
      for (int64_t block = 0; block < tiles_.blocks(); ++block) {
        Layout part = weight.layout();
        if (tiles_.blocks() > 1) {
          const int64_t first = block * tiles_.block_channels();
          const int64_t count =
              std::min(tiles_.block_channels(), part.shape[axis] - first);
          if (count != form.columns) continue;
          part = part.Sliced(axis, first, count);
        }
        part = *part.Reshaped(GroupedWeightShape(tiles_.forms()[i]));
        ABSL_ASSIGN_OR_RETURN(
            form.weights[block],
            Reordered(context, weight.View(part), dtype_, layout));
      }
    }
    return absl::OkStatus();
  }

  // `source` has all axes.
  absl::Status Run(const Context& context, Tensor source, const Tensor* bias,
                   const Epilogue& epilogue) const {
    if (source.dtype() != dtype_ || Rereads(source)) {
      ABSL_ASSIGN_OR_RETURN(const Tensor pixels,
                            Pixels(context, source, 4, dtype_));
      source = pixels.View(*pixels.layout().Reshaped(source.shape()));
    }
    context.Explain("convolution: oneDNN ", forms_[0].primitive->name());
    const Scratch scratch = ScratchFor(source);
    const ConvolutionShape& first = tiles_.forms()[0];
    const int64_t cost = first.batch * first.output_pixels() * first.outputs *
                         (1 + first.inner() / kProductsPerCost);
    return epilogue.ParallelFor(context, {tiles_.count(), cost}, scratch.bytes,
                                [&](Epilogue::Worker& worker, int64_t number) {
                                  RunTile(tiles_[number], source, bias, scratch,
                                          epilogue.sums(), worker);
                                });
  }

 private:
  static constexpr int64_t kProductsPerCost = 8;

  struct Form {
    std::shared_ptr<const Primitive> primitive;
    Shape box;  // What a tile reads.
    int64_t rows;
    int64_t columns;
    std::vector<std::shared_ptr<const Buffer>> weights;  // By block.
  };

  // Where the parts of a worker's scratch begin, after the primitive's own.
  struct Scratch {
    int64_t box = 0;
    int64_t sums = 0;
    int64_t bytes = 0;
  };

  // Whether the tiles would gather `source` so many times over that it is
  // better put in order once.
  bool Rereads(const Tensor& source) const {
    const auto fullest = std::ranges::max_element(
        forms_, {}, [](const Form& form) { return CountOf(form.box); });
    return !source.contiguous() &&
           CountOf(fullest->box) * tiles_.count() > 2 * source.count();
  }

  Scratch ScratchFor(const Tensor& source) const {
    int64_t own = 0;
    int64_t box = 0;
    int64_t sums = 0;
    for (const Form& form : forms_) {
      own = std::max(own, form.primitive->scratch_bytes());
      if (!Layout{form.box, source.strides()}.contiguous()) {
        box = std::max(box, CountOf(form.box) * SizeOf(dtype_));
      }
      if (tiles_.blocks() > 1) {
        sums = std::max(sums, form.rows * form.columns * SizeOf(Dtype::kF32));
      }
    }
    box = RoundUp(box, Buffer::kAlignment);
    return {own, own + box, own + box + sums};
  }

  void RunTile(const Tile& tile, const Tensor& source, const Tensor* bias,
               const Scratch& scratch, const Matrix& all_sums,
               Epilogue::Worker& worker) const {
    const Form& form = forms_[tile.form];
    const Tensor box = tiles_.BoxOf(tile, source);
    const std::byte* from = box.data();
    if (!box.contiguous()) {
      CopyRange(box, 0, box.count(), worker.scratch() + scratch.box);
      from = worker.scratch() + scratch.box;
    }

    const int64_t column = tile.block * tiles_.block_channels();
    const Matrix sums =
        all_sums.Block(tile.pixel, column, form.rows, form.columns);
    // A primitive writes dense pixels.
    const bool dense = tiles_.blocks() == 1;
    std::byte* const to = dense ? sums.data : worker.scratch() + scratch.sums;
    const bool forward = flow_ == Flow::kForward;
    worker.Check(form.primitive->RunHere(
        {{forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST, from},
         {DNNL_ARG_WEIGHTS, form.weights[tile.block]->data()},
         {DNNL_ARG_BIAS, bias ? bias->data<float>() + column : nullptr},
         {forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC, to}},
        worker.scratch()));
    const int64_t row_bytes = sums.columns * SizeOf(sums.dtype);
    for (int64_t i = 0; i < sums.rows && !dense; ++i) {
      std::memcpy(sums.as<float>() + i * sums.row_stride, to + i * row_bytes,
                  row_bytes);
    }
    worker.Finish(tile.pixel, column, sums.rows, sums.columns);
  }

  const ConvolutionTiles& tiles_;
  const Flow flow_;
  Dtype dtype_ = Dtype::kF32;
  std::vector<Form> forms_;
};

}  // namespace

absl::StatusOr<bool> ConvolveByDnnl(const Context& context,
                                    const ConvolutionShape& shape, Flow flow,
                                    const Tensor& source, const Tensor& weight,
                                    const Tensor* bias,
                                    const Epilogue& epilogue) {
  const std::optional<ConvolutionTiles> tiles =
      ConvolutionTiles::Of(shape, flow, context.pool().threads());
  if (!tiles) return false;
  // Padding times an infinite weight is NaN, but oneDNN skips some padding on
  // the way forward, and makes some up on the way back.
  ABSL_ASSIGN_OR_RETURN(const bool finite, IsFiniteWeight(context, weight));
  if (!finite) return false;

  TiledConvolution convolution(*tiles, flow);
  const Dtype dtype = source.dtype();
  bool found = false;
  if (IsFloat(dtype) && SizeOf(dtype) == 2 && weight.dtype() == dtype) {
    ABSL_ASSIGN_OR_RETURN(found, convolution.FindPrimitives(context, dtype));
  }
  if (found) {
    ABSL_ASSIGN_OR_RETURN(found,
                          MayStayNarrow(context, shape, flow, source, weight));
  }
  if (!found) {
    ABSL_ASSIGN_OR_RETURN(found,
                          convolution.FindPrimitives(context, Dtype::kF32));
  }
  if (!found) return false;
  ABSL_RETURN_IF_ERROR(convolution.PackWeights(context, weight));
  ABSL_RETURN_IF_ERROR(
      convolution.Run(context, WithAllAxes(shape, source), bias, epilogue));
  return true;
}

}  // namespace tensord::kernels
