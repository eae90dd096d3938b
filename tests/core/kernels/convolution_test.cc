// Convolutions at sizes that take several tiles and blocks. Elements are small
// integers, so that any order of summing is exact.

#include "core/kernels/nn/convolution.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/nn/channels_last.h"
#include "core/kernels/nn/convolution_tiles.h"
#include "core/kernels/primitives/preference.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/threaded_test.h"

namespace tensord::kernels {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using Floats = std::vector<float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr Flow kDirections[] = {Flow::kForward, Flow::kBack};

Window Slide(int64_t input, int64_t kernel, int64_t stride = 1,
             int64_t padding = 0, int64_t dilation = 1) {
  const int64_t room = input + 2 * padding - dilation * (kernel - 1) - 1;
  return {input, room / stride + 1, kernel, stride, padding, dilation};
}

ConvolutionShape Layer(int64_t batch, int64_t inputs, int64_t outputs,
                       int64_t groups, const std::vector<Window>& windows) {
  ConvolutionShape shape = {true,    batch,  inputs,
                            outputs, groups, static_cast<int>(windows.size())};
  std::ranges::copy_backward(windows, shape.windows.end());
  return shape;
}

// Of 3x3 windows with one pixel of padding.
ConvolutionShape Square(int64_t batch, int64_t inputs, int64_t outputs,
                        int64_t side, int64_t stride, int64_t groups = 1) {
  const Window window = Slide(side, 3, stride, 1);
  return Layer(batch, inputs, outputs, groups, {window, window});
}

std::string TextOf(const ConvolutionShape& shape, Flow flow) {
  std::string text = absl::StrCat(flow == Flow::kBack ? "back " : "",
                                  ShapeText(shape.input_shape()), " by ",
                                  ShapeText(shape.weight_shape()));
  for (const Window& w : shape.windows) {
    absl::StrAppend(&text, " s", w.stride, "p", w.padding, "d", w.dilation);
  }
  return text;
}

// Calls visit(input, weight, output) for each tap of each window, with the
// row-major numbers of the pixels and of the tap. Padding is the input -1.
template <typename Visit>
void ForEachTap(const ConvolutionShape& shape, Visit visit) {
  for (int64_t output = 0; output < shape.output_pixels(); ++output) {
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      int64_t input = 0;
      int64_t outputs = shape.output_pixels();
      int64_t taps = shape.taps();
      for (const Window& w : shape.windows) {
        outputs /= w.output;
        taps /= w.kernel;
        const int64_t at = output / outputs % w.output * w.stride +
                           tap / taps % w.kernel * w.dilation - w.padding;
        input =
            input < 0 || at < 0 || at >= w.input ? -1 : input * w.input + at;
      }
      visit(input, tap, output);
    }
  }
}

// Likewise for each term, with the row-major positions of its elements.
template <typename Visit>
void ForEachTerm(const ConvolutionShape& shape, Visit visit) {
  const int64_t inputs = shape.inputs / shape.groups;
  const int64_t outputs = shape.outputs / shape.groups;
  const int64_t taps = shape.taps();
  const int64_t before = shape.input_pixels();
  const int64_t after = shape.output_pixels();
  ForEachTap(shape, [&](int64_t input, int64_t tap, int64_t output) {
    for (int64_t plane = 0; plane < shape.batch * shape.outputs; ++plane) {
      const int64_t filter = plane % shape.outputs;
      const int64_t first = plane / outputs * inputs;
      for (int64_t c = 0; c < inputs; ++c) {
        visit(input < 0 ? -1 : (first + c) * before + input,
              (filter * inputs + c) * taps + tap, plane * after + output);
      }
    }
  });
}

Floats Naive(const ConvolutionShape& shape, Flow flow, const Tensor& source,
             const Tensor& weight) {
  Floats sums(CountOf(shape.ShapeOf(SideWritten(flow))));
  ForEachTerm(shape,
              [flow, y = sums.data(), x = source.data<float>(),
               w = weight.data<float>()](int64_t i, int64_t j, int64_t k) {
                if (flow == Flow::kForward) {
                  y[k] += (i < 0 ? 0 : x[i]) * w[j];
                } else if (i >= 0) {
                  y[i] += x[k] * w[j];
                }
              });
  return sums;
}

