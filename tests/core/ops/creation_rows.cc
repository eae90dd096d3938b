// The rows of the ops that make new tensors.

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

constexpr Tolerance kNear = {4, Tolerance::kLargestElement};

using Element = std::function<Number(Dtype, int64_t position)>;

Array Filled(Dtype dtype, const Ints& shape, const Element& element) {
  int64_t position = 0;
  return Tabulate(dtype, shape,
                  [&](const Ints&) { return element(dtype, position++); });
}

void AddFill(Rows& rows, const std::string& how, Dtypes takes,
             const Element& element) {
  const std::string step = "fill { how: HOW_" + how;
  const auto add = [&](const std::string& rest, const Examples& examples,
                       const std::optional<Ints>& shape) {
    rows.push_back({step + rest,
                    takes,
                    examples,
                    [=](const Given& x) {
                      return Filled(x.dtype, shape ? *shape : x[0].shape,
                                    element);
                    },
                    {},
                    InputCounts{0, 1}});
  };
  add(" }", {"T[3,5]", "T[]", "T[0,3]"}, std::nullopt);
  add(" dtype: $T }", {"i8[2,3]"}, std::nullopt);
  add(" dtype: $T }", {""}, Ints{});
  add(" dtype: $T shape: [@3, @701] }", {""}, Ints{3, 701});
  add(" dtype: $T shape: [@2, @0] }", {""}, Ints{2, 0});
}

Row Arange(Dtypes takes, const Examples& examples) {
  return {"arange { dtype: $T }",
          takes,
          examples,
          [](const Given& x) {
            const size_t count = x.inputs.size();
            const Real start = count > 1 ? x[0].values[0].real() : 0;
            const Real stop = x[count > 1 ? 1 : 0].values[0].real();
            const Real step = count > 2 ? x[2].values[0].real() : 1;
            const auto length = static_cast<int64_t>(
                std::max(std::ceil((stop - start) / step), Real{0}));
            return Filled(x.dtype, {length},
                          [&](Dtype, int64_t i) { return start + i * step; });
          },
          {},
          InputCounts{1, 3}};
}

Row Linspace(int64_t num, bool endpoint, Dtypes takes,
             const Examples& examples) {
  return {absl::StrCat("linspace { dtype: $T num: @", num,
                       endpoint ? " }" : " endpoint: false }"),
          takes, examples,
          [=](const Given& x) {
            const Number start = x[0].values[0];
            const Real gaps = std::max<int64_t>(endpoint ? num - 1 : num, 1);
            return Filled(x.dtype, {num}, [&](Dtype, int64_t i) {
              return start +
                     (x[1].values[0] - start) * static_cast<Real>(i) / gaps;
            });
          },
          kNear};
}

Row Eye(const char* parameters, const Ints& shape, int64_t k) {
  return {absl::StrCat("eye { dtype: $T ", parameters, " }"),
          kAll,
          {""},
          [=](const Given& x) {
            return Tabulate(x.dtype, shape, [&](const Ints& i) {
              return Truth(i[1] - i[0] == k);
            });
          }};
}

// The draws must lie in [low, high), follow `cdf` and not depend on their
// neighbours.
Row Random(const char* distribution, Real low, Real high, Real (*cdf)(Real)) {
  static constexpr int64_t kCount = 3 * 1367;
  Row row = {absl::StrCat("random { distribution: DISTRIBUTION_", distribution,
                          " dtype: $T shape: [@3, @1367] seed: @7 }"),
             kFloats,
             {""},
             [](const Given& x) { return Array{x.dtype, {3, 1367}}; }};
  row.laws = [=](const Given&, const Arrays& results) {
    std::vector<Real> uniform;
    bool in_range = true;
    for (const Number& value : results[0].values) {
      in_range = in_range && value.real() >= low && value.real() < high;
      uniform.push_back(cdf(value.real()));
    }
    Real correlation = 0;
    for (int64_t i = 1; i < kCount; ++i) {
      correlation += 12 * (uniform[i - 1] - 0.5) * (uniform[i] - 0.5) / kCount;
    }
    std::ranges::sort(uniform);
    Real distance = 0;
    for (int64_t i = 0; i < kCount; ++i) {
      distance = std::max(distance, std::abs(uniform[i] - (i + 0.5) / kCount));
    }
    // A good generator misses these bounds for one seed in 10,000.
    const Numbers met = {Truth(in_range), Truth(distance < 0.035),
                         Truth(std::abs(correlation) < 0.061)};
    return Laws{{{Dtype::kBool, {3}, met}, {Dtype::kBool, {3}, {1, 1, 1}}}};
  };
  return row;
}

