// The rows of the ops of neural networks. Each reference reads its parameters
// from the row's step.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/core/ops/runner.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

constexpr Tolerance kExactSums = {0, Tolerance::kElementOrAnyZero};
constexpr Tolerance kFourUlps = {4, Tolerance::kElementOrAnyZero};
constexpr Tolerance kNear = {16, Tolerance::kAtLeastOne};
constexpr Tolerance kNearLargest = {16, Tolerance::kLargestElement};

using StepReference = std::function<Array(const v1::Step&, const Given&)>;

Row Floats(const std::string& step, Examples examples,
           const StepReference& reference, Tolerance tolerance,
           InputCounts counts = {1, 1}) {
  return {step,
          kFloats,
          std::move(examples),
          [=](const Given& x) { return reference(ParseStep(step), x); },
          tolerance,
          counts};
}

// A step of a family, such as Member("pool", "MAX_POOL1D", "kernel_size: 2").
std::string Member(const char* family, const std::string& function,
                   const std::string& fields = "") {
  return absl::StrCat(family, " { function: FUNCTION_", function, " ", fields,
                      " }");
}

// The entry for spatial axis `axis` of a list that may have one or none.
int64_t Entry(const google::protobuf::RepeatedField<int32_t>& list, int axis,
              int64_t otherwise) {
  return list.empty() ? otherwise : list[axis % list.size()];
}

// An element of an input that may be left out.
Real Optional(const Given& x, int input, const Ints& index, Real otherwise) {
  return input < std::ssize(x.inputs) ? x[input].at(index).real() : otherwise;
}

Ints Tail(const Ints& list, int count) {
  return {list.end() - count, list.end()};
}

// Layers ----------------------------------------------------------------------

Array Linear(const v1::Step&, const Given& x) {
  Ints shape = x[0].shape;
  shape.back() = x[1].shape[0];
  return Tabulate(x.dtype, shape, [&](Ints i) {
    const int64_t out = i.back();
    Real sum = Optional(x, 2, {out}, 0);
    for (i.back() = 0; i.back() < x[1].shape[1]; ++i.back()) {
      sum += x[0].at(i).real() * x[1].at({out, i.back()}).real();
    }
    return sum;
  });
}

Array Convolution(const v1::Step& step, const Given& x) {
  const v1::Convolution& op = step.convolution();
  const bool transposed = op.function() > v1::Convolution::FUNCTION_CONV3D;
  const int axes = x[1].rank() - 2;
  const int channel = x[0].rank() - axes - 1;
  const int64_t groups = std::max(op.groups(), 1);
  const int64_t inputs = x[0].shape[channel] / groups;
  const int64_t outputs = transposed ? x[1].shape[1] : x[1].shape[0] / groups;
  Ints shape = x[0].shape;
  shape[channel] = outputs * groups;
  Ints before(axes);
  for (int a = 0; a < axes; ++a) {
    const int64_t reach = Entry(op.dilation(), a, 1) * (x[1].shape[2 + a] - 1);
    const int64_t both =
        op.same_padding() ? reach : 2 * Entry(op.padding(), a, 0);
    const int64_t stride = Entry(op.stride(), a, 1);
    before[a] = both / 2;
    int64_t& n = shape[channel + 1 + a];
    n = transposed ? (n - 1) * stride - both + reach + 1 +
                         Entry(op.output_padding(), a, 0)
                   : (n + both - reach - 1) / stride + 1;
  }
  return Tabulate(x.dtype, shape, [&](const Ints& i) {
    Real sum = Optional(x, 2, {i[channel]}, 0);
    ForEachIndex(Tail(x[1].shape, axes), [&](const Ints& tap) {
      Ints at = i;
      bool inside = true;
      for (int a = 0; a < axes; ++a) {
        const int64_t offset = tap[a] * Entry(op.dilation(), a, 1) - before[a];
        const int64_t stride = Entry(op.stride(), a, 1);
        int64_t& n = at[channel + 1 + a];
        if (transposed && (n - offset) % stride != 0) inside = false;
        n = transposed ? (n - offset) / stride : n * stride + offset;
        inside &= n >= 0 && n < x[0].shape[channel + 1 + a];
      }
      if (transposed && !inside) return;
      Ints weight = {0, 0};
      weight.insert(weight.end(), tap.begin(), tap.end());
      for (int64_t c = 0; c < inputs; ++c) {
        at[channel] = i[channel] / outputs * inputs + c;
        weight[0] = transposed ? at[channel] : i[channel];
        weight[1] = transposed ? i[channel] % outputs : c;
        sum += (inside ? x[0].at(at).real() : 0) * x[1].at(weight).real();
      }
    });
    return sum;
  });
}

