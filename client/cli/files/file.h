// Files as bytes. The path "-" is standard input or standard output.

#ifndef TENSORD_CLIENT_CLI_FILES_FILE_H_
#define TENSORD_CLIENT_CLI_FILES_FILE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace tensord::cli {

// How much of a stream is held at a time.
inline constexpr size_t kPieceBytes = 1 << 20;

// Takes the next bytes of a stream.
using Sink = absl::FunctionRef<absl::Status(std::string_view bytes)>;
// Writes a whole stream, and stops if the sink fails. It can be run again.
using Producer = std::function<absl::Status(Sink)>;

// A file that can be read more than once without being held in memory. It is
// mapped; a pipe is first copied to a nameless temporary file.
class InputFile {
 public:
  static absl::StatusOr<std::unique_ptr<InputFile>> Open(
      const std::string& path);

  // A temporary file of what `write` writes.
  static absl::StatusOr<std::unique_ptr<InputFile>> Collect(
      const Producer& write);

  InputFile(const InputFile&) = delete;
  ~InputFile();

  std::string_view contents() const { return contents_; }

  // Writes a part of the contents, in pieces of whole elements of any dtype.
  Producer Bytes(std::string_view part);

  // Makes the contents UTF-8, from the encoding that a byte-order mark names.
  // NUL is a sign of another encoding, or of no text at all; but strings may
  // hold it, so among them it counts only in the first character.
  absl::Status DecodeText(bool has_strings = false);

  // Says that the contents before `rest` are not needed soon, which keeps
  // the process small. They stay readable. It is cheap enough for every row.
  void DoneBefore(std::string_view rest);
  // The same, for a reader that does not know its position.
  void DoneWithAll();

 private:
  InputFile() = default;
  absl::Status Map(int descriptor);
  absl::Status MapCopyOf(const Producer& write);

  std::string_view mapping_;
  std::string_view contents_;
  int64_t released_ = 0;  // An offset in the mapping.
};

// A file that appears whole or not at all: until Commit, whatever was at the
// path stays. Devices and pipes are written directly.
class OutputFile {
 public:
  // Who may read it. kUsual follows the file that it replaces, else the umask.
  enum Readers { kUsual, kOwner };

  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(
      const std::string& path, Readers readers = kUsual);

  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  absl::Status Write(std::string_view bytes);
  absl::Status Commit();

  int descriptor() const { return descriptor_; }

 private:
  OutputFile() = default;

  int descriptor_ = -1;
  std::string path_;
  std::string draft_path_;  // Empty when writing directly.
  bool draft_exists_ = false;
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_FILE_H_
