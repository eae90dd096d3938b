#include "server/persistence/dump_writer.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/program/stored_program.h"
#include "core/runtime/rounding.h"
#include "server/persistence/dump_format.h"
#include "server/persistence/saved_elements.h"

namespace tensord::persistence {
namespace {

dump::Record SessionRecord(const SessionImage& image) {
  dump::Record record;
  dump::Session& session = *record.mutable_session();
  session.set_name(image.key.name);
  session.set_id(image.id);
  session.set_durable(image.durable);
  session.set_ttl_milliseconds(TtlToMilliseconds(image.ttl));
  session.set_version(image.version);
  session.set_last_number(image.last_number);
  return record;
}

}  // namespace

absl::StatusOr<DumpWriter> DumpWriter::For(SessionImage image) {
  DumpWriter writer;
  writer.slow_reads_ = image.slow_reads;
  writer.Add(SessionRecord(image));

  dump::Record record;
  for (SessionImage::NamedTensor& named : image.tensors) {
    if (named.tensor.buffer() == nullptr) return Lost("tensor", named.name);
    dump::Tensor& tensor = *record.mutable_tensor();
    tensor.set_name(std::move(named.name));
    tensor.set_version(named.version);
    writer.AddElements(record, *tensor.mutable_elements(), named.tensor,
                       named.table_key);
  }
  for (const NamedProgram& entry : image.programs) {
    if (entry.lost()) return Lost("program", entry.name);
    writer.AddProgram(entry);
  }
  for (SavedRequest& request : image.requests) {
    record.mutable_request()->set_id(std::move(request.id));
    record.mutable_request()->set_version(request.version);
    record.mutable_request()->set_reply(std::move(request.reply));
    writer.Add(record);
  }
  record.mutable_end();
  writer.Add(record);

  writer.part_ = kDumpMagic;
  writer.WriteWord(writer.format_);
  writer.size_ = SaturatingAdd(writer.size_, std::ssize(writer.part_));
  return writer;
}

void DumpWriter::AddProgram(const NamedProgram& entry) {
  const program::StoredProgram& program = *entry.program;
  dump::Record record;
  record.mutable_program()->set_name(entry.name);
  record.mutable_program()->set_version(entry.version);
  record.mutable_program()->set_definition_bytes(
      program.definition().ByteSizeLong());
  Add(record, nullptr, entry.program);
  format_ = std::max(format_, FormatOf(program));

  const auto add = [&](const Tensor& constant) {
    AddElements(record, *record.mutable_constant(), constant,
                /*table_key=*/false);
  };
  const ConstantNames names(program.definition().body());
  for (const auto name : names.inputs) add(program.inputs().at(name));
  for (const auto name : names.captures) add(program.captures().at(name));
}

void DumpWriter::AddElements(const dump::Record& record,
                             dump::Elements& description, const Tensor& tensor,
                             bool table_key) {
  auto read = std::make_unique<SlowRead>(SavedPart(tensor), slow_reads_);
  description = DescribeElements(tensor, table_key);
  if (IsString(tensor.dtype())) description.set_string_bytes(read->bytes());
  format_ = std::max(format_, FormatOf(description));
  Add(record, std::move(read));
}

void DumpWriter::Add(const dump::Record& record,
                     std::unique_ptr<SlowRead> elements,
                     SharedProgram program) {
  int64_t bytes = record.ByteSizeLong() + 2 * kDumpWordBytes;
  if (program) bytes += record.program().definition_bytes() + kDumpWordBytes;
  if (elements)
    bytes = SaturatingAdd(bytes + kDumpWordBytes, elements->bytes());
  size_ = SaturatingAdd(size_, bytes);
  sections_.push_back(
      {record.SerializeAsString(), std::move(elements), std::move(program)});
}

absl::StatusOr<std::string> DumpWriter::Next(int64_t bytes) {
  part_.reserve(std::min(bytes, size_) + 1024);
  while (!done() && part_.size() < bytes) {
    const Section& section = sections_.front();
    ABSL_ASSIGN_OR_RETURN(const bool complete,
                          in_payload_
                              ? WritePayload(section, bytes - part_.size())
                              : WriteRecord(section));
    in_payload_ = !complete;
    if (complete) sections_.pop_front();
  }
  CatchUpChecksum();
  summed_ = 0;
  return std::exchange(part_, {});
}

bool DumpWriter::WriteRecord(const Section& section) {
  WriteWord(section.record.size());
  part_ += section.record;
  WriteChecksum();
  payload_written_ = 0;
  definition_ =
      section.program ? section.program->definition().SerializeAsString() : "";
  return section.program == nullptr && section.elements == nullptr;
}

absl::StatusOr<bool> DumpWriter::WritePayload(const Section& section,
                                              int64_t room) {
  SlowRead* const elements = section.elements.get();
  const int64_t total = elements ? elements->bytes() : definition_.size();
  const int64_t unit = elements ? elements->element_bytes() : 1;
  const int64_t count =
      std::min((total - payload_written_) / unit, CeilDivide(room, unit));
  if (section.program) {
    part_.append(definition_, payload_written_, count);
  } else if (count > 0) {
    const size_t start = part_.size();
    part_.resize(start + count * unit);
    ABSL_RETURN_IF_ERROR(elements->Next(count * unit, &part_[start]));
  }
  payload_written_ += count * unit;
  if (payload_written_ < total) return false;
  WriteChecksum();
  return true;
}

void DumpWriter::WriteWord(uint32_t word) {
  part_.append(reinterpret_cast<const char*>(&word), kDumpWordBytes);
}

// A checksum covers all that came before it, except other checksums: a CRC
// taken over a CRC would forget everything up to there.
void DumpWriter::WriteChecksum() {
  CatchUpChecksum();
  WriteWord(static_cast<uint32_t>(checksum_));
  summed_ = part_.size();
}

void DumpWriter::CatchUpChecksum() {
  checksum_ = absl::ExtendCrc32c(
      checksum_,
      std::string_view(part_).substr(std::exchange(summed_, part_.size())));
}

}  // namespace tensord::persistence
