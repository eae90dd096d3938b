#include "core/kernels/matmul/dnnl_gemm.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <numeric>

#include "core/kernels/matmul/dnnl_plan.h"
#include "core/kernels/primitives/first_error.h"

namespace tensord::kernels {
namespace {

// In multiply-adds: the least that is worth a call, which costs 3 microseconds,
// and enough for that not to show.
constexpr int64_t kLeastPerCall = 1 << 16;
constexpr int64_t kEnoughPerCall = 1 << 22;

// oneDNN's generated code holds the offsets within a block in 32 bits.
constexpr int64_t kMostStride = 1 << 19;

// Products that lie evenly spaced, and so many elements apart.
struct Group {
  Product first;
  int64_t count = 1;
  int64_t a_gap = 0;
  int64_t b_gap = 0;
};

// The strides that oneDNN is told of, in which an extent of 1 has a usual one.
Shape StridesOf(const Matrix& matrix) {
  if (matrix.row_major()) return {matrix.leading(), 1};
  return {1, matrix.Transposed().leading()};
}

bool CanRead(const Matrix& matrix) {
  return (matrix.row_major() || matrix.Transposed().row_major()) &&
         std::ranges::max(StridesOf(matrix)) <= kMostStride;
}

dnnl::memory::desc Describe(const Matrix& matrix, int64_t count, int64_t gap,
                            bool batched) {
  Shape shape = {matrix.rows, matrix.columns};
  Shape strides = StridesOf(matrix);
  if (batched) {
    const int64_t span = std::max(strides[0] * shape[0], strides[1] * shape[1]);
    shape.insert(shape.begin(), gap == 0 ? 1 : count);
    strides.insert(strides.begin(), gap == 0 ? span : gap);
  }
  return Strided(matrix.dtype, shape, strides);
}

absl::StatusOr<std::shared_ptr<const Primitive>> Find(const Group& group,
                                                      Addend addend) {
  const auto& [a, b, c] = group.first;
  const Shape left = StridesOf(a);
  const Shape right = StridesOf(b);
  return Primitive::Find(
      "product",
      {a.rows, a.columns, b.columns, static_cast<int>(a.dtype),
       static_cast<int>(b.dtype), left[0], left[1], right[0], right[1],
       c.leading(), group.count, group.a_gap, group.b_gap,
       static_cast<int>(addend)},
      /*threads=*/1,
      [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
        const int64_t count = group.count;
        return PlanProduct(
            engine, attributes, Describe(a, count, group.a_gap, count > 1),
            Describe(b, count, group.b_gap, count > 1),
            Describe(c, count, c.rows * c.columns, count > 1), addend);
      });
}

// Runs groups from any thread, and remembers what became of them.
class Runner {
 public:
  explicit Runner(const Context& context) : context_(context) {}

  void Run(const Group& group, Addend addend) {
    if (!refused_) error_.Note(TryRun(group, addend));
  }

  // Whether oneDNN took them all.
  absl::StatusOr<bool> Finish() const {
    ABSL_RETURN_IF_ERROR(error_.status());
    if (!refused_) context_.Explain("matmul: oneDNN ", first_->name());
    return !refused_;
  }

  // Asks for a group's primitive before the threads start, so that they do not
  // each generate it, or each find that there is none.
  absl::StatusOr<bool> Begin(const Group& group) {
    ABSL_ASSIGN_OR_RETURN(first_, Find(group, Addend::kNothing));
    return first_ != nullptr;
  }

 private:
  absl::Status TryRun(const Group& group, Addend addend) {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const Primitive> primitive,
                          Find(group, addend));
    if (primitive == nullptr) {
      refused_ = true;
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                          context_.Allocate(primitive->scratch_bytes()));
    const auto& [a, b, c] = group.first;
    return primitive->RunHere({{DNNL_ARG_SRC, a.data},
                               {DNNL_ARG_WEIGHTS, b.data},
                               {DNNL_ARG_DST, c.data}},
                              scratch->data());
  }

