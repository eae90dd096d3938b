#include "core/kernels/matmul/packed_product.h"

#include <algorithm>
#include <utility>

#include "core/kernels/matmul/panels.h"
#include "core/kernels/matmul/stage.h"
#include "core/kernels/primitives/first_error.h"
#include "core/kernels/primitives/preference.h"
#include "core/kernels/primitives/underflow.h"

namespace tensord::kernels {
namespace {

// Strips are multiples of the widest panel.
constexpr int64_t kNarrowestStrip = 64;
constexpr int64_t kWidestStrip = 512;

// Whole micro-tiles for either kernel.
constexpr int64_t kRowMultiple = 48;
// A task's rows of one block stay in L2 while the weight streams past.
constexpr int64_t kRowBytesPerTask = 288 << 10;

// A slab stays in L3. Above the other size, a copy costs more than it saves.
constexpr int64_t kSlabBytes = 8 << 20;
constexpr int64_t kMostKeptBytes = 256 << 20;

struct Use : Derived {
  int64_t bytes() const override { return 0; }
};

bool IsByte(Dtype dtype) { return IsInteger(dtype) && SizeOf(dtype) == 1; }

bool IsSmall(const PackedProduct::Operands& operands) {
  return SaturatingMultiply(operands.c.rows, operands.b.count()) <
         kLeastToGenerate;
}

// What to try, the best first. The last is in panels, and so never fails.
absl::StatusOr<absl::InlinedVector<Arithmetic, 3>> ArithmeticsFor(
    const Context& context, const PackedProduct::Operands& operands) {
  using enum Dtype;
  const Dtype a = operands.a.dtype();
  const Dtype b = operands.b.dtype();
  const Dtype sums = operands.c.dtype;
  if (sums == kF64) return {{{kF64, kF64, kF64}}};
  if (IsSmall(operands)) return {{{kF32, kF32, kF32}}};
  absl::InlinedVector<Arithmetic, 3> all;
  const Arithmetic native = {a, b, sums};
  if ((sums == kU32 ? b == kI8 : a == b && IsHalf(a)) && DnnlHas(native)) {
    bool inexact = false;
    if (a == kBf16) {
      ABSL_ASSIGN_OR_RETURN(inexact,
                            MayUnderflow(context, operands.a, operands.b));
    }
    if (!inexact) all.push_back(native);
  }
  // A weight that stays narrow takes less memory, but is widened at each use.
  if (operands.keep && (IsHalf(b) || IsByte(b)) &&
      Preferred(Provider::kTensord) == Provider::kOneDnn) {
    all.push_back({kF32, b, kF32});
  }
  all.push_back({kF32, kF32, kF32});
  return all;
}

// The most terms of a sum of such integers that f32 holds exactly. Even with
// instructions for integers, oneDNN may pass a finished sum through f32.
int64_t MostExactTerms(Dtype a, Dtype b) {
  const auto bound = [](Dtype dtype) {
    return dtype == Dtype::kI8 ? 128 : 256;
  };
  return (1 << 24) / (bound(a) * bound(b));
}

int64_t BlockInner(const PackedProduct::Operands& operands,
                   const Arithmetic& arithmetic) {
  const int64_t inner = operands.b.shape()[0];
  int64_t each = SizeOf(arithmetic.a) < 4 ? EvenPiece(inner, 1024, 64)
                                          : PackedWeight::BlockInner(inner);
  if (operands.c.dtype == Dtype::kU32) {
    const int64_t most = MostExactTerms(operands.a.dtype(), operands.b.dtype());
    each = std::min(each, EvenPiece(inner, most, 64));
  }
  return each;
}

// With few rows it is the strips that the threads share.
int64_t StripWidth(int64_t columns, int64_t threads, int64_t panel) {
  const int64_t strips = RoundUp(CeilDivide(columns, kWidestStrip), threads);
  return std::min(RoundUp(CeilDivide(columns, strips), kNarrowestStrip),
                  RoundUp(columns, panel));
}

// Whether oneDNN can read `a` where it lies. Its offsets have 32 bits.
bool ReadsInPlace(const Matrix& a) {
  return a.row_major() && a.leading() <= (1 << 16);
}

// The first position of each of the distinct pieces, and of the second.
absl::InlinedVector<int64_t, 3> TellingPieces(int64_t extent, int64_t piece) {
  absl::InlinedVector<int64_t, 3> firsts = {0};
  if (extent > piece) firsts.push_back((extent - 1) / piece * piece);
  if (extent > 2 * piece) firsts.push_back(piece);
  return firsts;
}

absl::Status RunAll(const Context& context, const PackedProduct& product) {
  const int64_t share = product.scratch_bytes();
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<Buffer> scratch,
      context.Allocate(share * context.Workers(product.work())));
  FirstError error;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      product.work(), [&](int worker, int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          error.Note(product.Run(context, product.TaskAt(task),
                                 scratch->data() + worker * share));
        }
      }));
  return error.status();
}

}  // namespace

