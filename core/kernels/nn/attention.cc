#include "core/kernels/nn/attention.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/elementwise/sequence.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/matmul/panels.h"
#include "core/kernels/nn/normalize.h"
#include "core/kernels/nn/rows.h"
#include "core/kernels/reduce/reduce.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A task packs each block of keys and values once for this many queries.
constexpr int64_t kQueriesPerTask = 384;
constexpr int64_t kKeysPerBlock = 256;
// The scores of this many queries and a block of keys stay in L1.
constexpr int64_t kQueriesAtOnce = 4 * kMicroTileRows;

// The scores that the gradients compute at a time, if one query has no more.
constexpr int64_t kScoresAtOnce = 1 << 20;

// The matrices in the last two axes of a tensor.
class Stack {
 public:
  explicit Stack(const Tensor& tensor)
      : first_(MatrixOf(tensor)), batch_(tensor.layout()) {
    batch_.shape.resize(batch_.rank() - 2);
    batch_.strides.resize(batch_.rank());
    batch_.offset = 0;
    batch_ = batch_.Coalesced();
  }

  int64_t count() const { return batch_.count(); }
  Matrix operator[](int64_t index) const {
    Matrix matrix = first_;
    matrix.data += batch_.PositionOf(index) * SizeOf(matrix.dtype);
    return matrix;
  }

 private:
  Matrix first_;
  Layout batch_;
};

// `mask` with dense rows, and still broadcast along its other axes.
absl::StatusOr<Tensor> WithDenseRows(const Context& context,
                                     const Tensor& mask) {
  if (MatrixOf(mask).dense_rows()) return mask;
  Layout rows = mask.layout().Unbroadcast();
  rows.shape.back() = mask.shape().back();
  rows.strides.back() = mask.strides().back();
  ABSL_ASSIGN_OR_RETURN(const Tensor dense, Clone(context, mask.View(rows)));
  return dense.View(dense.layout().BroadcastTo(mask.shape()));
}

// Where the parts of a worker's scratch begin.
struct Scratch {
  Scratch(Dtype dtype, int64_t keys, int64_t head_size, int64_t width) {
    const auto reserve = [&](int64_t size) {
      return std::exchange(bytes, SaturatingAdd(bytes, size));
    };
    packed_keys = reserve(PackedBytes(head_size, keys, dtype));
    packed_values = reserve(PackedBytes(keys, width, dtype));
    scores = reserve(kQueriesAtOnce * RoundUp(keys, 16) * SizeOf(dtype));
    lines =
        reserve(PackingScratchBytes(keys, std::max(head_size, width), dtype));
  }

  int64_t bytes = 0;
  int64_t packed_keys;
  int64_t packed_values;
  int64_t scores;
  int64_t lines;
};

// Some queries of one head, from number `first` on.
struct Queries {
  int64_t first;
  Matrix query;
  Matrix key;
  Matrix value;
  Matrix mask;  // Null data for none.
  Matrix result;
};

// Returns whether a result is NaN.
bool DivideRows(const Matrix matrix, const double* totals) {
  return VisitComputeDtype(matrix.dtype, [&]<typename T>() {
    int64_t nans = 0;
    for (int64_t i = 0; i < matrix.rows; ++i) {
      // A query that no key takes part in keeps its zeros.
      const auto factor = static_cast<T>(totals[i] == 0 ? 0 : 1 / totals[i]);
      T* const row = matrix.as<T>() + i * matrix.row_stride;
      for (int64_t j = 0; j < matrix.columns; ++j) row[j] *= factor;
      nans += std::count_if(row, row + matrix.columns,
                            [](T x) { return std::isnan(x); });
    }
    return nans > 0;
  });
}

