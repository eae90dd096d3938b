// The rows of sorting, searching and sets.

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

using G = const Given&;

// NumPy's order: by real part, then imaginary part, with NaNs last.
bool Before(Number a, Number b) {
  const auto key = [](Number x) {
    const bool real_nan = std::isnan(x.real());
    const bool imag_nan = std::isnan(x.imag());
    return std::tuple(real_nan, imag_nan, real_nan ? 0 : x.real(),
                      imag_nan ? 0 : x.imag());
  };
  if (a.imag() == 0 && b.imag() == 0) {
    return a.real() < b.real() || (IsNan(b) && !IsNan(a));
  }
  return key(a) < key(b);
}

Ints StableOrder(const Numbers& x, bool descending) {
  Ints order = Iota(std::ssize(x));
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return descending ? Before(x[b], x[a]) : Before(x[a], x[b]);
  });
  return order;
}

Array Taken(const Array& x, const Array& positions, int axis) {
  return Gather(x, positions.shape, [&](Ints i) {
    i[axis < 0 ? axis + x.rank() : axis] = positions.IntegerAt(i);
    return i;
  });
}

// The first `count` elements in order along `axis`, and their positions.
Arrays Ordered(const Array& x, int axis, bool descending,
               int64_t count = std::numeric_limits<int64_t>::max()) {
  const Array positions =
      MapLanes(Dtype::kI64, x, axis, std::min(count, x.extent(axis)),
               [&](const Numbers& lane) {
                 const Ints order = StableOrder(lane, descending);
                 return Numbers(order.begin(), order.end());
               });
  return {Taken(x, positions, axis), positions};
}

Array Vector(Dtype dtype, const Numbers& values) {
  return {dtype, {std::ssize(values)}, values};
}

// `x` with each run between the positions `kth` along `axis` in order. That
// sorts it only if it is partitioned.
Array RunsOrdered(const Array& x, int axis, const Ints& kth) {
  return MapLanes(x.dtype, x, axis, x.extent(axis), [&](Numbers lane) {
    auto begin = lane.begin();
    for (const int64_t k : kth) {
      const auto end = (k < 0 ? lane.end() : lane.begin()) + k;
      std::sort(begin, end, Before);
      begin = end + 1;
    }
    std::sort(begin, lane.end(), Before);
    return lane;
  });
}

// `op` is partition or argpartition. `kth` ascends in every example.
Row Partition(const std::string& op, int axis, const Ints& kth,
              Examples examples) {
  const bool indices = op == "argpartition";
  Row row = {absl::StrCat(op, " { axis: ", axis, " kth: [@",
                          absl::StrJoin(kth, ", @"), "] }"),
             kAll, std::move(examples),
             [indices](G x) {
               return Array{indices ? Dtype::kI64 : x.dtype, x[0].shape};
             },
             kAnyZero};
  row.laws = [=](G x, const Arrays& results) {
    if (x[0].values.empty()) return Laws();
    const Array& y = results[0];
    Laws laws = {{RunsOrdered(indices ? Taken(x[0], y, axis) : y, axis, kth),
                  Ordered(x[0], axis, false)[0]}};
    if (indices) {
      laws.emplace_back(Ordered(y, axis, false)[0],
                        Tabulate(Dtype::kI64, y.shape, [&](const Ints& i) {
                          return i[axis < 0 ? axis + y.rank() : axis];
                        }));
    }
    return laws;
  };
  return row;
}

Arrays BinCount(G x, int64_t min_length) {
  const bool weighted = x.inputs.size() == 2;
  Numbers totals(min_length);
  for (int64_t i = 0; i < x[0].shape[0]; ++i) {
    const int64_t bin = x[0].IntegerAt({i});
    if (bin >= std::ssize(totals)) totals.resize(bin + 1);
    totals[bin] += weighted ? x[1].values[i] : 1;
  }
  return Vector(weighted ? Dtype::kF64 : Dtype::kI64, totals);
}

Row SearchSorted(bool right, bool with_sorter) {
  Row row = {right ? "search_sorted { side: SIDE_RIGHT }" : "search_sorted {}",
             kAll,
             {"T[37] T[3,19]", "T[67]:small T[1031]:small", "T[0] T[3]",
              "T[5] T[]", "T[5] T[0]"}};
  row.reference = [right](G x) {
    return Map(Dtype::kI64, x[1], [&](const Number* value) -> Real {
      return std::ranges::count_if(x[0].values, [&](Number other) {
        return right ? !Before(*value, other) : Before(other, *value);
      });
    });
  };
  row.input_counts = {2, 3};
  row.prepare = [with_sorter](Arrays& inputs) {
    const Arrays ordered = Ordered(inputs[0], 0, false);
    if (with_sorter) {
      inputs.push_back(ordered[1]);
    } else {
      inputs[0] = ordered[0];
    }
  };
  return row;
}

