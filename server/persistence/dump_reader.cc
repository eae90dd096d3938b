#include "server/persistence/dump_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/kernels/text/codec.h"
#include "core/ops/wire.h"
#include "core/program/stored_program.h"
#include "core/tensor/strings.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "server/persistence/dump_format.h"
#include "server/persistence/format.h"
#include "server/persistence/parsed_size.h"
#include "server/persistence/saved_tables.h"

namespace tensord::persistence {
namespace {

constexpr int64_t kMaxRecordBytes = 16 << 10;
static_assert(kMaxNameBytes + kMaxKeptReplyBytes + 64 <= kMaxRecordBytes);
// A definition arrives in one request, and may grow a little when it is kept.
constexpr int64_t kMaxDefinitionBytes = 80 << 20;
// Strings are decoded so many bytes at a time.
constexpr int64_t kStringPartBytes = 16 << 10;
// Far more commits than any session will see, and far from overflowing.
constexpr uint64_t kMaxVersion = uint64_t{1} << 60;

uint32_t LastWordOf(std::string_view bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes.data() + bytes.size() - kDumpWordBytes,
              kDumpWordBytes);
  return word;
}

}  // namespace

DumpReader::DumpReader(Context context, std::shared_ptr<Budget> bookkeeping,
                       Reserve reserve)
    : context_(std::move(context)),
      reserve_(std::move(reserve)),
      image_{.budgets = {context_.shared_budget(), std::move(bookkeeping)}} {
  AwaitBytes(kDumpMagic.size() + kDumpWordBytes, &DumpReader::OnStart);
}

DumpReader::~DumpReader() {
  if (charged_ > 0) image_.budgets.bookkeeping->Refund(charged_);
}

