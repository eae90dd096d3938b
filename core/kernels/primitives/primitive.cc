#include "core/kernels/primitives/primitive.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "core/runtime/rounding.h"
#include "oneapi/dnnl/dnnl_threadpool.hpp"

namespace tensord::kernels {
namespace {

using DataType = dnnl::memory::data_type;
using Pointer = std::shared_ptr<const Primitive>;

DataType DataTypeOf(Dtype dtype) {
  // clang-format off
  switch (dtype) {
    case Dtype::kU8:   return DataType::u8;
    case Dtype::kI8:   return DataType::s8;
    case Dtype::kU32:
    case Dtype::kI32:  return DataType::s32;
    case Dtype::kF16:  return DataType::f16;
    case Dtype::kBf16: return DataType::bf16;
    case Dtype::kF32:  return DataType::f32;
    default: throw dnnl::error(dnnl_unimplemented, "it lacks this dtype");
  }
  // clang-format on
}

const dnnl::engine& Engine() {
  static const absl::NoDestructor<dnnl::engine> engine([] {
    // oneDNN's own cache would hold on to what Recent lets go.
    dnnl::set_primitive_cache_capacity(0);
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }());
  return *engine;
}

absl::Status StatusOf(const dnnl::error& error) {
  return Error(error.status == dnnl_out_of_memory ? Reason::kMemoryLimit
                                                  : Reason::kInternal,
               "oneDNN: ", error.what());
}

// A ThreadPool as oneDNN sees it; without one, the calling thread alone.
class Threads : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit Threads(ThreadPool* pool) : pool_(pool) {}

  int get_num_threads() const override { return pool_ ? pool_->threads() : 1; }
  bool get_in_parallel() const override { return in_task_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count,
                    const std::function<void(int, int)>& task) override {
    const auto run = [&](int index) {
      in_task_ = true;
      task(index, count);
      in_task_ = false;
    };
    if (pool_ != nullptr) return pool_->Run(count, run);
    for (int index = 0; index < count; ++index) run(index);
  }

 private:
  static inline thread_local bool in_task_ = false;

  ThreadPool* const pool_;
};

// The primitives that were used last, and the plans that turned out to have
// none. Generated code belongs to the process, so there is one of these.
class Recent {
 public:
  using Key =
      std::tuple<std::string_view, int, absl::InlinedVector<int64_t, 32>>;

  std::optional<Pointer> Find(const Key& key) {
    const absl::MutexLock lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return std::nullopt;
    found->second.last_use = ++uses_;
    return found->second.primitive;
  }

  void Keep(Key key, const Pointer& primitive) {
    std::vector<Pointer> dropped;  // Unmapped once the mutex is free.
    const absl::MutexLock lock(mutex_);
    if (!entries_.try_emplace(std::move(key), primitive, ++uses_).second)
      return;
    bytes_ += BytesOf(primitive);
    while (bytes_ > kMostBytes) {
      const auto oldest = std::ranges::min_element(
          entries_, {}, [](const auto& item) { return item.second.last_use; });
      bytes_ -= BytesOf(oldest->second.primitive);
      dropped.push_back(std::move(oldest->second.primitive));
      entries_.erase(oldest);
    }
  }

 private:
  // It comes out of what the process sets aside for code and libraries.
  static constexpr int64_t kMostBytes = 40 << 20;

  static int64_t BytesOf(const Pointer& primitive) {
    // Enough, for a plan without one, to keep the search for the oldest short.
    return primitive ? primitive->own_bytes() : 16 << 10;
  }

  struct Entry {
    Pointer primitive;
    uint64_t last_use;
  };

  absl::Mutex mutex_;
  absl::flat_hash_map<Key, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t uses_ ABSL_GUARDED_BY(mutex_) = 0;
};

absl::StatusOr<Pointer> Generate(int threads, Primitive::Plan plan) {
  try {
    // A primitive takes its number of threads from this thread-local.
    dnnl_threadpool_interop_set_max_concurrency(threads);
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    // The environment could otherwise let it compute f32 in fewer bits.
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
    const dnnl::primitive_desc_base made = plan(Engine(), attributes);
    if (!made || absl::StrContains(made.impl_info_str(), "ref")) return nullptr;
    return std::make_shared<const Primitive>(made);
  } catch (const dnnl::error& error) {
    // Some of its limits on sizes count as invalid arguments.
    if (error.status == dnnl_unimplemented ||
        error.status == dnnl_invalid_arguments) {
      return nullptr;
    }
    return StatusOf(error);
  }
}

}  // namespace

