// The rows of reductions and scans.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

constexpr Tolerance kNear = {16, Tolerance::kAtLeastOne};

Number Sum(Dtype dtype, const Numbers& x) {
  Number sum = 0;
  for (const Number& term : x) sum = Add(dtype, sum, term);
  return sum;
}

Number Product(Dtype dtype, const Numbers& x) {
  Number product = 1;
  for (const Number& factor : x) product = Multiply(dtype, product, factor);
  return product;
}

Number Mean(Dtype, const Numbers& x) {
  return Sum(Dtype::kC128, x) / static_cast<Real>(x.size());
}

Real Variance(const Numbers& x, Real correction) {
  const Number mean = Mean(Dtype::kC128, x);
  Real sum = 0;
  for (const Number& value : x) sum += std::norm(value - mean);
  const Real count = static_cast<Real>(x.size()) - correction;
  return count > 0 ? sum / count : kNan;
}

// The first NaN, else the first element at which sign * x is largest.
int64_t Best(const Numbers& x, int sign) {
  int64_t best = 0;
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    if (IsNan(x[i])) return i;
    if (sign * x[i].real() > sign * x[best].real()) best = i;
  }
  return best;
}

Number CountNonzero(Dtype, const Numbers& x) {
  return static_cast<Real>(std::ssize(x) - std::ranges::count(x, Number()));
}

Number LogSumExp(Dtype, const Numbers& x) {
  Real sum = 0;
  for (const Number& value : x) sum += std::exp(value.real());
  return std::log(sum);
}

Real Norm(const Numbers& x, Real order) {
  Real total = order == -kInfinity ? kInfinity : 0;
  for (const Number& value : x) {
    const Real size = std::abs(value);
    if (std::isinf(order)) {
      total = order > 0 ? std::max(total, size) : std::min(total, size);
    } else if (order != 0 || size != 0) {
      total += std::pow(size, order);
    }
  }
  return order == 0 || std::isinf(order) ? total : std::pow(total, 1 / order);
}

Dtype Position(Dtype) { return Dtype::kI64; }
Dtype RealMean(Dtype dtype) { return RealDtype(MeanDtype(dtype)); }

struct Reduction {
  std::string step;  // Without its closing brace.
  Dtypes takes;
  DtypeRule result;
  std::string elements;  // The suffix of the inputs' descriptions.
  Tolerance tolerance;
  std::function<Number(Dtype result, const Numbers&)> summary;
  bool needs_an_element = false;
};

struct AxesChoice {
  std::optional<Ints> axes;
  bool keepdims;
  Examples inputs;
  std::string with_no_elements;
};

void AddRows(const Reduction& r, Rows& rows) {
  const AxesChoice choices[] = {
      {std::nullopt, false, {"T[3,5,7]", "T[]", "T[1]", "T[2100]"}, "T[0,3]"},
      {Ints{0}, false, {"T[37,5]", "T[2,1027]", "T[3,0]"}, "T[0,3]"},
      {Ints{-1}, true, {"T[19,3]", "T[5,67]", "T[0,3]"}, "T[3,0]"},
      {Ints{1}, false, {"T[3,5,19]", "T[2,1,3]"}, "T[2,0,3]"},
      {Ints{2, 0}, true, {"T[3,5,7]", "T[2,3,4,5]"}, "T[0,2,3]"},
      {Ints{}, false, {"T[3,5]", "T[]"}, "T[0]"},
  };
  for (const AxesChoice& choice : choices) {
    Row row = {r.step, r.takes, choice.inputs};
    if (choice.axes.has_value()) {
      absl::StrAppend(&row.step, " axis { values: [",
                      absl::StrJoin(*choice.axes, ","), "] }");
    }
    row.step += choice.keepdims ? " keepdims: true }" : " }";
    if (!r.needs_an_element) row.examples.push_back(choice.with_no_elements);
    for (std::string& example : row.examples) example += r.elements;
    row.reference = [r, choice](const Given& x) {
      const Dtype dtype = r.result(x.dtype);
      return Summarize(dtype, x[0], choice.axes.value_or(Iota(x[0].rank())),
                       choice.keepdims,
                       [&](const Numbers& e) { return r.summary(dtype, e); });
    };
    row.tolerance = r.tolerance;
    rows.push_back(row);
  }
}

std::string Reduce(const char* function, const char* parameters = "") {
  return absl::StrCat("reduce { function: FUNCTION_",
                      absl::AsciiStrToUpper(function), " ", parameters);
}

