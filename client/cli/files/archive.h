// Files that hold many named tensors.

#ifndef TENSORD_CLIENT_CLI_FILES_ARCHIVE_H_
#define TENSORD_CLIENT_CLI_FILES_ARCHIVE_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/files/file.h"
#include "client/cli/files/reader.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::cli {

struct ArchiveEntry {
  std::string name;
  // The archive's file and the options must outlive the source.
  std::function<absl::StatusOr<TensorSource>(const ReadOptions&)> open;
};

// Writes an archive front to back: for each tensor in turn Begin, then Write
// with its bytes in pieces; and at last Finish.
class ArchiveWriter {
 public:
  virtual ~ArchiveWriter() = default;
  virtual absl::Status Begin(const v1::TensorInfo& tensor) = 0;
  virtual absl::Status Write(std::string_view bytes) = 0;
  virtual absl::Status Finish() = 0;
};

// A reader checks every entry's place against the size of the file. A writer is
// told all of its tensors at the start.
absl::StatusOr<std::vector<ArchiveEntry>> ReadNpz(InputFile& file);
absl::StatusOr<std::unique_ptr<ArchiveWriter>> WriteNpz(
    absl::Span<const v1::TensorInfo> tensors, OutputFile& file);
absl::StatusOr<std::vector<ArchiveEntry>> ReadSafetensors(InputFile& file);
absl::StatusOr<std::unique_ptr<ArchiveWriter>> WriteSafetensors(
    absl::Span<const v1::TensorInfo> tensors, OutputFile& file);

inline bool IsZip(std::string_view contents) {
  return contents.starts_with("PK\3\4") || contents.starts_with("PK\5\6");
}

// Tells the two formats apart by their contents.
inline absl::StatusOr<std::vector<ArchiveEntry>> ReadArchive(InputFile& file) {
  return IsZip(file.contents()) ? ReadNpz(file) : ReadSafetensors(file);
}

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_ARCHIVE_H_
