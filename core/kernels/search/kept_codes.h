// The codes of a matrix that is searched again and again, in the cache of
// derived copies.
//
// They start empty. The first pass to reach a block encodes it, and a write
// only marks its rows' panels to be encoded again. So nobody waits for codes,
// no two callers make the same ones, and a cancelled pass loses no work.

#ifndef TENSORD_CORE_KERNELS_SEARCH_KEPT_CODES_H_
#define TENSORD_CORE_KERNELS_SEARCH_KEPT_CODES_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "core/kernels/search/float_rows.h"
#include "core/runtime/derived_cache.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Thread-safe.
class KeptCodes {
 public:
  // Counts a search of `matrix`, and returns its codes. Null if it does
  // without: because it is small or seldom searched, because they would add
  // more than 30% to it, or for lack of room.
  static std::shared_ptr<KeptCodes> ForSearchOf(const Context& context,
                                                const Tensor& matrix);

  // Slices of one matrix's rows share its codes. This is how many rows come
  // before those of `matrix`, for counting blocks.
  static int64_t RowsBefore(const Tensor& matrix);

  KeptCodes(const Tensor& whole, Tensor center);

  const Tensor& center() const { return center_; }

  // Calls `use`, which must neither allocate nor wait, with the codes of the
  // block whose rows start at `first` in `rows`. False if they cannot be had
  // now.
  bool Use(int64_t block, const FloatRows& rows, int64_t first,
           absl::FunctionRef<void(const std::byte*)> use);

 private:
  class Entry;

  // Some blocks, and after them a state for each.
  struct Segment {
    int64_t first = 0;
    int64_t count = 0;
    std::shared_ptr<Buffer> buffer;
  };
  struct Block {
    std::byte* codes = nullptr;
    std::atomic<uint32_t>* state = nullptr;  // Its stale panels, or kBusy.
  };

  Block Find(int64_t block) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // Gets memory for all of `blocks`, unless another caller is doing so. False
  // if there is no room.
  bool Extend(const Context& context, int64_t blocks, bool may_evict);
  bool MarkStale(ByteRange changed);
  // Gives the memory back now, whoever still holds this object.
  void Release();

  const int64_t width_;
  const int64_t start_;  // Of the first row, in the buffer's bytes.
  const int64_t row_bytes_;
  const Tensor center_;
  std::atomic<int64_t> blocks_ = 0;
  std::atomic<bool> extending_ = false;

  // Held for one block at most, and never across an allocation.
  absl::Mutex mutex_;
  std::vector<Segment> segments_ ABSL_GUARDED_BY(mutex_);
  bool released_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_KEPT_CODES_H_
