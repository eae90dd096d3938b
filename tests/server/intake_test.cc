// What gRPC gets of a connection's bytes, and what they are charged.

#include "server/transport/intake.h"

#include <map>
#include <memory>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "grpcpp/support/byte_buffer.h"
#include "gtest/gtest.h"
#include "tests/bare_client/http2.h"
#include "tests/server/take_bytes.h"

namespace tensord::transport {
namespace {

using grpc_event_engine::experimental::Slice;
using http2::Frame;
using http2::kPreface;
using http2::Prefix;
using enum http2::FrameType;

constexpr int64_t kMiB = 1 << 20;

uint32_t TakeNumber(SliceBuffer& from, int size) {
  uint32_t number = 0;
  for (uint8_t byte = 0; size-- > 0; number = number << 8 | byte) {
    from.MoveFirstNBytesIntoBuffer(1, &byte);
  }
  return number;
}

class IntakeTest : public testing::Test {
 protected:
  // Does as gRPC and a call do. A message that is refused reads "refused".
  std::map<uint32_t, std::vector<std::string>> Messages(SliceBuffer& seen) {
    TakeBytes(seen, kPreface.size());
    std::map<uint32_t, SliceBuffer> streams;
    while (seen.Length() > 0) {
      const uint32_t size = TakeNumber(seen, 3);
      const bool data = TakeNumber(seen, 2) >> 8 == kData;
      SliceBuffer ignored;
      SliceBuffer& stream = streams[TakeNumber(seen, 4)];
      seen.MoveFirstNBytesIntoSliceBuffer(size, data ? stream : ignored);
    }
    std::map<uint32_t, std::vector<std::string>> messages;
    for (auto& [id, stream] : streams) {
      while (stream.Length() > 0) {
        TakeNumber(stream, 1);
        grpc::ByteBuffer message = TakeBytes(stream, TakeNumber(stream, 4));
        std::string& text = messages[id].emplace_back("refused");
        grpc::Slice whole;
        if (parcels_.Exchange(message).index() == 0 &&
            message.DumpToSingleSlice(&whole).ok()) {
          text.assign(whole.begin(), whole.end());
        }
      }
    }
    return messages;
  }

  // Opens a stream and announces a message. Returns whether it got room.
  static bool Announce(Intake& intake, int64_t size, SliceBuffer& seen) {
    const std::string bytes = std::string(kPreface) + Frame(kHeaders, 1, "h") +
                              Frame(kData, 1, Prefix(size) + "x");
    return intake.Feed(bytes, seen) == bytes.size();
  }

