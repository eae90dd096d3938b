#include "core/kernels/nn/convolution_primitive.h"

#include <string_view>

#include "absl/strings/match.h"
#include "core/kernels/nn/channels_last.h"

namespace tensord::kernels {
namespace {

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

// All that determines a primitive.
absl::InlinedVector<int64_t, 32> NumbersOf(const ConvolutionShape& shape,
                                           Dtype dtype) {
  absl::InlinedVector<int64_t, 32> numbers = {static_cast<int64_t>(dtype),
                                              shape.batch,
                                              shape.inputs,
                                              shape.outputs,
                                              shape.groups,
                                              shape.axes};
  for (const Window& w : shape.windows) {
    numbers.insert(numbers.end(), {w.input, w.output, w.kernel, w.stride,
                                   w.padding, w.dilation});
  }
  return numbers;
}

// A shape in oneDNN's terms.
class Description {
 public:
  Description(const ConvolutionShape& shape, const dnnl::engine& engine,
              const dnnl::primitive_attr& attributes)
      : shape_(shape), engine_(engine), attributes_(attributes) {
    for (const Window& w : absl::MakeSpan(shape.windows).last(shape.axes)) {
      strides_.push_back(w.stride);
      gaps_.push_back(w.dilation - 1);
      before_.push_back(w.padding);
      after_.push_back(w.end_padding());
    }
  }

  dnnl::convolution_forward::primitive_desc Forward(Dtype dtype) const {
    return {engine_,
            dnnl::prop_kind::forward_inference,
            kDirect,
            Images(&Window::input, dtype),
            Weight(dtype),
            Strided(Dtype::kF32, {shape_.outputs}, {1}),
            Images(&Window::output, Dtype::kF32),
            strides_,
            gaps_,
            before_,
            after_,
            attributes_};
  }

  dnnl::convolution_backward_data::primitive_desc Back(Dtype dtype) const {
    return {engine_,
            kDirect,
            Images(&Window::input, Dtype::kF32),
            Weight(dtype),
            Images(&Window::output, dtype),
            strides_,
            gaps_,
            before_,
            after_,
            Forward(dtype),
            attributes_};
  }

  dnnl::convolution_backward_weights::primitive_desc WeightGradient() const {
    return {engine_,
            kDirect,
            Images(&Window::input, Dtype::kF32),
            Weight(Dtype::kF32),
            Images(&Window::output, Dtype::kF32),
            strides_,
            gaps_,
            before_,
            after_,
            Forward(Dtype::kF32),
            attributes_};
  }

 private:
  dnnl::memory::desc Images(WindowSide side, Dtype dtype) const {
    const Layout layout =
        LayoutInOrder(shape_.ShapeOf(side), ChannelsLast(shape_.axes + 2, 1));
    return Strided(dtype, layout.shape, layout.strides);
  }
  dnnl::memory::desc Weight(Dtype dtype) const {
    return AnyLayout(dtype, GroupedWeightShape(shape_));
  }

  const ConvolutionShape& shape_;
  const dnnl::engine& engine_;
  const dnnl::primitive_attr& attributes_;
  dnnl::memory::dims strides_;
  dnnl::memory::dims gaps_;
  dnnl::memory::dims before_;
  dnnl::memory::dims after_;
};

// The "gemm" kernels are im2col with memory that no budget sees. Those for
// 16-bit floats on plain AVX-512 emulate the instructions, slower than f32.
dnnl::primitive_desc_base IfFast(const dnnl::primitive_desc_base& plan,
                                 Dtype dtype) {
  const std::string_view name = plan.impl_info_str();
  const bool emulated = dtype != Dtype::kF32 && name.ends_with(":avx512_core");
  if (emulated || name.starts_with("gemm") ||
      absl::StrContains(name, ":gemm")) {
    return {};
  }
  return plan;
}

// Whether oneDNN's `first` choice is one that its older kernels beat on AVX2:
// by half for a depthwise layer, and by a fifth for a few inputs, or for wide
// padding once it has cut the outputs into blocks of 32.
bool IsBeaten(const dnnl::convolution_forward::primitive_desc& first,
              const ConvolutionShape& shape) {
  if (!absl::EndsWith(first.impl_info_str(), ":avx2")) return false;
  if (shape.groups > 1) return shape.depthwise();
  return shape.inputs < 8 ||
         (shape.windows[2].padding > 1 &&
          first.weights_desc().get_inner_blks() == dnnl::memory::dims{32});
}

dnnl::primitive_desc_base FastestForward(const Description& description,
                                         const ConvolutionShape& shape,
                                         Dtype dtype) {
  auto plan = description.Forward(dtype);
  if (!IsBeaten(plan, shape)) return plan;
  const std::string_view older = shape.depthwise() ? "jit_dw:avx2" : "jit:avx2";
  if (plan.next_impl() && plan.impl_info_str() == older) return plan;
  return description.Forward(dtype);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Primitive>> ConvolutionPrimitive(
    const ConvolutionShape& shape, Flow flow, Dtype dtype) {
  const bool forward = flow == Flow::kForward;
  return Primitive::Find(
      forward ? "convolution" : "transposed convolution",
      NumbersOf(shape, dtype), /*threads=*/1,
      [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
        const Description description(shape, engine, attributes);
        return forward
                   ? IfFast(FastestForward(description, shape, dtype), dtype)
                   : IfFast(description.Back(dtype), dtype);
      });
}

absl::StatusOr<std::shared_ptr<const Primitive>> WeightGradientPrimitive(
    const ConvolutionShape& shape, int threads) {
  return Primitive::Find(
      "weight gradient", NumbersOf(shape, Dtype::kF32), threads,
      [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
        return IfFast(Description(shape, engine, attributes).WeightGradient(),
                      Dtype::kF32);
      });
}

Shape GroupedWeightShape(const ConvolutionShape& shape) {
  Shape grouped = shape.weight_shape();
  if (shape.groups == 1) return grouped;
  grouped[0] /= shape.groups;
  grouped.insert(grouped.begin(), shape.groups);
  return grouped;
}

}  // namespace tensord::kernels