Array Attention(const v1::Step& step, const Given& x) {
  const v1::Attention& op = step.attention();
  const int64_t depth = x[0].extent(-1);
  const Real scale =
      op.has_scale() ? op.scale() : 1 / std::sqrt(static_cast<Real>(depth));
  Ints shape = x[0].shape;
  shape.back() = x[2].extent(-1);
  const auto element = [](const Array& array, Ints i, int64_t row,
                          int64_t column) {
    i.end()[-2] = row;
    i.back() = column;
    return array.at(i).real();
  };
  const Array queries = Summarize(x.dtype, x[0], {x[0].rank() - 1}, true,
                                  [](const Numbers&) { return 0; });
  Array result = {x.dtype, shape};
  ForEachIndex(queries.shape, [&](const Ints& i) {
    const int64_t query = i.end()[-2];
    Ints shared = i;
    if (op.enable_gqa()) shared.end()[-3] /= x[0].extent(-3) / x[1].extent(-3);
    Numbers sums(shape.back());
    Real total = 0;
    for (int64_t key = 0; key < x[1].extent(-2); ++key) {
      if (op.is_causal() && key > query) break;
      Real score = 0;
      for (int64_t d = 0; d < depth; ++d) {
        score += element(x[0], i, query, d) * element(x[1], shared, key, d);
      }
      Real weight = std::exp(score * scale);
      if (x.inputs.size() > 3) {
        const Real mask = element(x[3], i, query, key);
        weight *= x[3].dtype == Dtype::kBool ? mask : std::exp(mask);
      }
      total += weight;
      for (int64_t d = 0; d < shape.back(); ++d) {
        sums[d] += weight * element(x[2], shared, key, d);
      }
    }
    for (const Number& sum : sums) {
      result.values.emplace_back(total == 0 ? 0 : sum.real() / total);
    }
  });
  return result;
}

// Pooling and interpolation ---------------------------------------------------

Array Pool(const v1::Step& step, const Given& x) {
  const v1::Pool& op = step.pool();
  const int axes = (op.function() - 1) % 3 + 1;
  const int first = x[0].rank() - axes;
  Ints shape = x[0].shape;
  Ints kernel(axes);
  for (int a = 0; a < axes; ++a) {
    kernel[a] = Entry(op.kernel_size(), a, 0);
    const int64_t stride = Entry(op.stride(), a, kernel[a]);
    const int64_t padding = Entry(op.padding(), a, 0);
    const int64_t end = shape[first + a] + padding;
    const int64_t reach = Entry(op.dilation(), a, 1) * (kernel[a] - 1);
    int64_t& n = shape[first + a] = 0;
    for (int64_t at = -padding;
         op.ceil_mode() ? at - stride + reach + 1 < end && at < end - padding
                        : at + reach < end;
         at += stride) {
      ++n;
    }
  }
  return Tabulate(x.dtype, shape, [&](const Ints& i) {
    Real highest = -kInfinity;
    Real sum = 0;
    int64_t elements = 0;
    int64_t with_padding = 0;
    ForEachIndex(kernel, [&](const Ints& tap) {
      Ints at = i;
      bool inside = true;
      for (int a = 0; a < axes; ++a) {
        const int64_t padding = Entry(op.padding(), a, 0);
        int64_t& n = at[first + a];
        n = n * Entry(op.stride(), a, kernel[a]) - padding +
            tap[a] * Entry(op.dilation(), a, 1);
        if (n >= x[0].shape[first + a] + padding) return;
        inside &= n >= 0 && n < x[0].shape[first + a];
      }
      ++with_padding;
      if (!inside) return;
      const Real value = x[0].at(at).real();
      if (value > highest || std::isnan(value)) highest = value;
      sum += value;
      ++elements;
    });
    if (op.function() <= v1::Pool::FUNCTION_MAX_POOL3D) return highest;
    if (op.has_divisor_override()) return sum / op.divisor_override();
    const bool padded = !op.has_count_include_pad() || op.count_include_pad();
    return sum / (padded ? with_padding : elements);
  });
}