  const Context& context_;
  std::shared_ptr<const Primitive> first_;
  std::atomic<bool> refused_ = false;
  FirstError error_;
};

// How many products in a row lie evenly spaced, in a way that oneDNN can take.
int64_t RunLength(const Gemm& gemm) {
  const auto [a, b, c] = gemm.first;
  const auto ascends = [](const Layout& batch) {
    return batch.strides.back() >= 0;
  };
  // It has code of its own for vectors, which is no faster than a call for
  // each.
  if (gemm.parts > 1 || std::min({a.rows, a.columns, b.columns}) == 1 ||
      !ascends(gemm.a_batch) || !ascends(gemm.b_batch) ||
      gemm.a_batch.strides.back() + gemm.b_batch.strides.back() == 0) {
    return 1;
  }
  return std::gcd(gemm.a_batch.shape.back(), gemm.b_batch.shape.back());
}

absl::StatusOr<bool> MultiplyGroups(const Context& context, const Gemm& gemm,
                                    int64_t run, int64_t each) {
  const int64_t per_run = CeilDivide(run, each);
  const auto group_at = [&](int64_t index) {
    const int64_t first = index % per_run * each;
    return Group{gemm.At(index / per_run * run + first),
                 std::min(each, run - first), gemm.a_batch.strides.back(),
                 gemm.b_batch.strides.back()};
  };
  Runner runner(context);
  ABSL_ASSIGN_OR_RETURN(const bool taken, runner.Begin(group_at(0)));
  if (!taken) return false;
  const Product& first = gemm.first;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {gemm.count() / run * per_run,
       each * ProductCost(first.rows(), first.columns(), first.inner())},
      [&](int, int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          runner.Run(group_at(index), Addend::kNothing);
        }
      }));
  return runner.Finish();
}

absl::StatusOr<bool> MultiplyTiles(const Context& context, const Gemm& gemm) {
  const auto [a, b, c] = gemm.At(0);
  const auto most = [](int64_t other) { return other <= 16 ? 4096 : 512; };
  const int64_t columns = SharedPiece(context, c.columns, gemm.count(),
                                      /*least=*/128, most(c.rows), 64);
  const int64_t rows = SharedPiece(
      context, c.rows, gemm.count() * CeilDivide(c.columns, columns),
      /*least=*/96, most(c.columns), 16);
  const int64_t inner = EvenPiece(a.columns, 1024, 64);
  const int64_t height = std::min(rows, c.rows);
  const int64_t width = std::min(columns, c.columns);
  const int64_t depth = std::min(inner, a.columns);
  Runner runner(context);
  ABSL_ASSIGN_OR_RETURN(
      const bool taken,
      runner.Begin({{a.Block(0, 0, height, depth), b.Block(0, 0, depth, width),
                     c.Block(0, 0, height, width)}}));
  if (!taken) return false;
  ABSL_RETURN_IF_ERROR(
      ForEachTile(context, gemm, {rows, columns, inner}, [&](const Tile& tile) {
        runner.Run({tile.product},
                   tile.inner > 0 ? Addend::kResult : Addend::kNothing);
      }));
  return runner.Finish();
}

}  // namespace

absl::StatusOr<bool> DnnlGemm(const Context& context, const Gemm& gemm) {
  const auto& [a, b, c] = gemm.first;
  if (!CanRead(a) || !CanRead(b) || !CanRead(c)) return false;
  const int64_t multiplies = gemm.first.multiplies();
  const int64_t run = RunLength(gemm);
  if (SaturatingMultiply(multiplies, run) < kLeastPerCall) return false;
  // A power of two, so that batches of many sizes share a primitive.
  const int64_t each = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(
      {run, kEnoughPerCall / multiplies, int64_t{1024},
       CeilDivide(gemm.count(), 2 * int64_t{context.pool().threads()})})));
  if (each > 1) return MultiplyGroups(context, gemm, run, each);
  return MultiplyTiles(context, gemm);
}

}  // namespace tensord::kernels
