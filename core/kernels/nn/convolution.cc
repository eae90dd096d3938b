#include "core/kernels/nn/convolution.h"

#include <optional>
#include <utility>

#include "core/kernels/nn/channels_last.h"
#include "core/kernels/nn/dnnl_convolution.h"
#include "core/kernels/nn/dnnl_correlation.h"
#include "core/kernels/nn/epilogue.h"
#include "core/kernels/nn/im2col.h"
#include "core/kernels/nn/linear.h"
#include "core/kernels/nn/winograd.h"
#include "core/kernels/primitives/preference.h"

namespace tensord::kernels {
namespace {

absl::StatusOr<Deferred> Empty(const Context& context, const TensorType& type) {
  ABSL_ASSIGN_OR_RETURN(Tensor empty,
                        Tensor::Allocate(context, type.dtype, type.shape));
  return Deferred{std::move(empty)};
}

absl::Status RunForward(const Context& context, const ConvolutionShape& shape,
                        const Tensor& input, const Tensor& weight,
                        const Tensor& bias, const Epilogue& epilogue) {
  const Dtype dtype = bias.dtype();
  const auto pixels = [&] {
    return Pixels(context, input, shape.channel_axis(), dtype);
  };
  if (SuitsWinograd(shape, dtype) &&
      Preferred(Provider::kTensord) == Provider::kTensord) {
    ABSL_ASSIGN_OR_RETURN(const Tensor dense, pixels());
    ABSL_ASSIGN_OR_RETURN(
        const bool finite,
        ConvolveByWinograd(context, shape, dense, weight, bias, epilogue));
    if (finite) return absl::OkStatus();
  }
  if (dtype == Dtype::kF32) {
    ABSL_ASSIGN_OR_RETURN(const bool done,
                          ConvolveByDnnl(context, shape, Flow::kForward, input,
                                         weight, &bias, epilogue));
    if (done) return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor dense, pixels());
  return ConvolveByIm2col(context, shape, dense, weight, bias, epilogue);
}

absl::Status RunBack(const Context& context, const ConvolutionShape& shape,
                     const Tensor& output, const Tensor& weight,
                     const Epilogue& epilogue) {
  const Dtype dtype = epilogue.sums().dtype;
  if (dtype == Dtype::kF32) {
    ABSL_ASSIGN_OR_RETURN(const bool done,
                          ConvolveByDnnl(context, shape, Flow::kBack, output,
                                         weight, nullptr, epilogue));
    if (done) return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor pixels,
                        Pixels(context, output, shape.channel_axis(), dtype));
  return ConvolveBackByCol2im(context, shape, pixels, weight, epilogue);
}

}  // namespace

absl::StatusOr<Deferred> Convolve(const Context& context,
                                  const ConvolutionShape& shape,
                                  const Tensor& input, const Tensor& weight,
                                  const Tensor* bias, Dtype dtype) {
  const TensorType type = {dtype, shape.output_shape()};
  if (shape.batch == 0) return Empty(context, type);
  ABSL_ASSIGN_OR_RETURN(
      Tensor biases,
      ChannelVector(context, bias, shape.outputs, ComputeDtype(dtype)));
  return Epilogue::Defer(context, type, shape.channel_axis(),
                         [shape, input, weight, biases = std::move(biases)](
                             const Context& context, const Epilogue& epilogue) {
                           return RunForward(context, shape, input, weight,
                                             biases, epilogue);
                         });
}

absl::StatusOr<Deferred> ConvolveBack(const Context& context,
                                      const ConvolutionShape& shape,
                                      const Tensor& output,
                                      const Tensor& weight, const Tensor* bias,
                                      Dtype dtype) {
  if (shape.batch == 0) return Empty(context, {dtype, shape.input_shape()});
  const Dtype compute = ComputeDtype(dtype);
  ABSL_ASSIGN_OR_RETURN(
      Deferred sums,
      Epilogue::Defer(
          context, {compute, shape.input_shape()}, shape.channel_axis(),
          [shape, output, weight](const Context& context,
                                  const Epilogue& epilogue) {
            return RunBack(context, shape, output, weight, epilogue);
          }));
  if (bias != nullptr) {
    sums.result = std::move(sums.result) +
                  WithTrailingAxes(Cast(*bias, compute), shape.axes);
  }
  sums.result = Cast(std::move(sums.result), dtype);
  return sums;
}

absl::StatusOr<Tensor> CorrelateWindows(const Context& context,
                                        const ConvolutionShape& shape,
                                        const Tensor& input,
                                        const Tensor& output, Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(const Tensor pixels,
                        Pixels(context, input, shape.channel_axis(), dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor factors,
                        Pixels(context, output, shape.channel_axis(), dtype));
  if (dtype == Dtype::kF32 && shape.batch > 0) {
    ABSL_ASSIGN_OR_RETURN(std::optional<Tensor> sums,
                          CorrelateByDnnl(context, shape, pixels, factors));
    if (sums) return *std::move(sums);
  }
  return CorrelateByIm2col(context, shape, pixels, factors);
}

}  // namespace tensord::kernels