bool PackedProduct::Takes(Dtype a, Dtype b, Dtype sums) {
  if (sums == Dtype::kU32) return IsByte(a) && IsByte(b);
  return IsFloat(sums) && !IsComplex(a) && !IsComplex(b);
}

bool PackedProduct::HasRoom(const Context& context, const Tensor& b,
                            Dtype sums) {
  const int64_t bytes = PackedBytes(b.shape()[0], b.shape()[1], sums);
  return bytes <= context.budget().limit() / 8;
}

bool PackedProduct::IsWorthKeeping(const Tensor& b, int64_t rows) {
  // Narrow dtypes may be multiplied many times faster, but are not packed so.
  if (SizeOf(b.dtype()) >= 4 && rows >= 1024) return false;
  const auto slot = DerivedSlot<Use>::Of(b);
  if (slot.Find() != nullptr) return true;
  slot.Keep(std::make_shared<Use>());
  return false;
}

PackedProduct::PackedProduct(const Context& context, Operands operands,
                             const Arithmetic& arithmetic)
    : operands_(std::move(operands)),
      a_(MatrixOf(operands_.a)),
      kernel_(arithmetic, operands_.c.columns),
      inner_(BlockInner(operands_, arithmetic)) {
  const Matrix& c = operands_.c;
  const int64_t threads = context.pool().threads();
  strip_ = StripWidth(c.columns, threads, PanelWidth(arithmetic.sums));
  stages_ = a_.dtype != arithmetic.a || !ReadsInPlace(a_);

  const int64_t row_bytes =
      std::max(inner_ * SizeOf(arithmetic.a), strip_ * SizeOf(c.dtype) / 2);
  const int64_t most_rows =
      std::clamp<int64_t>(kRowBytesPerTask / row_bytes / kRowMultiple, 1, 32) *
      kRowMultiple;
  task_rows_ = SharedPiece(context, c.rows, CeilDivide(c.columns, strip_),
                           /*least=*/2 * kRowMultiple, most_rows, kRowMultiple);
  const bool tall = c.rows >= 4 * threads * task_rows_;
  task_columns_ = tall ? kWidestStrip / strip_ * strip_ : strip_;
}

absl::StatusOr<PackedProduct> PackedProduct::Prepare(const Context& context,
                                                     const Operands& operands) {
  ABSL_ASSIGN_OR_RETURN(const auto arithmetics,
                        ArithmeticsFor(context, operands));
  for (auto arithmetic = arithmetics.begin();; ++arithmetic) {
    PackedProduct product(context, operands, *arithmetic);
    ABSL_ASSIGN_OR_RETURN(const bool can, product.PrepareBlocks());
    if (!can) continue;
    ABSL_RETURN_IF_ERROR(product.PackWeight(context));
    return product;
  }
}

absl::StatusOr<bool> PackedProduct::PrepareBlocks() {
  if (IsSmall(operands_)) return true;
  const Matrix& c = operands_.c;
  for (const int64_t row : TellingPieces(c.rows, task_rows_)) {
    for (const int64_t inner : TellingPieces(a_.columns, inner_)) {
      Matrix rows = a_.Block(row, inner, std::min(task_rows_, c.rows - row),
                             std::min(inner_, a_.columns - inner));
      if (stages_) {
        rows.row_stride = rows.columns;
        rows.column_stride = 1;
      }
      for (const int64_t column : TellingPieces(c.columns, strip_)) {
        ABSL_ASSIGN_OR_RETURN(
            const bool can, kernel_.Prepare(BlockAt(rows, row, inner, column)));
        if (!can) return false;
      }
    }
  }
  return true;
}

absl::Status PackedProduct::PackWeight(const Context& context) {
  const auto pack = [&] {
    return kernel_.Pack(context, operands_.b, inner_, strip_);
  };
  const auto& [a, b, sums] = kernel_.arithmetic();
  const auto slot = DerivedSlot<PackedWeight>::Of(
      operands_.b, {static_cast<int>(a), static_cast<int>(b), PanelWidth(sums),
                    inner_, strip_});
  ABSL_ASSIGN_OR_RETURN(weight_,
                        operands_.keep ? slot.FindOrMake(pack) : pack());
  return absl::OkStatus();
}

Work PackedProduct::work() const {
  const Matrix& c = operands_.c;
  return {CeilDivide(c.rows, task_rows_) * CeilDivide(c.columns, task_columns_),
          ProductCost(std::min(task_rows_, c.rows),
                      std::min(task_columns_, c.columns), a_.columns)};
}

