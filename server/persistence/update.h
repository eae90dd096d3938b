// What is kept on disk, and the changes that can be made to it.

#ifndef TENSORD_SERVER_PERSISTENCE_UPDATE_H_
#define TENSORD_SERVER_PERSISTENCE_UPDATE_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/time/time.h"
#include "server/persistence/format.h"
#include "server/persistence/piece.h"

namespace tensord::persistence {

// A time to live as it is saved: rounded up, and 0 if it is without end.
inline int64_t TtlToMilliseconds(absl::Duration ttl) {
  if (ttl == absl::InfiniteDuration()) return 0;
  return absl::ToInt64Milliseconds(absl::Ceil(ttl, absl::Milliseconds(1)));
}
inline absl::Duration TtlFromMilliseconds(int64_t count) {
  return count > 0 ? absl::Milliseconds(count) : absl::InfiniteDuration();
}

struct SavedSession {
  int64_t number = 0;
  std::string tenant;
  std::string name;
  std::string id;
  absl::Duration ttl = absl::InfiniteDuration();
  uint64_t version = 0;  // Of the last commit that was saved.
  // No commit has had a higher number, not even one that was never saved.
  uint64_t reserved_version = 0;
  // In a session that was read: whether its row matches its checksum.
  bool intact = true;
};

// The values are those on disk.
enum class ObjectKind { kTensor = 0, kProgram = 1 };

// Named bytes in a session. Storage does not interpret them.
struct SavedObject {
  ObjectKind kind = ObjectKind::kTensor;
  std::string name;
  uint64_t version = 0;
  std::string description;
  int64_t size = 0;

  // These two are set in an object that was read.
  int64_t number = 0;
  bool intact = true;  // Whether the fields above match their checksum.

  // In an object that is to be written: the oldest format that can hold it.
  int format = kFirstFormat;
};

// With its id, a reply must fit one record of a dump.
inline constexpr int64_t kMaxKeptReplyBytes = 15 << 10;

struct SavedRequest {
  std::string id;
  uint64_t version = 0;
  std::string reply;  // Empty if it is not kept.
};

// Changes to one session, of which all take effect or none.
struct Update {
  struct CreateSession {
    SavedSession session;
  };
  struct RemoveSession {};
  // Raises the session's numbers, and removes the requests up to one version
  // and the replies up to another.
  struct Advance {
    uint64_t version = 0;
    uint64_t reserved_version = 0;
    uint64_t expired_version = 0;
    uint64_t evicted_version = 0;
  };
  // Replaces any object of that kind and name.
  struct PutObject {
    SavedObject object;
    NewPiece piece;
  };
  // Cuts an object off at its new size, and lays the piece over it. The piece
  // must cover whatever the object has gained.
  struct PatchObject {
    SavedObject object;
    NewPiece piece;
  };
  struct RemoveObject {
    ObjectKind kind;
    std::string name;
  };
  struct AddRequest {
    SavedRequest request;
  };
  struct RemoveRequest {
    uint64_t version;
  };
  // Replaces an object's pieces up to `last_piece` with one, if it still
  // exists.
  struct MergePieces {
    int64_t object = 0;
    int64_t last_piece = 0;
    // Those of the pieces that it replaces. See PieceChain.
    int64_t debt = 0;
    int64_t checksum_sum = 0;
    NewPiece piece;
  };

  using Mutation = std::variant<CreateSession, RemoveSession, Advance,
                                PutObject, PatchObject, RemoveObject,
                                AddRequest, RemoveRequest, MergePieces>;

  // Calls visit(NewPiece&) for each of its pieces.
  template <typename Visit>
  void ForEachPiece(Visit visit) {
    for (Mutation& mutation : mutations) {
      std::visit(
          [&](auto& held) {
            if constexpr (requires { held.piece; }) visit(held.piece);
          },
          mutation);
    }
  }

  // The oldest format that can hold all of its objects.
  int Format() const {
    int format = kFirstFormat;
    for (const Mutation& mutation : mutations) {
      std::visit(
          [&](const auto& held) {
            if constexpr (requires { held.object.format; }) {
              format = std::max(format, held.object.format);
            }
          },
          mutation);
    }
    return format;
  }

  int64_t session = 0;  // Its number.
  std::vector<Mutation> mutations;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_UPDATE_H_
