// The rows of the ops that only move elements: views, joins and indexing.

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

using G = const Given&;
using I = const Ints&;

constexpr InputCounts kAtLeastOne = {1, InputCounts::kAnyNumber};

Examples AnyShape() {
  return {"T[3,5,7]", "T[]", "T[1031]", "T[37,35]", "T[2,0,3]"};
}

// An op whose result has `shape`, and element source(i) of its input at i.
Row Moves(const char* step, const char* example, I shape,
          const std::function<Ints(Ints)>& source) {
  return {
      step, kAll, {example}, [=](G x) { return Gather(x[0], shape, source); }};
}

// An op that keeps the elements in their order.
Row Keeps(const char* step, const Examples& examples, I shape) {
  return {step, kAll, examples, [=](G x) { return Reshaped(x[0], shape); }};
}

Row Variadic(Row row, InputCounts counts = kAtLeastOne) {
  row.input_counts = counts;
  return row;
}

Array Flat(const Array& x) { return Reshaped(x, {Count(x.shape)}); }

Array Reversed(Array x) {
  std::ranges::reverse(x.values);
  return x;
}

Array Transposed(const Array& x) {
  Ints axes = Iota(x.rank());
  std::ranges::reverse(axes);
  return Permuted(x, axes);
}

Array Expanded(Array x, int axis) {
  x.shape.insert(x.shape.begin() + axis, 1);
  return x;
}

Array Joined(const Arrays& parts, int axis) {
  Ints shape = parts[0].shape;
  shape[axis] = 0;
  for (const Array& part : parts) shape[axis] += part.shape[axis];
  return Tabulate(parts[0].dtype, shape, [&](Ints i) {
    const Array* part = parts.data();
    while (i[axis] >= part->shape[axis]) i[axis] -= part++->shape[axis];
    return part->at(i);
  });
}

Array Stacked(Arrays parts, int axis) {
  for (Array& part : parts) part = Expanded(part, axis);
  return Joined(parts, axis);
}

Arrays Unstacked(const Array& x, int axis) {
  Ints shape = x.shape;
  shape.erase(shape.begin() + axis);
  Arrays parts;
  for (const int64_t position : Iota(x.shape[axis])) {
    parts.push_back(Gather(x, shape, [&](Ints i) {
      i.insert(i.begin() + axis, position);
      return i;
    }));
  }
  return parts;
}

int64_t Modulo(int64_t a, int64_t b) { return (a % b + b) % b; }

Array Rolled(const Array& x, int64_t shift, int axis) {
  return Gather(x, x.shape, [&](Ints i) {
    i[axis] = Modulo(i[axis] - shift, x.shape[axis]);
    return i;
  });
}

Array Repeated(const Array& x, const Array& counts, int axis) {
  Ints sources;
  for (const int64_t position : Iota(x.shape[axis])) {
    sources.insert(sources.end(), counts.IntegerAt({position}), position);
  }
  Ints shape = x.shape;
  shape[axis] = std::ssize(sources);
  return Gather(x, shape, [&](Ints i) {
    i[axis] = sources[i[axis]];
    return i;
  });
}

// `source` maps a position, which may lie outside [0, n), to one inside.
Row Pad(const char* mode, int64_t (*source)(int64_t position, int64_t n)) {
  return {
      absl::StrCat("pad { pad_width: [@1, @2, @9, @0] mode: MODE_", mode, " }"),
      kAll,
      {"T[3,4]", "T[1,1]", "T[2,37]"},
      [=](G x) {
        const Ints n = x[0].shape;
        return Gather(x[0], {n[0] + 3, n[1] + 9}, [&](I i) {
          return Ints{source(i[0] - 1, n[0]), source(i[1] - 9, n[1])};
        });
      }};
}

Row PadWithConstant(const char* parameters, int64_t before, int64_t after,
                    Number constant) {
  return {absl::StrCat("pad {", parameters, "}"),
          kAll,
          {"T[2,3,4]", "T[67]", "T[0,2]", "T[]"},
          [=](G x) {
            Ints shape = x[0].shape;
            for (int64_t& extent : shape) extent += before + after;
            return Tabulate(x.dtype, shape, [&](Ints i) {
              for (int axis = 0; axis < x[0].rank(); ++axis) {
                i[axis] -= before;
                if (i[axis] < 0 || i[axis] >= x[0].shape[axis]) return constant;
              }
              return x[0].at(i);
            });
          }};
}

