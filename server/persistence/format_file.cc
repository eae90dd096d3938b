#include "server/persistence/format_file.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "server/persistence/catalogue.h"
#include "server/persistence/format.h"

namespace tensord::persistence {
namespace {

constexpr const char* kPath = "FORMAT";
constexpr std::string_view kPrefix = "tensord data format ";

absl::Status Unmarked() {
  return Error(Reason::kDataLoss, "it has a catalogue, but its file ", kPath,
               " is missing or damaged");
}

// The format that the file gives, or 0.
absl::StatusOr<int64_t> ReadFormat(File& file) {
  std::string buffer(64, '\0');
  ABSL_ASSIGN_OR_RETURN(const int64_t size,
                        file.Read(0, absl::MakeSpan(buffer)));
  std::string_view line(buffer.data(), size);
  line = line.substr(0, line.find('\n'));
  int64_t format = 0;
  return absl::ConsumePrefix(&line, kPrefix) && absl::SimpleAtoi(line, &format)
             ? format
             : 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<File>> ClaimDirectory(FileSystem& files) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List("."));
  const bool used = std::ranges::count(names, Catalogue::kPath) > 0;
  if (used && std::ranges::count(names, kPath) == 0) return Unmarked();

  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<File> file,
                        files.Open(kPath, FileSystem::Mode::kEither));
  ABSL_ASSIGN_OR_RETURN(const bool locked, file->TryLock());
  if (!locked) {
    return Error(Reason::kStorageFailed,
                 "it is locked: another server is using it");
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t format, ReadFormat(*file));
  if (format > kNewestFormat) {
    return Error(Reason::kFormatTooNew, "it has format ", format,
                 ", which is newer than the format ", kNewestFormat,
                 " of this tensord: run a newer release");
  }
  if (used) {
    if (format < kFirstFormat) return Unmarked();
    return file;
  }
  // The mark precedes the catalogue, so a crash may have left a part of one.
  ABSL_RETURN_IF_ERROR(MarkFormat(*file, kFirstFormat));
  ABSL_RETURN_IF_ERROR(files.SyncDirectory("."));
  return file;
}

absl::Status MarkFormat(File& file, int format) {
  ABSL_RETURN_IF_ERROR(file.Write(0, absl::StrCat(kPrefix, format, "\n")));
  return file.Sync();
}

}  // namespace tensord::persistence