// A key that is excluded has the weight 0, which keeps its value out of a
// product only if that is finite. This takes the other elements of a block of
// values out of the product, and adds them just for the queries that see them.
class NonFiniteValues {
 public:
  NonFiniteValues(const Matrix& values, std::byte* packed) : values_(values) {
    VisitComputeDtype(values.dtype, [&]<typename T>() {
      for (int64_t j = 0; j < values.rows; ++j) {
        for (int64_t c = 0; c < values.columns && !keys_[j]; ++c) {
          keys_[j] = !std::isfinite(At<T>(values, j, c));
        }
      }
      if (keys_.none()) return;
      T* const first = reinterpret_cast<T*>(packed);
      const int64_t bytes =
          PackedBytes(values.rows, values.columns, values.dtype);
      std::replace_if(
          first, reinterpret_cast<T*>(packed + bytes),
          [](T x) { return !std::isfinite(x); }, T{0});
    });
  }

  // After the product of the block's weights and the packed values.
  void AddTo(const ScoreBlock& block) const {
    VisitComputeDtype(values_.dtype, [&]<typename T>() {
      for (int64_t j = 0; j < values_.rows; ++j) {
        for (int64_t i = 0; keys_[j] && i < block.scores.rows; ++i) {
          if (j >= block.visible + i) continue;
          if (block.mask.data && At<T>(block.mask, i, j) == -kInfinity)
            continue;
          for (int64_t c = 0; c < values_.columns; ++c) {
            const T value = At<T>(values_, j, c);
            if (std::isfinite(value)) continue;
            At<T>(block.sums, i, c) += At<T>(block.scores, i, j) * value;
          }
        }
      }
    });
  }

 private:
  template <typename T>
  static T& At(const Matrix& matrix, int64_t row, int64_t column) {
    return matrix
        .as<T>()[row * matrix.row_stride + column * matrix.column_stride];
  }

  const Matrix values_;
  std::bitset<kKeysPerBlock> keys_;  // Those whose value has such an element.
};

// Milakov and Gimelshein's running softmax, over one block of keys at a time.
// Unless `careful`, excluded values must be finite. Returns whether a result is
// NaN, as it is if one was not.
bool AttendTo(const Context& context, const Attention& attention,
              const Queries& queries, const Scratch& at, std::byte* scratch,
              bool careful) {
  const auto& [first, query, key, value, mask, result] = queries;
  std::array<double, kQueriesPerTask> highest;
  std::array<double, kQueriesPerTask> totals;
  std::fill_n(highest.begin(), query.rows, -kInfinity);
  std::fill_n(totals.begin(), query.rows, 0);
  const int64_t end =
      attention.causal ? std::min(key.rows, first + query.rows) : key.rows;
  for (int64_t k = 0; k < end; k += kKeysPerBlock) {
    if (k > 0 && !context.CheckCancelled().ok()) return false;
    const int64_t keys = std::min(kKeysPerBlock, end - k);
    PackPanels(key.Block(k, 0, keys, key.columns).Transposed(), key.dtype,
               scratch + at.packed_keys, scratch + at.lines);
    const Matrix values = value.Block(k, 0, keys, value.columns);
    PackPanels(values, value.dtype, scratch + at.packed_values,
               scratch + at.lines);
    std::optional<NonFiniteValues> non_finite;
    if (careful) non_finite.emplace(values, scratch + at.packed_values);
    for (int64_t i = 0; i < query.rows; i += kQueriesAtOnce) {
      const int64_t rows = std::min(kQueriesAtOnce, query.rows - i);
      const int64_t visible = attention.causal ? first + i + 1 - k : keys;
      if (visible + rows <= 1) continue;
      const int64_t seen = std::min(keys, visible + rows - 1);
      const Matrix scores = {
          scratch + at.scores, query.dtype, rows, seen, seen, 1};
      const Matrix sums = result.Block(i, 0, rows, result.columns);
      MultiplyPanels({.a = query.Block(i, 0, rows, query.columns),
                      .panels = scratch + at.packed_keys,
                      .c = scores});
      const ScoreBlock block = {
          .scores = scores,
          .scale = attention.scale,
          .mask = mask.data ? mask.Block(i, k, rows, seen) : mask,
          .visible = visible,
          .highest = &highest[i],
          .totals = &totals[i],
          .sums = sums};
      ExponentiateScores(block);
      MultiplyPanels({.a = scores,
                      .panels = scratch + at.packed_values,
                      .c = sums,
                      .accumulate = k > 0,
                      .unused_rows = keys - seen});
      if (non_finite) non_finite->AddTo(block);
    }
  }
  return DivideRows(result, totals.data());
}