absl::Status DumpReader::Feed(std::string_view bytes) {
  while (!bytes.empty()) {
    if (step_ == nullptr) return Damaged("there are bytes after its end");
    const std::string_view part = bytes.substr(0, room_.size());
    std::ranges::copy(part, room_.data());
    if (step_ != &DumpReader::OnChecksum) {
      checksum_ = absl::ExtendCrc32c(checksum_, part);
    }
    room_.remove_prefix(part.size());
    bytes.remove_prefix(part.size());
    position_ += part.size();
    if (room_.empty()) {
      ABSL_RETURN_IF_ERROR((this->*std::exchange(step_, nullptr))());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<SessionImage> DumpReader::Finish() {
  if (step_ != nullptr) return Damaged("it ends too soon");
  ABSL_RETURN_IF_ERROR(DamagedIf(CheckTables(context_, image_)));
  image_.budgets.bookkeeping->Refund(std::exchange(charged_, 0));
  names_.clear();
  std::ranges::sort(image_.requests, {}, &SavedRequest::version);
  return std::move(image_);
}

void DumpReader::Await(absl::Span<char> room, Step step) {
  room_ = room;
  step_ = step;
}

void DumpReader::AwaitBytes(int64_t count, Step step) {
  word_.resize(count);
  Await(absl::MakeSpan(word_), step);
}

void DumpReader::AwaitChecked(absl::Span<char> room, Step step) {
  checked_step_ = step;
  Await(room, &DumpReader::OnChecked);
}

void DumpReader::AwaitRecord() {
  AwaitBytes(kDumpWordBytes, &DumpReader::OnLength);
}

void DumpReader::AwaitStrings() {
  if (string_bytes_ == 0) return AwaitChecked({}, &DumpReader::OnElements);
  const int64_t count = std::min(string_bytes_, kStringPartBytes);
  string_bytes_ -= count;
  AwaitBytes(count, &DumpReader::OnStrings);
}

absl::Status DumpReader::OnStart() {
  format_ = LastWordOf(word_);
  if (!word_.starts_with(kDumpMagic) || format_ == 0) {
    return Error(Reason::kDataLoss, "the bytes are not a dump of a session");
  }
  if (format_ > kNewestFormat) {
    return Error(Reason::kFormatTooNew, "the dump has format ", format_,
                 ", which is newer than this server's format ", kNewestFormat);
  }
  AwaitRecord();
  return absl::OkStatus();
}

absl::Status DumpReader::OnLength() {
  const uint32_t length = LastWordOf(word_);
  if (length > kMaxRecordBytes) return Damaged("a record is too long");
  record_bytes_.resize(length);
  AwaitChecked(absl::MakeSpan(record_bytes_), &DumpReader::OnRecord);
  return absl::OkStatus();
}

absl::Status DumpReader::OnChecked() {
  AwaitBytes(kDumpWordBytes, &DumpReader::OnChecksum);
  return absl::OkStatus();
}

absl::Status DumpReader::OnChecksum() {
  if (LastWordOf(word_) != static_cast<uint32_t>(checksum_)) {
    return Damaged("it does not match its checksum");
  }
  return (this->*checked_step_)();
}

absl::Status DumpReader::OnRecord() {
  if (!record_.ParseFromString(record_bytes_)) {
    return Damaged("a record is malformed");
  }
  if (record_.has_session() != name().empty() ||
      record_.has_constant() != program_.has_value()) {
    return Damaged("a record is out of place");
  }
  switch (record_.kind_case()) {
    case dump::Record::kSession:
      return TakeSession(record_.session());
    case dump::Record::kTensor: {
      const dump::Tensor& tensor = record_.tensor();
      ABSL_RETURN_IF_ERROR(
          TakeName(tensor.name(), tensor.version(), CostOfName(tensor.name())));
      return TakeElements(tensor.elements());
    }
    case dump::Record::kProgram:
      return TakeProgram(record_.program());
    case dump::Record::kConstant:
      return TakeElements(record_.constant());
    case dump::Record::kRequest: {
      const dump::Request& request = record_.request();
      ABSL_RETURN_IF_ERROR(
          TakeName(request.id(), request.version(),
                   CostOfRequestId(request.id()) + request.reply().size()));
      image_.requests.push_back(
          {request.id(), request.version(), request.reply()});
      AwaitRecord();
      return absl::OkStatus();
    }
    case dump::Record::kEnd:
      return absl::OkStatus();
    case dump::Record::KIND_NOT_SET:
      break;
  }
  return Damaged("a record is of no known kind");
}

absl::Status DumpReader::TakeSession(const dump::Session& session) {
  if (!ValidateName("", session.name()).ok() ||
      session.id().size() > kMaxNameBytes ||
      session.version() > session.last_number() ||
      session.last_number() > kMaxVersion) {
    return Damaged("the session's record is not valid");
  }
  image_.key.name = session.name();
  image_.id = session.id();
  image_.durable = session.durable();
  image_.ttl = TtlFromMilliseconds(session.ttl_milliseconds());
  image_.version = session.version();
  image_.last_number = session.last_number();
  AwaitRecord();
  return absl::OkStatus();
}

absl::Status DumpReader::TakeName(std::string_view name, uint64_t version,
                                  int64_t cost) {
  if (!ValidateName("", name).ok() ||
      (IsPrivate(name) && !record_.has_request()) || version == 0 ||
      version > image_.version) {
    return Damaged(
        absl::StrCat("the name or version of ", Quote(name), " is not valid"));
  }
  ABSL_RETURN_IF_ERROR(image_.budgets.bookkeeping->Charge(cost));
  charged_ += cost;
  if (!names_.insert(absl::StrCat(record_.kind_case(), name)).second) {
    return Damaged(absl::StrCat(Quote(name), " appears twice"));
  }
  return absl::OkStatus();
}

absl::Status DumpReader::TakeElements(const dump::Elements& message) {
  absl::StatusOr<SavedElements> elements = SavedElements::Check(message);
  if (!elements.ok()) return Damaged(elements.status().message());
  elements_ = *std::move(elements);
  if (FormatOf(message) > format_ || (program_ && message.table_key())) {
    return Damaged("a tensor is out of place");
  }
  // As at a commit: whoever finds a broadcast under a shared name can use it.
  if (!program_) {
    ABSL_RETURN_IF_ERROR(
        context_.budget().CheckCouldHold(elements_.Lost().bytes()));
  }
  const auto& [dtype, shape] = elements_.type();
  if (!IsString(dtype)) {
    ABSL_ASSIGN_OR_RETURN(payload_, Tensor::Allocate(context_, dtype, shape));
    AwaitChecked(
        {payload_.mutable_data<char>(), static_cast<size_t>(payload_.bytes())},
        &DumpReader::OnElements);
    return absl::OkStatus();
  }
  string_bytes_ = message.string_bytes();
  if (!elements_.CanHave(string_bytes_)) return Damaged("strings are missing");
  ABSL_ASSIGN_OR_RETURN(Tensor strings, EmptyStrings(context_, shape));
  strings_.emplace(context_, std::move(strings), string_bytes_);
  AwaitStrings();
  return absl::OkStatus();
}

absl::Status DumpReader::OnStrings() {
  ABSL_RETURN_IF_ERROR(DamagedIf(strings_->Feed(word_)));
  AwaitStrings();
  return absl::OkStatus();
}

absl::Status DumpReader::OnElements() {
  if (strings_) {
    absl::StatusOr<Tensor> strings = strings_->Finish();
    ABSL_RETURN_IF_ERROR(DamagedIf(strings.status()));
    payload_ = *std::move(strings);
    strings_.reset();
  }
  Tensor tensor = elements_.From(std::exchange(payload_, Tensor()));
  AwaitRecord();
  if (program_) {
    program_->constants.push_back(std::move(tensor));
    return FinishProgramIfWhole();
  }
  const dump::Tensor& named = record_.tensor();
  image_.tensors.push_back({named.name(), std::move(tensor), named.version(),
                            named.elements().table_key()});
  return absl::OkStatus();
}

absl::Status DumpReader::TakeProgram(const dump::Program& program) {
  ABSL_RETURN_IF_ERROR(TakeName(program.name(), program.version(), 0));
  const int64_t bytes = program.definition_bytes();
  if (bytes < 0 || bytes > kMaxDefinitionBytes) {
    return Damaged("a program is too long");
  }
  ABSL_ASSIGN_OR_RETURN(definition_, context_.Allocate(bytes));
  AwaitChecked({definition_->as<char>(), static_cast<size_t>(bytes)},
               &DumpReader::OnDefinition);
  return absl::OkStatus();
}

absl::Status DumpReader::OnDefinition() {
  google::protobuf::io::ArrayInputStream bytes(
      definition_->data(),
      static_cast<int>(record_.program().definition_bytes()));
  program_ = {.record = record_.program(),
              .parsed_bytes =
                  EstimateParsedBytes(bytes, *v1::Definition::descriptor())};
  ABSL_RETURN_IF_ERROR(reserve_(program_->parsed_bytes));
  if (!program_->definition.ParseFromArray(
          std::exchange(definition_, nullptr)->data(),
          program_->record.definition_bytes())) {
    return Damaged("a program is malformed");
  }
  const ConstantNames names(program_->definition.body());
  program_->constant_count = names.inputs.size() + names.captures.size();
  AwaitRecord();
  return FinishProgramIfWhole();
}

absl::Status DumpReader::FinishProgramIfWhole() {
  auto& [record, definition, parsed_bytes, constant_count, constants] =
      *program_;
  if (constants.size() < constant_count) return absl::OkStatus();

  const ConstantNames names(definition.body());
  auto next = constants.begin();
  for (const std::string_view name : names.inputs) {
    const Tensor input = std::move(*next++);
    if (!input.contiguous()) return Damaged("a program's input is broadcast");
    parsed_bytes += kernels::EncodedBytes(input);
    ABSL_RETURN_IF_ERROR(reserve_(parsed_bytes));
    v1::Tensor& message = definition.mutable_body()->mutable_inputs()->at(name);
    message.Clear();
    ops::WriteType(input.type(), message);
    ops::WriteBytes(input, message);
  }
  absl::flat_hash_map<std::string_view, Tensor> captures;
  for (const std::string_view name : names.captures) {
    captures.emplace(name, std::move(*next++));
  }
  absl::StatusOr<SharedProgram> program = program::StoredProgram::Define(
      context_, record.name(), definition, captures);
  if (absl::IsResourceExhausted(program.status())) return program.status();
  if (!program.ok()) {
    return Damaged(absl::StrCat("the program ", Quote(record.name()),
                                " is not valid: ", program.status().message()));
  }
  image_.programs.push_back(
      {record.name(), *std::move(program), record.version()});
  program_.reset();
  return reserve_(0);
}

absl::Status DumpReader::Damaged(std::string_view how) const {
  return Error(Reason::kDataLoss, "the dump is damaged before byte ", position_,
               ": ", how);
}

absl::Status DumpReader::DamagedIf(const absl::Status& status) const {
  return status.ok() || absl::IsResourceExhausted(status)
             ? status
             : Damaged(status.message());
}

}  // namespace tensord::persistence
