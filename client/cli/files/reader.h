// Tensors out of files. A reader gives the numbers that the file's author
// meant, or an error that names the place and the flag that settles it.

#ifndef TENSORD_CLIENT_CLI_FILES_READER_H_
#define TENSORD_CLIENT_CLI_FILES_READER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/files/file.h"
#include "client/cli/files/format.h"
#include "client/cli/files/number.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::cli {

// What the user has settled. The rest is worked out.
struct CsvOptions {
  bool operator==(const CsvOptions&) const = default;

  std::optional<char> delimiter;
  std::optional<char> decimal;
  std::optional<bool> header;
  int64_t skip_lines = 0;
  std::optional<int64_t> skip_last_lines;
  // Whether an empty row among the data is missing values, or is left out.
  std::optional<bool> keep_empty_rows;
  // Leave out the lines among the data that begin with "#".
  bool skip_comments = false;
};

struct ReadOptions {
  // By default from the file's extension, else from its contents.
  std::optional<Format> format;
  std::optional<v1::Dtype> dtype;
  // Replaces the file's shape. One extent may be -1.
  std::optional<std::vector<int64_t>> shape;
  // Which tensor of an archive, if it has several.
  std::optional<std::string> key;
  // Which columns of a table: names, positions from 0, or ranges such as
  // "0:64".
  std::vector<std::string> columns;
  CsvOptions csv;
  // Told whatever was skipped or assumed.
  std::function<void(std::string_view)> note = [](std::string_view) {};
};

// A tensor that need never be whole in memory.
struct TensorSource {
  v1::Dtype dtype;
  std::vector<int64_t> shape;
  // Writes the elements as they go on the wire. A reader's pieces hold whole
  // elements.
  Producer write;
  std::vector<std::shared_ptr<InputFile>> files;  // Those that `write` reads.
};

// `options` must outlive the source. Errors do not repeat the path.
absl::StatusOr<TensorSource> OpenTensorFile(const std::string& path,
                                            const ReadOptions& options);

// The readers behind OpenTensorFile, which gives the source its file and its
// shape, and converts it if it is not yet of `options.dtype`. ReadCsv
// reads only numbers.
using Reader = absl::StatusOr<TensorSource>(InputFile& file,
                                            const ReadOptions& options);
Reader ReadCsv, ReadJson, ReadNpy;

// The format that the flags, the path or the contents give.
absl::StatusOr<Format> ChooseFormat(const std::string& path,
                                    std::string_view contents,
                                    const ReadOptions& options);
// Fails for an option that is not meant for that format.
absl::Status CheckFlagsFit(Format format, const ReadOptions& options);

// The positions that `choices` stand for among `width` columns. Fails with
// NOT_FOUND for a name, and with OUT_OF_RANGE for a position.
absl::StatusOr<std::vector<int64_t>> ChooseColumns(
    absl::Span<const std::string> choices,
    absl::Span<const std::string_view> names, int64_t width);

void NoteRoundedIntegers(const ReadOptions& options, int64_t count,
                         v1::Dtype dtype);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_READER_H_