Tensor RowsOf(const Tensor& stack, int64_t first, int64_t count) {
  return stack.View(stack.layout().Sliced(stack.rank() - 2, first, count));
}

bool ExcludesKeys(const Attention& attention) {
  return attention.mask || attention.causal;
}

// For some queries, true at the keys that come after them.
absl::StatusOr<Expression> Later(const Context& context,
                                 const Attention& attention, int64_t first,
                                 int64_t count) {
  ABSL_ASSIGN_OR_RETURN(const Tensor queries,
                        IntegerSequence(context, Dtype::kI64, count, first, 1));
  ABSL_ASSIGN_OR_RETURN(const Tensor keys,
                        IntegerSequence(context, Dtype::kI64,
                                        attention.key.shape().end()[-2], 0, 1));
  return Call("greater", {keys, queries.View(queries.layout().Expanded(1))});
}

// The pairs of some queries and the keys that do not take part. Their weight of
// 0 keeps them out of a product only if the other factor is finite; this keeps
// them out whatever it is. A default Exclusions does nothing.
class Exclusions {
 public:
  static absl::StatusOr<Exclusions> Of(const Context& context,
                                       const Attention& attention,
                                       int64_t first, int64_t count) {
    Expression pairs = Scalar(false);
    if (attention.causal) {
      ABSL_ASSIGN_OR_RETURN(pairs, Later(context, attention, first, count));
    }
    if (attention.mask) {
      const Tensor mask = RowsOf(*attention.mask, first, count);
      pairs = Call("logical_or", {pairs, Call("equal", {mask, -kInfinity})});
    }
    Exclusions exclusions;
    ABSL_ASSIGN_OR_RETURN(exclusions.pairs_,
                          Evaluate(context, std::move(pairs)));
    return exclusions;
  }

  // `x`, which has an element for each pair, with `other` for these.
  Expression Replace(Expression x, double other) const {
    return pairs_ ? Call("where", {*pairs_, other, std::move(x)})
                  : std::move(x);
  }

  // The product of `a`, or of its transpose, and `b`. `a` has an element for
  // each pair, which is 0 for these.
  absl::StatusOr<Expression> Multiply(const Context& context, const Tensor& a,
                                      bool transposed, const Tensor& b) const {
    const auto product = [&](Expression left,
                             Expression right) -> absl::StatusOr<Tensor> {
      ABSL_ASSIGN_OR_RETURN(const Tensor x, Evaluate(context, std::move(left)));
      ABSL_ASSIGN_OR_RETURN(const Tensor y,
                            Evaluate(context, std::move(right)));
      return Matmul(context, transposed ? Transposed(x) : x, y, a.dtype());
    };
    ABSL_ASSIGN_OR_RETURN(Tensor plain, product(a, b));
    if (!pairs_) return plain;
    const Expression finite = Call("isfinite", {b});
    ABSL_ASSIGN_OR_RETURN(const Tensor tame,
                          product(a, Call("where", {finite, b, 0})));
    // How many of the other elements of b each result does take in.
    ABSL_ASSIGN_OR_RETURN(
        const Tensor wild,
        product(Call("logical_not", {*pairs_}), Call("logical_not", {finite})));
    return Call("where", {wild, plain, tame});
  }

 private:
  std::optional<Tensor> pairs_;
};

