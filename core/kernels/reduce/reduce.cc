#include "core/kernels/reduce/reduce.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/chain.h"
#include "core/kernels/elementwise/node.h"
#include "core/kernels/reduce/extents.h"
#include "core/kernels/reduce/folds.h"
#include "core/kernels/simd/prefetch.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"

// A pass folds blocks of a fixed size into partial results, which the next pass
// folds in turn. Blocks bound the rounding error, and are the units of parallel
// work.

namespace tensord::kernels {
namespace {

// A block of a row is this many tiles.
constexpr int64_t kTilesPerBlock = 64;

// So many bools begin a block of a row, in the hope that they settle it.
constexpr int64_t kGlance = 64;

// A block of columns is this many steps down, each of one row or of a tile of
// short ones, and at most this wide.
constexpr int64_t kStepsPerBlock = 128;
constexpr int64_t kBlockWidth = 4 * kTile;

struct Pass {
  const Context& context;
  const Chain& chain;
  const Extents& extents;
  const FoldLoops& loops;
  Dtype dtype;
  // The bool that leaves a total open, if the other one settles it.
  std::optional<bool> open;

  // Whether no further element can change these totals.
  bool Settled(const std::byte* totals, int64_t count) const {
    return open && std::memchr(totals, int{*open}, count) == nullptr;
  }
};

// Rows that share tiles. The result is final.
absl::StatusOr<Tensor> FoldShortRows(const Pass& pass,
                                     decltype(FoldLoops::rows) fold) {
  const int64_t rows = pass.extents.outer;
  const int64_t length = pass.extents.along;
  ABSL_ASSIGN_OR_RETURN(
      Tensor result, Tensor::Allocate(pass.context, pass.dtype, {rows, 1, 1}));
  std::byte* const out = result.mutable_data();
  ABSL_RETURN_IF_ERROR(pass.chain.ParallelFor(
      pass.context, {rows, length * pass.chain.cost()}, 0,
      [&](Chain::Cursor& cursor, int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; row += kTile / length) {
          const int64_t count = std::min(kTile / length, end - row);
          fold(cursor.Read(row * length, count * length, end * length), count,
               length, out + row * SizeOf(pass.dtype));
        }
      }));
  return result;
}

absl::StatusOr<Tensor> FoldRows(const Pass& pass,
                                decltype(FoldLoops::rows) fold) {
  const int64_t length = pass.extents.along;
  if (length <= (pass.open ? kPiece : kTile)) return FoldShortRows(pass, fold);
  constexpr int64_t kBlock = kTilesPerBlock * kTile;
  const int64_t blocks = CeilDivide(length, kBlock);
  const int64_t size = SizeOf(pass.dtype);
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(pass.context, pass.dtype,
                                         {pass.extents.outer, blocks, 1}));
  std::byte* const out = result.mutable_data();
  const auto start_of = [&](int64_t block) {
    return block / blocks * length + block % blocks * kBlock;
  };
  ABSL_RETURN_IF_ERROR(pass.chain.ParallelFor(
      pass.context,
      {result.count(), std::min(length, kBlock) * pass.chain.cost()},
      (kTilesPerBlock + 1) * size,
      [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
        const int64_t horizon = start_of(last);
        for (int64_t block = first; block < last; ++block) {
          const int64_t end = start_of(block + 1);
          int64_t tiles = 0;
          for (int64_t at = start_of(block), count; at < end; at += count) {
            count =
                std::min(pass.open && tiles == 0 ? kGlance : kTile, end - at);
            std::byte* const total = cursor.spare() + tiles++ * size;
            fold(cursor.Read(at, count, horizon), 1, count, total);
            if (pass.Settled(total, 1)) break;
          }
          pass.loops.rows(cursor.spare(), 1, tiles, out + block * size);
        }
      }));
  return result;
}