Arrays Nonzero(G x) {
  Arrays positions(x[0].rank(), Array{Dtype::kI64, {0}});
  ForEachIndex(x[0].shape, [&](const Ints& i) {
    if (x[0].at(i) == Number()) return;
    for (int axis = 0; axis < x[0].rank(); ++axis) {
      positions[axis].values.emplace_back(i[axis]);
      ++positions[axis].shape[0];
    }
  });
  return positions;
}

// `wanted` picks from values, indices, inverse indices and counts.
Row Unique(const char* function, const Ints& wanted) {
  return {absl::StrCat("unique { function: FUNCTION_UNIQUE_", function, " }"),
          kAll,
          {"T[3,5,7]", "T[1031]:small", "T[]", "T[0,3]"},
          [wanted](G x) {
            Numbers values, firsts, counts;
            Array inverse = x[0];
            inverse.dtype = Dtype::kI64;
            for (const int64_t i : StableOrder(x[0].values, false)) {
              if (values.empty() || values.back() != x[0].values[i]) {
                values.push_back(x[0].values[i]);
                firsts.emplace_back(i);
                counts.emplace_back(0);
              }
              counts.back() += 1;
              inverse.values[i] = values.size() - 1;
            }
            const Arrays all = {Vector(x.dtype, values),
                                Vector(Dtype::kI64, firsts), inverse,
                                Vector(Dtype::kI64, counts)};
            Arrays results;
            for (const int64_t k : wanted) results.push_back(all[k]);
            return results;
          },
          kAnyZero};
}

Row IsIn(bool invert) {
  return {
      invert ? "isin { invert: true }" : "isin {}",
      kAll,
      {"T[3,5,7] T[2,19]", "T[1031]:small T[3]:small",
       "T[67]:special T[9]:special", "T[] T[]", "T[3] T[0]", "T[0] T[3]"},
      [invert](G x) {
        return Map(Dtype::kBool, x[0], [&](const Number* value) {
          return Truth((std::ranges::count(x[1].values, *value) > 0) != invert);
        });
      }};
}

}  // namespace

Rows OrderRows() {
  const Examples lanes = {"T[3,5,7]", "T[1031]", "T[2,131]:small",
                          "T[1]",     "T[3,0]",  "T[0,3]"};
  // clang-format off
  return {
    {"sort {}", kAll, lanes, [](G x) { return Ordered(x[0], -1, false)[0]; }},
    {"sort { axis: 0 descending: true }", kAll, lanes, [](G x) { return Ordered(x[0], 0, true)[0]; }},
    {"argsort {}", kAll, lanes, [](G x) { return Ordered(x[0], -1, false)[1]; }},
    {"argsort { axis: 0 descending: true }", kAll, lanes, [](G x) { return Ordered(x[0], 0, true)[1]; }},
    Partition("partition", -1, {0}, lanes),
    Partition("partition", 0, {3, 64, 65, -1}, {"T[131,3]", "T[1031]:small", "T[300]:special"}),
    Partition("argpartition", -1, {0}, lanes),
    Partition("argpartition", 0, {3, 64, 65, -1}, {"T[131,3]", "T[1031]:small", "T[300]:special"}),
    {"top_k { k: @5 }", kAll, lanes, [](G x) { return Ordered(x[0], -1, true, 5); }},
    {"top_k { k: @2 axis: 0 mode: MODE_SMALLEST }", kAll, lanes, [](G x) { return Ordered(x[0], 0, false, 2); }},
    {"top_k { k: @300 }", kAll, {"T[1031]"}, [](G x) { return Ordered(x[0], -1, true, 300); }},
    {"top_k { k: @0 }", kAll, {"T[3,5]"}, [](G x) { return Ordered(x[0], -1, true, 0); }},
    SearchSorted(/*right=*/false, /*with_sorter=*/false),
    SearchSorted(/*right=*/true, /*with_sorter=*/true),
    {"nonzero {}", kAll, {"T[3,5,7]", "T[1031]:-1..1", "T[67]:special", "T[2,0]", "T[2]=0,0"}, Nonzero},
    Unique("VALUES", {0}),
    Unique("COUNTS", {0, 3}),
    Unique("INVERSE", {0, 2}),
    Unique("ALL", {0, 1, 2, 3}),
    {"bincount {}", kBits, {"T[1031]:0..1", "T[3]=0,0,0", "T[0]"}, [](G x) { return BinCount(x, 0); }, {}, InputCounts{1, 2}},
    {"bincount { minlength: @9 }", kBits, {"T[67]:0..1", "T[0]"}, [](G x) { return BinCount(x, 9); }, {}, InputCounts{1, 2}},
    {"bincount { minlength: @3 }", kOrdered, {"i16[331]:0..40 T[331]:small", "bool[9] T[9]:small", "u64[0] T[0]"}, [](G x) { return BinCount(x, 3); }, {}, InputCounts{1, 2}},
    {"bincount {}", kIntegers, {"T[1031]:0..127"}, [](G x) { return BinCount(x, 0); }, {}, InputCounts{1, 2}},
    IsIn(/*invert=*/false),
    IsIn(/*invert=*/true),
  };
  // clang-format on
}

}  // namespace tensord::ops::testing
