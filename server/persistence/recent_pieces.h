// The catalogue's table in which small pieces wait, in their order of arrival.
//
// Among the other pieces, each object's lie in their own page of the index, so
// a commit that wrote a row of twenty columns there would write twenty pages.
// Here its pieces share one or two. They move on many at a time, joined.
//
// An object's recent pieces come after all of its others.

#ifndef TENSORD_SERVER_PERSISTENCE_RECENT_PIECES_H_
#define TENSORD_SERVER_PERSISTENCE_RECENT_PIECES_H_

#include <cstdint>
#include <vector>

#include "server/persistence/database.h"
#include "server/persistence/piece.h"

namespace tensord::persistence {

// A catalogue of format 1 lacks the table. Then this is empty, and accepts
// nothing. It is valid for one transaction, or between two.
class RecentPieces {
 public:
  // `database` must outlive it.
  static absl::StatusOr<RecentPieces> In(Database& database);

  // Makes the table if need be.
  absl::Status Create();

  bool Accepts(const Piece& piece) const;
  absl::Status Add(int64_t object, const Piece& piece);
  // The objects that have some, once Add has filled the table; else none.
  absl::StatusOr<std::vector<int64_t>> ObjectsToMoveOn();

  // An object's, in order, and joined into as few as may lie in the catalogue.
  struct Joined {
    std::vector<Piece> pieces;
    int64_t checksum_sum = 0;  // Before they were joined.
  };
  absl::StatusOr<Joined> Of(int64_t object);
  absl::Status Remove(int64_t object);
  absl::Status RemoveSession(int64_t session);

 private:
  RecentPieces(Database& database, bool exists)
      : database_(database), exists_(exists) {}

  Database& database_;
  bool exists_;
  bool added_ = false;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_RECENT_PIECES_H_