  int64_t owed_ = 0;
  int64_t parsed_ = 0;
  const std::shared_ptr<Budget> process_ =
      std::make_shared<Budget>("process_memory_limit", 300 * kMiB);
  Overhead overhead_{
      {.process = process_, .owed_to_tensors = [this] { return owed_; }}};
  Parcels parcels_{overhead_, /*limit=*/256 * kMiB, /*largest=*/64 * kMiB,
                   [this] { return parsed_; }};
};

TEST_F(IntakeTest, MessagesArriveWholeHoweverTheirBytesAreCut) {
  for (int seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    const auto any_size = [&]() -> int64_t {
      return random() % (2 << random() % 17);
    };
    std::map<uint32_t, std::vector<std::string>> sent;
    std::map<uint32_t, std::string> unframed;
    std::string wire(kPreface);
    for (const uint32_t id : {1, 3, 5}) {
      wire += Frame(kHeaders, id, "headers");
      for (const int64_t size : std::vector<int64_t>{
               any_size(), any_size(), Parcels::kMaxPlainBytes + seed % 2, 0}) {
        std::string& message = sent[id].emplace_back();
        while (message.size() < size) message += static_cast<char>(random());
        unframed[id] += Prefix(size) + message;
      }
    }
    while (!unframed.empty()) {
      const auto next = std::next(unframed.begin(), random() % unframed.size());
      const size_t size = any_size();
      wire += Frame(kData, next->first, next->second.substr(0, size));
      if (random() % 4 == 0) wire += Frame(kPing, 0, "12345678");
      if (next->second.erase(0, size).empty()) unframed.erase(next);
    }

    Intake intake(overhead_, parcels_);
    SliceBuffer seen;
    for (std::string_view rest = wire; !rest.empty();) {
      std::string_view piece = rest.substr(0, 1 + any_size());
      const auto [start, size] = intake.NextVacancy();
      if (start != nullptr && size > 0 && random() % 2 == 0) {
        piece = piece.substr(0, piece.copy(start.get(), size));
        intake.Filled(piece.size(), seen);
      } else {
        ASSERT_EQ(intake.Feed(piece, seen), piece.size());
      }
      rest.remove_prefix(piece.size());
    }
    ASSERT_EQ(seen.Length(), wire.size());
    ASSERT_TRUE(Messages(seen) == sent) << "seed " << seed;
  }
  EXPECT_EQ(overhead_.used(), 0);
}

TEST_F(IntakeTest, ALargeMessageWaitsForAnotherAndAChunkDoesNot) {
  Intake first(overhead_, parcels_);
  Intake second(overhead_, parcels_);
  Intake uploader(overhead_, parcels_);
  SliceBuffer seen_of_first;
  SliceBuffer seen;
  EXPECT_TRUE(Announce(first, 60 * kMiB, seen_of_first));
  EXPECT_FALSE(Announce(second, 60 * kMiB, seen));
  EXPECT_TRUE(Announce(uploader, kMiB, seen));

  first.Feed(Frame(kReset, 1, "code"), seen_of_first);
  seen_of_first.Clear();
  EXPECT_EQ(second.Feed("x", seen), 1);
}

TEST_F(IntakeTest, ALargeMessageTakesTheRoomOfTensorsOnlyIfItIsAlone) {
  owed_ = 200 * kMiB;
  parsed_ = 60 * kMiB;
  Intake intake(overhead_, parcels_);
  SliceBuffer seen;
  EXPECT_FALSE(Announce(intake, 60 * kMiB, seen));
  parsed_ = 0;
  EXPECT_EQ(intake.Feed("x", seen), 1);
}

TEST_F(IntakeTest, AMessageThatStallsGivesWayOnlyToOneThatWaits) {
  Intake stalled(overhead_, parcels_);
  Intake waiting(overhead_, parcels_);
  SliceBuffer seen_of_stalled;
  SliceBuffer seen;
  const Instant later = Instant::clock::now() + std::chrono::hours(1);
  ASSERT_TRUE(Announce(stalled, 6 * kMiB, seen_of_stalled));
  parcels_.Review(later);
  EXPECT_EQ(parcels_.used(), 6 * kMiB);

  ASSERT_FALSE(Announce(waiting, 60 * kMiB, seen));
  parcels_.Review(later);
  EXPECT_EQ(waiting.Feed("x", seen), 1);
  stalled.Feed(Frame(kData, 1, std::string(6 * kMiB - 1, 'x')),
               seen_of_stalled);
  EXPECT_EQ(Messages(seen_of_stalled)[1], std::vector<std::string>{"refused"});
}

TEST_F(IntakeTest, AMessageAboveTheLargestTakesNoMemory) {
  Intake intake(overhead_, parcels_);
  SliceBuffer seen;
  EXPECT_TRUE(Announce(intake, 64 * kMiB + 1, seen));
  EXPECT_LT(overhead_.used(), 2 * kCallBytes);
}

TEST_F(IntakeTest, ACallIsStuckWhileItsFirstRequestOrReplyDoesNotMove) {
  Intake intake(overhead_, parcels_);
  SliceBuffer seen;
  Instant now = Instant::clock::now();
  const auto receive = [&](const std::string& data) {
    intake.Feed(Frame(kData, 1, data), seen);
  };
  const auto send = [&](const std::string& frame) {
    SliceBuffer sent;
    sent.Append(Slice::FromCopiedString(frame));
    intake.Observe(sent);
  };
  const auto stuck_later = [&](bool held_back = false) {
    return intake.CountStuck(now += std::chrono::seconds(5), held_back);
  };
  intake.Feed(std::string(kPreface) + Frame(kHeaders, 1, "h"), seen);
  EXPECT_EQ(stuck_later(), 0);
  EXPECT_EQ(stuck_later(), 1);
  receive(Prefix(20'002) + "x");
  EXPECT_EQ(stuck_later(), 1);
  EXPECT_EQ(stuck_later(/*held_back=*/true), 0);
  receive(std::string(20'000, 'x'));
  EXPECT_EQ(stuck_later(), 0);
  EXPECT_EQ(stuck_later(), 1);
  receive("x");
  EXPECT_EQ(stuck_later(), 0);

  send(Frame(kHeaders, 1, "h"));
  EXPECT_EQ(stuck_later(), 0);
  send(Frame(kData, 1, Prefix(2) + "x"));
  EXPECT_EQ(stuck_later(), 1);
  send(Frame(kData, 1, "x"));
  EXPECT_EQ(stuck_later(), 0);
}

TEST_F(IntakeTest, AStreamCountsUntilEitherSideEndsIt) {
  Intake intake(overhead_, parcels_);
  SliceBuffer seen;
  intake.Feed(std::string(kPreface) + Frame(kHeaders, 1, "") +
                  Frame(kHeaders, 3, "") + Frame(kHeaders, 5, "") +
                  Frame(kReset, 1, "code"),
              seen);
  seen.Clear();
  EXPECT_EQ(overhead_.used(), 2 * kCallBytes);

  const std::string trailers = Frame(kHeaders, 3, "status", http2::kEndStream);
  SliceBuffer sent;
  sent.Append(Slice::FromCopiedString(Frame(kHeaders, 5, "h") + trailers));
  intake.Observe(sent);
  EXPECT_EQ(overhead_.used(), kCallBytes);
}

TEST_F(IntakeTest, AFloodOfStreamsStopsBeforeOtherConnectionsDo) {
  ASSERT_TRUE(process_->Charge(process_->limit()).ok());
  std::string flood(kPreface);
  for (int id = 1; id < 10'000; id += 2) flood += Frame(kHeaders, id, "h");
  Intake flooder(overhead_, parcels_);
  SliceBuffer seen;
  EXPECT_LT(flooder.Feed(flood, seen), flood.size());
  EXPECT_LT(overhead_.used(), Overhead::kReserveBytes);
  EXPECT_TRUE(flooder.IsStarved(Instant::clock::now() + std::chrono::hours(1)));
  EXPECT_TRUE(Intake(overhead_, parcels_).HasRoom());
  EXPECT_TRUE(overhead_.Allows(Overhead::Use::kCall));
}

TEST_F(IntakeTest, FreedMemoryStaysChargedUntilItIsTrimmed) {
  ASSERT_TRUE(overhead_.Take(100 * kMiB, Overhead::Use::kMessage));
  overhead_.Refund([&] { EXPECT_EQ(process_->used(), 100 * kMiB); });
  EXPECT_EQ(process_->used(), 0);
}

}  // namespace
}  // namespace tensord::transport
