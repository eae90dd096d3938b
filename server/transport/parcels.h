// Incoming messages that are too long to leave to gRPC.
//
// gRPC gathers a message whole before anyone learns its size, and when that
// fills its quota, it cancels calls at random. So a long message goes from the
// socket into a parcel, a buffer that is charged before its first byte is read.
// gRPC gets a stand-in of the same length that takes no memory, which keeps its
// framing and flow control right, and the call exchanges that for the parcel.
// A message without room is only a stand-in, and its call alone hears of it.

#ifndef TENSORD_SERVER_TRANSPORT_PARCELS_H_
#define TENSORD_SERVER_TRANSPORT_PARCELS_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <variant>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "grpc/event_engine/slice.h"
#include "server/transport/instant.h"
#include "server/transport/overhead.h"

namespace grpc {
class ByteBuffer;
}  // namespace grpc

namespace tensord::transport {

// Thread-safe.
class Parcels {
  struct Body;
  struct Entry;

 public:
  // A message up to this size passes through gRPC as it is.
  static constexpr int64_t kMaxPlainBytes = 16 << 10;
  // Above this a message is large. Those wait for each other, and cannot take
  // the room of an upload's chunks.
  static constexpr int64_t kMaxChunkBytes = 5 << 20;

  static Overhead::Use UseOf(int64_t size) {
    return size > kMaxChunkBytes ? Overhead::Use::kLargeMessage
                                 : Overhead::Use::kMessage;
  }

  // The limit that a message has met.
  enum class Lack { kTransport, kProcess };

  // A parcel as its connection sees it. One thread at a time may use it.
  class Filling {
   public:
    // Where the next byte belongs. Null if the message is not being kept.
    std::shared_ptr<char> Vacancy() const;
    // Moves on by `count` bytes, and returns their part of the stand-in.
    grpc_event_engine::experimental::Slice Advance(int64_t count);

   private:
    friend class Parcels;

    grpc_event_engine::experimental::Slice stand_in_;
    std::weak_ptr<Body> body_;
    int64_t position_ = 0;
  };

  // `limit` bounds the bytes in all parcels, and `largest` those in one.
  // `parsed` tells what the requests that have been parsed take.
  Parcels(Overhead& overhead, int64_t limit, int64_t largest,
          std::function<int64_t()> parsed)
      : overhead_(overhead),
        limit_(limit),
        largest_(largest),
        parsed_(std::move(parsed)) {}

  // A message that is not `urgent` gets only a part of the limit, and takes no
  // room that tensors may need, if it can wait for others to pass instead.
  std::variant<Filling, Lack> Open(int64_t size, bool urgent);
  Filling Refuse(Lack lack);

  // If `message` is a stand-in, puts the real one in its place, and returns
  // room to parse it in.
  std::variant<Overhead::Hold, Lack> Exchange(grpc::ByteBuffer& message);

  // If others have lacked room since the last time, drops the parcels that have
  // been neither filling nor claimed for a while.
  void Review(Instant now);

  int64_t used() const { return chunk_bytes_ + large_bytes_; }
  int64_t limit() const { return limit_; }

 private:
  Filling Register(std::shared_ptr<Body> body, Lack lack);

  Overhead& overhead_;
  const int64_t limit_;
  const int64_t largest_;
  const std::function<int64_t()> parsed_;
  std::atomic<int64_t> chunk_bytes_ = 0;
  std::atomic<int64_t> large_bytes_ = 0;

  absl::Mutex mutex_;
  // By the reference count that all parts of a stand-in share.
  absl::flat_hash_map<const grpc_slice_refcount*, Entry*> entries_
      ABSL_GUARDED_BY(mutex_);
  bool chunks_lack_room_ ABSL_GUARDED_BY(mutex_) = false;
  bool large_lack_room_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tensord::transport

#endif  // TENSORD_SERVER_TRANSPORT_PARCELS_H_