int64_t PackedProduct::StagedBytes() const {
  if (!stages_) return 0;
  const int64_t size =
      std::max(SizeOf(a_.dtype), SizeOf(kernel_.arithmetic().a));
  return RoundUp(std::min(task_rows_, a_.rows) * inner_ * size,
                 Buffer::kAlignment);
}

int64_t PackedProduct::SumsBytes() const {
  if (!IsOfIntegers()) return 0;
  return RoundUp(std::min(task_rows_, a_.rows) * strip_ * SizeOf(Dtype::kU32),
                 Buffer::kAlignment);
}

int64_t PackedProduct::scratch_bytes() const {
  return kernel_.scratch_bytes() + SumsBytes() + 2 * StagedBytes();
}

PackedProduct::Task PackedProduct::TaskAt(int64_t number) const {
  const Matrix& c = operands_.c;
  const int64_t across = CeilDivide(c.columns, task_columns_);
  const int64_t row = number / across * task_rows_;
  const int64_t column = number % across * task_columns_;
  return {row, column, std::min(task_rows_, c.rows - row),
          std::min(task_columns_, c.columns - column)};
}

Matrix PackedProduct::Staged(Matrix rows, std::byte* scratch) const {
  if (!stages_) return rows;
  const Dtype dtype = kernel_.arithmetic().a;
  if (rows.dtype == dtype) return Gather(rows, scratch);
  if (!rows.dense_rows()) rows = Gather(rows, scratch + StagedBytes());
  return StageCopy(rows, dtype, scratch);
}

BlockProduct PackedProduct::BlockAt(const Matrix& rows, int64_t row,
                                    int64_t inner, int64_t column) const {
  const Matrix& c = operands_.c;
  BlockProduct product = {.a = rows,
                          .c = c.Block(row, column, rows.rows,
                                       std::min(strip_, c.columns - column)),
                          .addend = Addend::kNothing};
  if (IsOfIntegers()) {
    product.c.dtype = kernel_.arithmetic().sums;
    product.c.row_stride = product.c.columns;
  } else if (inner > 0) {
    product.addend = Addend::kResult;
  } else if (operands_.bias != nullptr) {
    product.addend = Addend::kBias;
    product.bias = operands_.bias + column * SizeOf(c.dtype);
  }
  return product;
}

absl::Status PackedProduct::Run(const Context& context, const Task& task,
                                std::byte* scratch) const {
  std::byte* const sums = scratch + kernel_.scratch_bytes();
  for (int64_t inner = 0; inner < a_.columns; inner += inner_) {
    if (inner > 0) ABSL_RETURN_IF_ERROR(context.CheckCancelled());
    const Matrix rows = Staged(a_.Block(task.row, inner, task.rows,
                                        std::min(inner_, a_.columns - inner)),
                               sums + SumsBytes());
    for (int64_t column = task.column; column < task.column + task.columns;
         column += strip_) {
      BlockProduct product = BlockAt(rows, task.row, inner, column);
      product.block = weight_->BlockAt(0, inner, column);
      if (IsOfIntegers()) product.c.data = sums;
      ABSL_RETURN_IF_ERROR(kernel_.Multiply(product, scratch));
      if (!IsOfIntegers()) continue;
      AddIntegers(
          product.c,
          operands_.c.Block(task.row, column, task.rows, product.c.columns),
          /*accumulate=*/inner > 0);
    }
  }
  return absl::OkStatus();
}

std::string PackedProduct::name() const {
  return absl::StrCat(kernel_.name(), operands_.keep ? ", kept packed" : "");
}

absl::Status MultiplyPacked(const Context& context, const Tensor& a,
                            const Tensor& b, const Matrix& c) {
  const int64_t inner = b.shape()[0];
  const bool keep = PackedProduct::HasRoom(context, b, c.dtype) &&
                    PackedBytes(inner, c.columns, c.dtype) <= kMostKeptBytes &&
                    PackedProduct::IsWorthKeeping(b, c.rows);
  const int64_t slab =
      keep ? c.columns
           : RoundUp(CeilDivide(kSlabBytes, inner * SizeOf(c.dtype)),
                     kWidestStrip);
  const int64_t each = EvenPiece(c.columns, slab, kNarrowestStrip);
  for (int64_t column = 0; column < c.columns; column += each) {
    const int64_t columns = std::min(each, c.columns - column);
    ABSL_ASSIGN_OR_RETURN(
        const PackedProduct product,
        PackedProduct::Prepare(
            context, {.a = a,
                      .b = b.View(b.layout().Sliced(1, column, columns)),
                      .c = c.Block(0, column, c.rows, columns),
                      .keep = keep}));
    if (column == 0 && context.explaining()) {
      context.Explain("matmul: ", product.name());
    }
    ABSL_RETURN_IF_ERROR(RunAll(context, product));
  }
  return absl::OkStatus();
}

}  // namespace tensord::kernels