absl::StatusOr<Tensor> FoldColumns(const Pass& pass) {
  const int64_t along = pass.extents.along;
  const int64_t inner = pass.extents.inner;
  const int64_t size = SizeOf(pass.dtype);
  const int64_t rows_per_step = std::clamp<int64_t>(kTile / inner, 1, along);
  const int64_t rows_per_block =
      std::min(rows_per_step * kStepsPerBlock, along);
  const int64_t blocks = CeilDivide(along, rows_per_block);
  const int64_t strips = CeilDivide(inner, kBlockWidth);
  const int64_t widest = std::min(inner, kBlockWidth);
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(pass.context, pass.dtype,
                                         {pass.extents.outer, blocks, inner}));
  std::byte* const out = result.mutable_data();
  const auto combine = [&](std::byte* totals, const std::byte* more,
                           int64_t count) {
    for (int64_t done = 0; done < count; done += kPiece) {
      const int64_t length = std::min(kPiece, count - done);
      const void* inputs[] = {totals + done * size, more + done * size};
      PrefetchAhead(inputs[1], length * size);
      pass.loops.combine(inputs, totals + done * size, length);
    }
  };
  const auto fold_block = [&](Chain::Cursor& cursor, int64_t block,
                              int64_t column) {
    std::byte* const totals = cursor.spare();
    const int64_t width = std::min(widest, inner - column);
    const int64_t top =
        block / blocks * along + block % blocks * rows_per_block;
    const int64_t bottom =
        std::min(top + rows_per_block, (block / blocks + 1) * along);
    for (int64_t row = top; row < bottom; row += rows_per_step) {
      const int64_t begin = row * inner + column;
      const int64_t length = std::min(rows_per_step, bottom - row) * width;
      const int64_t horizon = strips == 1 ? bottom * inner : begin + length;
      for (int64_t at = 0; at < length; at += kTile) {
        const int64_t count = std::min(kTile, length - at);
        const std::byte* tile = cursor.Read(begin + at, count, horizon);
        if (row == top) {
          std::memcpy(totals + at * size, tile, count * size);
        } else {
          combine(totals + at * size, tile, count);
        }
      }
      if (pass.Settled(totals, length)) break;
    }
    for (int64_t rows = std::min(rows_per_step, bottom - top); rows > 1;
         rows -= rows / 2) {
      combine(totals, totals + (rows - rows / 2) * width * size,
              rows / 2 * width);
    }
    std::memcpy(out + (block * inner + column) * size, totals, width * size);
  };
  ABSL_RETURN_IF_ERROR(pass.chain.ParallelFor(
      pass.context,
      {pass.extents.outer * blocks * strips,
       rows_per_block * widest * pass.chain.cost()},
      rows_per_step * widest * size,
      [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
        for (int64_t item = first; item < last; ++item) {
          fold_block(cursor, item / strips, item % strips * kBlockWidth);
        }
      }));
  return result;
}

// The bools that `input` casts to 64-bit integers, if that is all that it does.
const Expression* BoolsBehind(const Expression& input) {
  const Expression::Node* node = input.node();
  const bool counts = node != nullptr &&
                      node->name == Expression::Node::kCast &&
                      node->operand_dtypes[0] == Dtype::kBool &&
                      IsInteger(input.dtype()) && SizeOf(input.dtype()) == 8;
  return counts ? node->operands.data() : nullptr;
}

Scalar IdentityOf(Fold fold, Dtype dtype) {
  if (fold == Fold::kSum) return Scalar(0);
  if (fold == Fold::kProduct) return Scalar(1);
  if (IsInexact(dtype)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return Scalar(fold == Fold::kMin ? kInfinity : -kInfinity);
  }
  const IntegerLimits limits = IntegerLimitsOf(dtype);
  return fold == Fold::kMin ? Scalar(limits.highest) : Scalar(limits.lowest);
}

