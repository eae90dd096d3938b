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

// A tile goes through the loops in pieces of this many elements, or of more if
// all are narrower than f32. Memory is idle while a loop works in L1, unless
// the loop is short enough for the CPU to look past.
inline constexpr int64_t kPiece = 256;

// Adjacent elements. If they are `cold`, they are part of a long range in
// memory, and whoever reads them should call LookAhead on the way.
struct Stretch {
  const void* data;
  bool cold = false;
};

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

  enum class Prefetch : uint8_t { kNone, kNear, kChunk };

  // A tensor or a constant.
  struct Source {
    Tensor tensor;        // Broadcast and coalesced; absent for a constant.
    int64_t size = 0;     // Of an element.
    int64_t window = 0;   // The elements gathered at a time; 0 if it never is.
    int64_t scratch = 0;  // Where its window, or its tile of constants, lies.
    bool constant = false;
    Prefetch prefetch = Prefetch::kNone;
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
  int64_t piece_ = kPiece;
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
  // lets the cursor fetch ahead; 0 promises nothing. If `output` is given, the
  // last loop writes there.
  const std::byte* Read(int64_t begin, int64_t count, int64_t horizon,
                        std::byte* output = nullptr);

  // The same for a caller that can fetch ahead as it reads.
  Stretch Peek(int64_t begin, int64_t count, int64_t horizon);

  // The same, with elements that outlast the next calls: they are in a tensor,
  // or else in `room`.
  Stretch Hold(int64_t begin, int64_t count, int64_t horizon, std::byte* room);

  // Writes the elements of a chain that has loops as StreamBytes does.
  void Stream(int64_t begin, int64_t count, int64_t horizon, std::byte* output);

  std::byte* spare() const { return scratch_ + chain_.scratch_bytes_; }

 private:
  // What a source's scratch holds, and how this tile goes through the source.
  struct Feed {
    int64_t begin = 0;  // The elements that have been gathered.
    int64_t end = 0;
    const std::byte* repeated = nullptr;  // Or the one that it is filled with.
    int64_t step = 0;                     // In bytes, from piece to piece.
    bool cold = false;
  };

  const std::byte* Fetch(int index, int64_t begin, int64_t count,
                         int64_t horizon);
  const std::byte* Gather(int index, int64_t begin, int64_t count,
                          int64_t horizon);

  // Runs the loops over a tile whose sources have been fetched.
  template <bool kStreaming>
  void Compute(int64_t count, std::byte* output);

  const Chain& chain_;
  std::byte* const scratch_;
  absl::InlinedVector<const std::byte*, 8> pieces_;  // By operand number.
  absl::InlinedVector<Feed, 3> feeds_;               // By source.
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_CHAIN_H_