Array AdaptivePool(const v1::Step& step, const Given& x) {
  const auto& sizes = step.pool().output_size();
  const int axes = (step.pool().function() - 1) % 3 + 1;
  Array result = x[0];
  for (int a = 0; a < axes; ++a) {
    const int64_t size = sizes[a % sizes.size()].value();
    if (size < 0) continue;
    result = MapLanes(x.dtype, result, result.rank() - axes + a, size,
                      [&](const Numbers& lane) {
                        const int64_t n = std::ssize(lane);
                        Numbers means;
                        for (int64_t i = 0; i < size; ++i) {
                          Real sum = 0;
                          int64_t count = 0;
                          for (int64_t j = i * n / size; j * size < (i + 1) * n;
                               ++j, ++count) {
                            sum += lane[j].real();
                          }
                          means.emplace_back(sum / count);
                        }
                        return means;
                      });
  }
  return result;
}

Array Interpolate(const v1::Step& step, const Given& x) {
  const v1::Interpolate& op = step.interpolate();
  Array result = x[0];
  for (int a = 0; a < x[0].rank() - 2; ++a) {
    const int64_t n = x[0].shape[2 + a];
    const Real factor =
        op.size().empty()
            ? op.scale_factor(a % op.scale_factor_size())
            : static_cast<Real>(op.size(a % op.size_size()).value()) / n;
    const auto size = static_cast<int64_t>(n * factor + 1e-9);
    result = MapLanes(x.dtype, result, 2 + a, size, [&](const Numbers& lane) {
      Numbers samples;
      for (int64_t i = 0; i < size; ++i) {
        Real at = std::floor(i / factor + 1e-9);
        if (op.mode() > v1::Interpolate::MODE_NEAREST) {
          at = op.align_corners() ? static_cast<Real>(i) * (n - 1) /
                                        std::max<Real>(size - 1, 1)
                                  : (i + 0.5) / factor - 0.5;
        }
        at = std::clamp<Real>(at, 0, n - 1);
        const auto j = static_cast<int64_t>(at);
        samples.push_back(
            at == j ? lane[j] : lane[j] + (lane[j + 1] - lane[j]) * (at - j));
      }
      return samples;
    });
  }
  return result;
}

// Norms and activations -------------------------------------------------------

Array Normalization(const v1::Step& step, const Given& x) {
  using Op = v1::Normalization;
  const Op& op = step.normalization();
  const bool batch = op.function() == Op::FUNCTION_BATCH_NORM;
  const bool rms = op.function() == Op::FUNCTION_RMS_NORM;
  const int last = op.normalized_shape_size();
  // Elements are standardised together if this is the same for them.
  const auto set_of = [&](const Ints& i) -> Ints {
    if (last > 0) return {i.begin(), i.end() - last};
    if (batch) return {i[1]};
    return {i[0], i[1] / (x[0].shape[1] / op.num_groups())};
  };
  std::map<Ints, std::array<Real, 3>> powers;
  ForEachIndex(x[0].shape, [&](const Ints& i) {
    for (int p = 0; p < 3; ++p) {
      powers[set_of(i)][p] += std::pow(x[0].at(i).real(), p);
    }
  });
  const Real epsilon = x.dtype == Dtype::kF64 ? 0x1p-52 : 0x1p-23;
  const Real eps = op.has_eps() ? op.eps() : rms ? epsilon : 1e-5;
  return Tabulate(x.dtype, x[0].shape, [&](const Ints& i) {
    const Ints parameter = last > 0 ? Tail(i, last) : Ints{i[1]};
    const auto [count, sum, squares] = powers[set_of(i)];
    Real mean = rms ? 0 : sum / count;
    Real variance = squares / count - mean * mean;
    if (batch && !op.training()) {
      mean = x[1].at(parameter).real();
      variance = x[2].at(parameter).real();
    }
    return (x[0].at(i).real() - mean) / std::sqrt(variance + eps) *
               Optional(x, batch ? 3 : 1, parameter, 1) +
           Optional(x, batch ? 4 : 2, parameter, 0);
  });
}

