#include "core/kernels/nn/channel_norm.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/nn/channel_loops.h"
#include "core/kernels/nn/channels_last.h"
#include "core/kernels/nn/linear.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// The sums of each channel of a block take as much memory as 8 of its pixels.
constexpr int64_t kFewestPixels = 32;
constexpr int64_t kBlockElements = 1 << 16;
// A block's dense lines are this long, if the image's are.
constexpr int64_t kLongestLine = 1 << 10;

// Dense images, cut into blocks of pixels and channels. The cuts depend on one
// image's shape and order alone, so no sum depends on the batch or the threads.
class Blocks {
 public:
  struct Block {
    int64_t image;
    int64_t part;  // Of the image's pixels.
    int64_t channel;
    Matrix x;  // [pixels, channels]
  };

  // `images` is [batch, pixels, channels].
  explicit Blocks(const Tensor& images)
      : first_(MatrixOf(images)), batch_(images.shape()[0]) {
    if (first_.row_stride == 1) {
      height_ = EvenPiece(pixels(), kBlockElements);
      width_ = EvenPiece(channels(), CeilDivide(kBlockElements, height_));
    } else {
      width_ = EvenPiece(channels(), kLongestLine, 16);
      height_ = EvenPiece(pixels(), kBlockElements / width_);
    }
  }

  int64_t batch() const { return batch_; }
  int64_t pixels() const { return first_.rows; }
  int64_t channels() const { return first_.columns; }
  int64_t parts() const { return CeilDivide(pixels(), height_); }

  float FirstPixel(int64_t image, int64_t channel) const {
    return Image(image).as<float>()[channel * first_.column_stride];
  }

  absl::Status ForEach(const Context& context,
                       absl::FunctionRef<void(const Block&)> visit) const {
    const int64_t across = CeilDivide(channels(), width_);
    return context.ParallelFor(
        {batch_ * parts() * across, 2 * height_ * width_},
        [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t image = i / across / parts();
            const int64_t part = i / across % parts();
            const int64_t channel = i % across * width_;
            const int64_t pixel = part * height_;
            visit({image, part, channel,
                   Image(image).Block(pixel, channel,
                                      std::min(height_, pixels() - pixel),
                                      std::min(width_, channels() - channel))});
          }
        });
  }

 private:
  Matrix Image(int64_t image) const {
    Matrix matrix = first_;
    matrix.data += image * pixels() * channels() * sizeof(float);
    return matrix;
  }

  Matrix first_;
  int64_t batch_;
  int64_t height_;
  int64_t width_;
};

// The mean and the scale of each channel of each image, or of the whole batch.
class Statistics {
 public:
  static absl::StatusOr<Statistics> Of(const Context& context,
                                       const Blocks& blocks,
                                       const ChannelNorm& norm,
                                       const double* weights) {
    Statistics made(blocks, norm);
    ABSL_ASSIGN_OR_RETURN(made.table_,
                          Tensor::Allocate(context, Dtype::kF64,
                                           {made.sets_, 2, blocks.channels()}));
    ABSL_RETURN_IF_ERROR(made.Measure(context, weights));
    return made;
  }

  double* means(int64_t image) const {
    return table_.buffer()->as<double>() +
           (norm_.across_batch ? 0 : image) * 2 * blocks_.channels();
  }
  double* scales(int64_t image) const {
    return means(image) + blocks_.channels();
  }

 private:
  Statistics(const Blocks& blocks, const ChannelNorm& norm)
      : blocks_(blocks),
        norm_(norm),
        sets_(norm.across_batch ? 1 : blocks.batch()) {}

