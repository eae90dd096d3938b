// Reading one version of a tensor at a client's pace, as a download or a dump
// does, without holding up its writers.
//
// A slow read shares the tensor's buffer, but a patch goes in place all the
// same. It first gives each slow read the bytes that it is about to overwrite,
// if that still needs them. The text of overwritten strings stays where it is,
// and is not given back until the read is over.

#ifndef TENSORD_SERVER_PERSISTENCE_SLOW_READ_H_
#define TENSORD_SERVER_PERSISTENCE_SLOW_READ_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "core/kernels/indexing/patch.h"
#include "core/tensor/tensor.h"

namespace tensord::persistence {

class SlowRead;

// The slow reads of one session. Thread-safe.
class SlowReads {
 public:
  // The overwritten bytes are charged to `budget`.
  explicit SlowReads(std::shared_ptr<Budget> budget)
      : budget_(std::move(budget)) {}

  // Whether nothing but `owner` itself and slow reads holds its buffer.
  bool IsSoleOwner(const Tensor& owner) const;

  // Patch::Prepare for such an owner, or a copy of it. A slow read for whose
  // bytes or text there is no room is ended.
  absl::StatusOr<Tensor> PrepareInPlace(const Context& context,
                                        const kernels::Patch& patch,
                                        const Tensor& base);

 private:
  friend class SlowRead;

  const std::shared_ptr<Budget> budget_;
  // A read shares it while it copies, so that its buffer does not move.
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<const Buffer*, absl::InlinedVector<SlowRead*, 1>>
      by_buffer_ ABSL_GUARDED_BY(mutex_);
};

// One thread at a time may use it.
class SlowRead {
 public:
  // Without `reads`, it holds the buffer as any tensor does. It measures
  // strings, in time proportional to their number.
  SlowRead(Tensor tensor, std::shared_ptr<SlowReads> reads);
  SlowRead(const SlowRead&) = delete;
  SlowRead& operator=(const SlowRead&) = delete;
  ~SlowRead();

  // Of all the elements, as they travel.
  int64_t bytes() const { return bytes_; }
  // 1 for strings, which can be cut anywhere.
  int64_t element_bytes() const { return element_bytes_; }

  // Copies the next `bytes`, a multiple of that, of the elements in row-major
  // order as they were when it began. Fails with SNAPSHOT_TOO_OLD if it has
  // been ended.
  absl::Status Next(int64_t bytes, void* to);

 private:
  friend class SlowReads;

  // The unit in which bytes are kept: a multiple of every element's size.
  static constexpr int64_t kBlockBytes = 256;
  // With its node in the map.
  static constexpr int64_t kBlockCost = kBlockBytes + 64;

  // These need the mutex of `reads_`.
  //
  // The range of the buffer's bytes that it may still read.
  std::pair<int64_t, int64_t> Needed() const;
  // Returns false if there is no room.
  bool Preserve(const Context& context, const kernels::Patch& patch,
                const Tensor& base);
  void Encode(absl::Span<char> to);
  // Copies the next `count` elements as they are in memory, and stays put.
  void Peek(int64_t count, void* to) const;
  void Gather(int64_t count, std::byte* to) const;
  void CopyBytes(int64_t begin, int64_t end, std::byte* to) const;
  void DropBlocksBefore(int64_t block);
  void End();

  const std::shared_ptr<SlowReads> reads_;
  const int64_t bytes_;
  const int64_t element_bytes_;
  Tensor tensor_;     // Without a buffer once it has been ended.
  int64_t read_ = 0;  // In elements.
  // For strings: what keeps their text in place, and the bytes of the next one
  // that have been read.
  std::shared_ptr<const StringBlocks> text_;
  int64_t read_of_next_ = 0;
  // What has been overwritten, by the block's number in the buffer.
  std::map<int64_t, std::array<std::byte, kBlockBytes>> blocks_;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SLOW_READ_H_
