#include "server/persistence/loading.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "server/persistence/catalogue.h"
#include "server/persistence/dump_reader.h"
#include "server/persistence/saved_elements.h"
#include "server/persistence/saved_tables.h"
#include "server/persistence/string_log.h"

namespace tensord::persistence {
namespace {

absl::Status RowIsDamaged() {
  return Error(Reason::kDataLoss, "its row in the catalogue is damaged");
}

void LogLoss(const SessionImage& image, std::string_view kind,
             std::string_view name, const absl::Status& why) {
  LOG(ERROR) << "the " << kind << " " << Quote(name) << " of " << image.key
             << " is lost: " << why.message();
}

// That of a tensor, or DATA_LOSS.
absl::StatusOr<dump::Elements> DescriptionOf(const SavedObject& object) {
  dump::Elements message;
  if (object.intact && message.ParseFromString(object.description)) {
    return message;
  }
  return RowIsDamaged();
}

absl::StatusOr<Tensor> ReadElements(DataDirectory& directory,
                                    const Context& context,
                                    const SavedObject& object,
                                    const TensorType& type) {
  if (IsString(type.dtype)) {
    return ReadStringLog(context, type.shape, [&](PieceFiles::Sink sink) {
      return directory.Read(object, sink);
    });
  }
  ABSL_ASSIGN_OR_RETURN(Tensor numbers,
                        Tensor::Allocate(context, type.dtype, type.shape));
  ABSL_RETURN_IF_ERROR(
      directory.Read(object, [&](int64_t offset, std::string_view bytes) {
        std::ranges::copy(bytes, numbers.mutable_data<char>() + offset);
        return absl::OkStatus();
      }));
  return numbers;
}

// Leaves a lost tensor in `named` if it fails.
absl::Status LoadTensor(DataDirectory& directory, const Context& context,
                        const SavedObject& object,
                        SessionImage::NamedTensor& named) {
  named.tensor = Tensor(Dtype::kU8, Layout::RowMajor({0}), nullptr);
  ABSL_ASSIGN_OR_RETURN(const dump::Elements message, DescriptionOf(object));
  ABSL_ASSIGN_OR_RETURN(const SavedElements elements,
                        SavedElements::Check(message));
  if (!elements.CanHave(object.size)) return RowIsDamaged();
  named.tensor = elements.Lost();
  named.table_key = message.table_key();
  named.saved = {LoadedBytes(named.tensor), object.size};
  ABSL_ASSIGN_OR_RETURN(
      const Tensor saved,
      ReadElements(directory, context, object, elements.type()));
  named.tensor = elements.From(saved);
  named.saved.loaded_bytes = LoadedBytes(named.tensor);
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

// It may take more. Strings have a log, which can be longer than they are.
int64_t LeastMemoryOf(const SavedObject& object) {
  if (object.kind == ObjectKind::kProgram) {
    return object.intact ? object.size : 0;
  }
  const absl::StatusOr<SavedElements> elements =
      SavedElements::Check(DescriptionOf(object).value_or(dump::Elements()));
  return elements.ok() && elements->CanHave(object.size)
             ? elements->type().bytes()
             : 0;
}

// Spares the reading of a session that is bound not to fit.
absl::Status CheckRoom(Budget& memory, absl::Span<const SavedObject> objects) {
  int64_t bytes = 0;
  for (const SavedObject& object : objects) {
    bytes = SaturatingAdd(bytes, LeastMemoryOf(object));
  }
  ABSL_RETURN_IF_ERROR(memory.Charge(bytes));
  memory.Refund(bytes);
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadContents(DataDirectory& directory, const Context& context,
                          const SavedSession& session, SessionImage& image) {
  if (!session.intact) return RowIsDamaged();
  ABSL_ASSIGN_OR_RETURN(const std::vector<SavedObject> objects,
                        directory.catalogue().Objects(session.number));
  ABSL_RETURN_IF_ERROR(CheckRoom(context.budget(), objects));
  ABSL_ASSIGN_OR_RETURN(image.requests,
                        directory.catalogue().Requests(session.number));
  // The saved bytes leave out what rounding and tracking add to each block.
  Context lenient = context;
  lenient.set_overdraft(Overdraft::kAllowed);
  for (const SavedObject& object : objects) {
    const uint64_t version =
        object.intact ? std::max<uint64_t>(object.version, 1) : 1;
    image.version = std::max(image.version, version);
    const bool is_tensor = object.kind == ObjectKind::kTensor;
    absl::Status status;
    if (is_tensor) {
      image.tensors.push_back({.name = object.name, .version = version});
      status = LoadTensor(directory, lenient, object, image.tensors.back());
    } else {
      image.programs.push_back({.name = object.name, .version = version});
      status = LoadProgram(directory, context, image.budgets, object,
                           image.programs.back().program);
    }
    if (absl::IsResourceExhausted(status)) return status;
    if (!status.ok()) {
      LogLoss(image, is_tensor ? "tensor" : "program", object.name, status);
    }
  }
  for (const auto& [index, why] : FindMisfits(image)) {
    SessionImage::NamedTensor& named = image.tensors[index];
    LogLoss(image, "tensor", named.name, why);
    named.tensor = Tensor(named.tensor.dtype(), named.tensor.layout(), nullptr);
    named.table_key = false;
  }
  return absl::OkStatus();
}

}  // namespace tensord::persistence