  // Calls visit(set, channel) with the first channel of each group.
  absl::Status ForEachGroup(
      const Context& context, int64_t cost_of_channel,
      absl::FunctionRef<void(int64_t, int64_t)> visit) const {
    const int64_t groups = blocks_.channels() / norm_.channels_each;
    return context.ParallelFor(
        {sets_ * groups, cost_of_channel * norm_.channels_each},
        [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            visit(i / groups, i % groups * norm_.channels_each);
          }
        });
  }

  absl::Status Measure(const Context& context, const double* weights) const {
    const int64_t channels = blocks_.channels();
    const int64_t each = norm_.channels_each;
    // The means start as the origins of the distances.
    ABSL_RETURN_IF_ERROR(ForEachGroup(context, 4, [&](int64_t set, int64_t c) {
      std::fill_n(means(set) + c, each, blocks_.FirstPixel(set, c));
    }));

    const int64_t parts = blocks_.batch() * blocks_.parts();
    ABSL_ASSIGN_OR_RETURN(
        const Tensor partial,
        Tensor::Allocate(context, Dtype::kF64, {2, parts, channels}));
    double* const sums = partial.mutable_data<double>();
    double* const squares = sums + parts * channels;
    ABSL_RETURN_IF_ERROR(
        blocks_.ForEach(context, [&](const Blocks::Block& block) {
          const int64_t at =
              (block.image * blocks_.parts() + block.part) * channels +
              block.channel;
          SumDistances(block.x, means(block.image) + block.channel, sums + at,
                       squares + at);
        }));

    const int64_t parts_each = parts / sets_;
    const int64_t images = blocks_.batch() / sets_;
    const auto count = static_cast<double>(images * blocks_.pixels() * each);
    return ForEachGroup(context, 4 * parts_each, [&](int64_t set, int64_t c) {
      double sum = 0;
      double square = 0;
      for (int64_t part = 0; part < parts_each; ++part) {
        const int64_t at = (set * parts_each + part) * channels + c;
        sum = std::accumulate(sums + at, sums + at + each, sum);
        square = std::accumulate(squares + at, squares + at + each, square);
      }
      const double offset = sum / count;
      const double variance = std::max(square / count - offset * offset, 0.0);
      const double scale = 1 / std::sqrt(variance + norm_.eps);
      for (int64_t i = c; i < c + each; ++i) {
        means(set)[i] += offset;
        scales(set)[i] = scale * weights[i];
      }
    });
  }

  const Blocks& blocks_;
  ChannelNorm norm_;
  int64_t sets_;  // Of images that are standardised together.
  Tensor table_;
};

absl::StatusOr<Tensor> WideVector(const Context& context, const Tensor& vector,
                                  int64_t channels) {
  ABSL_ASSIGN_OR_RETURN(const Tensor flat,
                        Reshape(context, vector, {vector.count()}));
  return ChannelVector(context, &flat, channels, Dtype::kF64);
}

}  // namespace

bool SuitsChannelNorm(const TensorType& x) {
  return x.dtype == Dtype::kF32 && x.count() > 0 &&
         CountOf(ShapeView(x.shape).subspan(2)) >= kFewestPixels;
}

absl::StatusOr<Tensor> StandardizeChannels(const Context& context, Tensor x,
                                           const ChannelNorm& norm,
                                           const Tensor& weight,
                                           const Tensor& bias) {
  const int64_t batch = x.shape()[0];
  const int64_t channels = x.shape()[1];
  const int64_t pixels = x.count() / batch / channels;
  const bool planar = !x.layout().Moved(1, x.rank() - 1).contiguous();
  const Axes order = planar ? AllAxes(x.rank()) : ChannelsLast(x.rank(), 1);
  ABSL_ASSIGN_OR_RETURN(x, InOrder(context, x, order));
  const bool in_place = x.writable();
  Tensor result = x;
  if (!in_place) {
    ABSL_ASSIGN_OR_RETURN(
        result, AllocateInOrder(context, x.dtype(), x.shape(), order));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor weights,
                        WideVector(context, weight, channels));
  ABSL_ASSIGN_OR_RETURN(const Tensor biases,
                        WideVector(context, bias, channels));

  const Blocks blocks(
      x.View({{batch, pixels, channels},
              {pixels * channels, planar ? 1 : channels, planar ? pixels : 1},
              x.layout().offset}));
  ABSL_ASSIGN_OR_RETURN(
      const Statistics statistics,
      Statistics::Of(context, blocks, norm, weights.data<double>()));
  float* const to = result.mutable_data<float>();
  ABSL_RETURN_IF_ERROR(blocks.ForEach(context, [&](const Blocks::Block& block) {
    ScaleDistances(block.x, statistics.means(block.image) + block.channel,
                   statistics.scales(block.image) + block.channel,
                   biases.data<double>() + block.channel,
                   to + (block.x.as<float>() - x.data<float>()));
  }));
  return result;
}

}  // namespace tensord::kernels