// A sum or product of everything, cast to the dtype under test.
Row WithDtype(const char* function, Number (*total)(Dtype, const Numbers&)) {
  return {Reduce(function, "dtype: $T }"),
          kNumbers,
          {"f32[2,2]=1.5,2.25,3,100", "i16[3]=300,-2,5", "bool[3]=1,1,1"},
          [total](const Given& x) {
            const Numbers cast = CastArray(x[0], x.dtype).values;
            return Array{x.dtype, {}, {total(x.dtype, cast)}};
          },
          kAnyZero};
}

Row Scan(bool product, const char* parameters, int axis, bool include_initial,
         Examples examples, DtypeRule result = AccumulatorDtype) {
  for (std::string& example : examples)
    example += product ? ":unit" : ":spiked";
  return {
      absl::StrCat("scan { function: FUNCTION_CUMULATIVE_",
                   product ? "PROD " : "SUM ", parameters, " }"),
      result == AccumulatorDtype ? kAll : kNumbers, examples,
      [=](const Given& x) {
        const Dtype dtype = result(x.dtype);
        const int64_t extent = x[0].extent(axis) + (include_initial ? 1 : 0);
        return MapLanes(dtype, x[0], axis, extent, [&](const Numbers& lane) {
          Numbers totals = {product ? 1 : 0};
          for (const Number& value : lane) {
            totals.push_back(
                (product ? Multiply : Add)(dtype, totals.back(), value));
          }
          return Numbers(totals.end() - extent, totals.end());
        });
      },
      kAnyZero};
}

// Of the number at which sign * x is largest.
Row RunningExtreme(int sign, const char* parameters, int axis,
                   bool include_initial, const Examples& examples) {
  return {
      absl::StrCat("scan { function: FUNCTION_CUMULATIVE_",
                   sign > 0 ? "MAX " : "MIN ", parameters, " }"),
      kOrdered, examples,
      [=](const Given& x) {
        const Real initial = IsFloat(x.dtype) ? -sign * kInfinity
                             : sign > 0       ? Lowest(x.dtype)
                                              : Highest(x.dtype);
        const int64_t extent = x[0].extent(axis) + (include_initial ? 1 : 0);
        return MapLanes(x.dtype, x[0], axis, extent, [&](const Numbers& lane) {
          Numbers totals = {initial};
          for (const Number& value : lane) {
            const Numbers pair = {totals.back(), value};
            totals.push_back(pair[Best(pair, sign)]);
          }
          return Numbers(totals.end() - extent, totals.end());
        });
      },
      kAnyZero};
}

// Bools differ modulo 2, as in NumPy.
Row Diff(const char* parameters, int axis, int times,
         const Examples& examples) {
  return {absl::StrCat("diff {", parameters, "}"), kAll, examples,
          [=](const Given& x) {
            const int64_t extent =
                std::max<int64_t>(x[0].extent(axis) - times, 0);
            return MapLanes(x.dtype, x[0], axis, extent, [&](Numbers lane) {
              for (int round = 0; round < times; ++round) {
                for (size_t i = 0; i + 1 < lane.size(); ++i) {
                  lane[i] =
                      Add(x.dtype, lane[i + 1], Multiply(x.dtype, lane[i], -1));
                }
              }
              return lane;
            });
          },
          kAnyZero};
}

}  // namespace

