// Turns the bytes of a dump back into an image of a session.

#ifndef TENSORD_SERVER_PERSISTENCE_DUMP_READER_H_
#define TENSORD_SERVER_PERSISTENCE_DUMP_READER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/crc/crc32c.h"
#include "absl/functional/any_invocable.h"
#include "absl/types/span.h"
#include "core/runtime/context.h"
#include "dump.pb.h"
#include "server/persistence/saved_elements.h"
#include "server/persistence/session_image.h"
#include "server/persistence/string_log.h"
#include "tensord/v1/program.pb.h"

namespace tensord::persistence {

// It trusts nothing: a size counts only once its record has matched its
// checksum, and is charged before it is allocated. Damage is DATA_LOSS, and a
// newer format is FORMAT_TOO_NEW. After a failure it can only be destroyed.
class DumpReader {
 public:
  // Is told what the program being read is about to take outside the budget,
  // in all, and may refuse that. It is told 0 once the program is whole.
  using Reserve = absl::AnyInvocable<absl::Status(int64_t bytes)>;

  // Tensors and programs are charged to the context's budget, and names to
  // `bookkeeping` for as long as the reader has them.
  DumpReader(
      Context context, std::shared_ptr<Budget> bookkeeping,
      Reserve reserve = [](int64_t) { return absl::OkStatus(); });
  DumpReader(const DumpReader&) = delete;
  DumpReader& operator=(const DumpReader&) = delete;
  ~DumpReader();

  // Takes the next bytes, which may be cut anywhere.
  absl::Status Feed(std::string_view bytes);

  // What the session was. The name is empty until enough has been fed.
  const std::string& name() const { return image_.key.name; }
  bool durable() const { return image_.durable; }

  // The image has no tenant.
  absl::StatusOr<SessionImage> Finish();

 private:
  // What to do once the awaited bytes are there.
  using Step = absl::Status (DumpReader::*)();

  // A program whose constants are still to come.
  struct PendingProgram {
    dump::Program record;
    v1::Definition definition;
    int64_t parsed_bytes = 0;
    size_t constant_count = 0;
    std::vector<Tensor> constants;
  };

  void Await(absl::Span<char> room, Step step);
  void AwaitBytes(int64_t count, Step step);
  // The same, with a checksum to match before the step.
  void AwaitChecked(absl::Span<char> room, Step step);
  void AwaitRecord();
  void AwaitStrings();

  absl::Status OnStart();
  absl::Status OnLength();
  absl::Status OnChecked();
  absl::Status OnChecksum();
  absl::Status OnRecord();
  absl::Status OnStrings();
  absl::Status OnElements();
  absl::Status OnDefinition();

  absl::Status TakeSession(const dump::Session& session);
  absl::Status TakeName(std::string_view name, uint64_t version, int64_t cost);
  absl::Status TakeElements(const dump::Elements& message);
  absl::Status TakeProgram(const dump::Program& program);
  absl::Status FinishProgramIfWhole();
  absl::Status Damaged(std::string_view how) const;
  // Any failure but a lack of memory is damage.
  absl::Status DamagedIf(const absl::Status& status) const;

  const Context context_;
  Reserve reserve_;
  SessionImage image_;
  absl::flat_hash_set<std::string> names_;  // Each behind its record's kind.
  int64_t charged_ = 0;

  uint32_t format_ = 0;
  int64_t position_ = 0;
  absl::Span<char> room_;
  Step step_ = nullptr;  // Null after the end.
  Step checked_step_ = nullptr;
  absl::crc32c_t checksum_{0};

  std::string word_;
  std::string record_bytes_;
  dump::Record record_;
  SavedElements elements_;
  Tensor payload_;
  std::optional<StringPayloadReader> strings_;
  int64_t string_bytes_ = 0;  // That have yet to be awaited.
  std::shared_ptr<Buffer> definition_;
  std::optional<PendingProgram> program_;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_DUMP_READER_H_
