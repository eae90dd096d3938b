// Turns an image of a session into the bytes of a dump, a part at a time.

#ifndef TENSORD_SERVER_PERSISTENCE_DUMP_WRITER_H_
#define TENSORD_SERVER_PERSISTENCE_DUMP_WRITER_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "absl/crc/crc32c.h"
#include "dump.pb.h"
#include "server/persistence/format.h"
#include "server/persistence/session_image.h"

namespace tensord::persistence {

// It reads each tensor as a SlowRead, and lets go of it once that is written.
class DumpWriter {
 public:
  // Fails with DATA_LOSS if the image has a lost tensor or program, since a
  // backup must not quietly lack one.
  static absl::StatusOr<DumpWriter> For(SessionImage image);

  // The exact size of the whole dump.
  int64_t size() const { return size_; }
  // The oldest that can hold the image.
  int format() const { return format_; }
  bool done() const { return sections_.empty(); }

  // The next `bytes` bytes, give or take a record. Fails as a SlowRead does.
  absl::StatusOr<std::string> Next(int64_t bytes);

 private:
  // A record, and its payload if it has one.
  struct Section {
    std::string record;
    std::unique_ptr<SlowRead> elements;
    SharedProgram program;
  };

  DumpWriter() = default;

  void Add(const dump::Record& record,
           std::unique_ptr<SlowRead> elements = nullptr,
           SharedProgram program = nullptr);
  // Also fills in `description`, which is part of `record`.
  void AddElements(const dump::Record& record, dump::Elements& description,
                   const Tensor& tensor, bool table_key);
  void AddProgram(const NamedProgram& entry);

  // Each returns whether the section is complete.
  bool WriteRecord(const Section& section);
  absl::StatusOr<bool> WritePayload(const Section& section, int64_t room);

  void WriteWord(uint32_t word);
  void WriteChecksum();
  void CatchUpChecksum();

  std::shared_ptr<SlowReads> slow_reads_;
  std::deque<Section> sections_;
  int64_t size_ = 0;
  int format_ = kFirstFormat;

  bool in_payload_ = false;
  int64_t payload_written_ = 0;
  std::string definition_;  // The payload, if it is a program's.

  std::string part_;
  size_t summed_ = 0;  // The bytes of `part_` that `checksum_` covers.
  absl::crc32c_t checksum_{0};
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_DUMP_WRITER_H_
