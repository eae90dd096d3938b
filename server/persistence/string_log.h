// The bytes of a tensor of strings in a data directory.
//
// Strings differ in length, so a patch cannot be laid over the old ones. The
// bytes are a log, to which it appends. An entry is an ElementRun, and then
// that many strings as they travel. The last string for a position counts.

#ifndef TENSORD_SERVER_PERSISTENCE_STRING_LOG_H_
#define TENSORD_SERVER_PERSISTENCE_STRING_LOG_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/kernels/text/codec.h"
#include "server/persistence/difference.h"
#include "server/persistence/piece.h"

namespace tensord::persistence {

// Gives the entries for some runs of a tensor, a part at a time.
class StringLogWriter {
 public:
  // `strings` is row-major, unless there is one run and it has them all.
  StringLogWriter(Tensor strings, ElementRuns runs);

  int64_t size() const { return size_; }
  // Fills `into` with the next of those bytes.
  void Next(absl::Span<char> into);

 private:
  Tensor ViewOf(ElementRun run) const;

  const Tensor strings_;
  const ElementRuns runs_;
  int64_t size_ = 0;

  size_t next_run_ = 0;
  // What is left of the entry under way.
  std::string_view header_;
  std::optional<kernels::StringEncoder> encoder_;
};

// Gives its sink the whole log, in order, and perhaps some parts again.
using ReadLog = absl::FunctionRef<absl::Status(PieceFiles::Sink)>;

// The row-major tensor that a log leads to, or DATA_LOSS. It reads the log
// twice, so that the strings that were overwritten take no memory.
absl::StatusOr<Tensor> ReadStringLog(const Context& context, ShapeView shape,
                                     ReadLog read);

// Reads a dump's payload of strings, which is one entry without its header,
// into as little memory as a log takes. Damage is DATA_LOSS.
class StringPayloadReader {
 public:
  // `strings` is from EmptyStrings, and `bytes` is the payload's size.
  StringPayloadReader(const Context& context, Tensor strings, int64_t bytes);
  ~StringPayloadReader();

  // Takes the next bytes, which may be cut anywhere.
  absl::Status Feed(std::string_view bytes);
  absl::StatusOr<Tensor> Finish();

 private:
  struct State;

  const std::unique_ptr<State> state_;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_STRING_LOG_H_