bool AreSame(const Floats& a, const Floats& b) {
  return std::ranges::equal(a, b, [](float x, float y) {
    return x == y || (std::isnan(x) && std::isnan(y));
  });
}

class ConvolutionTest : public ThreadedTest {
 protected:
  ConvolutionTest() { context_.ExplainInto(&explanation_); }

  int64_t Between(int64_t least, int64_t most) {
    return least + dice_() % (most - least + 1);
  }

  Tensor Drawn(ShapeView shape) {
    Floats elements(CountOf(shape));
    for (float& element : elements) element = Between(-3, 3);
    return TensorOf(elements, shape);
  }

  Tensor SourceFor(const ConvolutionShape& shape, Flow flow) {
    return Drawn(shape.ShapeOf(SideRead(flow)));
  }

  Tensor As(Dtype dtype, const Tensor& tensor) {
    return AsDtype(context_, tensor, dtype).value();
  }

  Deferred Start(const ConvolutionShape& shape, Flow flow, const Tensor& source,
                 const Tensor& weight, const Tensor* bias = nullptr) {
    explanation_.clear();
    return (flow == Flow::kForward ? Convolve : ConvolveBack)(
               context_, shape, source, weight, bias, source.dtype())
        .value();
  }

  // Compares with Naive, in `dtype`, with the channels first and last.
  void Check(const ConvolutionShape& shape, Flow flow, const Tensor& source,
             const Tensor& weight, Dtype dtype = Dtype::kF32) {
    SCOPED_TRACE(TextOf(shape, flow));
    const Floats expected = ElementsOf<float>(As(
        Dtype::kF32, As(dtype, TensorOf(Naive(shape, flow, source, weight)))));
    const Tensor first = As(dtype, source);
    const Tensor filters = As(dtype, weight);
    for (const Tensor& x :
         {first, *InOrder(context_, first, ChannelsLast(first.rank(), 1))}) {
      const Tensor result =
          Start(shape, flow, x, filters).Finish(context_).value();
      EXPECT_TRUE(AreSame(ElementsOf<float>(As(Dtype::kF32, result)), expected))
          << testing::PrintToString(explanation_);
    }
  }

  // Checks relu(2 * (sums + bias) + residual).
  void CheckEpilogue(const ConvolutionShape& shape, Flow flow,
                     Dtype dtype = Dtype::kF32) {
    SCOPED_TRACE(TextOf(shape, flow));
    const WindowSide side = SideWritten(flow);
    const Tensor x = SourceFor(shape, flow);
    const Tensor w = Drawn(shape.weight_shape());
    const Tensor bias = Drawn({shape.channels(side)});
    const Tensor residual = Drawn(shape.ShapeOf(side));
    Floats expected = Naive(shape, flow, x, w);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const int64_t channel = i / shape.Product(side) % bias.count();
      expected[i] =
          std::max(0.0F, 2 * (expected[i] + bias.data<float>()[channel]) +
                             residual.data<float>()[i]);
    }
    Deferred y = Start(shape, flow, As(dtype, x), w, &bias);
    const Tensor result =
        y.evaluate(context_, Call("relu", {y.result * 2 + residual})).value();
    EXPECT_EQ(result.strides()[1], 1);
    EXPECT_THAT(explanation_, Contains(HasSubstr("add, relu")));
    EXPECT_TRUE(ElementsOf<float>(As(Dtype::kF32, result)) == expected);
  }

  ConvolutionShape RandomLayer() {
    std::vector<Window> windows(Between(1, 3));
    for (Window& w : windows) {
      const int64_t kernel = Between(1, 7 - std::ssize(windows));
      const int64_t dilation = Between(0, 2) == 0 ? Between(2, 4) : 1;
      const int64_t reach = (kernel - 1) * dilation;
      const int64_t padding = Between(0, reach);
      w = Slide(std::max<int64_t>(reach - 2 * padding, 0) +
                    Between(1, 24 >> (windows.size() - 1)),
                kernel, Between(1, 3), padding, dilation);
    }
    const int64_t groups = Between(0, 1) == 0 ? 1 : Between(2, 19);
    const int64_t most = Between(0, 2) == 0 ? 1 : 40 / groups;
    return Layer(Between(1, 2), groups * Between(1, most),
                 groups * Between(1, most), groups, windows);
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run is the same.
  std::mt19937 dice_{static_cast<unsigned>(GetParam())};
  std::vector<std::string> explanation_;
};