// The softmax of the scores of some queries.
absl::StatusOr<Tensor> Probabilities(const Context& context,
                                     const Attention& attention, int64_t first,
                                     int64_t count,
                                     const Exclusions& exclusions) {
  const int last = attention.query.rank() - 1;
  ABSL_ASSIGN_OR_RETURN(
      Expression scores,
      Matmul(context, RowsOf(attention.query, first, count),
             Transposed(attention.key), attention.query.dtype()));
  scores = std::move(scores) * attention.scale;
  if (attention.mask) {
    scores = std::move(scores) + RowsOf(*attention.mask, first, count);
  }
  if (attention.causal) {
    ABSL_ASSIGN_OR_RETURN(const Expression later,
                          Later(context, attention, first, count));
    scores = Call("where", {later, -kInfinity, scores});
  }
  ABSL_ASSIGN_OR_RETURN(
      Tensor all,
      Evaluate(context, exclusions.Replace(std::move(scores), -kInfinity)));
  ABSL_ASSIGN_OR_RETURN(const Tensor highest,
                        Reduce(context, Fold::kMax, all, {last}));
  ABSL_ASSIGN_OR_RETURN(all, Softmax(context, std::move(all), last, false));
  const Expression sees_none = Call("equal", {highest, -kInfinity});
  return Evaluate(context,
                  exclusions.Replace(Call("where", {sees_none, 0, all}), 0));
}

// Adds `part` to a view of a tensor that the caller has made.
absl::Status AddTo(const Context& context, const Tensor& total,
                   const Expression& part) {
  ABSL_ASSIGN_OR_RETURN(const Tensor sum, Evaluate(context, total + part));
  return Copy(context, sum, total);
}

// Unless `careful`, what is excluded must be finite, or a total is NaN.
absl::StatusOr<Tensors> Gradients(const Context& context,
                                  const Attention& attention,
                                  const Tensor& gradient,
                                  const std::optional<Shape>& mask_shape,
                                  bool careful) {
  const auto& [query, key, value, mask, scale, causal] = attention;
  const Dtype dtype = query.dtype();
  const int last = query.rank() - 1;
  Tensors totals;
  for (const Shape* shape : {&query.shape(), &key.shape(), &value.shape(),
                             mask_shape ? &*mask_shape : nullptr}) {
    if (shape == nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(totals.emplace_back(),
                          Full(context, dtype, *shape, Scalar(0)));
  }
  if (gradient.count() == 0 || key.count() == 0) return totals;

  const int64_t count = query.shape()[last - 1];
  // As many queries as the keys are deep take no more memory than those do.
  const int64_t each = std::max(
      key.shape()[last], kScoresAtOnce / (key.count() / key.shape()[last]));
  for (int64_t first = 0; first < count; first += each) {
    const int64_t rows = std::min(each, count - first);
    const Tensor incoming = RowsOf(gradient, first, rows);
    Exclusions exclusions;
    if (careful) {
      ABSL_ASSIGN_OR_RETURN(exclusions,
                            Exclusions::Of(context, attention, first, rows));
    }
    const auto add_product = [&](const Tensor& total, const Tensor& a,
                                 bool transposed,
                                 const Tensor& b) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const Expression product,
                            exclusions.Multiply(context, a, transposed, b));
      return AddTo(context, total, product);
    };
    ABSL_ASSIGN_OR_RETURN(
        const Tensor weights,
        Probabilities(context, attention, first, rows, exclusions));
    ABSL_RETURN_IF_ERROR(
        add_product(totals[2], weights, /*transposed=*/true, incoming));
    ABSL_ASSIGN_OR_RETURN(Tensor scores,
                          Matmul(context, incoming, Transposed(value), dtype));
    ABSL_ASSIGN_OR_RETURN(
        const Tensor mean,
        Reduce(context, Fold::kSum, exclusions.Replace(weights * scores, 0),
               {last}));
    ABSL_ASSIGN_OR_RETURN(
        scores,
        Evaluate(context, exclusions.Replace(weights * (scores - mean), 0)));
    if (mask_shape) {
      const Tensor total = (*mask_shape)[last - 1] == 1
                               ? totals[3]
                               : RowsOf(totals[3], first, rows);
      ABSL_ASSIGN_OR_RETURN(const Tensor part,
                            SumTo(context, scores, total.shape()));
      ABSL_RETURN_IF_ERROR(AddTo(context, total, part));
    }
    ABSL_ASSIGN_OR_RETURN(scores, Evaluate(context, scores * scale));
    ABSL_RETURN_IF_ERROR(add_product(RowsOf(totals[0], first, rows), scores,
                                     /*transposed=*/false, key));
    ABSL_RETURN_IF_ERROR(add_product(totals[1], scores, /*transposed=*/true,
                                     RowsOf(query, first, rows)));
  }
  return totals;
}

}  // namespace

