// oneDNN's primitives, on tensord's threads and memory. Its exceptions stop
// here, and its reference code never runs.

#ifndef TENSORD_CORE_KERNELS_PRIMITIVES_PRIMITIVE_H_
#define TENSORD_CORE_KERNELS_PRIMITIVES_PRIMITIVE_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/tensor/tensor.h"
#include "oneapi/dnnl/dnnl.hpp"

namespace tensord::kernels {

// Elements at those strides, which are positive. oneDNN has no primitive for a
// dtype that it lacks, and takes u32 for i32. These two throw dnnl::error, so
// they are for use in a Primitive::Plan.
dnnl::memory::desc Strided(Dtype dtype, ShapeView shape, ShapeView strides);
// Elements in whichever layout the primitive prefers.
dnnl::memory::desc AnyLayout(Dtype dtype, ShapeView shape);

// Code that is generated for one shape and one number of threads. Immutable, so
// any number of threads may run it at once. It cannot be stopped: give it no
// more than some milliseconds of work.
class Primitive {
 public:
  // Describes a primitive with these attributes, which it may add to. It may
  // throw dnnl::error.
  using Plan = absl::FunctionRef<dnnl::primitive_desc_base(
      const dnnl::engine& engine, dnnl::primitive_attr& attributes)>;

  // The memory for a DNNL_ARG_*, laid out as layout() says; null for none.
  struct Argument {
    int name;
    const void* data;
  };
  using Arguments = std::initializer_list<Argument>;

  // The primitive of `plan`, or null if oneDNN has none but reference code.
  // `kind`, a literal, and `numbers` must determine the plan, which is called
  // only if they are not among those used lately. Thread-safe.
  static absl::StatusOr<std::shared_ptr<const Primitive>> Find(
      std::string_view kind, absl::Span<const int64_t> numbers, int threads,
      Plan plan);

  // Throws dnnl::error.
  explicit Primitive(const dnnl::primitive_desc_base& plan);

  // As oneDNN names the implementation, such as "brg_matmul:avx2".
  const std::string& name() const { return name_; }
  dnnl::memory::desc layout(int argument) const;
  // A multiple of Buffer::kAlignment.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  // About how much memory it holds, for which no budget is charged.
  int64_t own_bytes() const;

  // Runs on the context's threads, which it was made for.
  absl::Status Run(const Context& context, Arguments arguments) const;
  // Runs on this thread, as from a task of ParallelFor. It was made for one
  // thread, and `scratch` is aligned.
  absl::Status RunHere(Arguments arguments, std::byte* scratch) const;

 private:
  const_dnnl_memory_desc_t Query(int argument) const;
  absl::Status Execute(ThreadPool* pool, Arguments arguments,
                       std::byte* scratch) const;

  const dnnl::primitive primitive_;
  const std::string name_;
  const int64_t scratch_bytes_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_PRIMITIVES_PRIMITIVE_H_
