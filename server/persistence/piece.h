// An object's bytes are kept as pieces: the first holds all of them, and each
// later one the runs that a commit changed. A piece never changes once written.

#ifndef TENSORD_SERVER_PERSISTENCE_PIECE_H_
#define TENSORD_SERVER_PERSISTENCE_PIECE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/runtime/budget.h"
#include "server/persistence/file_system.h"
#include "server/persistence/id_sequence.h"

namespace tensord::persistence {

// Adjacent bytes of an object.
struct ByteRun {
  int64_t offset = 0;
  int64_t length = 0;

  int64_t end() const { return offset + length; }
};

// A piece up to this size lies in the catalogue, where it shares the sync of
// its group of commits. A larger one has a file.
inline constexpr int64_t kMaxInlinePiece = 16 << 10;

// What a run costs a piece beyond its own bytes.
inline constexpr int64_t kRunHeaderBytes = 16;

struct Piece {
  int64_t number = 0;  // Its place among its object's pieces, once it has one.
  int64_t size = 0;    // 0 for a piece without runs, which is not kept.
  uint32_t checksum = 0;
  int64_t file = 0;   // The number of its file, or 0.
  std::string bytes;  // If it has no file.
};

class PieceFiles;

// A piece that the catalogue does not have yet. Its file goes with it, unless
// it is kept.
class NewPiece {
 public:
  NewPiece() = default;

  const Piece& operator*() const;
  const Piece* operator->() const { return &**this; }

  void Keep();

 private:
  friend class PieceFiles;

  struct Held {
    ~Held();

    PieceFiles& files;
    Piece piece;
    int64_t charged = 0;
    bool kept = false;
  };

  std::unique_ptr<Held> held_;
};

// Writes and reads pieces. Thread-safe.
class PieceFiles {
 public:
  static constexpr const char* kDirectory = "pieces";

  // Copies an object's bytes, from `offset` on. The cuts fall at the ends of
  // runs and at multiples of any size up to 16 that divides all their lengths.
  using Source =
      absl::FunctionRef<absl::Status(int64_t offset, absl::Span<char> into)>;
  // Takes an object's bytes, from `offset` on.
  using Sink =
      absl::FunctionRef<absl::Status(int64_t offset, std::string_view bytes)>;

  // The arguments must outlive it.
  PieceFiles(FileSystem& files, IdSequence& ids) : files_(files), ids_(ids) {}

  // These sync the piece's file, but not the directory.
  absl::StatusOr<NewPiece> Write(absl::Span<const ByteRun> runs, Source source);
  // One run of `size` bytes, which `assemble` gives its sink in any order.
  absl::StatusOr<NewPiece> WriteScattered(
      int64_t size, absl::FunctionRef<absl::Status(Sink)> assemble);

  // Gives `sink` each run, in parts, and only then knows whether they were
  // right. Fails with DATA_LOSS if not.
  absl::Status Read(const Piece& piece, Sink sink);

  absl::Status SyncDirectory() { return files_.SyncDirectory(kDirectory); }
  void Remove(int64_t file);
  // The numbers of the files that exist.
  absl::StatusOr<absl::flat_hash_set<int64_t>> List();

  // DISK_FULL unless `bytes` fit and leave enough for the catalogue to record a
  // deletion, which is how a full disk is made usable again.
  absl::Status CheckRoom(int64_t bytes);

 private:
  friend class NewPiece;

  NewPiece Start(int64_t size);
  absl::StatusOr<std::unique_ptr<File>> CreateFile(Piece& piece);

  FileSystem& files_;
  IdSequence& ids_;
  // Bounds the new pieces that wait in memory. The rest get files.
  Budget waiting_{"waiting pieces", 64 << 20};
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_PIECE_H_
