#include "server/transport/intake.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>

namespace tensord::transport {
namespace {

using grpc_event_engine::experimental::Slice;

// From RFC 9113.
constexpr uint8_t kData = 0;
constexpr uint8_t kHeaders = 1;
constexpr uint8_t kReset = 3;
constexpr uint8_t kContinuation = 9;
constexpr uint8_t kEndStream = 1;

// A connection that holds more stops being read before the others do.
constexpr int64_t kModestBytes = 1 << 20;

// How long a connection may be left unread. Clients give their pings 20
// seconds.
constexpr std::chrono::seconds kPatience(10);
// The same where the wait holds up the connection's other messages.
constexpr std::chrono::milliseconds kUrgentPatience(500);

// A call that moves less than this in that time is stuck.
constexpr int64_t kLeastProgress = 16 << 10;
constexpr std::chrono::seconds kStuckAfter(4);

// Bytes that gRPC holds, and their charge.
struct Copy {
  ~Copy() { *backlog -= memory.bytes(); }

  Overhead::Hold memory;
  std::shared_ptr<std::atomic<int64_t>> backlog;
  std::string bytes;
};

}  // namespace

template <size_t kSize>
bool Intake::Field<kSize>::Gather(std::string_view& input) {
  const size_t taken = std::min(kSize - count, input.size());
  std::copy_n(input.begin(), taken, bytes.begin() + count);
  input.remove_prefix(taken);
  count = (count + taken) % kSize;
  return count == 0;
}

template <size_t kSize>
uint32_t Intake::Field<kSize>::Number(size_t begin, size_t end) const {
  uint32_t number = 0;
  for (size_t i = begin; i < end; ++i) number = number << 8 | bytes[i];
  return number;
}

bool Intake::Frame::Begin(std::string_view& input) {
  if (!header.Gather(input)) return false;
  left = header.Number(0, 3);
  type = header.bytes[3];
  flags = header.bytes[4];
  stream = header.Number(5, 9) & 0x7FFF'FFFF;
  return true;
}

void Intake::Stream::Received(int64_t count) {
  message_left -= count;
  moved += count;
  if (message_left == 0 && stage == Stage::kAsking) stage = Stage::kAsked;
}

void Intake::Stream::Sent(std::string_view payload) {
  if (stage != Stage::kAnswering) return;
  if (reply_left == 0) {
    if (!reply_prefix.Gather(payload)) return;
    reply_left = reply_prefix.Number(1, 5);
  }
  moved += std::ssize(payload);
  reply_left -= std::ssize(payload);
  if (reply_left <= 0) stage = Stage::kAnswered;
}

bool Intake::HasRoom() {
  const bool modest =
      *backlog_ + std::ssize(streams_) * kCallBytes <= kModestBytes;
  if (overhead_.Allows(modest ? Overhead::Use::kReading
                              : Overhead::Use::kBacklog)) {
    lacks_room_since_.reset();
    return true;
  }
  if (!lacks_room_since_) lacks_room_since_ = Instant::clock::now();
  return false;
}

bool Intake::IsStarved(Instant now) const {
  return lacks_room_since_ && now - *lacks_room_since_ > kPatience;
}

size_t Intake::Feed(std::string_view bytes, SliceBuffer& out) {
  std::string_view rest = bytes;
  std::string_view unpassed = rest;
  int payloads = 0;
  const auto pass = [&] {
    Pass(unpassed.substr(0, unpassed.size() - rest.size()),
         std::exchange(payloads, 0), out);
  };
  while (!rest.empty()) {
    if (incoming_.left == 0) {
      if (incoming_.Begin(rest) && !OnFrame()) break;
      continue;
    }
    std::string_view piece = rest.substr(0, incoming_.left);
    Stream* const stream = DataStream();
    if (stream != nullptr && stream->message_left > 0) {
      piece = piece.substr(0, stream->message_left);
      if (stream->long_message) {
        if (!stream->parcel && !OpenParcel(*stream)) break;
        if (const std::shared_ptr<char> place = stream->parcel->Vacancy()) {
          piece.copy(place.get(), piece.size());
        }
        pass();
        Advance(*stream, piece.size(), out);
        rest.remove_prefix(piece.size());
        unpassed = rest;
        continue;
      }
      stream->Received(std::ssize(piece));
    } else if (stream != nullptr) {
      std::string_view after = piece;
      if (stream->prefix.Gather(after)) {
        stream->message_left = stream->prefix.Number(1, 5);
        stream->long_message = stream->message_left > Parcels::kMaxPlainBytes;
        stream->Received(0);
      }
      piece.remove_suffix(after.size());
    }
    ++payloads;
    incoming_.left -= piece.size();
    rest.remove_prefix(piece.size());
  }
  pass();
  return bytes.size() - rest.size();
}

Intake::Vacancy Intake::NextVacancy() {
  const Stream* const stream = DataStream();
  if (stream == nullptr || !stream->parcel) return {};
  return {stream->parcel->Vacancy(),
          std::min(incoming_.left, stream->message_left)};
}

void Intake::Filled(int64_t count, SliceBuffer& out) {
  if (count > 0) Advance(*DataStream(), count, out);
}

void Intake::Observe(SliceBuffer& sent) {
  for (size_t i = 0; i < sent.Count(); ++i) {
    for (std::string_view rest = sent[i].as_string_view(); !rest.empty();) {
      if (outgoing_.left == 0) {
        if (outgoing_.Begin(rest)) OnFrameSent();
        continue;
      }
      const std::string_view payload = rest.substr(0, outgoing_.left);
      Stream* const stream =
          outgoing_.type == kData ? Find(outgoing_.stream) : nullptr;
      if (stream != nullptr) stream->Sent(payload);
      outgoing_.left -= std::ssize(payload);
      rest.remove_prefix(payload.size());
    }
  }
}

int64_t Intake::CountStuck(Instant now, bool held_back) {
  using enum Stream::Stage;
  int64_t count = 0;
  for (auto& [id, stream] : streams_) {
    if (stream.stage == kAsked || stream.stage == kAnswered) continue;
    if (!stream.still_since || stream.moved >= kLeastProgress || held_back ||
        lacks_room_since_) {
      stream.still_since = now;
      stream.moved = 0;
    }
    if (now - *stream.still_since > kStuckAfter) ++count;
  }
  return count;
}

bool Intake::OnFrame() {
  const uint32_t id = incoming_.stream;
  if (incoming_.type == kReset) Close(id);
  if (incoming_.type != kHeaders && incoming_.type != kContinuation) {
    return true;
  }
  if (id > last_stream_) {
    last_stream_ = id;
    streams_[id].memory = overhead_.Force(kCallBytes);
  }
  if (Stream* const stream = Find(id)) {
    // Huffman's code can double as it is decoded.
    stream->memory.Set(stream->memory.bytes() + 2 * incoming_.left);
  }
  return HasRoom();
}

void Intake::OnFrameSent() {
  if (outgoing_.type == kReset ||
      (outgoing_.type <= kHeaders && (outgoing_.flags & kEndStream) != 0)) {
    return Close(outgoing_.stream);
  }
  // The server sends its headers with its first reply.
  Stream* const stream =
      outgoing_.type == kHeaders ? Find(outgoing_.stream) : nullptr;
  if (stream == nullptr) return;
  stream->stage = Stream::Stage::kAnswering;
  stream->still_since.reset();
}

Intake::Stream* Intake::Find(uint32_t id) {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : &found->second;
}

Intake::Stream* Intake::DataStream() {
  // gRPC resets a stream whose frame has any other flag, such as padding.
  if (incoming_.type != kData || (incoming_.flags & ~kEndStream) != 0) {
    return nullptr;
  }
  return Find(incoming_.stream);
}

bool Intake::OpenParcel(Stream& stream) {
  const int64_t size = stream.message_left;
  // Parcels that are half full could be waiting for each other.
  const bool urgent = open_parcels_ > 0 ||
                      (size > Parcels::kMaxChunkBytes && streams_.size() > 1);
  const Instant now = Instant::clock::now();
  const bool overdue = now - lacks_parcel_since_.value_or(now) >
                       (urgent ? kUrgentPatience : kPatience);
  auto opened = parcels_.Open(size, urgent || overdue);
  if (auto* const filling = std::get_if<Parcels::Filling>(&opened)) {
    stream.parcel = std::move(*filling);
    lacks_parcel_since_.reset();
  } else if (overdue) {
    // The next one does not wait again, unless another has had room between.
    stream.parcel = parcels_.Refuse(std::get<Parcels::Lack>(opened));
  } else {
    if (!lacks_parcel_since_) lacks_parcel_since_ = now;
    return false;
  }
  ++open_parcels_;
  return true;
}

void Intake::Advance(Stream& stream, int64_t count, SliceBuffer& out) {
  out.Append(stream.parcel->Advance(count));
  incoming_.left -= count;
  stream.Received(count);
  if (stream.message_left > 0) return;
  stream.parcel.reset();
  --open_parcels_;
}

void Intake::Close(uint32_t id) {
  const auto found = streams_.find(id);
  if (found == streams_.end()) return;
  if (found->second.parcel) --open_parcels_;
  streams_.erase(found);
  if (streams_.empty()) lacks_parcel_since_.reset();
}

void Intake::Pass(std::string_view bytes, int payloads, SliceBuffer& out) {
  if (bytes.empty()) return;
  // gRPC keeps nothing of frames' headers.
  if (payloads == 0) return out.Append(Slice::FromCopiedString(bytes));
  const int64_t cost =
      std::ssize(bytes) + 2 * sizeof(Copy) + payloads * 2 * sizeof(grpc_slice);
  *backlog_ += cost;
  auto* copy = new Copy{overhead_.Force(cost), backlog_, std::string(bytes)};
  out.Append(Slice(grpc_slice_new_with_user_data(
      copy->bytes.data(), bytes.size(),
      [](void* pointer) { delete static_cast<Copy*>(pointer); }, copy)));
}

}  // namespace tensord::transport
