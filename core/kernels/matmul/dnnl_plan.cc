#include "core/kernels/matmul/dnnl_plan.h"

#include <string_view>

namespace tensord::kernels {

dnnl::matmul::primitive_desc PlanProduct(const dnnl::engine& engine,
                                         dnnl::primitive_attr& attributes,
                                         const dnnl::memory::desc& a,
                                         const dnnl::memory::desc& b,
                                         const dnnl::memory::desc& c,
                                         Addend addend) {
  using DataType = dnnl::memory::data_type;
  if (a.get_data_type() == DataType::f32 &&
      b.get_data_type() != DataType::f32) {
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict,
                               /*apply_to_int=*/true);
  }
  // Halves are multiplied in pairs. Beside an odd last one oneDNN may read the
  // next row's first, which a weight of 0 does not cancel if it is NaN.
  const bool halves = dnnl::memory::data_type_size(b.get_data_type()) == 2;
  if (halves && a.get_dims().back() % 2 != 0) return {};
  dnnl::memory::desc bias;
  if (addend == Addend::kBias) {
    const int64_t columns = c.get_dims().back();
    bias = Strided(Dtype::kF32, {1, columns}, {columns, 1});
  } else if (addend == Addend::kResult) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  dnnl::matmul::primitive_desc plan(engine, a, b, bias, c, attributes);

  const std::string_view name = plan.impl_info_str();
  // Those named for BLAS allocate for themselves, and on Arm are reference
  // code.
  const bool generated = name.starts_with("brg") || name.starts_with("jit");
  // Without VNNI, a sum of two products saturates at 16 bits.
  const bool saturates =
      c.get_data_type() == DataType::s32 &&
      (name.ends_with(":avx2") || name.ends_with(":avx512_core"));
  if (!generated || saturates) return {};
  return plan;
}

}  // namespace tensord::kernels
