#include "core/kernels/nn/winograd.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "core/kernels/copy/copy.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/matmul/packed_weight.h"
#include "core/kernels/nn/linear.h"
#include "core/kernels/nn/pixels.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// A transformed tile has this many points, each with a product of its own.
constexpr int kPoints = 16;

// Keeps the planes of the points from sharing their cache sets.
constexpr int64_t kPlaneGap = 16;

// The inner dimension of each point's product: the channels of each plane of a
// window in turn.
int64_t InnerOf(const ConvolutionShape& shape) {
  return shape.windows[0].kernel * shape.inputs;
}

// G g G^T for each 3x3 filter g, as [points, inner, outputs].
absl::StatusOr<Tensor> TransformFilters(const Context& context,
                                        const ConvolutionShape& shape,
                                        const Tensor& weight) {
  constexpr float kG[4][3] = {
      {1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  ABSL_ASSIGN_OR_RETURN(const Tensor both,
                        Tensor::Allocate(context, Dtype::kF32, {kPoints, 9}));
  float* const factors = both.mutable_data<float>();
  for (int point = 0; point < kPoints; ++point) {
    for (int tap = 0; tap < 9; ++tap) {
      factors[point * 9 + tap] =
          kG[point / 4][tap / 3] * kG[point % 4][tap % 3];
    }
  }
  const Tensor by_plane = weight.View(weight.layout().Moved(1, shape.axes - 1));
  ABSL_ASSIGN_OR_RETURN(const Tensor taps,
                        Reshape(context, by_plane, {weight.count() / 9, 9}));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor points,
      Matmul(context, both, taps.View(taps.layout().Permuted({1, 0})),
             Dtype::kF32));
  return points.View(Layout::RowMajor({kPoints, shape.outputs, InnerOf(shape)})
                         .Permuted({0, 2, 1}));
}

// Along an axis, a tile writes a pair of positions that are the dilation apart.
// So the pairs interleave, in runs of twice the dilation.
int64_t PairsAlong(const Window& w) {
  return w.output / (2 * w.dilation) * w.dilation +
         std::min(w.output % (2 * w.dilation), w.dilation);
}

int64_t FirstOfPair(const Window& w, int64_t pair) {
  return 2 * pair - pair % w.dilation;
}

// The output's tiles of 2x2 pixels, numbered in row-major order.
class Tiles {
 public:
  explicit Tiles(const ConvolutionShape& shape)
      : depth_(shape.windows[0]),
        height_(shape.windows[1]),
        width_(shape.windows[2]),
        down_(PairsAlong(height_)),
        across_(PairsAlong(width_)) {}

  int64_t per_image() const { return depth_.output * down_ * across_; }

  // The 4x4 input pixels that a tile reads in plane `tap` of its windows;
  // `padding` for those outside.
  std::array<const float*, kPoints> Inputs(int64_t tile, int64_t tap,
                                           const Matrix& pixels,
                                           const float* padding) const {
    const auto [output_plane, y, x] = Locate(tile);
    const int64_t z = depth_.At(output_plane % depth_.output, tap);
    const int64_t plane = output_plane / depth_.output * depth_.input + z;
    std::array<const float*, kPoints> inputs;
    for (int i = 0; i < kPoints; ++i) {
      const int64_t row = height_.At(y, i / 4);
      const int64_t column = width_.At(x, i % 4);
      inputs[i] = padding;
      if (depth_.Holds(z) && height_.Holds(row) && width_.Holds(column)) {
        const int64_t pixel =
            (plane * height_.input + row) * width_.input + column;
        inputs[i] = pixels.as<float>() + pixel * pixels.row_stride;
      }
    }
    return inputs;
  }

  // The 2x2 pixels that it writes; `spare` for those past the end.
  std::array<float*, 4> Outputs(int64_t tile, const Matrix& pixels,
                                float* spare) const {
    const Corner corner = Locate(tile);
    std::array<float*, 4> outputs;
    for (int i = 0; i < 4; ++i) {
      const Corner at = PixelOf(corner, i);
      outputs[i] = Exists(at)
                       ? pixels.as<float>() + Number(at) * pixels.row_stride
                       : spare;
    }
    return outputs;
  }

  // Calls visit(first, count) for runs of the output pixels of some tiles.
  template <typename Visit>
  void ForEachRun(int64_t tile, int64_t end, Visit visit) const {
    const int64_t gap = width_.dilation;
    while (tile < end) {
      const int64_t pair = tile % across_;
      int64_t tiles = std::min(end - tile, across_ - pair);
      // Whole runs of pairs leave no gaps between their pixels.
      const bool whole = pair % gap == 0 && tiles >= gap;
      tiles = whole ? tiles - tiles % gap : std::min(tiles, gap - pair % gap);
      const Corner corner = Locate(tile);
      for (int i = 0; i < 4; i += whole ? 2 : 1) {
        const Corner at = PixelOf(corner, i);
        if (!Exists(at)) continue;
        visit(Number(at),
              std::min(whole ? 2 * tiles : tiles, width_.output - at.x));
      }
      tile += tiles;
    }
  }

 private:
  struct Corner {
    int64_t plane;  // Counted over all images.
    int64_t y;
    int64_t x;
  };

  Corner Locate(int64_t tile) const {
    const int64_t line = tile / across_;
    return {line / down_, FirstOfPair(height_, line % down_),
            FirstOfPair(width_, tile % across_)};
  }
  Corner PixelOf(const Corner& corner, int i) const {
    return {corner.plane, corner.y + i / 2 * height_.dilation,
            corner.x + i % 2 * width_.dilation};
  }
  bool Exists(const Corner& at) const {
    return at.y < height_.output && at.x < width_.output;
  }
  int64_t Number(const Corner& at) const {
    return (at.plane * height_.output + at.y) * width_.output + at.x;
  }

  const Window depth_;
  const Window height_;
  const Window width_;
  const int64_t down_;
  const int64_t across_;
};

// A weight that fits in L2 leaves room for few tiles beside it; one that has to
// be streamed needs more to pay for that.
int64_t TilesPerTask(const ConvolutionShape& shape) {
  return InnerOf(shape) * shape.outputs <= 128 * 128 ? 24 : 54;
}

}  // namespace

