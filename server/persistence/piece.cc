#include "server/persistence/piece.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/crc/crc32c.h"
#include "absl/log/log.h"
#include "absl/strings/numbers.h"

namespace tensord::persistence {
namespace {

// A run's header is the struct's own bytes.
static_assert(std::endian::native == std::endian::little &&
              sizeof(ByteRun) == kRunHeaderBytes);

constexpr int64_t kBufferBytes = 1 << 20;
constexpr int64_t kSpareDiskBytes = 2 << 20;
constexpr int64_t kMaxNumber = int64_t{1} << 62;

std::string NameOf(int64_t file) {
  return absl::StrCat(absl::Dec(file, absl::kZeroPad8), ".piece");
}

std::string PathOf(int64_t file) {
  return absl::StrCat(PieceFiles::kDirectory, "/", NameOf(file));
}

absl::Status Damaged(const Piece& piece, std::string_view how) {
  return Error(
      Reason::kDataLoss,
      piece.file == 0 ? "a piece in the catalogue" : PathOf(piece.file), " ",
      how);
}

// Gives `visit` the first `size` bytes of `file`, a buffer at a time.
absl::Status Scan(File& file, int64_t size,
                  absl::FunctionRef<absl::Status(std::string_view)> visit) {
  std::string buffer;
  for (int64_t done = 0; done < size; done += buffer.size()) {
    buffer.resize(std::min(kBufferBytes, size - done));
    ABSL_ASSIGN_OR_RETURN(const int64_t count,
                          file.Read(done, absl::MakeSpan(buffer)));
    if (count < buffer.size()) {
      return Error(Reason::kDataLoss, "a file shrank while it was read");
    }
    ABSL_RETURN_IF_ERROR(visit(buffer));
  }
  return absl::OkStatus();
}

// Finds the runs in a piece's bytes, which may be cut anywhere.
class RunParser {
 public:
  RunParser(const Piece& piece, PieceFiles::Sink sink)
      : piece_(piece), sink_(sink) {}