Row RunningBatchNorm(Examples examples) {
  Row row = Floats(Member("normalization", "BATCH_NORM", "eps: 0.125"),
                   std::move(examples), Normalization, kNearLargest, {3, 5});
  row.prepare = [](Arrays& x) {
    for (Number& variance : x[2].values) variance = std::abs(variance);
  };
  return row;
}

Array Normalize(const v1::Step& step, const Given& x) {
  const v1::Normalize& op = step.normalize();
  const Real p = op.has_p() ? op.p() : 2;
  Ints axes = {1};
  if (op.has_dim())
    axes.assign(op.dim().values().begin(), op.dim().values().end());
  const Array norms =
      Summarize(x.dtype, x[0], axes, true, [&](const Numbers& v) {
        Real total = 0;
        for (const Number& value : v) {
          total = std::isinf(p) ? std::max(total, std::abs(value))
                                : total + std::pow(std::abs(value), p);
        }
        return std::max<Real>(std::isinf(p) ? total : std::pow(total, 1 / p),
                              op.has_eps() ? op.eps() : 1e-12);
      });
  return Map(x.dtype, {x[0], norms},
             [](const Number* v) { return v[0].real() / v[1].real(); });
}

Array LogSoftmaxAlong(const Array& x, int axis) {
  return MapLanes(x.dtype, x, axis, x.shape[axis], [](Numbers lane) {
    Real total = 0;
    for (const Number& value : lane) total += std::exp(value.real());
    const Real log = std::isinf(total) ? kNan : std::log(total);
    for (Number& value : lane) value = value.real() - log;
    return lane;
  });
}

Array Softmax(const v1::Step& step, const Given& x) {
  const v1::Softmax& op = step.softmax();
  Array result =
      LogSoftmaxAlong(x[0], op.has_dim() ? op.dim() : x[0].rank() - 1);
  if (op.function() == v1::Softmax::FUNCTION_SOFTMAX) {
    for (Number& value : result.values) value = std::exp(value.real());
  }
  return result;
}

Row Activation(const std::string& function, const std::string& fields,
               Real (*formula)(Real), Tolerance tolerance) {
  return Floats(
      Member("activation", function, fields),
      {"T[3,37]:small", "T[1100]:special", "T[2050]", "T[]", "T[0,3]"},
      [=](const v1::Step&, const Given& x) {
        return Map(x.dtype, x.inputs,
                   [=](const Number* v) { return formula(v->real()); });
      },
      tolerance);
}

Real Sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }
Real Softplus(Real x) {
  return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
}
Real Gelu(Real x) { return x * std::erfc(-x / std::sqrt(Real{2})) / 2; }
Real TanhGelu(Real x) {
  const Real scale = std::sqrt(2 / std::numbers::pi_v<Real>);
  return x * (1 + std::tanh(scale * (x + 0.044715 * x * x * x))) / 2;
}

Array Prelu(const v1::Step&, const Given& x) {
  return Tabulate(x.dtype, x[0].shape, [&](const Ints& i) {
    const Real value = x[0].at(i).real();
    return value > 0 ? value
                     : value * x[1].at({i.size() > 1 ? i[1] : 0}).real();
  });
}

// Losses ----------------------------------------------------------------------

Array Reduced(const v1::Loss& op, const Array& losses, Real count) {
  if (op.reduction() == v1::Loss::REDUCTION_NONE) return losses;
  Real sum = 0;
  for (const Number& loss : losses.values) sum += loss.real();
  return {losses.dtype,
          {},
          {op.reduction() == v1::Loss::REDUCTION_SUM ? sum : sum / count}};
}

Array CrossEntropy(const v1::Step& step, const Given& x) {
  const v1::Loss& op = step.loss();
  const int axis = x[0].rank() > 1 ? 1 : 0;
  const int64_t classes = x[0].shape[axis];
  const Array logs = LogSoftmaxAlong(x[0], axis);
  const bool numbers = IsInteger(x[1].dtype);
  const Real smoothing = op.label_smoothing();
  Ints shape = x[0].shape;
  shape.erase(shape.begin() + axis);
  Real count = 0;
  const Array losses = Tabulate(x.dtype, shape, [&](Ints i) -> Real {
    const int64_t number = numbers ? x[1].IntegerAt(i) : 0;
    if (op.has_ignore_index() && number == op.ignore_index()) return 0;
    count += numbers ? Optional(x, 2, {number}, 1) : 1;
    i.insert(i.begin() + axis, 0);
    Real loss = 0;
    for (int64_t& c = i[axis]; c < classes; ++c) {
      const Real chance = numbers ? c == number : x[1].at(i).real();
      const Real share = chance * (1 - smoothing) + smoothing / classes;
      if (share != 0)
        loss -= share * Optional(x, 2, {c}, 1) * logs.at(i).real();
    }
    return loss;
  });
  return Reduced(op, losses, count);
}

