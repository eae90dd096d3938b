#include "server/persistence/loading.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "server/persistence/catalogue.h"
#include "server/persistence/dump_reader.h"
#include "server/persistence/saved_elements.h"

namespace tensord::persistence {
namespace {

absl::StatusOr<SavedElements> ElementsOf(const SavedObject& object) {
  dump::Elements message;
  if (object.intact && message.ParseFromString(object.description)) {
    ABSL_ASSIGN_OR_RETURN(SavedElements elements,
                          SavedElements::Check(message));
    if (elements.bytes() == object.size) return elements;
  }
  return Error(Reason::kDataLoss, "its row in the catalogue is damaged");
}

// Leaves a lost tensor in `tensor` if it fails.
absl::Status LoadTensor(DataDirectory& directory, const Context& context,
                        const SavedObject& object, Tensor& tensor) {
  tensor = Tensor(Dtype::kU8, Layout::RowMajor({0}), nullptr);
  ABSL_ASSIGN_OR_RETURN(SavedElements elements, ElementsOf(object));
  tensor = elements.Lost();
  ABSL_RETURN_IF_ERROR(elements.Allocate(context));
  const absl::Span<char> room = elements.room();
  ABSL_RETURN_IF_ERROR(
      directory.Read(object, [&](int64_t offset, std::string_view bytes) {
        std::ranges::copy(bytes, room.data() + offset);
        return absl::OkStatus();
      }));
  tensor = std::move(elements).Finish();
  return absl::OkStatus();
}

// A program is never patched, so its bytes come once and in order.
absl::Status LoadProgram(DataDirectory& directory, const Context& context,
                         const SessionBudgets& budgets,
                         const SavedObject& object, SharedProgram& program) {
  DumpReader reader(context, budgets.bookkeeping);
  ABSL_RETURN_IF_ERROR(directory.Read(
      object,
      [&](int64_t, std::string_view bytes) { return reader.Feed(bytes); }));
  ABSL_ASSIGN_OR_RETURN(const SessionImage image, reader.Finish());
  if (image.programs.size() != 1 || image.programs[0].name != object.name) {
    return Error(Reason::kDataLoss, "its bytes are those of something else");
  }
  program = image.programs[0].program;
  return absl::OkStatus();
}

// Spares the reading of a session that is bound not to fit.
absl::Status CheckRoom(Budget& memory, absl::Span<const SavedObject> objects) {
  int64_t bytes = 0;
  for (const SavedObject& object : objects) {
    if (object.intact) bytes = SaturatingAdd(bytes, object.size);
  }
  ABSL_RETURN_IF_ERROR(memory.Charge(bytes));
  memory.Refund(bytes);
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadContents(DataDirectory& directory, const Context& context,
                          const SavedSession& session, SessionImage& image) {
  if (!session.intact) {
    return Error(Reason::kDataLoss, "its row in the catalogue is damaged");
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<SavedObject> objects,
                        directory.catalogue().Objects(session.number));
  ABSL_RETURN_IF_ERROR(CheckRoom(context.budget(), objects));
  ABSL_ASSIGN_OR_RETURN(image.requests,
                        directory.catalogue().Requests(session.number));
  for (const SavedObject& object : objects) {
    const uint64_t version =
        object.intact ? std::max<uint64_t>(object.version, 1) : 1;
    image.version = std::max(image.version, version);
    const bool is_tensor = object.kind == ObjectKind::kTensor;
    absl::Status status;
    if (is_tensor) {
      image.tensors.push_back({.name = object.name, .version = version});
      status =
          LoadTensor(directory, context, object, image.tensors.back().tensor);
    } else {
      image.programs.push_back({.name = object.name, .version = version});
      status = LoadProgram(directory, context, image.budgets, object,
                           image.programs.back().program);
    }
    if (absl::IsResourceExhausted(status)) return status;
    LOG_IF(ERROR, !status.ok())
        << "the " << (is_tensor ? "tensor " : "program ") << Quote(object.name)
        << " of " << image.key << " is lost: " << status.message();
  }
  return absl::OkStatus();
}

}  // namespace tensord::persistence
