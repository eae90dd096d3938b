#include "core/kernels/nn/im2col.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/matmul/packed_weight.h"
#include "core/kernels/nn/channels_last.h"
#include "core/kernels/nn/linear.h"
#include "core/kernels/nn/pixels.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// The most elements that Im2col writes at a time for the backward products,
// unless one window, or for Col2im those of one image, are more.
constexpr int64_t kIm2colElements = 1 << 20;

// The weight as [groups, outputs of a group, inner], with the last axis in the
// order of a window's elements in memory.
absl::StatusOr<Tensor> Filters(const Context& context,
                               const ConvolutionShape& shape,
                               const Tensor& weight) {
  return Reshape(context,
                 weight.View(weight.layout().Moved(1, weight.rank() - 1)),
                 {shape.groups, shape.outputs / shape.groups, shape.inner()});
}

Tensor SwapLastAxes(const Tensor& stack) {
  return stack.View(stack.layout().Permuted({0, 2, 1}));
}

// Rows [row, row + rows) of Pixels, as [groups, rows, channels of a group].
Tensor ByGroup(const Tensor& pixels, int64_t groups, int64_t row,
               int64_t rows) {
  const int64_t channels = pixels.shape()[1];
  return pixels.View({{groups, rows, channels / groups},
                      {channels / groups, channels, 1},
                      pixels.layout().offset + row * channels});
}

// Calls visit(line, x) for each line of the window of output pixel `pixel`:
// the number of the input's pixel that begins the line, or -1 for one of
// padding, and the window's position along the last axis.
template <typename Visit>
void ForEachLine(const ConvolutionShape& shape, int64_t pixel, Visit visit) {
  const auto& [depth, height, width] = shape.windows;
  const int64_t line = pixel / width.output;
  const int64_t plane = line / height.output;
  const int64_t image = plane / depth.output;
  for (int64_t i = 0; i < depth.kernel; ++i) {
    const int64_t z = depth.At(plane % depth.output, i);
    for (int64_t j = 0; j < height.kernel; ++j) {
      const int64_t y = height.At(line % height.output, j);
      visit(depth.Holds(z) && height.Holds(y)
                ? ((image * depth.input + z) * height.input + y) * width.input
                : -1,
            pixel % width.output);
    }
  }
}

// Writes one group's channels of the windows of some output pixels, as rows.
void Im2col(const ConvolutionShape& shape, const Tensor& pixels, int64_t group,
            int64_t row, int64_t rows, std::byte* to) {
  const Window& width = shape.windows[2];
  const int64_t pixel_bytes = shape.inputs * SizeOf(pixels.dtype());
  const int64_t bytes = pixel_bytes / shape.groups;
  const std::byte* const first = pixels.data() + group * bytes;
  const bool adjacent = shape.groups == 1 && width.dilation == 1;
  for (int64_t pixel = row; pixel < row + rows; ++pixel) {
    ForEachLine(shape, pixel, [&](int64_t line, int64_t x) {
      const bool whole = adjacent && line >= 0 && width.At(x, 0) >= 0 &&
                         width.At(x, width.kernel) <= width.input;
      const int64_t step = whole ? width.kernel : 1;
      for (int64_t tap = 0; tap < width.kernel; tap += step) {
        const int64_t at = width.At(x, tap);
        if (line >= 0 && width.Holds(at)) {
          std::memcpy(to, first + (line + at) * pixel_bytes, step * bytes);
        } else {
          std::memset(to, 0, bytes);
        }
        to += step * bytes;
      }
    });
  }
}

