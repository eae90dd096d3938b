// Decides how much of a connection's input gRPC may have, and charges for it.
//
// It follows only the lengths of HTTP/2's frames and of gRPC's messages. All
// checking stays with gRPC, which sees each byte but those of parcels.

#ifndef TENSORD_SERVER_TRANSPORT_INTAKE_H_
#define TENSORD_SERVER_TRANSPORT_INTAKE_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/container/node_hash_map.h"
#include "grpc/event_engine/slice_buffer.h"
#include "server/transport/instant.h"
#include "server/transport/overhead.h"
#include "server/transport/parcels.h"

namespace tensord::transport {

using grpc_event_engine::experimental::SliceBuffer;

// A call's state in gRPC and in its reactor. Measured for ExecuteStream.
inline constexpr int64_t kCallBytes = 24 << 10;

// One thread at a time may use it.
class Intake {
 public:
  // A stretch of a parcel that the socket can fill directly.
  struct Vacancy {
    std::shared_ptr<char> start;
    int64_t size = 0;
  };

  Intake(Overhead& overhead, Parcels& parcels)
      : overhead_(overhead), parcels_(parcels) {}

  // Whether there is memory to go on reading.
  bool HasRoom();
  // Whether the connection has lacked room for longer than it may stay so.
  bool IsStarved(Instant now) const;

  // Appends to `out` what gRPC is to see of `bytes`, and returns how many it
  // took. The rest must wait for memory, and be offered again.
  size_t Feed(std::string_view bytes, SliceBuffer& out);

  // Where the next bytes belong, if that is a parcel. Filled takes the place of
  // Feed for those that were put there.
  Vacancy NextVacancy();
  void Filled(int64_t count, SliceBuffer& out);

  // Hears of what gRPC sends, to learn which streams have ended.
  void Observe(SliceBuffer& sent);

  // The calls whose first request or first reply has hardly moved for seconds.
  // The service never hears of the one kind and has done with the other, so no
  // limit of its own ends them. Ask regularly, and say if input is waiting for
  // memory.
  int64_t CountStuck(Instant now, bool held_back);

  bool has_streams() const { return !streams_.empty(); }

 private:
  // A field of fixed size, which may arrive in pieces.
  template <size_t kSize>
  struct Field {
    // Takes from the front of `input`. Returns whether the field is whole.
    bool Gather(std::string_view& input);
    uint32_t Number(size_t begin, size_t end) const;

    std::array<uint8_t, kSize> bytes;
    size_t count = 0;
  };
  struct Frame {
    // Gathers a header, and returns whether it has become this frame's.
    bool Begin(std::string_view& input);

    int64_t left = 0;  // Of the payload.
    uint8_t type = 0;
    uint8_t flags = 0;
    uint32_t stream = 0;
    Field<9> header;
  };
  struct Stream {
    enum class Stage { kAsking, kAsked, kAnswering, kAnswered };

    // Moves past the part of a request that has arrived.
    void Received(int64_t count);
    void Sent(std::string_view payload);

    Overhead::Hold memory;
    Field<5> prefix;
    int64_t message_left = 0;
    bool long_message = false;
    std::optional<Parcels::Filling> parcel;

    Stage stage = Stage::kAsking;
    Field<5> reply_prefix;
    int64_t reply_left = 0;
    int64_t moved = 0;  // Since `still_since`.
    std::optional<Instant> still_since;
  };

  // Returns whether there is room to go on.
  bool OnFrame();
  void OnFrameSent();
  Stream* Find(uint32_t id);
  // The stream whose messages the present frame carries, if any.
  Stream* DataStream();
  // Returns false if the message must wait.
  bool OpenParcel(Stream& stream);
  void Advance(Stream& stream, int64_t count, SliceBuffer& out);
  void Close(uint32_t id);
  void Pass(std::string_view bytes, int payloads, SliceBuffer& out);

  Overhead& overhead_;
  Parcels& parcels_;
  // The client's preface is passed on like a frame of no stream.
  Frame incoming_{.left = 24};
  Frame outgoing_;
  absl::node_hash_map<uint32_t, Stream> streams_;
  uint32_t last_stream_ = 0;
  int open_parcels_ = 0;
  // The bytes that gRPC still holds.
  const std::shared_ptr<std::atomic<int64_t>> backlog_ =
      std::make_shared<std::atomic<int64_t>>(0);
  std::optional<Instant> lacks_room_since_;
  std::optional<Instant> lacks_parcel_since_;
};

}  // namespace tensord::transport

#endif  // TENSORD_SERVER_TRANSPORT_INTAKE_H_