bool SuitsWinograd(const ConvolutionShape& shape, Dtype dtype) {
  const auto suits = [](const Window& w) {
    return w.kernel == 3 && w.stride == 1 && w.output >= 4 * w.dilation;
  };
  // With fewer channels the transforms cost what they save.
  const bool wide = std::min(shape.inputs, shape.outputs) >= 16 &&
                    shape.inputs * shape.outputs >= 32 * 32;
  return dtype == Dtype::kF32 && shape.groups == 1 && wide &&
         suits(shape.windows[1]) && suits(shape.windows[2]);
}

absl::StatusOr<bool> ConvolveByWinograd(
    const Context& context, const ConvolutionShape& shape, const Tensor& pixels,
    const Tensor& weight, const Tensor& bias, const Epilogue& epilogue) {
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<const PackedWeight> packed,
      PackedWeight::Of(
          context, weight, PackedWeight::Form::kWinograd, kPoints, Dtype::kF32,
          [&] { return TransformFilters(context, shape, weight); }));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor zeros,
      ChannelVector(context, nullptr, shape.inputs, Dtype::kF32));
  context.Explain("convolution: Highway ", InstructionSet(), " Winograd");

  const Tiles tiles(shape);
  const WeightTasks tasks(context, *packed, 1, shape.batch * tiles.per_image(),
                          TilesPerTask(shape));
  const int64_t width = tasks.most_columns();
  const int64_t inner = InnerOf(shape);
  const int64_t in_plane = tasks.most_rows() * inner + kPlaneGap;
  const int64_t out_plane = tasks.most_rows() * width + kPlaneGap;
  const Matrix image = MatrixOf(pixels);
  std::atomic<bool> finite = true;
  ABSL_RETURN_IF_ERROR(epilogue.ParallelFor(
      context, tasks.work(),
      (kPoints * (in_plane + out_plane) + width) * sizeof(float),
      [&](Epilogue::Worker& worker, int64_t number) {
        if (!finite.load(std::memory_order_relaxed)) return;
        const auto [_, first, count, column, columns] = tasks[number];
        float* const in = reinterpret_cast<float*>(worker.scratch());
        float* const out = in + kPoints * in_plane;
        float* const spare = out + kPoints * out_plane;
        const auto matrix = [&](float* data, int64_t extent, int64_t stride) {
          return Matrix{reinterpret_cast<std::byte*>(data),
                        Dtype::kF32,
                        count,
                        extent,
                        stride,
                        1};
        };
        for (int64_t i = 0; i < count; ++i) {
          for (int64_t tap = 0; tap < shape.windows[0].kernel; ++tap) {
            ToWinograd(tiles.Inputs(first + i, tap, image, zeros.data<float>()),
                       shape.inputs, in + i * inner + tap * shape.inputs,
                       in_plane);
          }
        }
        for (int point = 0; point < kPoints; ++point) {
          packed->Multiply(context, matrix(in + point * in_plane, inner, inner),
                           point, column,
                           matrix(out + point * out_plane, columns, width),
                           /*accumulate=*/false);
        }
        const Matrix sums =
            epilogue.sums().Block(0, column, epilogue.sums().rows, columns);
        for (int64_t i = 0; i < count; ++i) {
          if (!FromWinograd(out + i * width, out_plane,
                            bias.data<float>() + column, columns,
                            tiles.Outputs(first + i, sums, spare))) {
            return finite.store(false, std::memory_order_relaxed);
          }
        }
        tiles.ForEachRun(first, first + count, [&](int64_t row, int64_t rows) {
          worker.Finish(row, column, rows, columns);
        });
      }));
  return finite.load();
}

}  // namespace tensord::kernels