Rows ReductionRows() {
  using E = const Numbers&;
  // clang-format off
  const Reduction reductions[] = {
    {Reduce("sum"), kAll, AccumulatorDtype, ":spiked", kAnyZero, Sum},
    {Reduce("prod"), kAll, AccumulatorDtype, ":unit", kAnyZero, Product},
    {Reduce("mean"), kAll, MeanDtype, ":small", {2, Tolerance::kElementOrAnyZero}, Mean},
    {Reduce("mean"), kFloats, MeanDtype, ":spiked", {2, Tolerance::kElementOrAnyZero}, Mean},
    {Reduce("var"), kAll, RealMean, ":small", kNear, [](Dtype, E x) { return Variance(x, 0); }},
    {Reduce("var", "correction: 1.5"), kInexact, RealMean, ":spiked", kNear, [](Dtype, E x) { return Variance(x, 1.5); }},
    {Reduce("var", "correction: 1.5"), kBits, RealMean, ":small", kNear, [](Dtype, E x) { return Variance(x, 1.5); }},
    {Reduce("std", "correction: 1"), kAll, RealMean, ":small", kNear, [](Dtype, E x) { return std::sqrt(Variance(x, 1)); }},
    {Reduce("min"), kOrdered, Same, ":spiked", kAnyZero, [](Dtype, E x) { return x[Best(x, -1)]; }, true},
    {Reduce("max"), kOrdered, Same, ":spiked", kAnyZero, [](Dtype, E x) { return x[Best(x, 1)]; }, true},
    {Reduce("max"), kFloats, Same, ":-9..-2", {}, [](Dtype, E x) { return x[Best(x, 1)]; }, true},
    {Reduce("argmin"), kOrdered, Position, ":spiked", {}, [](Dtype, E x) -> Real { return Best(x, -1); }, true},
    {Reduce("argmin"), kOrdered, Position, ":1..120", {}, [](Dtype, E x) -> Real { return Best(x, -1); }, true},
    {Reduce("argmax"), kOrdered, Position, ":spiked", {}, [](Dtype, E x) -> Real { return Best(x, 1); }, true},
    {Reduce("argmax"), kOrdered, Position, ":-999..-1", {}, [](Dtype, E x) -> Real { return Best(x, 1); }, true},
    {Reduce("all"), kAll, Boolean, "", {}, [](Dtype, E x) { return Truth(std::ranges::count(x, Number()) == 0); }},
    {Reduce("any"), kAll, Boolean, ":-1..0", {}, [](Dtype t, E x) { return Truth(CountNonzero(t, x) != Number()); }},
    {Reduce("count_nonzero"), kAll, Position, "", {}, CountNonzero},
    {Reduce("logsumexp"), kFloats, Same, ":spiked", kNear, LogSumExp},
    {Reduce("logsumexp"), kOrdered, MeanDtype, ":900..999", kNear, LogSumExp},
    {"vector_norm {", kAll, RealMean, ":small", kNear, [](Dtype, E x) { return Norm(x, 2); }},
    {"vector_norm { ord: 0", kAll, RealMean, ":small", {}, [](Dtype, E x) { return Norm(x, 0); }},
    {"vector_norm { ord: 1", kAll, RealMean, ":small", kNear, [](Dtype, E x) { return Norm(x, 1); }},
    {"vector_norm { ord: -1.5", kAll, RealMean, ":1..9", kNear, [](Dtype, E x) { return Norm(x, -1.5); }, true},
    {"vector_norm { ord: inf", kAll, RealMean, ":small", kNear, [](Dtype, E x) { return Norm(x, kInfinity); }, true},
    {"vector_norm { ord: -inf", kAll, RealMean, ":small", kNear, [](Dtype, E x) { return Norm(x, -kInfinity); }, true},
  };
  Rows rows = {
    WithDtype("sum", Sum),
    WithDtype("prod", Product),
    {Reduce("mean", "dtype: $T }"), kNumbers, {"i32[4]=1,2,3,5"}, [](const Given& x) { return CastArray({Dtype::kF64, {}, {2.75}}, x.dtype); }},
    Diff("", -1, 1, {"T[3,5,7]:spiked", "T[1031]:spiked", "T[1]", "T[0]", "T[0,3]"}),
    Diff("axis: 0 n: @3", 0, 3, {"T[9,5]:small", "T[2,3]"}),
    Diff("n: @0", -1, 0, {"T[3,5]"}),
  };
  for (const bool product : {false, true}) {
    rows.push_back(Scan(product, "", 0, false, {"T[1031]", "T[1]", "T[0]"}));
    rows.push_back(Scan(product, "axis: 0 include_initial: true", 0, true, {"T[5,67]", "T[2,1027]", "T[0,3]", "T[3,0]"}));
    rows.push_back(Scan(product, "axis: -2", -2, false, {"T[3,5,7]"}));
    rows.push_back(Scan(product, "axis: 1 dtype: $T", 1, false, {"T[5,37]"}, Same));
  }
  for (const int sign : {-1, 1}) {
    rows.push_back(RunningExtreme(sign, "", 0, false, {"T[1031]:small", "T[9]", "T[0]"}));
    rows.push_back(RunningExtreme(sign, "axis: 0 include_initial: true", 0, true, {"T[5,67]", "T[0,3]"}));
    rows.push_back(RunningExtreme(sign, "axis: -1", -1, false, {"T[3,5,7]"}));
  }
  // clang-format on
  for (const Reduction& reduction : reductions) AddRows(reduction, rows);
  return rows;
}

}  // namespace tensord::ops::testing