bool AreSame(const Expression& a, const Expression& b) {
  if (a.tensor() == nullptr || b.tensor() == nullptr)
    return a.node() != nullptr && a.node() == b.node();
  return a.tensor()->buffer() == b.tensor()->buffer() &&
         a.tensor()->layout() == b.tensor()->layout() && a.dtype() == b.dtype();
}

// The x of an `input` that is where(isnan(x), the fold's identity, x).
const Expression* NumbersBehind(const Expression& input, Fold fold) {
  const Expression::Node* node = input.node();
  if (node == nullptr || node->name != "where") return nullptr;
  const Expression::Node* test = node->operands[0].node();
  const Scalar* filling = node->operands[1].scalar();
  const Expression& x = node->operands[2];
  const bool fills =
      test != nullptr && test->name == "isnan" &&
      AreSame(test->operands[0], x) && filling != nullptr &&
      filling->As<double>() == IdentityOf(fold, x.dtype()).As<double>();
  return fills ? &x : nullptr;
}

// Gives partial results of the shape [outer, blocks, inner].
absl::StatusOr<Tensor> RunPass(const Context& context, Fold fold,
                               const Expression& input,
                               const Extents& extents) {
  const FoldLoops loops = FoldLoopsFor(fold, input.dtype());
  if (loops.rows == nullptr) {
    return Error(Reason::kDtypeUnsupported, "it is not defined for ",
                 input.dtype());
  }
  // Some loops over rows do the input's last steps themselves.
  const Expression* read = &input;
  auto rows = loops.rows;
  if (extents.inner == 1 && fold == Fold::kSum) {
    if (const Expression* bools = BoolsBehind(input)) {
      read = bools;
      rows = CountRows;
    }
  } else if (extents.inner == 1 && loops.rows_without_nan != nullptr) {
    if (const Expression* numbers = NumbersBehind(input, fold)) {
      read = numbers;
      rows = loops.rows_without_nan;
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Chain chain,
                        Chain::Compile(context, *read, extents.order));
  if (context.explaining() && read->node() != nullptr) {
    context.Explain("reduce: ", InstructionSet(), " tiles of ", chain.Text());
  }
  Pass pass = {context, chain, extents, loops, input.dtype()};
  if (input.dtype() == Dtype::kBool && !chain.detects())
    pass.open = fold == Fold::kMin;
  if (extents.inner > 1) return FoldColumns(pass);
  return FoldRows(pass, rows);
}

}  // namespace

absl::StatusOr<Tensor> Reduce(const Context& context, Fold fold,
                              Expression input, absl::Span<const int> axes) {
  ABSL_RETURN_IF_ERROR(input.status());
  const Dtype dtype = input.dtype();
  const Shape shape = ReducedShape(input.shape(), axes, /*keepdims=*/true);
  if (CountOf(input.shape()) == 0)
    return Full(context, dtype, shape, IdentityOf(fold, dtype));

  const Extents extents(input.shape(), axes);
  ABSL_ASSIGN_OR_RETURN(
      Tensor partial,
      RunPass(context, fold, Cast(std::move(input), ComputeDtype(dtype)),
              extents));
  while (partial.shape()[1] > 1) {
    ABSL_ASSIGN_OR_RETURN(partial, RunPass(context, fold, partial,
                                           Extents(partial.shape(), {1})));
  }
  return Evaluate(context, Cast(partial.View(Layout::RowMajor(shape)), dtype));
}

Tensor DropAxes(const Tensor& reduced, absl::Span<const int> axes) {
  Axes kept = AllAxes(reduced.rank());
  for (const int axis : axes) kept.erase(std::ranges::find(kept, axis));
  return reduced.View(reduced.layout().Permuted(kept));
}

Shape ReducedShape(ShapeView shape, absl::Span<const int> axes, bool keepdims) {
  Shape reduced;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) {
      reduced.push_back(shape[axis]);
    } else if (keepdims) {
      reduced.push_back(1);
    }
  }
  return reduced;
}

}  // namespace tensord::kernels