// A product of the windows, laid out a few at a time, with the filters.
absl::Status MultiplyWindows(const Context& context,
                             const ConvolutionShape& shape,
                             const Tensor& pixels, const Tensor& weight,
                             const Tensor& bias, const Epilogue& epilogue) {
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<const PackedWeight> packed,
      PackedWeight::Of(context, weight, PackedWeight::Form::kConvolution,
                       shape.groups, pixels.dtype(),
                       [&]() -> absl::StatusOr<Tensor> {
                         ABSL_ASSIGN_OR_RETURN(const Tensor filters,
                                               Filters(context, shape, weight));
                         return SwapLastAxes(filters);
                       }));
  context.Explain("convolution: Highway ", InstructionSet(), " im2col");
  const int64_t inner = shape.inner();
  const bool pointwise = std::ranges::all_of(shape.windows, [](Window w) {
    return w.kernel == 1 && w.stride == 1 && w.padding == 0;
  });
  const Matrix all = MatrixOf(pixels);
  return MultiplyRows(
      context,
      [&](const WeightTasks::Task& task, std::byte* scratch) {
        if (pointwise) {
          return all.Block(task.row, task.index * inner, task.rows, inner);
        }
        Im2col(shape, pixels, task.index, task.row, task.rows, scratch);
        return Matrix{scratch, all.dtype, task.rows, inner, inner, 1};
      },
      /*copies=*/!pointwise, *packed, bias, epilogue);
}

// Where each channel is a group, vectors run across the groups.
absl::Status ConvolveDepthwise(const Context& context,
                               const ConvolutionShape& shape,
                               const Tensor& pixels, const Tensor& weight,
                               const Tensor& bias, const Epilogue& epilogue) {
  const Matrix& sums = epilogue.sums();
  ABSL_ASSIGN_OR_RETURN(const Tensor taps,
                        Pixels(context, weight, 0, sums.dtype));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor zeros,
      ChannelVector(context, nullptr, sums.columns, sums.dtype));
  context.Explain("convolution: Highway ", InstructionSet(), " depthwise");
  const Window& width = shape.windows[2];
  const int64_t pixel_bytes = sums.columns * SizeOf(sums.dtype);
  const int64_t each = CeilDivide(4 * kTile, taps.count());
  return epilogue.ParallelFor(
      context, {CeilDivide(sums.rows, each), each * taps.count()},
      shape.taps() * sizeof(std::byte*),
      [&](Epilogue::Worker& worker, int64_t task) {
        const auto window =
            reinterpret_cast<const std::byte**>(worker.scratch());
        const int64_t row = task * each;
        const int64_t rows = std::min(each, sums.rows - row);
        for (int64_t pixel = row; pixel < row + rows; ++pixel) {
          const std::byte** next = window;
          ForEachLine(shape, pixel, [&](int64_t line, int64_t x) {
            for (int64_t tap = 0; tap < width.kernel; ++tap) {
              const int64_t at = width.At(x, tap);
              *next++ = line >= 0 && width.Holds(at)
                            ? pixels.data() + (line + at) * pixel_bytes
                            : zeros.data();
            }
          });
          WeighPixels(window, MatrixOf(taps), bias.data(),
                      sums.data + pixel * pixel_bytes);
        }
        worker.Finish(row, 0, rows, sums.columns);
      });
}

// Calls visit(window, tap) for each window that holds `position`.
template <typename Visit>
void ForEachWindowOver(const Window& axis, int64_t position, Visit visit) {
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t start = position + axis.padding - tap * axis.dilation;
    if (start < 0) return;
    if (start % axis.stride == 0 && start / axis.stride < axis.output) {
      visit(start / axis.stride, tap);
    }
  }
}

// The reverse of Im2col: each of the input's pixels in [begin, end)
// becomes the sum of its places in `windows`, [groups, output pixels, inner].
template <typename T>
void Col2im(const ConvolutionShape& shape, const Tensor& windows, int64_t begin,
            int64_t end, T* pixels) {
  const auto& [depth, height, width] = shape.windows;
  const int64_t channels = shape.inputs / shape.groups;
  const int64_t group_stride = windows.count() / shape.groups;
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    T* const sums = pixels + pixel * shape.inputs;
    std::fill_n(sums, shape.inputs, T{0});
    const auto add = [&](int64_t window, int64_t tap) {
      const T* terms =
          windows.data<T>() + (window * shape.taps() + tap) * channels;
      for (int64_t group = 0; group < shape.groups; ++group) {
        for (int64_t c = 0; c < channels; ++c) {
          sums[group * channels + c] += terms[group * group_stride + c];
        }
      }
    };
    const int64_t line = pixel / width.input;
    const int64_t plane = line / height.input;
    const int64_t first = plane / depth.input * depth.output;
    ForEachWindowOver(depth, plane % depth.input, [&](int64_t z, int64_t i) {
      ForEachWindowOver(height, line % height.input, [&](int64_t y, int64_t j) {
        ForEachWindowOver(
            width, pixel % width.input, [&](int64_t x, int64_t k) {
              add(((first + z) * height.output + y) * width.output + x,
                  (i * height.kernel + j) * width.kernel + k);
            });
      });
    });
  }
}

}  // namespace

