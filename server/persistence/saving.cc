#include "server/persistence/saving.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/program/stored_program.h"
#include "server/persistence/dump_writer.h"
#include "server/persistence/saved_elements.h"

namespace tensord::persistence {
namespace {

// The list of runs is charged to no budget.
constexpr size_t kMaxRuns = 1 << 20;

// Joins `run` to the last of `runs` if the gap costs no more than a header.
void Extend(std::vector<ByteRun>& runs, ByteRun run) {
  if (runs.empty() || run.offset < runs.back().offset ||
      run.offset > runs.back().end() + kRunHeaderBytes) {
    return runs.push_back(run);
  }
  runs.back().length =
      std::max(runs.back().length, run.end() - runs.back().offset);
}

}  // namespace

Difference DifferenceOf(const kernels::Patch& patch, const Tensor& base) {
  const int64_t unit = SizeOf(base.dtype());
  const int64_t size = CountOf(patch.shape()) * unit;
  if (size <= kMaxInlinePiece || SavedBytes(base) != base.bytes()) {
    return std::nullopt;
  }
  std::vector<ByteRun> found;
  if (size > base.bytes()) found.push_back({base.bytes(), size - base.bytes()});
  patch.VisitFootprint([&](int64_t begin, int64_t count) {
    if (found.size() <= kMaxRuns) Extend(found, {begin * unit, count * unit});
  });
  if (found.size() > kMaxRuns) return std::nullopt;

  std::ranges::sort(found, {}, &ByteRun::offset);
  std::vector<ByteRun> runs;
  for (const ByteRun& run : found) Extend(runs, run);
  int64_t bytes = 0;
  for (const ByteRun& run : runs) bytes += kRunHeaderBytes + run.length;
  if (bytes > size / 2) return std::nullopt;
  return runs;
}

// The name still holds `base`, so nobody can have written to their buffer.
Difference DifferenceOf(const Tensor& tensor, const Tensor& base) {
  if (tensor.buffer() != base.buffer() || tensor.data() != base.data() ||
      !tensor.contiguous() || !base.contiguous() ||
      tensor.bytes() > base.bytes() || tensor.bytes() <= kMaxInlinePiece) {
    return std::nullopt;
  }
  return std::vector<ByteRun>();
}

int64_t SavedBytes(const SharedProgram& program) {
  if (program == nullptr) return 0;
  auto bytes = static_cast<int64_t>(program->definition().ByteSizeLong());
  for (const auto* constants : {&program->inputs(), &program->captures()}) {
    for (const auto& [name, tensor] : *constants) {
      bytes = SaturatingAdd(bytes, SavedBytes(tensor));
    }
  }
  return bytes;
}

absl::StatusOr<Update::Mutation> SaveTensor(DataDirectory& directory,
                                            const Context& context,
                                            std::string_view name,
                                            const Tensor& tensor,
                                            const Difference& difference) {
  const Tensor saved = SavedPart(tensor);
  const int64_t unit = SizeOf(saved.dtype());
  const ByteRun whole = {0, saved.bytes()};
  ABSL_ASSIGN_OR_RETURN(
      NewPiece piece,
      directory.Write(difference ? absl::MakeConstSpan(*difference)
                                 : absl::MakeConstSpan(&whole, 1),
                      [&](int64_t offset, absl::Span<char> into) {
                        kernels::CopyRange(saved, offset / unit,
                                           into.size() / unit, into.data());
                        return context.CheckCancelled();
                      }));
  SavedObject object = {
      .kind = ObjectKind::kTensor,
      .name = std::string(name),
      .description = DescribeElements(tensor).SerializeAsString(),
      .size = saved.bytes()};
  if (difference)
    return Update::PatchObject{std::move(object), std::move(piece)};
  return Update::PutObject{std::move(object), std::move(piece)};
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
                            .size = writer.size()},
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
                                 const Context& context,
                                 const SessionImage& image) {
  Update update = {.session = directory.NewNumber()};
  std::vector<Update::Mutation>& mutations = update.mutations;
  mutations.emplace_back(
      Update::CreateSession{{.tenant = image.key.tenant,
                             .name = image.key.name,
                             .id = image.id,
                             .ttl = image.ttl,
                             .version = image.version,
                             .reserved_version = image.last_number}});
  for (const auto& [name, tensor, version, table_key] : image.tensors) {
    ABSL_ASSIGN_OR_RETURN(
        mutations.emplace_back(),
        SaveTensor(directory, context, name, tensor, std::nullopt));
    SetVersion(mutations.back(), version);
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
