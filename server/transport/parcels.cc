#include "server/transport/parcels.h"

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "grpcpp/support/byte_buffer.h"

namespace tensord::transport {
namespace {

using grpc_event_engine::experimental::Slice;

// What stand-ins point at. It is never written, so it takes no memory, and no
// parser accepts its zeros. gRPC joins parts that are adjacent, so a stand-in
// is a few slices however many frames it came in.
constexpr int64_t kMaxFrameBytes = 16 << 20;
std::array<uint8_t, 2 * kMaxFrameBytes> blank;

// An entry, with gRPC's slices for it.
constexpr int64_t kEntryBytes = 256;

// A parcel that grows by less than this in that time has stalled.
constexpr int64_t kLeastProgress = 64 << 10;
constexpr std::chrono::seconds kPatience(2);

}  // namespace

struct Parcels::Body {
  Body(std::atomic<int64_t>& total, int64_t size, Overhead::Hold memory)
      : total(total), size(size), memory(std::move(memory)) {
    total += size;
  }
  ~Body() { total -= size; }

  std::atomic<int64_t>& total;
  const int64_t size;
  Overhead::Hold memory;  // Twice the size, until the message is parsed.
  std::unique_ptr<char[]> bytes;
  std::atomic<int64_t> filled = 0;
};

struct Parcels::Entry {
  Parcels& owner;
  Overhead::Hold memory;
  std::shared_ptr<Body> body;
  Lack lack;  // Why there is no body, if there is none.
  const grpc_slice_refcount* key = nullptr;
  int64_t progress = 0;
  Instant progress_at = Instant::clock::now();
};

std::shared_ptr<char> Parcels::Filling::Vacancy() const {
  const std::shared_ptr<Body> body = body_.lock();
  if (body == nullptr) return nullptr;
  return {body, body->bytes.get() + position_};
}

Slice Parcels::Filling::Advance(int64_t count) {
  // Slice's own way to take a part would copy a short one.
  grpc_slice part = stand_in_.Ref().TakeCSlice();
  part.data.refcounted.bytes += position_ % kMaxFrameBytes;
  part.data.refcounted.length = count;
  position_ += count;
  if (const std::shared_ptr<Body> body = body_.lock()) body->filled = position_;
  return Slice(part);
}

std::variant<Parcels::Filling, Parcels::Lack> Parcels::Open(int64_t size,
                                                            bool urgent) {
  // Its call is refused for the length alone.
  if (size > largest_) return Refuse(Lack::kTransport);

  const bool large = size > kMaxChunkBytes;
  std::atomic<int64_t>& total = large ? large_bytes_ : chunk_bytes_;
  if (large && !urgent && overhead_.WouldCrowdTensors(2 * size) &&
      parsed_() > kMaxChunkBytes) {
    return Lack::kProcess;
  }
  absl::ReleasableMutexLock lock(mutex_);
  const int64_t quarters = !urgent ? 1 : large ? 3 : 4;
  const int64_t share = limit_ / 4 * quarters;
  const bool fits =
      (total == 0 || total + size <= share) && used() + size <= limit_;
  std::optional<Overhead::Hold> memory;
  if (fits) memory = overhead_.Take(2 * size, UseOf(size));
  if (!memory) {
    (large ? large_lack_room_ : chunks_lack_room_) = true;
    return fits ? Lack::kProcess : Lack::kTransport;
  }
  auto body = std::make_shared<Body>(total, size, *std::move(memory));
  lock.Release();
  body->bytes = std::make_unique_for_overwrite<char[]>(size);
  return Register(std::move(body), Lack::kTransport);
}

Parcels::Filling Parcels::Refuse(Lack lack) { return Register(nullptr, lack); }

Parcels::Filling Parcels::Register(std::shared_ptr<Body> body, Lack lack) {
  Filling filling;
  filling.body_ = body;
  auto* entry =
      new Entry{*this, overhead_.Force(kEntryBytes), std::move(body), lack};
  const auto forget = [](void* pointer) {
    const std::unique_ptr<Entry> entry(static_cast<Entry*>(pointer));
    const absl::MutexLock lock(entry->owner.mutex_);
    entry->owner.entries_.erase(entry->key);
  };
  filling.stand_in_ = Slice(
      grpc_slice_new_with_user_data(blank.data(), blank.size(), forget, entry));
  entry->key = filling.stand_in_.c_slice().refcount;
  const absl::MutexLock lock(mutex_);
  entries_.emplace(entry->key, entry);
  return filling;
}

std::variant<Overhead::Hold, Parcels::Lack> Parcels::Exchange(
    grpc::ByteBuffer& message) {
  std::vector<grpc::Slice> parts;
  if (message.Length() <= kMaxPlainBytes || !message.Dump(&parts).ok()) {
    return Overhead::Hold();
  }
  const Slice first(parts.front().c_slice());
  std::shared_ptr<Body> body;
  {
    const absl::MutexLock lock(mutex_);
    const auto found = entries_.find(first.c_slice().refcount);
    if (found == entries_.end()) return Overhead::Hold();
    body = std::move(found->second->body);
    if (body == nullptr) return found->second->lack;
  }
  if (body->filled != body->size || body->size != message.Length()) {
    return Lack::kTransport;
  }

  Overhead::Hold room = body->memory.Split(body->size);
  const grpc::Slice real(
      body->bytes.get(), body->size,
      [](void* owner) { delete static_cast<std::shared_ptr<Body>*>(owner); },
      new std::shared_ptr<Body>(body));
  message = grpc::ByteBuffer(&real, 1);
  return room;
}

void Parcels::Review(Instant now) {
  std::vector<std::shared_ptr<Body>> dropped;
  const absl::MutexLock lock(mutex_);
  for (const auto& [key, entry] : entries_) {
    const Body* body = entry->body.get();
    if (body == nullptr) continue;
    if (body->filled - entry->progress >= kLeastProgress) {
      entry->progress = body->filled;
      entry->progress_at = now;
    }
    const bool in_the_way =
        chunks_lack_room_ || (large_lack_room_ && body->size > kMaxChunkBytes);
    if (in_the_way && now - entry->progress_at > kPatience) {
      dropped.push_back(std::move(entry->body));
    }
  }
  chunks_lack_room_ = large_lack_room_ = false;
}

}  // namespace tensord::transport