absl::Status ConvolveByIm2col(const Context& context,
                              const ConvolutionShape& shape,
                              const Tensor& pixels, const Tensor& weight,
                              const Tensor& bias, const Epilogue& epilogue) {
  return (shape.depthwise() ? ConvolveDepthwise : MultiplyWindows)(
      context, shape, pixels, weight, bias, epilogue);
}

absl::Status ConvolveBackByCol2im(const Context& context,
                                  const ConvolutionShape& shape,
                                  const Tensor& pixels, const Tensor& weight,
                                  const Epilogue& epilogue) {
  const Matrix& sums = epilogue.sums();
  ABSL_ASSIGN_OR_RETURN(const Tensor filters, Filters(context, shape, weight));
  context.Explain("convolution: col2im");
  const int64_t each = std::max<int64_t>(
      1, kIm2colElements / shape.output_pixels() / shape.taps() / shape.inputs);
  const int64_t run = CeilDivide(kTile, shape.inputs);
  for (int64_t image = 0; image < shape.batch; image += each) {
    const int64_t images = std::min(each, shape.batch - image);
    ABSL_ASSIGN_OR_RETURN(
        const Tensor windows,
        Matmul(context,
               ByGroup(pixels, shape.groups, image * shape.output_pixels(),
                       images * shape.output_pixels()),
               filters, sums.dtype));
    const int64_t first = image * shape.input_pixels();
    const int64_t count = images * shape.input_pixels();
    ABSL_RETURN_IF_ERROR(epilogue.ParallelFor(
        context,
        {CeilDivide(count, run), run * shape.taps() * (shape.inputs + 8)},
        /*scratch_bytes=*/0, [&](Epilogue::Worker& worker, int64_t task) {
          const int64_t begin = task * run;
          const int64_t end = std::min(begin + run, count);
          VisitComputeDtype(sums.dtype, [&]<typename T>() {
            Col2im(shape, windows, begin, end,
                   sums.as<T>() + first * shape.inputs);
          });
          worker.Finish(first + begin, 0, end - begin, shape.inputs);
        }));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> CorrelateByIm2col(const Context& context,
                                         const ConvolutionShape& shape,
                                         const Tensor& pixels,
                                         const Tensor& factors) {
  const Dtype dtype = pixels.dtype();
  const int64_t inner = shape.inner();
  ABSL_ASSIGN_OR_RETURN(
      Tensor sums,
      Full(context, dtype, {shape.groups, shape.outputs / shape.groups, inner},
           Scalar(0)));
  const int64_t count = factors.shape()[0];
  const int64_t each = CeilDivide(kIm2colElements, inner * shape.groups);
  for (int64_t row = 0; row < count; row += each) {
    const int64_t rows = std::min(each, count - row);
    ABSL_ASSIGN_OR_RETURN(
        const Tensor windows,
        Tensor::Allocate(context, dtype, {shape.groups, rows, inner}));
    std::byte* const to = windows.mutable_data();
    ABSL_RETURN_IF_ERROR(context.ParallelFor(
        {rows, 2 * inner * shape.groups}, [&](int, int64_t begin, int64_t end) {
          for (int64_t group = 0; group < shape.groups; ++group) {
            Im2col(shape, pixels, group, row + begin, end - begin,
                   to + (group * rows + begin) * inner * SizeOf(dtype));
          }
        }));
    ABSL_ASSIGN_OR_RETURN(
        const Tensor part,
        Matmul(context, SwapLastAxes(ByGroup(factors, shape.groups, row, rows)),
               windows, dtype));
    ABSL_ASSIGN_OR_RETURN(
        sums, Evaluate(context, Expression(std::move(sums)) + part));
  }
  const Layout weight =
      LayoutInOrder(shape.weight_shape(), ChannelsLast(shape.axes + 2, 1));
  return sums.View(weight);
}

}  // namespace tensord::kernels
