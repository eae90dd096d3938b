// Which of oneDNN's matrix products tensord uses.

#ifndef TENSORD_CORE_KERNELS_MATMUL_DNNL_PLAN_H_
#define TENSORD_CORE_KERNELS_MATMUL_DNNL_PLAN_H_

#include <cstdint>

#include "core/kernels/primitives/primitive.h"

namespace tensord::kernels {

// Generating code takes half a millisecond, and then memory. Fewer
// multiply-adds than this take a fiftieth of that time without it.
inline constexpr int64_t kLeastToGenerate = 1 << 18;

// What a product is added to.
enum class Addend { kNothing, kBias, kResult };

// A Primitive::Plan for c = a b + addend, where a bias is a row of f32. It is
// empty unless oneDNN generates code that is exact and allocates nothing.
dnnl::matmul::primitive_desc PlanProduct(const dnnl::engine& engine,
                                         dnnl::primitive_attr& attributes,
                                         const dnnl::memory::desc& a,
                                         const dnnl::memory::desc& b,
                                         const dnnl::memory::desc& c,
                                         Addend addend);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_DNNL_PLAN_H_
