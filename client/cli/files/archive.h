// Files that hold many named tensors.

#ifndef TENSORD_CLIENT_CLI_FILES_ARCHIVE_H_
#define TENSORD_CLIENT_CLI_FILES_ARCHIVE_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/files/file.h"
#include "client/cli/files/reader.h"

namespace tensord::cli {

struct ArchiveEntry {
  std::string name;
  // Fails with UNIMPLEMENTED if the archive is sound, but tensord has no dtype
  // for this tensor. The archive's file must outlive the source.
  std::function<absl::StatusOr<TensorSource>(const ReadOptions&)> open;
};

struct NamedTensor {
  std::string name;
  TensorSource source;
};

// A reader checks every entry's place against the size of the file.
absl::StatusOr<std::vector<ArchiveEntry>> ReadNpz(InputFile& file);
absl::StatusOr<std::vector<ArchiveEntry>> ReadSafetensors(InputFile& file);
absl::Status WriteNpz(absl::Span<const NamedTensor> tensors, OutputFile& file);
absl::Status WriteSafetensors(absl::Span<const NamedTensor> tensors,
                              OutputFile& file);

inline bool IsZip(std::string_view contents) {
  return contents.starts_with("PK\3\4") || contents.starts_with("PK\5\6");
}

// Tells the two formats apart by their contents.
inline absl::StatusOr<std::vector<ArchiveEntry>> ReadArchive(InputFile& file) {
  return IsZip(file.contents()) ? ReadNpz(file) : ReadSafetensors(file);
}

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_ARCHIVE_H_
