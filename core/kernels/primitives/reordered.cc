#include "core/kernels/primitives/reordered.h"

#include <cstdint>
#include <utility>

#include "core/kernels/copy/memory_order.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/tensor/derived.h"

namespace tensord::kernels {
namespace {

struct ReorderedWeight : Derived {
  int64_t bytes() const override { return buffer->size(); }

  std::shared_ptr<const Buffer> buffer;
};

absl::StatusOr<std::shared_ptr<const Buffer>> Reorder(
    const Context& context, Tensor weight, Dtype dtype,
    const dnnl::memory::desc& layout) {
  ABSL_ASSIGN_OR_RETURN(weight, AsDtype(context, std::move(weight), dtype));
  ABSL_ASSIGN_OR_RETURN(weight,
                        InOrder(context, weight, MemoryOrder(weight.layout())));
  // That of an axis of extent 1 can be anything.
  const Shape strides =
      LayoutInOrder(weight.shape(), MemoryOrder(weight.layout())).strides;
  Shape numbers = LayoutNumbers(layout);
  numbers.insert(numbers.end(), weight.shape().begin(), weight.shape().end());
  numbers.insert(numbers.end(), strides.begin(), strides.end());
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<const Primitive> reorder,
      Primitive::Find(
          "reorder", numbers, context.pool().threads(),
          [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
            return dnnl::reorder::primitive_desc(
                engine, Strided(dtype, weight.shape(), strides), engine, layout,
                attributes);
          }));
  if (reorder == nullptr) {
    return Error(Reason::kInternal, "oneDNN cannot reorder ", weight.type());
  }
  ABSL_ASSIGN_OR_RETURN(
      std::shared_ptr<Buffer> buffer,
      context.Allocate(static_cast<int64_t>(layout.get_size())));
  ABSL_RETURN_IF_ERROR(reorder->Run(context, {{DNNL_ARG_FROM, weight.data()},
                                              {DNNL_ARG_TO, buffer->data()}}));
  return buffer;
}

}  // namespace

Shape LayoutNumbers(const dnnl::memory::desc& layout) {
  // The size covers what oneDNN appends to a weight, such as its sums.
  Shape numbers = {static_cast<int64_t>(layout.get_data_type()),
                   static_cast<int64_t>(layout.get_size()), layout.get_ndims(),
                   layout.get_inner_nblks()};
  for (const dnnl::memory::dims& part :
       {layout.get_strides(), layout.get_inner_blks(),
        layout.get_inner_idxs()}) {
    numbers.insert(numbers.end(), part.begin(), part.end());
  }
  return numbers;
}

absl::StatusOr<std::shared_ptr<const Buffer>> Reordered(
    const Context& context, const Tensor& weight, Dtype dtype,
    const dnnl::memory::desc& layout) {
  const auto make = [&]() -> absl::StatusOr<std::shared_ptr<ReorderedWeight>> {
    auto copy = std::make_shared<ReorderedWeight>();
    ABSL_ASSIGN_OR_RETURN(copy->buffer,
                          Reorder(context, weight, dtype, layout));
    return copy;
  };
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<ReorderedWeight> copy,
      DerivedSlot<ReorderedWeight>::Of(weight, LayoutNumbers(layout))
          .FindOrMake(make));
  return copy->buffer;
}

}  // namespace tensord::kernels