TEST_P(ConvolutionTest, EachOwnKernelAppliesItsEpilogueOnce) {
  const ScopedPreference preference(Provider::kTensord);
  for (const auto& shape :
       {Square(3, 32, 40, 7, 1), Square(1, 16, 150, 7, 1),
        Layer(1, 32, 32, 1, {Slide(9, 3, 1, 2, 2), Slide(23, 3, 1, 5, 5)}),
        Layer(2, 32, 32, 1,
              {Slide(4, 2, 2, 1), Slide(6, 3), Slide(5, 3, 1, 1)})}) {
    CheckEpilogue(shape, Flow::kForward);
    EXPECT_THAT(explanation_, Contains(HasSubstr("Winograd")));
  }
  const std::pair<ConvolutionShape, std::string> in_f64[] = {
      {Square(2, 61, 70, 9, 2), "im2col"},
      {Square(2, 6, 10, 31, 1, 2), "im2col"},
      {Square(2, 19, 19, 33, 1, 19), "depthwise"}};
  for (const auto& [shape, kernel] : in_f64) {
    CheckEpilogue(shape, Flow::kForward, Dtype::kF64);
    EXPECT_THAT(explanation_, Contains(HasSubstr(kernel)));
  }
  CheckEpilogue(Square(5, 8, 2, 61, 1, 2), Flow::kBack, Dtype::kF64);
  EXPECT_THAT(explanation_, Contains(HasSubstr("col2im")));
}

TEST_P(ConvolutionTest, OneDnnRunsTilesCutAlongEachAxisWithTheEpilogueOnce) {
  const ScopedPreference preference(Provider::kOneDnn);
  const Window three = Slide(3, 3, 1, 1);
  for (const ConvolutionShape& shape : {
           Layer(1, 250, 200, 1, {Slide(2, 3, 1, 1), three}),  // Channels.
           Square(9, 16, 16, 8, 1),                            // Images.
           Square(1, 96, 96, 61, 2, 96),                       // Lines.
           Layer(1, 32, 32, 32, {Slide(9001, 3, 2, 1)}),       // One line.
           Layer(1, 32, 32, 32, {Slide(2, 2), Slide(131, 2), Slide(67, 1)}),
       }) {
    for (const Flow flow : kDirections) {
      ASSERT_GT(ConvolutionTiles::Of(shape, flow, GetParam())->count(), 1);
      CheckEpilogue(shape, flow);
#ifdef __x86_64__
      // Elsewhere oneDNN may have only reference code.
      if (flow == Flow::kForward) {
        EXPECT_THAT(explanation_, Contains(HasSubstr("oneDNN")));
      }
#endif
    }
  }
}

TEST_P(ConvolutionTest, AnyShapeGivesTheNaiveSumsAndKeepsNanInItsWindows) {
  const ScopedPreference preference(Provider::kOneDnn);
  constexpr Dtype kDtypes[] = {Dtype::kF32, Dtype::kBf16, Dtype::kF16};
  for (int i = 0; i < 18; ++i) {
    const ConvolutionShape shape = RandomLayer();
    for (const Flow flow : kDirections) {
      const Tensor x = SourceFor(shape, flow);
      if (i % 2 == 0) {
        for (const float odd : {kInfinity, -kInfinity, std::nanf("")}) {
          x.mutable_data<float>()[Between(0, x.count() - 1)] = odd;
        }
      }
      Check(shape, flow, x, Drawn(shape.weight_shape()), kDtypes[i % 3]);
    }
  }
}