  absl::Status Feed(std::string_view bytes) {
    checksum_ = absl::ExtendCrc32c(checksum_, bytes);
    while (!bytes.empty()) {
      const std::string_view part =
          bytes.substr(0, rest_.length > 0 ? rest_.length
                                           : kRunHeaderBytes - header_.size());
      bytes.remove_prefix(part.size());
      ABSL_RETURN_IF_ERROR(rest_.length > 0 ? TakeBytes(part)
                                            : TakeHeader(part));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() const {
    if (static_cast<uint32_t>(checksum_) == piece_.checksum &&
        rest_.length == 0 && header_.empty()) {
      return absl::OkStatus();
    }
    return Damaged(piece_, "does not match its checksum");
  }

 private:
  absl::Status TakeHeader(std::string_view part) {
    header_.append(part);
    if (header_.size() < kRunHeaderBytes) return absl::OkStatus();
    std::memcpy(&rest_, header_.data(), kRunHeaderBytes);
    header_.clear();
    if (rest_.offset < 0 || rest_.offset > kMaxNumber || rest_.length < 0 ||
        rest_.length > piece_.size) {
      return Damaged(piece_, "has a run that is out of range");
    }
    return absl::OkStatus();
  }

  absl::Status TakeBytes(std::string_view part) {
    rest_.length -= part.size();
    return sink_(std::exchange(rest_.offset, rest_.offset + part.size()), part);
  }

  const Piece& piece_;
  const PieceFiles::Sink sink_;
  absl::crc32c_t checksum_{0};
  std::string header_;
  ByteRun rest_;
};

}  // namespace

const Piece& NewPiece::operator*() const {
  static const absl::NoDestructor<Piece> kEmpty;
  return held_ ? held_->piece : *kEmpty;
}

void NewPiece::Keep() {
  if (held_) held_->kept = true;
}

NewPiece::Held::~Held() {
  files.waiting_.Refund(charged);
  if (piece.file != 0 && !kept) files.Remove(piece.file);
}

NewPiece PieceFiles::Start(int64_t size) {
  NewPiece started;
  started.held_ = std::make_unique<NewPiece::Held>(*this, Piece{.size = size});
  return started;
}

absl::StatusOr<std::unique_ptr<File>> PieceFiles::CreateFile(Piece& piece) {
  ABSL_RETURN_IF_ERROR(CheckRoom(piece.size));
  piece.file = ids_.Next();
  return files_.Open(PathOf(piece.file), FileSystem::Mode::kEither);
}

absl::StatusOr<NewPiece> PieceFiles::Write(absl::Span<const ByteRun> runs,
                                           Source source) {
  int64_t size = 0;
  for (const ByteRun& run : runs) size += kRunHeaderBytes + run.length;
  NewPiece written = Start(size);
  Piece& piece = written.held_->piece;
  std::unique_ptr<File> file;
  if (size <= kMaxInlinePiece && waiting_.Charge(size).ok()) {
    written.held_->charged = size;
  } else {
    ABSL_ASSIGN_OR_RETURN(file, CreateFile(piece));
  }

  std::string buffer(std::min(size, kBufferBytes), '\0');
  int64_t filled = 0;
  int64_t flushed = 0;
  absl::crc32c_t checksum{0};
  const auto flush = [&] {
    const std::string_view bytes(buffer.data(), std::exchange(filled, 0));
    checksum = absl::ExtendCrc32c(checksum, bytes);
    flushed += bytes.size();
    return file ? file->Write(flushed - bytes.size(), bytes) : absl::OkStatus();
  };
  for (const ByteRun& run : runs) {
    if (filled + kRunHeaderBytes > buffer.size()) ABSL_RETURN_IF_ERROR(flush());
    std::memcpy(buffer.data() + filled, &run, kRunHeaderBytes);
    filled += kRunHeaderBytes;
    for (int64_t next = run.offset; next < run.end();) {
      if (filled == buffer.size()) ABSL_RETURN_IF_ERROR(flush());
      const absl::Span<char> into =
          absl::MakeSpan(buffer).subspan(filled, run.end() - next);
      ABSL_RETURN_IF_ERROR(source(next, into));
      filled += into.size();
      next += into.size();
    }
  }
  ABSL_RETURN_IF_ERROR(flush());
  piece.checksum = static_cast<uint32_t>(checksum);
  if (file) {
    ABSL_RETURN_IF_ERROR(file->Sync());
  } else {
    piece.bytes = std::move(buffer);
  }
  return written;
}

absl::StatusOr<NewPiece> PieceFiles::WriteScattered(
    int64_t size, absl::FunctionRef<absl::Status(Sink)> assemble) {
  NewPiece written = Start(kRunHeaderBytes + size);
  Piece& piece = written.held_->piece;
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, CreateFile(piece));
  const ByteRun all = {0, size};
  ABSL_RETURN_IF_ERROR(
      file->Write(0, {reinterpret_cast<const char*>(&all), kRunHeaderBytes}));
  ABSL_RETURN_IF_ERROR(assemble([&](int64_t offset, std::string_view bytes) {
    return file->Write(kRunHeaderBytes + offset, bytes);
  }));
  absl::crc32c_t checksum{0};
  ABSL_RETURN_IF_ERROR(Scan(*file, piece.size, [&](std::string_view bytes) {
    checksum = absl::ExtendCrc32c(checksum, bytes);
    return absl::OkStatus();
  }));
  piece.checksum = static_cast<uint32_t>(checksum);
  ABSL_RETURN_IF_ERROR(file->Sync());
  return written;
}

absl::Status PieceFiles::Read(const Piece& piece, Sink sink) {
  if (piece.size < 0 || piece.size >= kMaxNumber) {
    return Damaged(piece, "has a size that is out of range");
  }
  RunParser parser(piece, sink);
  if (piece.file == 0) {
    ABSL_RETURN_IF_ERROR(parser.Feed(piece.bytes));
    return parser.Finish();
  }
  const absl::StatusOr<std::unique_ptr<File>> file =
      files_.Open(PathOf(piece.file), FileSystem::Mode::kExisting);
  if (absl::IsNotFound(file.status())) return Damaged(piece, "is missing");
  ABSL_RETURN_IF_ERROR(file.status());
  ABSL_ASSIGN_OR_RETURN(const int64_t size, (*file)->Size());
  if (size != piece.size) {
    return Damaged(
        piece, absl::StrCat("has ", size, " bytes instead of ", piece.size));
  }
  ABSL_RETURN_IF_ERROR(Scan(**file, size, [&](std::string_view bytes) {
    return parser.Feed(bytes);
  }));
  return parser.Finish();
}

void PieceFiles::Remove(int64_t file) {
  const absl::Status status = files_.Remove(PathOf(file));
  if (status.ok() || absl::IsNotFound(status)) return;
  LOG(WARNING) << PathOf(file)
               << " stays until the next start: " << status.message();
}

absl::StatusOr<absl::flat_hash_set<int64_t>> PieceFiles::List() {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                        files_.List(kDirectory));
  absl::flat_hash_set<int64_t> numbers;
  for (const std::string_view name : names) {
    int64_t number = 0;
    if (absl::SimpleAtoi(name.substr(0, name.find('.')), &number) &&
        number > 0 && number < kMaxNumber && name == NameOf(number)) {
      numbers.insert(number);
    }
  }
  return numbers;
}

absl::Status PieceFiles::CheckRoom(int64_t bytes) {
  ABSL_ASSIGN_OR_RETURN(const int64_t free, files_.FreeBytes());
  if (bytes <= free - kSpareDiskBytes) return absl::OkStatus();
  return Error(Reason::kDiskFull, "the disk has no room for ", bytes,
               " bytes: ", free, " are free, of which ", kSpareDiskBytes,
               " are kept for deletions");
}

}  // namespace tensord::persistence
