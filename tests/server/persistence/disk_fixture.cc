#include "tests/server/persistence/disk_fixture.h"

#include "absl/log/globals.h"
#include "absl/strings/str_join.h"
#include "core/kernels/copy/copy.h"
#include "core/program/stored_program.h"
#include "core/tensor/strings.h"

namespace tensord::sessions {

kernels::Patch SetElements(int64_t size, int64_t begin, int64_t end,
                           int64_t value, bool overwrites) {
  kernels::Patch patch;
  patch.Add({{size},
             overwrites,
             [=](const Context&, const Tensor& target) {
               int64_t* elements = target.mutable_data<int64_t>();
               std::fill(elements + begin, elements + end, value);
               return absl::OkStatus();
             },
             [=](kernels::VisitRun visit) { visit(begin, end - begin); }});
  return patch;
}

DiskFixture::DiskFixture() {
  options_.session_memory_limit = options_.memory_limit;
  // Every fault is logged, and there are thousands.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
}

void DiskFixture::Shutdown() {
  ref_.reset();
  store_.reset();
  directory_.reset();
}

absl::Status DiskFixture::Mount(std::shared_ptr<SimulatedDisk> disk) {
  Shutdown();
  Restart();
  disk_ = std::move(disk);
  ABSL_ASSIGN_OR_RETURN(directory_, persistence::DataDirectory::Open(disk_));
  return store_->Load({*directory_, allocator_, pool_});
}

absl::Status DiskFixture::OpenShop() {
  ABSL_ASSIGN_OR_RETURN(const SessionStore::Opened opened,
                        store_->Open({.name = "shop", .durable = true}));
  ref_.emplace(store_->Acquire(opened.handle).value());
  return absl::OkStatus();
}

void DiskFixture::Boot(std::shared_ptr<SimulatedDisk> disk) {
  CHECK_OK(Mount(std::move(disk)));
  CHECK_OK(OpenShop());
}

Tensor DiskFixture::Filled(int64_t count, int64_t value) {
  return kernels::Full(ContextOf(handle()), Dtype::kI64, {count}, Scalar(value))
      .value();
}

Tensor DiskFixture::Strings(const std::vector<std::string>& texts) {
  const std::vector<std::string_view> views(texts.begin(), texts.end());
  return StringVector(ContextOf(handle()), views).value();
}

std::vector<std::string> DiskFixture::TextsOf(const Tensor& strings) {
  std::vector<std::string> texts(strings.count());
  for (int64_t i = 0; i < strings.count(); ++i) {
    texts[i] = StringAt(strings, i).view();
  }
  return texts;
}

DiskFixture::Pending DiskFixture::Submit(Intent intent,
                                         std::vector<kernels::Change> changes) {
  std::promise<absl::Status> promise;
  Pending pending = {std::make_unique<Transaction>(handle(), std::move(intent)),
                     promise.get_future()};
  Transaction& transaction = *pending.transaction;
  const absl::StatusOr<Transaction::Start> start = transaction.Begin();
  CHECK(!start.ok() || *start != Transaction::Start::kWaiting);
  absl::Status status = start.status();
  if (start.ok() && *start == Transaction::Start::kReady) {
    status =
        transaction.Stage(ContextOf(handle()).budget(), std::move(changes));
    if (status.ok()) status = Finish(handle(), transaction).status();
  }
  transaction.WhenSettled([status, promise = std::move(promise)](
                              const absl::Status& outcome) mutable {
    promise.set_value(status.ok() ? outcome : status);
  });
  return pending;
}

absl::Status DiskFixture::Define(const std::string& name,
                                 const std::string& description) {
  v1::Definition definition;
  definition.set_description(description);
  const Context context = ContextOf(handle());
  const auto program =
      program::StoredProgram::Define(context, name, definition, {});
  return ChangePrograms(handle(), {program.value()});
}

DiskFixture::State DiskFixture::Observe() {
  State state;
  const absl::StatusOr<persistence::SessionImage> image =
      Capture({.name = "shop"});
  if (absl::IsNotFound(image.status())) return state;
  for (const auto& named : image.value().tensors) {
    const Tensor& tensor = named.tensor;
    std::string& bytes = state[absl::StrCat(named.name, "@", named.version)];
    if (tensor.buffer() == nullptr) {
      bytes = "lost";
      continue;
    }
    if (IsString(tensor.dtype())) {
      bytes = absl::StrJoin(TextsOf(tensor), "\xff");
    } else {
      bytes.resize(tensor.bytes());
      kernels::CopyRange(tensor, 0, tensor.count(), bytes.data());
    }
    if (named.table_key) bytes += " as the keys of a table";
  }
  for (const auto& [name, program, version] : image->programs) {
    state[absl::StrCat(name, "()@", version)] =
        program ? program->definition().description() : "lost";
  }
  for (const auto& [id, version, reply] : image->requests) {
    state[absl::StrCat("#", id, "@", version)] = reply;
  }
  return state;
}

std::vector<std::string> DiskFixture::PieceFiles() {
  std::vector<std::string> paths = disk_->List("pieces").value();
  for (std::string& path : paths) path.insert(0, "pieces/");
  return paths;
}

int64_t DiskFixture::PieceBytes() {
  int64_t bytes = 0;
  for (const auto& [path, contents] : disk_->Contents()) {
    if (path.starts_with("pieces/")) bytes += std::ssize(contents);
  }
  return bytes;
}

}  // namespace tensord::sessions