Row Triangle(const char* step, bool (*keeps)(int64_t diagonal)) {
  return {step, kAll, {"T[2,3,5]", "T[37,35]", "T[1,1]", "T[0,3]"}, [=](G x) {
            return Tabulate(x.dtype, x[0].shape, [&](I i) {
              return keeps(i.back() - i[i.size() - 2]) ? x[0].at(i) : 0;
            });
          }};
}

// Subscripts, and the elements that they select.
struct Selection {
  std::string subscripts;
  std::string tensor;
  std::string index_tensors;
  Ints shape;
  // Gets the index tensors too.
  std::function<Ints(I, const Array*)> source;
  // For a write: the views that come before the subscripts.
  std::string through;
};

Ints Wrapped(Ints index, const Array& x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (index[axis] < 0) index[axis] += x.shape[axis];
  }
  return index;
}

Row Index(const Selection& s) {
  return {"index { subscripts: [" + s.subscripts + "] }",
          kAll,
          {s.tensor + " " + s.index_tensors},
          [s](G x) {
            return Gather(x[0], s.shape, [&](I i) {
              return Wrapped(s.source(i, x.inputs.data() + 1), x[0]);
            });
          }};
}

Row Write(const Selection& s) {
  Row write = {"write { subscripts: [" + s.subscripts + "] through: [" +
                   s.through + "] }",
               kAll};
  const Ints last(s.shape.end() - (s.shape.empty() ? 0 : 1), s.shape.end());
  for (const Array& values :
       {Array{Dtype::kI8, s.shape}, Array{Dtype::kI8, last}}) {
    write.examples.push_back(absl::StrCat(
        s.tensor, " T", TypeText(values).substr(2), " ", s.index_tensors));
  }
  write.examples.push_back(s.tensor + " f32[]=1 " + s.index_tensors);
  write.reference = [s](G x) {
    Array result = x[0];
    const Array values = CastArray(x[1], x.dtype);
    ForEachIndex(s.shape, [&](I i) {
      const Ints target = Wrapped(s.source(i, x.inputs.data() + 2), result);
      result.values[result.PositionOf(target)] = values.at(i);
    });
    return result;
  };
  return write;
}

// The shape of `take`, and the index into x for each index into it.
std::pair<Ints, std::function<Ints(Ints)>> Taken(const Array& x,
                                                 const Array& indices,
                                                 int axis) {
  Ints shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(),
               indices.shape.end());
  return {shape, [&, axis](Ints i) {
            const auto first = i.begin() + axis;
            const auto last = first + indices.rank();
            const int64_t position = indices.IntegerAt({first, last});
            i.insert(i.erase(first, last), position);
            return Wrapped(i, x);
          }};
}

// The same for `take_along_axis`.
std::pair<Ints, std::function<Ints(Ints)>> TakenAlong(const Array& x,
                                                      const Array& indices,
                                                      int axis) {
  Array lanes{x.dtype, x.shape};
  lanes.shape[axis] = 1;
  return {CommonShape({lanes, indices}), [&, axis](Ints i) {
            i[axis] = indices.IntegerAt(i);
            return Wrapped(i, x);
          }};
}

Array Take(const Array& x, const Array& indices, int axis, bool along = false) {
  const auto [shape, source] = (along ? TakenAlong : Taken)(x, indices, axis);
  return Gather(x, shape, source);
}

Row ScatterAdd(const char* step, int axis, const Examples& examples) {
  return {step, kNumbers, examples,
          [axis](G x) {
            const auto [shape, target] =
                (x[1].rank() > 1 ? TakenAlong : Taken)(x[0], x[1], axis);
            Array result = x[0];
            ForEachIndex(shape, [&](I i) {
              Number& sum = result.values[result.PositionOf(target(i))];
              sum = Add(x.dtype, sum, x[2].at(i));
            });
            return result;
          },
          kAnyZero};
}

// Keeps the number at which sign * x is largest.
Row ScatterExtreme(const char* step, int sign, int axis,
                   const Examples& examples) {
  return {step, kOrdered, examples,
          [=](G x) {
            const auto [shape, target] =
                (x[1].rank() > 1 ? TakenAlong : Taken)(x[0], x[1], axis);
            Array result = x[0];
            ForEachIndex(shape, [&](I i) {
              Number& kept = result.values[result.PositionOf(target(i))];
              const Number value = x[2].at(i);
              if (IsNan(value) || sign * value.real() > sign * kept.real())
                kept = value;
            });
            return result;
          },
          kAnyZero};
}

}  // namespace