TEST_P(ConvolutionTest, AnInfinityReachesOnlyItsWindowsAndStaysInfinite) {
  const ScopedPreference preference(Provider::kTensord);
  const ConvolutionShape shape = Square(2, 32, 32, 10, 1);
  const Tensor x = Drawn(shape.input_shape());
  x.mutable_data<float>()[x.count() - 50] = kInfinity;
  const Tensor w =
      Full(context_, Dtype::kF32, shape.weight_shape(), Scalar(1)).value();
  Floats expected = Naive(shape, Flow::kForward, x, w);
  for (float& element : expected) element += 1;
  Deferred y = Start(shape, Flow::kForward, x, w);
  EXPECT_TRUE(ElementsOf<float>(y.evaluate(context_, y.result + 1).value()) ==
              expected);
}

TEST_P(ConvolutionTest, AWeightThatBecomesInfiniteMeetsThePaddingOnlyForward) {
  const ConvolutionShape shape = Square(1, 8, 8, 9, 2);
  for (const Flow flow : kDirections) {
    const Tensor x = SourceFor(shape, flow);
    const Tensor w = Drawn(shape.weight_shape());
    Check(shape, flow, x, w);
    w.mutable_data<float>()[0] = kInfinity;
    Check(shape, flow, x, w);
  }
}

TEST_P(ConvolutionTest, SubnormalBf16IsNotFlushedToZero) {
  const ConvolutionShape shape = Square(1, 32, 32, 3, 2);
  const Tensor x =
      Evaluate(context_, Drawn(shape.input_shape()) * 0x1p-130F).value();
  Check(shape, Flow::kForward, x, Drawn(shape.weight_shape()), Dtype::kBf16);
}

TEST_P(ConvolutionTest, VastPaddingStridesAndKernelsNeedNoGeneratedCode) {
  constexpr int64_t kVast = 2'000'000'000;
  for (const Window& window :
       {Slide(5, 2, kVast, kVast), Slide(5, 3, 1, kVast, kVast),
        Slide(300, 200), Slide(5, 2, 1, 4)}) {
    const ConvolutionShape shape = Layer(1, 2, 3, 1, {window});
    for (const Flow flow : kDirections) {
      Check(shape, flow, SourceFor(shape, flow), Drawn(shape.weight_shape()));
      EXPECT_THAT(explanation_, Not(Contains(HasSubstr("oneDNN"))));
    }
  }
}

TEST_P(ConvolutionTest, TheGradientOfAWeightSumsOverAllImages) {
  // On one thread oneDNN takes the second in two tiles.
  std::vector<ConvolutionShape> shapes = {
      Square(5, 8, 2, 61, 1, 2),
      Layer(1, 16, 16, 16, {Slide(70, 7, 1, 3), Slide(85, 7)})};
  for (int i = 0; i < 8; ++i) shapes.push_back(RandomLayer());
  for (const ConvolutionShape& shape : shapes) {
    SCOPED_TRACE(TextOf(shape, Flow::kForward));
    const Tensor x = Drawn(shape.input_shape());
    const Tensor g = Drawn(shape.output_shape());
    Floats expected(CountOf(shape.weight_shape()));
    ForEachTerm(shape, [w = expected.data(), x = x.data<float>(),
                        g = g.data<float>()](int64_t i, int64_t j, int64_t k) {
      if (i >= 0) w[j] += g[k] * x[i];
    });
    for (const Dtype dtype : {Dtype::kF32, Dtype::kF64}) {
      const Tensor sums =
          CorrelateWindows(context_, shape, x, g, dtype).value();
      EXPECT_TRUE(ElementsOf<float>(As(Dtype::kF32, sums)) == expected)
          << testing::PrintToString(explanation_);
      explanation_.clear();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, ConvolutionTest, testing::Values(1, 3));

}  // namespace
}  // namespace tensord::kernels
