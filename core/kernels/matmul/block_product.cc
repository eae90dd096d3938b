#include "core/kernels/matmul/block_product.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/kernels/matmul/panels.h"
#include "core/kernels/matmul/stage.h"
#include "core/kernels/primitives/preference.h"
#include "core/kernels/simd/target.h"

namespace tensord::kernels {
namespace {

using Pointer = std::shared_ptr<const Primitive>;

// A primitive takes either a multiple of this many rows or fewer, so that
// batches of every size share a few primitives.
constexpr int64_t kRowsAtOnce = 16;

// With fewer rows the time goes into fetching the block, and with fewer columns
// into fetching the rows. Only tensord's kernel asks for them ahead.
constexpr int64_t kEnoughToHideFetching = 96;

// The rows that oneDNN is asked about when it chooses a layout.
constexpr int64_t kUsualRows = 96;

BlockProduct RowsOf(BlockProduct product, int64_t first, int64_t count) {
  product.a = product.a.Block(first, 0, count, product.a.columns);
  product.c = product.c.Block(first, 0, count, product.c.columns);
  return product;
}

// Either may have no rows.
std::array<BlockProduct, 2> Split(const BlockProduct& product) {
  const int64_t rows = product.a.rows;
  const int64_t rest = rows % kRowsAtOnce;
  return {RowsOf(product, 0, rows - rest), RowsOf(product, rows - rest, rest)};
}

dnnl::memory::desc RowMajor(Dtype dtype, int64_t rows, int64_t columns) {
  return Strided(dtype, {rows, columns}, {columns, 1});
}

// The layout of a block, whatever rows it meets. Throws dnnl::error.
dnnl::memory::desc BlockLayout(const dnnl::engine& engine,
                               const Arithmetic& arithmetic, int64_t inner,
                               int64_t columns) {
  using Tag = dnnl::memory::format_tag;
  if (arithmetic.in_panels()) {
    const int64_t width = PanelWidth(arithmetic.b);
    if (arithmetic.b == Dtype::kF32 && (width == 16 || width == 64)) {
      return {{inner, columns},
              dnnl::memory::data_type::f32,
              width == 16 ? Tag::BA16a16b : Tag::BA16a64b};
    }
  } else {
    dnnl::primitive_attr attributes;
    const dnnl::matmul::primitive_desc usual = PlanProduct(
        engine, attributes, RowMajor(arithmetic.a, kUsualRows, inner),
        AnyLayout(arithmetic.b, {inner, columns}),
        RowMajor(arithmetic.sums, kUsualRows, columns), Addend::kNothing);
    if (usual) return usual.weights_desc();
  }
  throw dnnl::error(dnnl_unimplemented, "it has no layout for the block");
}

// From a row-major block to its layout.
absl::StatusOr<Pointer> FindReorder(const Arithmetic& arithmetic, int64_t inner,
                                    int64_t columns) {
  ABSL_ASSIGN_OR_RETURN(
      Pointer reorder,
      Primitive::Find(
          "block",
          {static_cast<int>(arithmetic.a), static_cast<int>(arithmetic.b),
           inner, columns},
          /*threads=*/1,
          [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
            return dnnl::reorder::primitive_desc(
                engine, RowMajor(arithmetic.b, inner, columns), engine,
                BlockLayout(engine, arithmetic, inner, columns), attributes);
          }));
  if (reorder != nullptr) return reorder;
  return Error(Reason::kInternal, "oneDNN cannot pack a block of ",
               arithmetic.b);
}

}  // namespace

BlockKernel::BlockKernel(Arithmetic arithmetic, int64_t columns)
    : arithmetic_(arithmetic), narrow_(columns < kEnoughToHideFetching) {}

BlockKernel::Shapes BlockKernel::ShapesOf(const BlockProduct& product) {
  const Matrix& a = product.a;
  const Matrix& c = product.c;
  return {a.rows,      a.columns,   c.columns,
          a.leading(), c.leading(), product.addend};
}

absl::StatusOr<Pointer> BlockKernel::Find(const Shapes& shapes) const {
  const auto& [rows, inner, columns, a_stride, c_stride, addend] = shapes;
  const auto& [a, b, sums] = arithmetic_;
  return Primitive::Find(
      "block product",
      {static_cast<int>(a), static_cast<int>(b), PanelWidth(sums), rows, inner,
       columns, a_stride, c_stride, static_cast<int>(addend)},
      /*threads=*/1,
      [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
        const dnnl::memory::desc block =
            BlockLayout(engine, arithmetic_, inner, columns);
        return PlanProduct(
            engine, attributes, Strided(a, {rows, inner}, {a_stride, 1}), block,
            Strided(sums, {rows, columns}, {c_stride, 1}), addend);
      });
}

const Primitive* BlockKernel::PreparedFor(const BlockProduct& product) const {
  const auto found =
      std::ranges::find(prepared_, ShapesOf(product), &Prepared::shapes);
  return found == prepared_.end() ? nullptr : found->primitive.get();
}

absl::StatusOr<bool> BlockKernel::Prepare(const BlockProduct& like) {
  const bool panels = arithmetic_.in_panels();
  for (const BlockProduct& part : Split(like)) {
    if (part.a.rows == 0 || PreparedFor(part) != nullptr) continue;
    if (panels && (narrow_ || part.a.rows < kEnoughToHideFetching) &&
        Preferred(Provider::kTensord) == Provider::kTensord) {
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(Pointer primitive, Find(ShapesOf(part)));
    if (primitive == nullptr) return panels;
    scratch_bytes_ = std::max(scratch_bytes_, primitive->scratch_bytes());
    prepared_.push_back({ShapesOf(part), std::move(primitive)});
  }
  return true;
}

absl::StatusOr<std::shared_ptr<PackedWeight>> BlockKernel::Pack(
    const Context& context, const Tensor& matrix, int64_t inner,
    int64_t columns) const {
  const Tensor matrices = matrix.View(matrix.layout().Expanded(0));
  const Dtype dtype = arithmetic_.b;
  if (arithmetic_.in_panels()) {
    return PackedWeight::InPanels(context, matrices, dtype, inner, columns);
  }
  // The last block is smaller, but its layout may be padded more.
  int64_t bytes = 0;
  int64_t scratch_bytes = 0;
  for (const auto& [shapes, primitive] : prepared_) {
    ABSL_ASSIGN_OR_RETURN(
        const Pointer reorder,
        FindReorder(arithmetic_, shapes.inner, shapes.columns));
    bytes = std::max<int64_t>(bytes, reorder->layout(DNNL_ARG_TO).get_size());
    scratch_bytes = std::max(scratch_bytes, reorder->scratch_bytes());
  }
  const int64_t gathered_bytes =
      RoundUp(inner * columns * SizeOf(dtype), Buffer::kAlignment);
  return PackedWeight::Pack(
      context, matrices, dtype,
      {inner, columns, RoundUp(bytes, Buffer::kAlignment),
       gathered_bytes + scratch_bytes},
      [&](const Matrix& block, std::byte* packed,
          std::byte* scratch) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(
            const Pointer reorder,
            FindReorder(arithmetic_, block.rows, block.columns));
        return reorder->RunHere({{DNNL_ARG_FROM, Gather(block, scratch).data},
                                 {DNNL_ARG_TO, packed}},
                                scratch + gathered_bytes);
      });
}

void BlockKernel::MultiplyByPanels(const BlockProduct& product) const {
  const Matrix& c = product.c;
  for (int64_t i = 0; product.addend == Addend::kBias && i < c.rows; ++i) {
    std::memcpy(c.Block(i, 0, 1, c.columns).data, product.bias,
                c.columns * SizeOf(c.dtype));
  }
  const bool accumulate = product.addend != Addend::kNothing;
  if (narrow_) return MultiplyPanels({product.a, product.block, c, accumulate});
  PackedWeight::MultiplyBlock(product.a, product.block, c, accumulate);
}

absl::Status BlockKernel::Multiply(const BlockProduct& product,
                                   std::byte* scratch) const {
  int64_t done = 0;
  for (const BlockProduct& part : Split(product)) {
    if (part.a.rows == 0) continue;
    const Primitive* primitive = PreparedFor(part);
    if (primitive == nullptr) {
      MultiplyByPanels(RowsOf(product, done, product.a.rows - done));
      break;
    }
    ABSL_RETURN_IF_ERROR(primitive->RunHere(
        {{DNNL_ARG_SRC, part.a.data},
         {DNNL_ARG_WEIGHTS, part.block},
         {DNNL_ARG_BIAS, part.addend == Addend::kBias ? part.bias : nullptr},
         {DNNL_ARG_DST, part.c.data}},
        scratch));
    done += part.a.rows;
  }
  return absl::OkStatus();
}

std::string BlockKernel::name() const {
  if (prepared_.empty()) {
    return absl::StrCat("Highway ", InstructionSet(), " panels");
  }
  return absl::StrCat("oneDNN ", prepared_.front().primitive->name(), ", ",
                      arithmetic_.a, " by ", arithmetic_.b);
}

bool DnnlHas(const Arithmetic& arithmetic) {
  constexpr int64_t kSide = 64;
  const auto& [a, b, sums] = arithmetic;
  const absl::StatusOr<Pointer> primitive = Primitive::Find(
      "any product", {static_cast<int>(a), static_cast<int>(b)}, /*threads=*/1,
      [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
        return PlanProduct(engine, attributes, RowMajor(a, kSide, kSide),
                           AnyLayout(b, {kSide, kSide}),
                           RowMajor(sums, kSide, kSide), Addend::kNothing);
      });
  return primitive.ok() && *primitive != nullptr;
}

}  // namespace tensord::kernels
