#include "core/kernels/matmul/dnnl_gemm.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "core/kernels/matmul/dnnl_thread_pool.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "oneapi/dnnl/dnnl_threadpool.hpp"

namespace tensord::kernels {
namespace {

using DataType = dnnl::memory::data_type;

// A primitive cannot be stopped, so each gets about 0.1 s of work per thread.
constexpr int64_t kMultipliesPerThread = int64_t{1} << 32;
// Pieces span the whole inner dimension. Up to here, sums of 8-bit products
// also stay clear of the bounds of i32, where oneDNN saturates.
constexpr int64_t kMaxInner = 1 << 14;
// oneDNN's generated code holds the offsets within a block in 32 bits.
constexpr int64_t kMaxStride = 1 << 20;

const dnnl::engine& Engine() {
  static const absl::NoDestructor<dnnl::engine> engine(dnnl::engine::kind::cpu,
                                                       0);
  return *engine;
}

DataType DataTypeOf(Dtype dtype) {
  // clang-format off
  switch (dtype) {
    case Dtype::kU8:   return DataType::u8;
    case Dtype::kI8:   return DataType::s8;
    case Dtype::kU32:  return DataType::s32;
    case Dtype::kBf16: return DataType::bf16;
    default:           return DataType::f32;
  }
  // clang-format on
}

dnnl::memory::desc Describe(const Matrix& matrix) {
  return {{matrix.rows, matrix.columns},
          DataTypeOf(matrix.dtype),
          {matrix.row_stride, matrix.column_stride}};
}

// `matrix` or its transpose, whichever may be row-major.
Matrix Lines(const Matrix& matrix) {
  return matrix.row_major() ? matrix : matrix.Transposed();
}

bool CanRead(const Matrix& matrix) {
  const Matrix lines = Lines(matrix);
  return lines.row_major() && lines.row_stride <= kMaxStride;
}

// Whether `suspect` holds for an element. It also says so once cancelled.
template <typename T>
bool AnyOf(const Context& context, const Matrix& matrix, auto suspect) {
  const Matrix lines = Lines(matrix);
  std::atomic<bool> found = false;
  const absl::Status status = context.ParallelFor(
      {lines.rows, lines.columns}, [&](int, int64_t begin, int64_t end) {
        T any = 0;
        for (int64_t i = begin; i < end; ++i) {
          const T* line = lines.as<T>() + i * lines.row_stride;
          for (int64_t j = 0; j < lines.columns; ++j) any |= suspect(line[j]);
        }
        if (any != 0) found = true;
      });
  return found || !status.ok();
}

// The bf16 instructions flush subnormal inputs and sums to 0. Neither can arise
// from numbers that are 0 or at least 2^-56, whose last bit is worth 2^-63.
bool HasTinyBf16(const Context& context, const Matrix& matrix) {
  constexpr uint16_t kSmallest = (127 - 56) << 7;
  return AnyOf<uint16_t>(context, matrix, [](uint16_t bits) {
    return static_cast<uint16_t>((bits & 0x7fff) - 1) < kSmallest - 1;
  });
}

bool IsExact(const Context& context, const Product& product) {
  const auto& [a, b, c] = product;
  if (c.dtype == Dtype::kU32) {
    // Without VNNI, sums of two products saturate at 16 bits.
    return DnnlFeaturesInUse().vnni && b.dtype == Dtype::kI8 &&
           (a.dtype == Dtype::kI8 || a.dtype == Dtype::kU8);
  }
  if (c.dtype != Dtype::kF32 || a.dtype != b.dtype) return false;
  return a.dtype == Dtype::kF32 ||
         (a.dtype == Dtype::kBf16 && DnnlFeaturesInUse().bf16 &&
          !HasTinyBf16(context, a) && !HasTinyBf16(context, b));
}

// oneDNN may pass finished integer sums through f32, which rounds large ones.
bool MayBeRounded(const Context& context, const Matrix& c) {
  constexpr uint32_t kExact = (1 << 24) - 1;
  return c.dtype == Dtype::kU32 &&
         AnyOf<uint32_t>(context, c, [](uint32_t sum) {
           return sum + kExact > 2 * kExact;
         });
}

// Throws dnnl::error.
absl::StatusOr<bool> Multiply(const Context& context, const Product& product,
                              dnnl::stream& stream, bool explain) {
  const auto& [a, b, c] = product;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  const dnnl::matmul::primitive_desc plan(Engine(), Describe(a), Describe(b),
                                          Describe(c), attributes,
                                          /*allow_empty=*/true);
  if (!plan || absl::StrContains(plan.impl_info_str(), "ref")) return false;
  if (explain) context.Explain("matmul: oneDNN ", plan.impl_info_str());

  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                        context.Allocate(plan.scratchpad_desc().get_size()));
  dnnl::matmul(plan).execute(
      stream, {{DNNL_ARG_SRC, {plan.src_desc(), Engine(), a.data}},
               {DNNL_ARG_WEIGHTS, {plan.weights_desc(), Engine(), b.data}},
               {DNNL_ARG_DST, {plan.dst_desc(), Engine(), c.data}},
               {DNNL_ARG_SCRATCHPAD,
                {plan.scratchpad_desc(), Engine(), scratch->data()}}});
  stream.wait();
  return !MayBeRounded(context, c);
}

// Throws dnnl::error.
absl::StatusOr<bool> MultiplyInPieces(const Context& context,
                                      const Gemm& gemm) {
  const int threads = context.pool().threads();
  DnnlThreadPool pool(context.pool());
  dnnl::stream stream = dnnl::threadpool_interop::make_stream(Engine(), &pool);

  const Product& first = gemm.first;
  const int64_t area = kMultipliesPerThread * threads / first.inner();
  const int64_t width = EvenPiece(first.columns(), 2048, 64);
  const int64_t height = EvenPiece(first.rows(), area / width);
  for (int64_t index = 0; index < gemm.count(); ++index) {
    const Product product = gemm.At(index);
    if (!IsExact(context, product)) return false;
    const auto& [a, b, c] = product;
    for (int64_t row = 0; row < c.rows; row += height) {
      for (int64_t column = 0; column < c.columns; column += width) {
        ABSL_RETURN_IF_ERROR(context.CheckCancelled());
        const int64_t rows = std::min(height, c.rows - row);
        const int64_t columns = std::min(width, c.columns - column);
        const Product piece{a.Block(row, 0, rows, a.columns),
                            b.Block(0, column, b.rows, columns),
                            c.Block(row, column, rows, columns)};
        ABSL_ASSIGN_OR_RETURN(const bool done,
                              Multiply(context, piece, stream,
                                       /*explain=*/index + row + column == 0));
        if (!done) return false;
      }
    }
  }
  return true;
}

}  // namespace

DnnlFeatures DnnlFeaturesInUse() {
  // The value of an instruction set has the bits of those that it includes.
  const auto has = [](dnnl::cpu_isa isa) {
    const auto bits = static_cast<unsigned>(isa);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) ==
           bits;
  };
  return {.bf16 = has(dnnl::cpu_isa::avx512_core_bf16),
          .vnni = has(dnnl::cpu_isa::avx512_core_vnni) ||
                  has(dnnl::cpu_isa::avx2_vnni)};
}

absl::StatusOr<bool> DnnlGemm(const Context& context, const Gemm& gemm) {
  const auto& [a, b, c] = gemm.first;
  if (a.columns > kMaxInner || !CanRead(a) || !CanRead(b) || !CanRead(c)) {
    return false;
  }
  try {
    return MultiplyInPieces(context, gemm);
  } catch (const dnnl::error& error) {
    return Error(error.status == dnnl_out_of_memory ? Reason::kMemoryLimit
                                                    : Reason::kInternal,
                 "oneDNN: ", error.what());
  }
}

}  // namespace tensord::kernels
