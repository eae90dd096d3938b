// The elementwise engine. An expression becomes a chain of precompiled loops,
// which run one after another over a tile of elements small enough to stay in
// L1.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_CHAIN_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_CHAIN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/elementwise/function.h"

namespace tensord::kernels {

// The most elements that a cursor computes at a time.
inline constexpr int64_t kTile = 1024;

// A tile goes through the loops in pieces of this many elements. Memory is idle
// while a loop works in L1, unless the loop is short enough for the CPU to look
// past.
inline constexpr int64_t kPiece = 256;

// Elements are numbered in row-major order of the chain's shape, whatever the
// layouts of its tensors: each of those is read in place where a tile's
// elements are adjacent, and gathered where they are not.
class Chain {
 public:
  class Cursor;

  // Parts that are smaller than the whole, and would be computed again for each
  // repeat, are evaluated here. `order`, unless empty, permutes the axes.
  static absl::StatusOr<Chain> Compile(const Context& context,
                                       Expression expression,
                                       absl::Span<const int> order = {});

  Dtype dtype() const { return dtype_; }

  // Per element, in the unit of Work::cost_each.
  int64_t cost() const { return std::ssize(sources_) + std::ssize(links_); }

  // Context::ParallelFor with a cursor for each worker, which has `spare_bytes`
  // of scratch for the caller.
  absl::Status ParallelFor(
      const Context& context, Work work, int64_t spare_bytes,
      absl::FunctionRef<void(Cursor&, int64_t begin, int64_t end)> body) const;

  // A tensor that only this chain holds and that its result can overwrite, or
  // null.
  const Tensor* ReusableTensor() const;

  // Whether computing an element can raise an alarm, so that none may be
  // skipped.
  bool detects() const;

  // The loops' names, for people.
  std::string Text() const;

 private:
  class Compiler;

  // A tensor or a constant.
  struct Source {
    Tensor tensor;        // Broadcast and coalesced; absent for a constant.
    int64_t size = 0;     // Of an element.
    int64_t window = 0;   // The elements gathered at a time; 0 if it never is.
    int64_t scratch = 0;  // Where its window, or its tile of constants, lies.
    bool constant = false;
    bool prefetched = false;  // It is large, and read where it lies.
    alignas(16) Opaque<16> element = {};
  };

  // Operands are numbered: sources first, then links.
  struct Link {
    Loop loop;
    DetectingLoop detecting;
    Alarm alarm;
    std::string_view name;
    int arity;
    std::array<int, kMaxArity> operands;
    int64_t size;     // Of an element of its result.
    int64_t scratch;  // Where its piece lies; for the last link, its tile.
  };

  Dtype dtype_ = Dtype::kBool;
  int64_t count_ = 0;
  absl::InlinedVector<Source, 3> sources_;
  absl::InlinedVector<Link, 4> links_;
  int64_t scratch_bytes_ = 0;
};

// One thread's place in a chain.
class Chain::Cursor {
 public:
  Cursor(const Chain& chain, std::byte* scratch);

  // Computes `count` <= kTile elements from `begin` on, and returns them; they
  // last until the next call. The caller goes on to read up to `horizon`, which
  // lets the cursor fetch ahead. If `output` is given, the last loop writes
  // there.
  const std::byte* Read(int64_t begin, int64_t count, int64_t horizon,
                        std::byte* output = nullptr);

  std::byte* spare() const { return scratch_ + chain_.scratch_bytes_; }

 private:
  struct Window {
    int64_t begin = 0;
    int64_t end = 0;
  };

  const std::byte* Fetch(int index, int64_t begin, int64_t count,
                         int64_t horizon);

  const Chain& chain_;
  std::byte* const scratch_;
  absl::InlinedVector<const std::byte*, 8> pieces_;  // By operand number.
  absl::InlinedVector<Window, 3> windows_;           // By source.
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_CHAIN_H_
