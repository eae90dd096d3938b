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

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/files/csv_layout.h"
#include "client/cli/files/file.h"
#include "client/cli/files/format.h"
#include "client/cli/files/number.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::cli {

struct ReadOptions {
  // By default from the file's extension, else from its contents.
  std::optional<Format> format;
  std::optional<v1::Dtype> dtype;
  // Replaces the file's shape. One extent may be -1.
  std::optional<std::vector<int64_t>> shape;
  // Which tensor of an archive, if it has several.
  std::optional<std::string> key;
  CsvOptions csv;
  // Told whatever was skipped or assumed.
  std::function<void(std::string_view)> note = [](std::string_view) {};
};

// A tensor that is read front to back, a chunk at a time.
struct TensorSource {
  // What `read` reads, perhaps ahead on other threads. So it is destroyed last.
  std::unique_ptr<InputFile> file;
  v1::Dtype dtype;
  std::vector<int64_t> shape;
  // Fills the chunk with the next whole elements, as they go on the wire.
  absl::AnyInvocable<absl::Status(absl::Span<char> chunk)> read;
};

// `options` must outlive the source. Errors do not repeat the path.
absl::StatusOr<TensorSource> OpenTensorFile(const std::string& path,
                                            const ReadOptions& options);

// The readers behind OpenTensorFile, which gives the source its file.
absl::StatusOr<TensorSource> ReadNpy(InputFile& file,
                                     const ReadOptions& options);
absl::StatusOr<TensorSource> ReadCsv(InputFile& file,
                                     const ReadOptions& options);
absl::StatusOr<TensorSource> ReadJson(InputFile& file,
                                      const ReadOptions& options);

// A source of `shape` that asks `write_next` for each element in turn.
TensorSource ElementByElement(
    v1::Dtype guessed_dtype, std::vector<int64_t> shape,
    const ReadOptions& options,
    absl::AnyInvocable<absl::Status(ElementWriter&, char* element)> write_next);

void NoteRoundedIntegers(const ReadOptions& options, int64_t count,
                         v1::Dtype dtype);

// Reads a part of the file's contents as it is.
absl::AnyInvocable<absl::Status(absl::Span<char>)> CopyBytes(
    InputFile& file, std::string_view part);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_READER_H_