Rows ShapeRows() {
  // clang-format off
  return {
    {"reshape { shape: [@-1] }", kAll, AnyShape(), [](G x) { return Flat(x[0]); }},
    Keeps("reshape { shape: [@5, @1, @-1, @3] }", {"T[3,5,7]", "T[105]", "T[5,21]"}, {5, 1, 7, 3}),
    Keeps("reshape {}", {"T[1,1]", "T[]"}, {}),
    Keeps("reshape { shape: [@7, @0] }", {"T[0,3]"}, {7, 0}),
    {"permute {}", kAll, AnyShape(), [](G x) { return Transposed(x[0]); }},
    {"permute { axes: [-3, 2, 1] }", kAll, {"T[3,2,4]"}, [](G x) { return Permuted(x[0], {0, 2, 1}); }},
    {"permute { axes: [1, -1, 0] }", kAll, {"T[3,5,7]", "T[2,0,3]"}, [](G x) { return Permuted(x[0], {1, 2, 0}); }},
    {"move_axis { source: [0, -1] destination: [2, 1] }", kAll, {"T[2,3,4,5]", "T[2,0,1,3]"}, [](G x) { return Permuted(x[0], {1, 3, 0, 2}); }},
    {"move_axis {}", kAll, AnyShape(), [](G x) { return x[0]; }},
    {"matrix_transpose {}", kAll, {"T[3,5,7]", "T[2,0,3]"}, [](G x) { return Permuted(x[0], {0, 2, 1}); }},
    Variadic({"broadcast { shape: [@2, @3, @5] }", kAll, {"T[3,1]", "T[]", "T[2,3,5]"}, [](G x) { return BroadcastTo(x[0], {2, 3, 5}); }}, {0, InputCounts::kAnyNumber}),
    Variadic({"broadcast {}", kAll, {"T[3,1] i8[5]", "T[3,1] T[3,5]", "T[] T[]", "T[0] T[2,1]"}, [](G x) { return Arrays{BroadcastTo(x[0], CommonShape(x.inputs)), BroadcastTo(x[1], CommonShape(x.inputs))}; }}, {0, InputCounts::kAnyNumber}),
    {"flip {}", kAll, AnyShape(), [](G x) { return Reversed(x[0]); }},
    {"flip { axis {} }", kAll, {"T[3,5]"}, [](G x) { return x[0]; }},
    Moves("flip { axis { values: [-1, 0] } }", "T[3,5,7]", {3, 5, 7}, [](I i) { return Ints{2 - i[0], i[1], 6 - i[2]}; }),
    Keeps("squeeze {}", {"T[1,3,1,5]", "T[3,5]"}, {3, 5}),
    Keeps("squeeze { axis { values: [-2] } }", {"T[1,0,1,5]"}, {1, 0, 5}),
    {"expand {}", kAll, AnyShape(), [](G x) { return Expanded(x[0], 0); }},
    Keeps("expand { axis { values: [-1, 1] } }", {"T[3,5]"}, {3, 1, 5, 1}),
    Moves("diagonal {}", "T[2,3,5]", {2, 3}, [](I i) { return Ints{i[0], i[1], i[1]}; }),
    Moves("diagonal { offset: @3 }", "T[3,5]", {2}, [](I i) { return Ints{i[0], i[0] + 3}; }),
    Moves("diagonal { offset: @-1 }", "T[5,3]", {3}, [](I i) { return Ints{i[0] + 1, i[0]}; }),
    Keeps("diagonal { offset: @-9223372036854775808 }", {"T[2,0,3]"}, {2, 0}),
    {"unstack {}", kAll, {"T[3,5]", "T[2]", "T[2,0]", "T[0,2]"}, [](G x) { return Unstacked(x[0], 0); }},
    {"unstack { axis: -2 }", kAll, {"T[3,5,7]"}, [](G x) { return Unstacked(x[0], 1); }},
    {"size {}", kAll, AnyShape(), [](G x) { return Array{Dtype::kI64, {}, {static_cast<Real>(x[0].values.size())}}; }},
    {"size { axis { values: [0, -1] } }", kAll, {"T[3,5,7]"}, [](G) { return Array{Dtype::kI64, {}, {21}}; }},
    {"stop_gradient {}", kAll, AnyShape(), [](G x) { return x[0]; }},
    {"copy {}", kAll, AnyShape(), [](G x) { return x[0]; }},

    Variadic({"concat {}", kAll, {"T[2,5] T[0,5] T[3,5]", "T[1031] T[3]", "T[2,0]"}, [](G x) { return Joined(x.inputs, 0); }}),
    Variadic({"concat { axis: -1 }", kAll, {"T[3,5,7] T[3,5,1] T[3,5,2]"}, [](G x) { return Joined(x.inputs, 2); }}),
    Variadic({"concat { flatten: true }", kAll, {"T[3,5] T[]", "T[0] T[2,3,4]"}, [](G x) { return Joined({Flat(x[0]), Flat(x[1])}, 0); }}),
    Variadic({"stack {}", kAll, {"T[3,5] T[3,5] T[3,5]", "T[] T[]", "T[0]"}, [](G x) { return Stacked(x.inputs, 0); }}),
    Variadic({"stack { axis: -1 }", kAll, {"T[3,37] T[3,37]"}, [](G x) { return Stacked(x.inputs, 2); }}),
    {"append {}", kAll, {"T[3,5] T[2,5]", "T[0,5] T[1,5]", "T[1031] T[0]", "T[2,3] f32[4,3]:0..1"}, [](G x) { return Joined({x[0], CastArray(x[1], x.dtype)}, 0); }},
    {"append {}", kAll, {"T[3,5] T[5]", "T[7] T[]"}, [](G x) { return Joined({x[0], Expanded(x[1], 0)}, 0); }},
    {"roll { shift: [@-9] }", kAll, AnyShape(), [](G x) { return Reshaped(Rolled(Flat(x[0]), -9, 0), x[0].shape); }},
    {"roll { shift: [@1, @23] axis: [0, -1] }", kAll, {"T[3,5,7]", "T[0,1,2]"}, [](G x) { return Rolled(Rolled(x[0], 1, 0), 23, 2); }},
    {"roll { shift: [@2] axis: [1] }", kAll, {"T[3,5]"}, [](G x) { return Rolled(x[0], 2, 1); }},
    {"roll { shift: [@2] axis: [0, 1] }", kAll, {"T[3,5]"}, [](G x) { return Rolled(Rolled(x[0], 2, 0), 2, 1); }},
    {"repeat {}", kAll, {"T[3,5] 2", "T[] 3", "T[2,3] i32[6]:0..3", "T[0] 2", "T[3] 0"}, [](G x) { return Repeated(Flat(x[0]), x[1], 0); }},
    {"repeat { axis: 1 }", kAll, {"T[3,5,7] u8[5]:0..3", "T[2,3] i64[1]=4"}, [](G x) { return Repeated(x[0], x[1], 1); }},
    Moves("tile { repetitions: [@2, @3] }", "T[2,3,5]", {2, 6, 15}, [](I i) { return Ints{i[0], i[1] % 3, i[2] % 5}; }),
    Moves("tile { repetitions: [@2, @1, @3] }", "T[5]", {2, 1, 15}, [](I i) { return Ints{i[2] % 5}; }),
    Moves("tile { repetitions: [@0] }", "T[2,3]", {2, 0}, [](I i) { return i; }),
    Moves("tile { repetitions: [@2] }", "T[3,2]", {3, 4}, [](I i) { return Ints{i[0], i[1] % 2}; }),
    {"tile {}", kAll, AnyShape(), [](G x) { return x[0]; }},
    PadWithConstant("pad_width: [@2]", 2, 2, 0),
    PadWithConstant("pad_width: [@0, @3] constant_values { bool_value: true }", 0, 3, 1),
    Moves("pad { pad_width: [@0, @0, @1, @0] mode: MODE_WRAP }", "T[3,2]", {3, 3}, [](I i) { return Ints{i[0], (i[1] + 1) % 2}; }),
    Pad("EDGE", [](int64_t i, int64_t n) { return std::clamp<int64_t>(i, 0, n - 1); }),
    Pad("WRAP", Modulo),
    Pad("REFLECT", [](int64_t i, int64_t n) { return n == 1 ? 0 : std::min(Modulo(i, 2 * n - 2), Modulo(-i, 2 * n - 2)); }),
    Pad("SYMMETRIC", [](int64_t i, int64_t n) { return std::min(Modulo(i, 2 * n), Modulo(-1 - i, 2 * n)); }),
    Triangle("tril {}", [](int64_t k) { return k <= 0; }),
    Triangle("tril { k: @-2 }", [](int64_t k) { return k <= -2; }),
    Triangle("tril { k: @9223372036854775807 }", [](int64_t) { return true; }),
    Triangle("triu { k: @1 }", [](int64_t k) { return k >= 1; }),
    Triangle("triu { k: @-9223372036854775808 }", [](int64_t) { return true; }),
  };
  // clang-format on
}