Array ElementLoss(const v1::Step& step, const Given& x) {
  const v1::Loss& op = step.loss();
  const Ints shape = CommonShape(x.inputs);
  const Array losses = Tabulate(x.dtype, shape, [&](const Ints& i) {
    const Real a = x[0].at(i).real();
    const Real b = x[1].at(i).real();
    const Real error = std::abs(a - b);
    const Real delta = op.has_delta() ? op.delta() : 1;
    switch (op.function()) {
      case v1::Loss::FUNCTION_MSE_LOSS:
        return error * error;
      case v1::Loss::FUNCTION_HUBER_LOSS:
        return error < delta ? error * error / 2 : delta * (error - delta / 2);
      default:
        return Optional(x, 2, i, 1) * (Optional(x, 3, i, 1) * b * Softplus(-a) +
                                       (1 - b) * Softplus(a));
    }
  });
  return Reduced(op, losses, Count(shape));
}

}  // namespace

Rows NeuralNetworkRows() {
  using G = const Given&;
  using S = const std::string&;
  const auto convolution = [](S function, S fields, Examples examples) {
    return Floats(Member("convolution", function, fields), std::move(examples),
                  Convolution, kExactSums, {2, 3});
  };
  const auto pool = [](S function, S fields, Examples examples) {
    return Floats(Member("pool", function, fields), std::move(examples),
                  function.starts_with("ADAPTIVE") ? AdaptivePool : Pool,
                  function.starts_with("MAX") ? kExactSums : kNear);
  };
  const auto norm = [](S function, S fields, int most, Examples examples) {
    return Floats(Member("normalization", function, fields),
                  std::move(examples), Normalization, kNearLargest, {1, most});
  };
  const auto attention = [](S fields, Examples examples) {
    return Floats(absl::StrCat("attention {", fields, "}"), std::move(examples),
                  Attention, {64, Tolerance::kLargestElement}, {3, 4});
  };
  const auto loss = [](S function, S fields, int most, Examples examples) {
    return Floats(Member("loss", function, fields), std::move(examples),
                  function == "CROSS_ENTROPY" ? CrossEntropy : ElementLoss,
                  kNearLargest, {2, most});
  };
  const Examples lanes = {"T[3,37]:small", "T[9,5]:spiked", "T[2,3,5]:small",
                          "T[1,8200]:small", "T[3,0]"};
  const auto unchanged = [](const v1::Step&, G x) { return x[0]; };
  // clang-format off
  return {
    Floats("linear {}", {"T[7,5]:small T[9,5]:small T[9]:small", "T[5]:small T[3,5]:small", "T[2,31,19]:small T[83,19]:small T[83]:small", "T[5,530]:small T[11,530]:small 2", "T[6,3]:small T[600,3]:small", "T[9,7]:spiked T[5,7]:spiked T[5]:spiked", "T[7,0] T[3,0] T[3]:small", "T[0,3] T[5,3]", "T[7,3] T[0,3]"}, Linear, kExactSums, {2, 3}),
    {"embedding {}", kAll, {"i64[2,5]:0..6 T[7,3]", "u8[]=2 T[3,37]", "i32[0] T[3,2]"}, [](G x) {
      Ints shape = x[0].shape;
      shape.push_back(x[1].shape[1]);
      return Gather(x[1], shape, [&](const Ints& i) { return Ints{x[0].IntegerAt({i.begin(), i.end() - 1}), i.back()}; }); }},
    Floats("dropout { p: 0 }", {"T[3,5]"}, unchanged, {}),
    Floats("dropout { training: false }", {"T[3,5]"}, unchanged, {}),
    // The zeros are where random.uniform is below p.
    Floats("dropout { seed: @7 }", {"T[37]:small"}, [](const v1::Step&, G x) {
      Runner runner;
      const v1::Step draw = ParseStep("random { distribution: DISTRIBUTION_UNIFORM dtype: DTYPE_F32 shape: @37 seed: @7 }");
      const Array draws = ToArray(runner.Run(OneStep(draw, {}, 1), {}).value()[0]);
      return Map(x.dtype, {x[0], draws}, [](const Number* v) { return v[1].real() < 0.5 ? 0 : 2 * v[0].real(); }); }, kExactSums),

    convolution("CONV1D", "", {"T[2,3,9]:small T[5,3,4]:small T[5]:small", "T[3,9]:small T[2,3,1]:small", "T[1,2,11]:spiked T[3,2,2]:spiked", "T[0,3,9] T[5,3,4]"}),
    convolution("CONV1D", "same_padding: true dilation: 3", {"T[2,2,7]:small T[3,2,2]:small"}),
    convolution("CONV1D", "stride: 3 padding: 4 groups: 2", {"T[2,2,7]:small T[4,1,3]:small", "T[2,4,7]:small T[6,2,3]:small 1.5", "T[1,4,5]:small T[2,2,1]:small"}),
    convolution("CONV2D", "padding: 1", {"T[2,3,5,4]:small T[4,3,3,3]:small T[4]:small", "T[1,17,5,4]:small T[19,17,3,3]:small T[19]:small", "T[1,16,4,4]:spiked T[16,16,3,3]:small"}),
    convolution("CONV2D", "stride: [2, 1] padding: [0, 2] dilation: [1, 2]", {"T[2,2,7,5]:small T[3,2,2,3]:small", "T[2,7,5]:small T[3,2,3,1]:small T[3]:small"}),
    convolution("CONV2D", "groups: 11 padding: 1 stride: 2", {"T[2,11,4,3]:small T[11,1,3,2]:small T[11]:small", "T[1,11,3,3]:spiked T[11,1,2,2]:spiked"}),
    convolution("CONV2D", "groups: 2", {"T[2,6,3,3]:small T[4,3,1,1]:small T[4]:small"}),
    convolution("CONV3D", "stride: [1, 2, 1] padding: [1, 0, 1]", {"T[2,2,3,5,4]:small T[3,2,2,3,2]:small T[3]:small"}),
    convolution("CONV_TRANSPOSE1D", "stride: 3 padding: 1 output_padding: 2", {"T[2,3,5]:small T[3,2,2]:small T[2]:small", "T[3,5]:spiked T[3,2,4]:spiked T[2]:small", "T[0,3,5] T[3,2,2]"}),
    convolution("CONV_TRANSPOSE2D", "stride: [2, 1] dilation: [1, 2] output_padding: 1 groups: 2", {"T[2,4,3,3]:small T[4,3,3,2]:small T[6]:small", "T[1,2,3,3]:small T[2,1,2,2]:small"}),
    convolution("CONV_TRANSPOSE3D", "stride: 2 padding: [0, 1, 0]", {"T[1,2,2,3,2]:small T[2,3,2,3,1]:small"}),

    pool("MAX_POOL1D", "kernel_size: 3", {"T[2,3,10]", "T[3,7]", "T[0,3,7]"}),
    pool("MAX_POOL1D", "kernel_size: 2 stride: 2 padding: 1 ceil_mode: true", {"T[2,5]", "T[2,6]"}),
    pool("MAX_POOL2D", "kernel_size: 3 stride: 2 padding: 1", {"T[2,3,7,6]", "T[1,5,600]"}),
    pool("MAX_POOL3D", "kernel_size: [2, 1, 3] stride: [1, 2, 2] dilation: [2, 1, 1] ceil_mode: true", {"T[1,2,4,3,6]"}),
    pool("AVG_POOL1D", "kernel_size: 3 stride: 2 padding: 1 ceil_mode: true", {"T[2,3,8]:small", "T[3,9]:spiked"}),
    pool("AVG_POOL2D", "kernel_size: [3, 2] padding: 1 count_include_pad: false", {"T[2,3,7,5]:small"}),
    pool("AVG_POOL3D", "kernel_size: 2 stride: 1 divisor_override: 3", {"T[2,3,4,3]:small"}),
    pool("ADAPTIVE_AVG_POOL1D", "output_size: @5", {"T[2,3,13]:small", "T[3,3]:small"}),
    pool("ADAPTIVE_AVG_POOL2D", "output_size: @1", {"T[2,3,7,5]:small", "T[1,2,3,3]:spiked"}),
    pool("ADAPTIVE_AVG_POOL3D", "output_size: [@2, @-1, @3]", {"T[1,2,5,3,4]:small"}),
    Floats("interpolate { scale_factor: 2 }", {"T[2,3,4,3]", "T[1,2,5]", "T[1,1,2,3,2]", "T[0,2,3]"}, Interpolate, {}),
    Floats("interpolate { size: [@7, @2] mode: MODE_NEAREST }", {"T[2,3,4,5]"}, Interpolate, {}),
    Floats("interpolate { scale_factor: 1.5 mode: MODE_LINEAR }", {"T[2,3,5]:small", "T[1,2,1]:small"}, Interpolate, kNear),
    Floats("interpolate { size: [@7, @3] mode: MODE_BILINEAR }", {"T[2,3,4,5]:small"}, Interpolate, kNear),
    Floats("interpolate { size: [@5, @1, @3] mode: MODE_TRILINEAR align_corners: true }", {"T[1,2,3,4,5]:small"}, Interpolate, kNear),

    RunningBatchNorm({"T[2,3,5]:small T[3]:small T[3]:small T[3]:small T[3]:small", "T[4,3]:small T[3]:small T[3]:small", "T[2,3,2,2]:small 0 T[3]:small 1 T[3]:small", "T[0,3] T[3] T[3]"}),
    norm("BATCH_NORM", "training: true", 5, {"T[4,3,5]:small T[3] T[3] T[3]:small T[3]:small", "T[9,2]:small"}),
    norm("LAYER_NORM", "normalized_shape: @37", 3, {"T[3,37]:small T[37]:small T[37]:small", "T[37]:small 1 T[37]:small", "T[9,37]:spiked", "T[0,37]"}),
    norm("LAYER_NORM", "normalized_shape: [@3, @5] eps: 0.5", 3, {"T[2,3,5]:small T[3,5]:small"}),
    norm("LAYER_NORM", "normalized_shape: @8200", 3, {"T[8200]:small T[8200]:small"}),
    norm("GROUP_NORM", "num_groups: 2", 3, {"T[2,6,5]:small T[6]:small T[6]:small", "T[3,4,2,3]:small", "T[0,4,3]"}),
    norm("RMS_NORM", "normalized_shape: @19", 2, {"T[2,3,19]:small T[19]:small", "T[9,19]:spiked"}),
    Floats("normalize {}", {"T[3,37]:small", "T[2,3,5]:small", "T[1,2]=0,0", "T[3,0]"}, Normalize, kNear),
    Floats("normalize { p: 3 dim { values: [0, 2] } }", {"T[2,3,5]:small"}, Normalize, kNear),
    Floats("normalize { p: inf }", {"T[3,5]:small"}, Normalize, kNear),
    Floats("normalize { p: 1 eps: 64 }", {"T[3,5]:small"}, Normalize, kNear),
    Floats(Member("softmax", "SOFTMAX"), lanes, Softmax, {16, Tolerance::kElementOrAnyZero}),
    Floats(Member("softmax", "SOFTMAX", "dim: 0"), {"T[5,7]:small", "T[3,9]:spiked", "T[4]=-inf,-inf,-inf,-inf", "T[3]=1000,1000,-1000"}, Softmax, {16, Tolerance::kElementOrAnyZero}),
    Floats(Member("softmax", "LOG_SOFTMAX"), lanes, Softmax, kNear),
    Floats(Member("softmax", "LOG_SOFTMAX", "dim: 1"), {"T[2,5,3]:small"}, Softmax, kNear),

    Activation("RELU", "", [](Real x) { return x < 0 ? 0 : x; }, {}),
    {Member("activation", "RELU"), kIntegers, {"T[67]"}, [](G x) { return Map(x.dtype, x.inputs, [](const Number* v) { return std::max<Real>(v->real(), 0); }); }},
    Activation("LEAKY_RELU", "", [](Real x) { return x < 0 ? x / 100 : x; }, {2}),
    Activation("LEAKY_RELU", "negative_slope: -2", [](Real x) { return x > 0 ? x : x * -2; }, {}),
    Floats(Member("activation", "PRELU"), {"T[2,3,5]:spiked T[3]:small", "T[4,3]:small T[1]:small", "T[5]:small T[1]:small", "T[2,3]:small 0.25"}, Prelu, kExactSums, {2, 2}),
    Activation("GELU", "", Gelu, {4, Tolerance::kAtLeastOne}),
    Activation("GELU", "approximate: APPROXIMATION_TANH", TanhGelu, {4, Tolerance::kAtLeastOne}),
    Activation("SILU", "", [](Real x) { return x * Sigmoid(x); }, {4, Tolerance::kAtLeastOne}),
    Activation("SIGMOID", "", Sigmoid, kFourUlps),
    Activation("SOFTPLUS", "", [](Real x) { return x > 20 ? x : Softplus(x); }, kFourUlps),
    Activation("SOFTPLUS", "beta: 2 threshold: 3", [](Real x) { return x > 1.5 ? x : Softplus(2 * x) / 2; }, kFourUlps),

    attention("", {"T[2,5,3]:small T[2,7,3]:small T[2,7,4]:small", "T[2,3,5,4]:small T[1,3,6,4]:small T[6,2]:small bool[2,1,1,6]", "T[3,2]:small T[4,2]:small T[4,2]:small T[3,4]:small", "T[2,3]:small T[2,3]:small T[2,1]:small bool[2,1]=0,1", "T[2,3] T[0,3] T[0,5]", "T[0,3] T[2,3] T[2,5]"}),
    attention("scale: 0.125", {"T[29,2]:small T[261,2]:small T[261,17]:small bool[29,261]", "T[2,1]=nan,1 T[3,1]:small T[3,2]:small"}),
    attention("is_causal: true", {"T[2,5,3]:small T[2,7,3]:small T[2,7,2]:small", "T[5,3]:small T[3,3]:small T[3,2]:small T[3]:small", "T[163,1]:small T[163,1]:small T[163,2]:small"}),
    attention("enable_gqa: true", {"T[2,6,3,2]:small T[2,2,4,2]:small T[2,2,4,3]:small T[6,1,4]:small", "T[4,3,2]:small T[1,4,2]:small T[1,4,3]:small"}),

    loss("CROSS_ENTROPY", "", 3, {"T[5,7]:small i64[5]:0..6", "T[7]:small u8[]=3", "T[2,3,4]:small i32[2,4]:0..2 f32[3]=1,2,0.5", "T[5,3]:small T[5,3]:small", "T[1,3]=0,-inf,1 i64[1]=2", "T[0,3] i64[0]"}),
    loss("CROSS_ENTROPY", "ignore_index: -1 label_smoothing: 0.25", 3, {"T[9,4]:small i64[9]:-1..3 f32[4]=1,2,0.5,3"}),
    loss("CROSS_ENTROPY", "ignore_index: 1 reduction: REDUCTION_NONE", 3, {"T[3,4,2]:small i64[3,2]:0..3"}),
    loss("CROSS_ENTROPY", "label_smoothing: 0.5 reduction: REDUCTION_SUM", 3, {"T[2,3,2]:small T[2,3,2]:0..1 f32[3]=1,2,0.5"}),
    loss("BINARY_CROSS_ENTROPY_WITH_LOGITS", "", 4, {"T[5,7]:small T[5,7]:0..1", "T[2]=1000,-1000 T[2]=0,0"}),
    loss("BINARY_CROSS_ENTROPY_WITH_LOGITS", "reduction: REDUCTION_NONE", 4, {"T[5,3]:small T[5,3]:0..1 T[5,1]:small T[3]:small", "T[3]:small T[3]:0..1 1 2"}),
    loss("MSE_LOSS", "", 2, {"T[5,7]:small T[5,7]:small", "T[5,1]:small T[3]:small", "T[0] T[0]"}),
    loss("MSE_LOSS", "reduction: REDUCTION_NONE", 2, {"T[37]:spiked T[37]:spiked"}),
    loss("HUBER_LOSS", "reduction: REDUCTION_SUM", 2, {"T[5,7]:small T[5,7]:small"}),
    loss("HUBER_LOSS", "delta: 0.5 reduction: REDUCTION_NONE", 2, {"T[37]:spiked T[37]:spiked"}),
  };
  // clang-format on
}

}  // namespace tensord::ops::testing
