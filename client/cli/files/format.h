// The file formats.

#ifndef TENSORD_CLIENT_CLI_FILES_FORMAT_H_
#define TENSORD_CLIENT_CLI_FILES_FORMAT_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"

namespace tensord::cli {

enum class Format {
  kNpy,
  kCsv,
  kTsv,
  kJson,
  kRaw,
  kNpz,
  kSafetensors,
  kParquet
};

inline bool IsCsv(Format format) {
  return format == Format::kCsv || format == Format::kTsv;
}

// Whether a file of this format holds many named tensors.
inline bool IsArchive(Format format) {
  return format == Format::kNpz || format == Format::kSafetensors;
}

// The format with this name or extension, in any letter case.
inline std::optional<Format> FormatNamed(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  if (lower == "npy") return Format::kNpy;
  if (lower == "npz") return Format::kNpz;
  if (lower == "safetensors") return Format::kSafetensors;
  if (lower == "csv" || lower == "txt") return Format::kCsv;
  if (lower == "tsv" || lower == "tab") return Format::kTsv;
  if (lower == "parquet" || lower == "pq") return Format::kParquet;
  if (lower == "json") return Format::kJson;
  if (lower == "raw" || lower == "bin") return Format::kRaw;
  return std::nullopt;
}

inline std::optional<Format> FormatOfPath(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  return extension.empty() ? std::nullopt : FormatNamed(extension.substr(1));
}

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_FORMAT_H_
