// The convolutions that tensord runs itself although oneDNN could: those of 3x3
// windows, by Winograd's method.

#include <cstdint>
#include <utility>

#include "bench/direct/duel.h"
#include "core/kernels/nn/channels_last.h"
#include "core/kernels/nn/convolution.h"

namespace tensord::bench {
namespace {

// A layer that keeps the shape of its images.
struct Case {
  const char* name;
  int64_t batch;
  int64_t channels;
  int axes;
  int64_t side;
  int64_t dilation = 1;
};

constexpr Case kCases[] = {
    {"Winograd, 32 channels", 4, 32, 2, 56},
    {"Winograd, 512 channels", 1, 512, 2, 7},
    {"Winograd, dilated", 1, 256, 2, 33, 2},
    {"Winograd, 3-D", 1, 32, 3, 24},
};

void Run(Duels& duels, const Case& layer) {
  kernels::ConvolutionShape shape = {.batch = layer.batch,
                                     .inputs = layer.channels,
                                     .outputs = layer.channels,
                                     .axes = layer.axes};
  for (int i = 3 - layer.axes; i < 3; ++i) {
    shape.windows[i] = {.input = layer.side,
                        .output = layer.side,
                        .kernel = 3,
                        .padding = layer.dilation,
                        .dilation = layer.dilation};
  }
  const Context& context = duels.context();
  const Tensor x = kernels::InOrder(context, duels.Random(shape.input_shape()),
                                    kernels::ChannelsLast(layer.axes + 2, 1))
                       .value();
  const Tensor weight = duels.Random(shape.weight_shape());
  const auto convolve = [&]() -> absl::StatusOr<Tensor> {
    ABSL_ASSIGN_OR_RETURN(
        kernels::Deferred sums,
        kernels::Convolve(context, shape, x, weight, nullptr, Dtype::kF32));
    return std::move(sums).Finish(context);
  };
  duels.Run(layer.name, convolve, convolve);
}

}  // namespace

void ConvolutionDuels(Duels& duels) {
  for (const Case& layer : kCases) {
    if (duels.Wants(layer.name)) Run(duels, layer);
  }
}

}  // namespace tensord::bench