Rows IndexingRows() {
  using T = const Array*;
  // clang-format off
  const Selection selections[] = {
    {"", "T[3,5]", "", {3, 5}, [](I i, T) { return i; }},
    {"{ellipsis {}}, {at: @1}", "T[3,5]", "", {3}, [](I i, T) { return Ints{i[0], 1}; }},
    {"{ellipsis {}}, {at: @1}, {slice {}}", "T[3,3]", "", {3}, [](I i, T) { return Ints{1, i[0]}; }},
    {"{ellipsis {}}", "T[]", "", {}, [](I i, T) { return i; }},
    {"{at: @-1}, {at: @2}", "T[3,5]", "", {}, [](I, T) { return Ints{2, 2}; }},
    {"{slice {start: @2 stop: @-1}}", "T[1031]", "", {1028}, [](I i, T) { return Ints{i[0] + 2}; }},
    {"{slice {start: @2 stop: @1}}", "T[3,5]", "", {0, 5}, [](I i, T) { return i; }},
    {"{slice {step: @-2}}, {slice {start: @-99 stop: @99 step: @3}}", "T[4,7]", "", {2, 3}, [](I i, T) { return Ints{3 - 2 * i[0], 3 * i[1]}; }},
    {"{slice {step: @-9223372036854775808}}", "T[4,3]", "", {1, 3}, [](I i, T) { return Ints{3, i[1]}; }},
    {"{new_axis {}}, {ellipsis {}}, {at: @1}, {new_axis {}}", "T[3,5,7]", "", {1, 3, 5, 1}, [](I i, T) { return Ints{i[1], i[2], 1}; }},
    {"{tensor {}}", "T[5,7]", "i64[9]:-5..4", {9, 7}, [](I i, T t) { return Ints{t[0].IntegerAt({i[0]}), i[1]}; }},
    {"{tensor {}}", "T[5,7]", "u8[0]", {0, 7}, [](I i, T) { return i; }},
    {"{tensor {}}", "T[67]", "i16[1031]:-67..66", {1031}, [](I i, T t) { return Ints{t[0].IntegerAt(i)}; }},
    {"{slice {}}, {tensor {}}, {tensor {}}", "T[3,5,7]", "u8[2,1]:0..4 i32[4]:-7..6", {3, 2, 4}, [](I i, T t) { return Ints{i[0], t[0].IntegerAt(i), t[1].IntegerAt(i)}; }},
    // Tensors and positions that are apart put their axes first.
    {"{slice {}}, {at: @1}, {slice {}}, {tensor {}}", "T[2,3,5,7]", "u64[4]:0..6", {4, 2, 5}, [](I i, T t) { return Ints{i[1], 1, i[2], t[0].IntegerAt({i[0]})}; }},
    {"{tensor {}}", "T[2,3,5]", "bool[2,3]=0,1,0,1,0,1", {3, 5}, [](I i, T) { return Ints{(2 * i[0] + 1) / 3, (2 * i[0] + 1) % 3, i[1]}; }},
    {"{ellipsis {}}, {tensor {}}", "T[3,4]", "bool[4]=1,0,0,1", {3, 2}, [](I i, T) { return Ints{i[0], 3 * i[1]}; }},
    {"{tensor {}}, {tensor {}}", "T[3,4]", "bool[3]=1,0,1 i8[2]=-1,1", {2}, [](I i, T t) { return Ints{2 * i[0], t[1].IntegerAt(i)}; }},
    {"{tensor {}}", "T[3]", "bool[]=1", {1, 3}, [](I i, T) { return Ints{i[1]}; }},
    {"{tensor {}}", "T[3]", "bool[]=0", {0, 3}, [](I i, T) { return i; }},
  };
  const std::string tail = "{index {subscripts {slice {start: @1}}}}";
  const Selection through_views[] = {
    {"{slice {}}, {at: @1}", "T[3,5]", "", {5}, [](I i, T) { return Ints{1, i[0]}; }, "{permute {}}"},
    {"{at: @7}", "T[3,5]", "", {}, [](I, T) { return Ints{1, 2}; }, "{reshape {shape: [@-1]}}"},
    {"", "T[37,35]", "", {35, 37}, [](I i, T) { return Ints{i[1], 34 - i[0]}; }, "{matrix_transpose {}}, {flip {axis {values: 0}}}"},
    {"", "T[4,1,5]", "", {1, 3}, [](I i, T) { return Ints{i[1] + 1, 0, i[1] + 2}; }, "{squeeze {}}, " + tail + ", {diagonal {offset: @2}}, {expand {}}"},
    {"{slice {step: @2}}", "T[2,3,5]", "", {3, 6}, [](I i, T) { return Ints{i[1] / 3, i[1] % 3, 2 * i[0]}; }, "{move_axis {source: -1 destination: 0}}, {reshape {shape: [@5, @6]}}"},
    {"", "T[1,5]", "", {0}, [](I i, T) { return i; }, tail + ", {permute {}}, {reshape {shape: [@0]}}"},
    {"{tensor {}}", "T[5,7]", "i64[9]:-4..3", {9, 7}, [](I i, T t) { return Ints{Modulo(t[0].IntegerAt({i[0]}), 4) + 1, i[1]}; }, tail},
    {"{tensor {}}", "T[3,2]", "bool[2,3]=0,1,0,1,0,1", {3}, [](I i, T) { return Ints{2 - (2 * i[0] + 1) % 3, (2 * i[0] + 1) / 3}; }, "{index {subscripts {slice {step: @-1}}}}, {permute {}}"},
  };
  Rows rows = {
    {"take {}", kAll, {"T[3,5] i64[2,9]:-15..14", "T[] u8[2]=0,0", "T[3] 1", "T[0] i32[0]"}, [](G x) { return Take(Flat(x[0]), x[1], 0); }},
    {"take { axis: 0 }", kAll, {"T[5,67] i8[9]:-5..4", "T[3,0] u16[2]:0..2"}, [](G x) { return Take(x[0], x[1], 0); }},
    {"take { axis: -2 }", kAll, {"T[3,5,7] u32[2,3]:0..4", "T[3,5,7] i64[]=-1"}, [](G x) { return Take(x[0], x[1], 1); }},
    {"take_along_axis {}", kAll, {"T[3,5] i64[3,9]:-5..4", "T[3,5] u8[1,2]:0..4", "T[1,5] i32[3,2]:0..4", "T[3,5] i64[3,0]"}, [](G x) { return Take(x[0], x[1], 1, true); }},
    {"take_along_axis { axis: 0 }", kAll, {"T[3,5,7] i16[4,5,7]:-3..2", "T[67] i64[1031]:0..66"}, [](G x) { return Take(x[0], x[1], 0, true); }},
    ScatterAdd("scatter_add {}", 0, {"T[5,7]:small i64[9]:-5..4 T[9,7]:small", "T[67]:spiked u8[1031]:0..66 T[]=1", "T[3,2]:small i32[]=1 T[2]:small", "T[3] i64[0] T[0]"}),
    ScatterAdd("scatter_add { axis: -1 }", 1, {"T[3,5]:small i64[3,9]:-5..4 T[3,9]:small", "T[3,5]:small i64[4]:0..4 T[3,1]:small"}),
    ScatterExtreme("scatter_max {}", 1, 0, {"T[5,7] i64[9]:-5..4 T[9,7]", "T[67] u8[131]:0..66 T[131]", "T[3,2] i32[]=1 T[]", "T[3] i64[0] T[0]"}),
    ScatterExtreme("scatter_min { axis: -1 }", -1, 1, {"T[3,5] i64[3,9]:-5..4 T[3,9]", "T[3,5] i64[4]:0..4 T[3,1]"}),
  };
  // clang-format on
  for (const Selection& selection : selections) {
    rows.push_back(Index(selection));
    rows.push_back(Write(selection));
  }
  for (const Selection& selection : through_views) {
    rows.push_back(Write(selection));
  }
  return rows;
}

}  // namespace tensord::ops::testing
