#include "server/persistence/recent_pieces.h"

#include <string>
#include <utility>

#include "absl/crc/crc32c.h"

namespace tensord::persistence {
namespace {

constexpr const char* kSchema = R"sql(
CREATE TABLE recent_pieces (
  number INTEGER PRIMARY KEY,
  object INTEGER NOT NULL,
  checksum INTEGER NOT NULL,
  bytes BLOB NOT NULL);
CREATE INDEX recent_pieces_by_object ON recent_pieces (object);
)sql";

// Writing a larger piece twice would cost more than the page that it saves.
constexpr int64_t kMaxPieceBytes = 4 << 10;
// So many keep the table's own index within two or three pages.
constexpr int64_t kMaxCount = 512;
constexpr int64_t kMaxBytes = 256 << 10;

// A series of runs after another is one. The checksum comes from the two
// checksums and not from the bytes, so damage to either still shows.
void Join(Piece& piece, uint32_t checksum, const std::string& bytes) {
  piece.checksum = static_cast<uint32_t>(absl::ConcatCrc32c(
      absl::crc32c_t{piece.checksum}, absl::crc32c_t{checksum}, bytes.size()));
  piece.bytes += bytes;
  piece.size = std::ssize(piece.bytes);
}

}  // namespace

absl::StatusOr<RecentPieces> RecentPieces::In(Database& database) {
  ABSL_ASSIGN_OR_RETURN(
      const bool exists,
      database.Integer(
          "SELECT 1 FROM sqlite_schema WHERE name = 'recent_pieces'"));
  return RecentPieces(database, exists);
}

absl::Status RecentPieces::Create() {
  return std::exchange(exists_, true) ? absl::OkStatus()
                                      : database_.RunScript(kSchema);
}

bool RecentPieces::Accepts(const Piece& piece) const {
  return exists_ && piece.file == 0 && piece.size <= kMaxPieceBytes;
}

absl::Status RecentPieces::Add(int64_t object, const Piece& piece) {
  added_ = true;
  return database_.Run("INSERT INTO recent_pieces VALUES (NULL, ?, ?, ?)",
                       {object, piece.checksum, piece.bytes});
}

absl::StatusOr<std::vector<int64_t>> RecentPieces::ObjectsToMoveOn() {
  std::vector<int64_t> objects;
  if (!added_) return objects;
  ABSL_ASSIGN_OR_RETURN(
      const bool full,
      database_.Integer("SELECT count(*) > ? OR total(length(bytes)) > ? "
                        "FROM recent_pieces",
                        {kMaxCount, kMaxBytes}));
  if (!full) return objects;
  ABSL_RETURN_IF_ERROR(database_.Query(
      "SELECT DISTINCT object FROM recent_pieces", {},
      [&](const Database::Row& row) { objects.push_back(row.Integer(0)); }));
  return objects;
}

absl::StatusOr<RecentPieces::Joined> RecentPieces::Of(int64_t object) {
  Joined joined;
  if (!exists_) return joined;
  std::vector<Piece>& pieces = joined.pieces;
  ABSL_RETURN_IF_ERROR(database_.Query(
      "SELECT checksum, bytes FROM recent_pieces WHERE object = ? "
      "ORDER BY number",
      {object}, [&](const Database::Row& row) {
        const auto checksum = static_cast<uint32_t>(row.Integer(0));
        const std::string bytes = row.Bytes(1);
        if (pieces.empty() ||
            pieces.back().size + std::ssize(bytes) > kMaxInlinePiece) {
          pieces.emplace_back();
        }
        Join(pieces.back(), checksum, bytes);
        joined.checksum_sum += checksum;
      }));
  return joined;
}

absl::Status RecentPieces::Remove(int64_t object) {
  if (!exists_) return absl::OkStatus();
  return database_.Run("DELETE FROM recent_pieces WHERE object = ?", {object});
}

absl::Status RecentPieces::RemoveSession(int64_t session) {
  if (!exists_) return absl::OkStatus();
  return database_.Run(
      "DELETE FROM recent_pieces WHERE object IN "
      "(SELECT number FROM objects WHERE session = ?)",
      {session});
}

}  // namespace tensord::persistence