// 0 and 1, which every dtype holds, must come up about as often.
Row RandomIntegers() {
  Row row = {
      "random { distribution: DISTRIBUTION_INTEGERS high: @2 dtype: $T "
      "shape: [@3, @1367] seed: @7 }",
      kBits,
      {""},
      [](const Given& x) { return Array{x.dtype, {3, 1367}}; }};
  row.laws = [](const Given&, const Arrays& results) {
    const int64_t zeros = std::ranges::count(results[0].values, Number(0));
    const int64_t ones = std::ranges::count(results[0].values, Number(1));
    // The difference has a standard deviation of 64.
    const Numbers met = {Truth(zeros + ones == Count(results[0].shape)),
                         Truth(std::abs(zeros - ones) < 256)};
    return Laws{{{Dtype::kBool, {2}, met}, {Dtype::kBool, {2}, {1, 1}}}};
  };
  return row;
}

Row Meshgrid(const char* parameters, bool swapped) {
  return {absl::StrCat("meshgrid {", parameters, "}"),
          kAll,
          {"T[3] T[5]", "T[2] T[3] T[4]", "T[5]", "T[0] T[2]"},
          [swapped](const Given& x) {
            Ints axes = Iota(std::ssize(x.inputs));
            if (swapped && axes.size() > 1) std::swap(axes[0], axes[1]);
            Ints shape;
            for (const int64_t axis : axes) shape.push_back(x[axis].shape[0]);
            Arrays grids;
            for (int k = 0; k < std::ssize(axes); ++k) {
              grids.push_back(Gather(x[k], shape, [&](const Ints& i) {
                return Ints{i[axes[k]]};
              }));
            }
            return grids;
          },
          {},
          InputCounts{0, InputCounts::kAnyNumber}};
}

}  // namespace

Rows CreationRows() {
  // clang-format off
  Rows rows = {
    Arange(kNumbers, {"7", "0", "3 100 7", "9 2", "100 3 -9", "i8[]=2 u8[]=5", "-3"}),
    Arange(kInexact, {"0.5 3", "-2 2.1 0.25", "1031"}),
    Linspace(5, true, kNumbers, {"2 10", "8 0"}),
    Linspace(5, true, kAll, {"1 1"}),
    Linspace(1031, true, kAll, {"0 0"}),
    Linspace(1031, true, kInexact, {"-1.5 7", "f32[]=4 f64[]=0.1"}),
    Linspace(1031, true, kComplexes, {"1j 2-3j"}),
    Linspace(2, false, kAll, {"0 2"}),
    Linspace(1, true, kAll, {"1 8"}),
    Linspace(0, true, kAll, {"1 8"}),
    Eye("n_rows: @37", {37, 37}, 0),
    Eye("n_rows: @3 n_cols: @5 k: @1", {3, 5}, 1),
    Eye("n_rows: @5 n_cols: @3 k: @-3", {5, 3}, -3),
    Eye("n_rows: @2 k: @9223372036854775807", {2, 2}, 2),
    Eye("n_rows: @2 n_cols: @0", {2, 0}, 0),
    Random("UNIFORM", 0, 1, [](Real x) { return x; }),
    Random("NORMAL", -7, 7, [](Real x) { return std::erfc(-x / std::sqrt(Real{2})) / 2; }),
    RandomIntegers(),
    Meshgrid("", true),
    Meshgrid("indexing: INDEXING_IJ", false),
  };
  AddFill(rows, "ZEROS", kAll, [](Dtype, int64_t) { return 0; });
  AddFill(rows, "ONES", kAll, [](Dtype, int64_t) { return 1; });
  AddFill(rows, "FULL fill_value { int_value: 1 }", kAll, [](Dtype, int64_t) { return 1; });
  AddFill(rows, "IOTA", kAll, [](Dtype t, int64_t i) { return CastNumber(Dtype::kI64, t, static_cast<Real>(i)); });
  AddFill(rows, "LOWEST", kAll, [](Dtype t, int64_t) { return Lowest(t); });
  AddFill(rows, "HIGHEST", kAll, [](Dtype t, int64_t) { return Highest(t); });
  AddFill(rows, "SMALLEST_NORMAL", kInexact, [](Dtype t, int64_t) { return SmallestNormal(t); });
  // clang-format on
  return rows;
}

}  // namespace tensord::ops::testing