dnnl::memory::desc Strided(Dtype dtype, ShapeView shape, ShapeView strides) {
  return {dnnl::memory::dims(shape.begin(), shape.end()), DataTypeOf(dtype),
          dnnl::memory::dims(strides.begin(), strides.end())};
}

dnnl::memory::desc AnyLayout(Dtype dtype, ShapeView shape) {
  return {dnnl::memory::dims(shape.begin(), shape.end()), DataTypeOf(dtype),
          dnnl::memory::format_tag::any};
}

absl::StatusOr<Pointer> Primitive::Find(std::string_view kind,
                                        absl::Span<const int64_t> numbers,
                                        int threads, Plan plan) {
  static absl::NoDestructor<Recent> recent;
  Recent::Key key(kind, threads, {numbers.begin(), numbers.end()});
  if (std::optional<Pointer> found = recent->Find(key)) return *found;
  ABSL_ASSIGN_OR_RETURN(Pointer primitive, Generate(threads, plan));
  recent->Keep(std::move(key), primitive);
  return primitive;
}

Primitive::Primitive(const dnnl::primitive_desc_base& plan)
    : primitive_(plan.get()),
      name_(plan.impl_info_str()),
      scratch_bytes_(
          RoundUp(static_cast<int64_t>(plan.scratchpad_desc().get_size()),
                  Buffer::kAlignment)) {}

// oneDNN does not say. A product holds a table of all kernels that it might
// need. A depthwise convolution holds one of its taps, for each way in which
// padding can cut its windows along the outer axes.
int64_t Primitive::own_bytes() const {
  if (primitive_.get_kind() == dnnl::primitive::kind::matmul) return 320 << 10;
  constexpr int64_t kUsual = 48 << 10;
  if (!name_.starts_with("brdgmm")) return kUsual;
  const dnnl::memory::dims weight = layout(DNNL_ARG_WEIGHTS).get_dims();
  const int64_t taps = CountOf(ShapeView(weight).subspan(1));
  return kUsual + 64 * taps * (taps / weight.back());
}

const_dnnl_memory_desc_t Primitive::Query(int argument) const {
  return dnnl_primitive_desc_query_md(primitive_.get_primitive_desc(),
                                      dnnl_query_exec_arg_md, argument);
}

dnnl::memory::desc Primitive::layout(int argument) const {
  dnnl_memory_desc_t copy = nullptr;
  dnnl_memory_desc_clone(&copy, Query(argument));
  return dnnl::memory::desc(copy);
}

absl::Status Primitive::Run(const Context& context, Arguments arguments) const {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                        context.Allocate(scratch_bytes_));
  ABSL_RETURN_IF_ERROR(Execute(&context.pool(), arguments, scratch->data()));
  return context.CheckCancelled();
}

absl::Status Primitive::RunHere(Arguments arguments, std::byte* scratch) const {
  return Execute(nullptr, arguments, scratch);
}

// The C interface takes the arguments without a hash map, and their layouts
// without a copy.
absl::Status Primitive::Execute(ThreadPool* pool, Arguments arguments,
                                std::byte* scratch) const {
  try {
    absl::InlinedVector<dnnl::memory, 6> memories;
    absl::InlinedVector<dnnl_exec_arg_t, 6> bound;
    const auto bind = [&](int name, const void* data) {
      dnnl_memory_t memory = nullptr;
      dnnl::error::wrap_c_api(
          dnnl_memory_create(&memory, Query(name), Engine().get(),
                             const_cast<void*>(data)),
          "could not describe an argument");
      memories.emplace_back(memory);
      bound.push_back({name, memory});
    };
    for (const auto& [name, data] : arguments) {
      if (data != nullptr) bind(name, data);
    }
    if (scratch_bytes_ > 0) bind(DNNL_ARG_SCRATCHPAD, scratch);
    Threads threads(pool);
    const dnnl::stream stream =
        dnnl::threadpool_interop::make_stream(Engine(), &threads);
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream.get(),
                               static_cast<int>(bound.size()), bound.data()),
        "could not run a primitive");
    return absl::OkStatus();
  } catch (const dnnl::error& error) {
    return StatusOf(error);
  }
}

}  // namespace tensord::kernels
