#include "server/persistence/saving.h"

#include <string>
#include <utility>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/program/stored_program.h"
#include "server/persistence/dump_writer.h"
#include "server/persistence/saved_elements.h"
#include "server/persistence/string_log.h"

namespace tensord::persistence {
namespace {

// A piece, and the object that it leads to.
struct Written {
  NewPiece piece;
  bool whole = false;
  int64_t object_bytes = 0;
};

absl::StatusOr<Written> WriteNumbers(DataDirectory& directory,
                                     const Context& context,
                                     const Tensor& saved,
                                     const Difference& difference) {
  const int64_t unit = SizeOf(saved.dtype());
  std::vector<ByteRun> runs;
  for (const ElementRun& run : RunsToSave(difference, saved.count())) {
    runs.push_back({run.begin * unit, run.count * unit});
  }
  ABSL_ASSIGN_OR_RETURN(
      NewPiece piece,
      directory.Write(runs, [&](int64_t offset, absl::Span<char> into) {
        kernels::CopyRange(saved, offset / unit, into.size() / unit,
                           into.data());
        return context.CheckCancelled();
      }));
  return Written{std::move(piece), !difference, saved.bytes()};
}

absl::StatusOr<Written> WriteStrings(DataDirectory& directory,
                                     const Context& context,
                                     const Tensor& saved,
                                     const Difference& difference,
                                     const SavedSize& size) {
  StringLogWriter writer(saved, RunsToSave(difference, saved.count()));
  const ByteRun added = {difference ? size.object_bytes : 0, writer.size()};
  // By now patches have written or dropped as much as a new log takes.
  if (difference && (added.end() - kMaxInlinePiece) / 2 > size.loaded_bytes) {
    return WriteStrings(directory, context, saved, std::nullopt, size);
  }
  ABSL_ASSIGN_OR_RETURN(
      NewPiece piece,
      directory.Write(absl::MakeConstSpan(&added, added.length > 0 ? 1 : 0),
                      [&](int64_t, absl::Span<char> into) {
                        writer.Next(into);
                        return context.CheckCancelled();
                      }));
  return Written{std::move(piece), !difference, added.end()};
}

}  // namespace

int64_t LoadedBytes(const SharedProgram& program) {
  if (program == nullptr) return 0;
  auto bytes = static_cast<int64_t>(program->definition().ByteSizeLong());
  for (const auto* constants : {&program->inputs(), &program->captures()}) {
    for (const auto& [name, tensor] : *constants) {
      bytes = SaturatingAdd(bytes, LoadedBytes(tensor));
    }
  }
  return bytes;
}

absl::StatusOr<Update::Mutation> SaveTensor(DataDirectory& directory,
                                            const Context& context,
                                            SessionImage::NamedTensor& named,
                                            const Difference& difference) {
  const Tensor saved = SavedPart(named.tensor);
  ABSL_ASSIGN_OR_RETURN(
      Written written,
      IsString(saved.dtype())
          ? WriteStrings(directory, context, saved, difference, named.saved)
          : WriteNumbers(directory, context, saved, difference));
  named.saved.object_bytes = written.object_bytes;
  const dump::Elements elements =
      DescribeElements(named.tensor, named.table_key);
  SavedObject object = {.kind = ObjectKind::kTensor,
                        .name = named.name,
                        .description = elements.SerializeAsString(),
                        .size = written.object_bytes,
                        .format = FormatOf(elements)};
  if (written.whole) {
    return Update::PutObject{std::move(object), std::move(written.piece)};
  }
  return Update::PatchObject{std::move(object), std::move(written.piece)};
}

// A program's bytes are the dump of a session that holds nothing else.
absl::StatusOr<Update::Mutation> SaveProgram(DataDirectory& directory,
                                             const Context& context,
                                             const SharedProgram& program) {
  ABSL_ASSIGN_OR_RETURN(
      DumpWriter writer,
      DumpWriter::For({.key = {.name = program->name()},
                       .version = 1,
                       .last_number = 1,
                       .programs = {{program->name(), program, 1}}}));
  std::string pending;
  ABSL_ASSIGN_OR_RETURN(
      NewPiece piece,
      directory.Write({{0, writer.size()}},
                      [&](int64_t, absl::Span<char> into) -> absl::Status {
                        if (pending.size() < into.size()) {
                          ABSL_ASSIGN_OR_RETURN(const std::string part,
                                                writer.Next(into.size()));
                          pending += part;
                        }
                        pending.erase(0,
                                      pending.copy(into.data(), into.size()));
                        return context.CheckCancelled();
                      }));
  return Update::PutObject{{.kind = ObjectKind::kProgram,
                            .name = program->name(),
                            .size = writer.size(),
                            .format = writer.format()},
                           std::move(piece)};
}

void SetVersion(Update::Mutation& mutation, uint64_t version) {
  if (auto* put = std::get_if<Update::PutObject>(&mutation)) {
    put->object.version = version;
  } else if (auto* patch = std::get_if<Update::PatchObject>(&mutation)) {
    patch->object.version = version;
  }
}

absl::StatusOr<Update> SaveImage(DataDirectory& directory,
                                 const Context& context, SessionImage& image) {
  Update update = {.session = directory.NewNumber()};
  std::vector<Update::Mutation>& mutations = update.mutations;
  mutations.emplace_back(
      Update::CreateSession{{.tenant = image.key.tenant,
                             .name = image.key.name,
                             .id = image.id,
                             .ttl = image.ttl,
                             .version = image.version,
                             .reserved_version = image.last_number}});
  for (SessionImage::NamedTensor& named : image.tensors) {
    named.saved.loaded_bytes = LoadedBytes(named.tensor);
    ABSL_ASSIGN_OR_RETURN(mutations.emplace_back(),
                          SaveTensor(directory, context, named, std::nullopt));
    SetVersion(mutations.back(), named.version);
  }
  for (const NamedProgram& entry : image.programs) {
    ABSL_ASSIGN_OR_RETURN(mutations.emplace_back(),
                          SaveProgram(directory, context, entry.program));
    SetVersion(mutations.back(), entry.version);
  }
  for (const SavedRequest& request : image.requests) {
    mutations.emplace_back(Update::AddRequest{request});
  }
  return update;
}

}  // namespace tensord::persistence
