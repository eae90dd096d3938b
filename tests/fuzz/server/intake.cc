// Whatever a connection's bytes are, and however they are cut, gRPC gets as
// many as were taken, and no memory stays charged once it has dropped them.
//
// An input is a series of events. Each has a byte for its kind, two for a size,
// and then the bytes that are received or sent, if any.

#include "server/transport/intake.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "absl/log/check.h"
#include "grpcpp/support/byte_buffer.h"
#include "tests/bare_client/http2.h"
#include "tests/fuzz/server/targets.h"
#include "tests/server/take_bytes.h"

namespace tensord::fuzz {
namespace {

using grpc_event_engine::experimental::Slice;

enum Kind : char {
  kReceive,
  kReceiveZeros,
  kFillParcel,
  kSend,
  kDeliver,
  kReview,
  kKindCount
};

constexpr int64_t kMiB = 1 << 20;

class Peer {
 public:
  Peer(transport::Overhead& overhead, transport::Parcels& parcels)
      : parcels_(parcels), intake_(overhead, parcels) {}

  void Play(std::string_view input) {
    while (input.size() >= 3) {
      const auto byte = [&](int i) { return static_cast<uint8_t>(input[i]); };
      const auto kind = static_cast<Kind>(byte(0) % kKindCount);
      const size_t size = byte(1) << 8 | byte(2);
      input.remove_prefix(3);
      const std::string_view bytes =
          input.substr(0, kind == kReceive || kind == kSend ? size : 0);
      input.remove_prefix(bytes.size());

      if (kind == kReceive) Receive(bytes);
      if (kind == kReceiveZeros) Receive(std::string(size, '\0'));
      if (kind == kFillParcel) FillParcel(size);
      if (kind == kSend) Send(bytes);
      if (kind == kDeliver) Deliver(size);
      if (kind == kReview) Review(size);
    }
  }

 private:
  void Receive(std::string_view bytes) {
    held_back_ += bytes;
    const size_t before = seen_.Length();
    const size_t taken = intake_.Feed(held_back_, seen_);
    CHECK_EQ(seen_.Length(), before + taken);
    held_back_.erase(0, taken);
  }

  void FillParcel(int64_t most) {
    const auto [start, size] = intake_.NextVacancy();
    if (start == nullptr || !held_back_.empty()) return;
    const int64_t count = std::min(most, size);
    std::memset(start.get(), 0, count);
    const size_t before = seen_.Length();
    intake_.Filled(count, seen_);
    CHECK_EQ(seen_.Length(), before + count);
  }

  void Send(std::string_view bytes) {
    transport::SliceBuffer sent;
    sent.Append(Slice::FromCopiedString(bytes));
    intake_.Observe(sent);
  }

  // Takes the next bytes for a message, whether or not they are one.
  void Deliver(size_t size) {
    grpc::ByteBuffer message =
        transport::TakeBytes(seen_, std::min(size, seen_.Length()));
    const size_t length = message.Length();
    parcels_.Exchange(message);
    grpc::Slice whole;
    CHECK(message.DumpToSingleSlice(&whole).ok());
    CHECK_EQ(whole.size(), length);
  }

  void Review(size_t seconds_later) {
    now_ += std::chrono::seconds(seconds_later);
    parcels_.Review(now_);
    intake_.CountStuck(now_, !held_back_.empty());
  }

  transport::Parcels& parcels_;
  transport::Intake intake_;
  transport::Instant now_ = transport::Instant::clock::now();
  std::string held_back_;
  transport::SliceBuffer seen_;
};

void Run(std::string_view input) {
  transport::Overhead overhead(
      {.process = std::make_shared<Budget>("process_memory_limit", 40 * kMiB)});
  transport::Parcels parcels(overhead, /*limit=*/16 * kMiB,
                             /*largest=*/8 * kMiB,
                             /*parsed=*/[] { return 0; });
  Peer(overhead, parcels).Play(input);
  CHECK_EQ(parcels.used(), 0);
  CHECK_EQ(overhead.used(), 0);
}

std::string Event(Kind kind, size_t size) {
  return char{kind} + http2::BigEndian(size, 2);
}

std::string Event(Kind kind, const std::string& bytes) {
  return Event(kind, bytes.size()) + bytes;
}

// A call with one message, and each way in which it can end.
std::vector<std::string> Seeds() {
  using http2::Frame;
  std::vector<std::string> seeds;
  for (const size_t size : {10, 20'000}) {
    std::string start =
        std::string(http2::kPreface) + Frame(http2::kHeaders, 1, "headers") +
        Frame(http2::kData, 1, http2::Prefix(size) + std::string(size, '\0'));
    start.resize(start.size() - size);
    for (const std::string& end :
         {Event(kFillParcel, size), Event(kReceiveZeros, size - 1),
          Event(kReview, 9) + Event(kReceiveZeros, size - 1),
          Event(kSend, Frame(http2::kHeaders, 1, "", http2::kEndStream))}) {
      seeds.push_back(Event(kReceive, start) + Event(kReceiveZeros, 1) + end +
                      Event(kDeliver, start.size()) + Event(kDeliver, size) +
                      Event(kReceive, Frame(http2::kReset, 1, "code")));
    }
  }
  return seeds;
}

}  // namespace

Target Intakes() { return {.seeds = Seeds, .run = Run}; }

}  // namespace tensord::fuzz