absl::StatusOr<Tensor> Attend(const Context& context, Attention attention) {
  const Dtype dtype = attention.query.dtype();
  const int last = attention.query.rank() - 1;
  const int64_t count = attention.query.shape()[last - 1];
  const int64_t head_size = attention.query.shape()[last];
  const int64_t keys = attention.value.shape()[last - 1];
  const int64_t width = attention.value.shape()[last];
  Shape shape = attention.query.shape();
  shape[last] = width;
  if (keys == 0 || CountOf(shape) == 0) {
    return Full(context, dtype, shape, Scalar(0));
  }
  Axes order = MemoryOrder(attention.query.layout());
  if (order.back() != last) order = AllAxes(last + 1);
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        AllocateInOrder(context, dtype, shape, order));
  std::optional<Stack> masks;
  if (attention.mask) {
    ABSL_ASSIGN_OR_RETURN(attention.mask,
                          WithDenseRows(context, *attention.mask));
    masks.emplace(*attention.mask);
  }
  context.Explain("attention: Highway ", InstructionSet(), " panels");

  const Stack queries(attention.query);
  const Stack key_stack(attention.key);
  const Stack values(attention.value);
  const Stack results(result);
  const int64_t each =
      SharedPiece(context, count, queries.count(), kQueriesAtOnce,
                  kQueriesPerTask, kMicroTileRows);
  const int64_t blocks = CeilDivide(count, each);
  constexpr int64_t kCostOfStarting = 1 << 13;
  const Work work = {
      queries.count() * blocks,
      SaturatingAdd(SaturatingMultiply(SaturatingMultiply(each + 8, keys),
                                       (head_size + width) / 8 + 4),
                    kCostOfStarting)};
  const Scratch at(dtype, std::min(keys, kKeysPerBlock), head_size, width);
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<Buffer> scratch,
      context.Allocate(SaturatingMultiply(at.bytes, context.Workers(work))));
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t head = task / blocks;
          const int64_t first = task % blocks * each;
          const int64_t rows = std::min(each, count - first);
          const Queries some = {
              first,
              queries[head].Block(first, 0, rows, head_size),
              key_stack[head],
              values[head],
              masks ? (*masks)[head].Block(first, 0, rows, keys) : Matrix{},
              results[head].Block(first, 0, rows, width)};
          const auto attend = [&](bool careful) {
            return AttendTo(context, attention, some, at,
                            scratch->data() + worker * at.bytes, careful);
          };
          if (attend(/*careful=*/false) && ExcludesKeys(attention)) {
            attend(/*careful=*/true);
          }
        }
      }));
  return result;
}

absl::StatusOr<Tensors> AttentionGradients(
    const Context& context, const Attention& attention, const Tensor& gradient,
    const std::optional<Shape>& mask_shape) {
  ABSL_ASSIGN_OR_RETURN(
      Tensors totals,
      Gradients(context, attention, gradient, mask_shape, /*careful=*/false));
  if (!ExcludesKeys(attention)) return totals;
  for (const Tensor& total : totals) {
    ABSL_ASSIGN_OR_RETURN(const Tensor sum, Reduce(context, Fold::kSum, total,
                                                   AllAxes(total.rank())));
    if (!std::isnan(sum.At(0).As<double>())) continue;
    totals.clear();
    return Gradients(context, attention, gradient, mask_shape,
                     /*careful=*/true);
  }
  return totals;
}

}  // namespace tensord::kernels
