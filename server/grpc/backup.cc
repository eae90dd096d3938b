#include "server/grpc/backup.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/log/log.h"
#include "core/kernels/text/codec.h"
#include "core/program/stored_program.h"
#include "core/runtime/cancellation.h"
#include "server/cluster/cluster.h"
#include "server/grpc/cluster_calls.h"
#include "server/grpc/job.h"
#include "server/grpc/limits.h"
#include "server/grpc/lookups.h"
#include "server/grpc/programs.h"
#include "server/persistence/dump_reader.h"
#include "server/persistence/dump_writer.h"
#include "server/persistence/saved_elements.h"
#include "server/sessions/names.h"
#include "server/sessions/replacement.h"

namespace tensord::rpc {
namespace {

// Adds steps that run on a blocking thread, since any part of a backup may wait
// for the disk, or hold a large program.
template <typename Base>
class Stepping : public Base {
 public:
  using Base::Base;

 protected:
  // A step that fails ends the call. One that succeeds has started what comes
  // next, so the call may be gone by the time that it returns.
  void Step(absl::AnyInvocable<absl::Status() &&> step) {
    if (!ticket_) {
      const absl::Status admitted = Admit();
      if (!admitted.ok()) return this->End(admitted);
    }
    ticket_->Submit([this, step = std::move(step)]() mutable {
      absl::Status status = cancellation_.Check();
      if (status.ok()) status = std::move(step)();
      if (status.ok()) return;
      LetGo();
      this->End(std::move(status));
    });
  }

  // Frees the session's memory, so that a caller who hears of a failure can
  // already use it.
  virtual void LetGo() = 0;

  void Stop() override { cancellation_.Cancel(); }

 private:
  absl::Status Admit() {
    const std::string& tenant = this->caller().tenant;
    ABSL_ASSIGN_OR_RETURN(pass_, this->backend().gate.Enter(tenant));
    ABSL_ASSIGN_OR_RETURN(scheduler::WorkQueue::Ticket ticket,
                          this->backend().blocking.Admit(this, tenant));
    ticket_.emplace(std::move(ticket));
    return absl::OkStatus();
  }

  CallGate::Pass pass_;
  std::optional<scheduler::WorkQueue::Ticket> ticket_;
  Cancellation cancellation_;
};

// A write in place can repeat one long string in every element at no cost, but
// a dump spells each out, and a restore would need room for them all.
absl::Status CheckStringsFit(const persistence::SessionImage& image,
                             const sessions::SessionInfo& info) {
  for (const persistence::SessionImage::NamedTensor& named : image.tensors) {
    const Tensor& tensor = named.tensor;
    if (tensor.buffer() == nullptr || !IsString(tensor.dtype())) continue;
    const int64_t bytes = kernels::EncodedBytes(persistence::SavedPart(tensor));
    // A limit can be lowered below what is in use.
    if (bytes <= std::max(info.limit_bytes, info.used_bytes)) continue;
    return WithPrefix(
        LimitExceeded("session_memory_limit", info.limit_bytes, bytes),
        absl::StrCat("cannot dump ", Quote(named.name),
                     ", whose repeated strings could not be restored: "));
  }
  return absl::OkStatus();
}

// What a DumpWriter keeps: a record for each name, and the serialised
// definition of one program at a time.
int64_t WriterBytes(const persistence::SessionImage& image) {
  int64_t largest = 0;
  for (const sessions::ProgramTable::Entry& entry : image.programs) {
    if (entry.lost()) continue;
    largest =
        std::max<int64_t>(largest, entry.program->definition().ByteSizeLong());
  }
  const int64_t names = std::ssize(image.tensors) + std::ssize(image.programs) +
                        std::ssize(image.requests);
  return names * persistence::kMaxNameBytes + largest;
}

// What counts of `bytes`. The rest of a tenant's share is left for the call's
// own messages, so that no session is too large to dump and restore.
int64_t Counted(const CallGate& gate, int64_t bytes) {
  return std::min(bytes, gate.max_parsed_request_bytes() / 2);
}

// Takes one snapshot, and writes a part of it at a time.
class DumpReactor final
    : public Stepping<WriteReactor<v1::DumpSessionRequest>> {
 public:
  using Stepping::Stepping;

  ~DumpReactor() override {
    // Nobody can take the session over from part of a dump.
    if (!hand_over_ticket_.empty() && !whole_) {
      backend().cluster->AbandonHandOver(key_, hand_over_ticket_);
    }
  }

 private:
  void Run(int64_t) override {
    Step([this]() -> absl::Status {
      key_.name = request_.name();
      ABSL_ASSIGN_OR_RETURN(key_.tenant, TenantOf(caller(), request_));
      // A part is copied once on the way into its message.
      ABSL_ASSIGN_OR_RETURN(part_memory_, HoldMemory(2 * kChunkBytes));
      const absl::Status captured = Capture();
      if (const auto owner = call().OwnerIn(captured)) {
        part_memory_.reset();
        Forward(owner, request_);
        return absl::OkStatus();
      }
      ABSL_RETURN_IF_ERROR(captured);
      return WritePart();
    });
  }

  absl::Status Capture() {
    if (!request_.hand_over()) {
      if (cluster::Cluster* const cluster = backend().cluster) {
        ABSL_RETURN_IF_ERROR(cluster->Locate(key_));
      }
      return TakeSnapshot();
    }
    ABSL_RETURN_IF_ERROR(
        caller().Require(auth::Role::kAdmin, "handing a session over"));
    ABSL_ASSIGN_OR_RETURN(cluster::Cluster* const cluster,
                          RequireCluster(backend()));
    ABSL_ASSIGN_OR_RETURN(
        hand_over_ticket_,
        cluster->BeginHandOver(key_, [this] { return TakeSnapshot(); }));
    message_.set_ticket(hand_over_ticket_);
    return absl::OkStatus();
  }

  absl::Status TakeSnapshot() {
    return backend().store.Capture(key_,
                                   /*even_if_frozen=*/request_.hand_over(),
                                   [this](persistence::SessionImage image) {
                                     return BeginWriting(std::move(image));
                                   });
  }

  absl::Status BeginWriting(persistence::SessionImage image) {
    sessions::SessionStore& store = backend().store;
    ABSL_ASSIGN_OR_RETURN(
        writer_memory_,
        HoldMemory(Counted(backend().gate, WriterBytes(image))));
    ABSL_ASSIGN_OR_RETURN(sessions::SessionInfo info, store.Describe(key_));
    ABSL_RETURN_IF_ERROR(CheckStringsFit(image, info));
    info.problem = absl::OkStatus();  // The freeze is this call's own.
    info.id = image.id;
    info.version = image.version;
    info.tensor_count = std::ssize(image.tensors);
    info.program_count = std::ssize(image.programs);
    ABSL_ASSIGN_OR_RETURN(writer_,
                          persistence::DumpWriter::For(std::move(image)));
    WriteSession(store, info, *message_.mutable_session());
    message_.set_estimated_bytes(writer_->size());
    return absl::OkStatus();
  }

  absl::StatusOr<CallGate::Pass> HoldMemory(int64_t bytes) const {
    return backend().gate.HoldReply(caller().tenant, bytes);
  }

  absl::Status WritePart() {
    ABSL_ASSIGN_OR_RETURN(const std::string part, writer_->Next(kChunkBytes));
    message_.set_data(std::string_view(part));
    whole_ = writer_->done();
    whole_ ? WriteLast(message_) : Write(message_);
    return absl::OkStatus();
  }

  void OnWritten() override {
    message_.Clear();
    Step([this] { return WritePart(); });
  }

  void LetGo() override { writer_.reset(); }

  sessions::SessionKey key_;
  std::optional<persistence::DumpWriter> writer_;
  CallGate::Pass part_memory_;
  CallGate::Pass writer_memory_;
  v1::DumpSessionResponse message_;
  std::string hand_over_ticket_;
  bool whole_ = false;
};

// Builds the session aside, within its tenant's limits, and then installs it.
// To replace one, it builds the contents within that session's limits, and
// commits them through a handle of its own.
class RestoreReactor final : public Stepping<ReadReactor> {
 public:
  using Stepping::Stepping;

  ~RestoreReactor() override { LetGo(); }

 private:
  void OnMessage(Arrival& arrival) override {
    Step([this, &arrival]() -> absl::Status {
      v1::RestoreSessionRequest message;
      const size_t earlier = head_.size();
      ABSL_RETURN_IF_ERROR(Receive(arrival, message));
      if (!elsewhere_) {
        Read();
        return absl::OkStatus();
      }
      // One message stands for all that it took to learn the name.
      absl::Cord data(std::string_view(head_).substr(0, earlier));
      data.Append(message.data());
      message.set_data(data);
      *message.mutable_header() = header_;
      LetGo();
      Forward(elsewhere_, message);
      return absl::OkStatus();
    });
  }

  void OnNoMoreMessages() override {
    Step([this]() -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(image_, Complete());
      if (job_.handle() != nullptr) {
        Replace();
      } else {
        Conclude(Install(std::move(image_)));
      }
      return absl::OkStatus();
    });
  }

  void Conclude(const absl::StatusOr<sessions::SessionInfo>& info) {
    LetGo();
    if (!info.ok()) return End(info.status());
    LOG(INFO) << "restored " << key_;
    v1::RestoreSessionResponse response;
    WriteSession(backend().store, *info, *response.mutable_session());
    Reply(response);
  }

  absl::Status Receive(Arrival& arrival, v1::RestoreSessionRequest& message) {
    ABSL_ASSIGN_OR_RETURN(CallGate::Pass memory,
                          call().Receive(arrival, message));
    if (message.has_header() == reader_.has_value()) {
      return Error(
          Reason::kInvalidArgument,
          "a restore has a header in its first message, and only there");
    }
    if (message.has_header()) {
      header_ = std::move(*message.mutable_header());
      header_memory_ = std::move(memory);
      ABSL_RETURN_IF_ERROR(Prepare());
    }
    for (const std::string_view piece : message.data().Chunks()) {
      ABSL_RETURN_IF_ERROR(Feed(piece));
    }
    return absl::OkStatus();
  }

  // The dump's name decides whose memory the rest takes, so nothing is read
  // beyond it until that is settled.
  absl::Status Feed(std::string_view bytes) {
    for (; key_.name.empty() && !bytes.empty(); bytes.remove_prefix(1)) {
      head_.push_back(bytes.front());
      ABSL_RETURN_IF_ERROR(reader_->Feed(bytes.substr(0, 1)));
      if (!reader_->name().empty()) ABSL_RETURN_IF_ERROR(ChooseName());
    }
    return elsewhere_ ? absl::OkStatus() : reader_->Feed(bytes);
  }

  absl::Status Prepare() {
    ABSL_RETURN_IF_ERROR(
        caller().Require(auth::Role::kWrite, "restoring a session"));
    ABSL_ASSIGN_OR_RETURN(key_.tenant, TenantOf(caller(), header_));
    if (takes_over()) {
      ABSL_RETURN_IF_ERROR(
          caller().Require(auth::Role::kAdmin, "taking a session over"));
      ABSL_RETURN_IF_ERROR(RequireCluster(backend()).status());
      if (header_.replace()) {
        return Error(
            Reason::kInvalidArgument,
            "a restore cannot both take a session over and replace one");
      }
    }
    ReadInto(backend().store.NewBudgets(key_.tenant));
    return absl::OkStatus();
  }

  void ReadInto(const persistence::SessionBudgets& budgets) {
    reader_.emplace(
        Context(backend().allocator, budgets.memory, backend().pool),
        budgets.bookkeeping,
        [this](int64_t bytes) { return HoldProgram(bytes); });
  }

  // A program meets the limits that it would meet in DefineProgram.
  absl::Status HoldProgram(int64_t bytes) {
    CallGate& gate = backend().gate;
    if (const int64_t limit = gate.max_parsed_request_bytes(); bytes > limit) {
      return WithPrefix(LimitExceeded("max_parsed_request_bytes", limit, bytes),
                        "a program in the dump is too large: ");
    }
    program_memory_.reset();
    ABSL_ASSIGN_OR_RETURN(
        program_memory_,
        gate.HoldRequest(caller().tenant, Counted(gate, bytes)));
    return absl::OkStatus();
  }

  // Fails before the rest of the dump travels, if installing is bound to fail.
  absl::Status ChooseName() {
    const sessions::SessionStore& store = backend().store;
    key_.name = header_.name().empty() ? reader_->name() : header_.name();
    ABSL_RETURN_IF_ERROR(sessions::ValidateSessionName(key_.name));
    if (header_.replace()) {
      absl::Status opened = OpenToReplace();
      elsewhere_ = call().OwnerIn(opened);
      if (elsewhere_) return absl::OkStatus();
      if (!absl::IsNotFound(opened)) return opened;
    }
    elsewhere_ = call().Addressee();
    if (elsewhere_) return absl::OkStatus();
    durable_ = header_.has_durable()
                   ? header_.durable()
                   : reader_->durable() || (store.durable() && !takes_over());
    if (durable_) ABSL_RETURN_IF_ERROR(store.CheckDurable());
    // A frozen one may be a copy that a move left behind.
    const absl::StatusOr<sessions::SessionInfo> present = store.Describe(key_);
    if (!present.ok() || present->frozen) return absl::OkStatus();
    return sessions::SessionExists(key_.name);
  }

  absl::Status OpenToReplace() {
    sessions::SessionStore& store = backend().store;
    cluster::Cluster* const cluster = backend().cluster;
    const sessions::OpenOptions options{
        .name = key_.name,
        .tenant = key_.tenant,
        .mode = sessions::OpenOptions::Mode::kExisting,
        .durable = header_.durable()};
    ABSL_ASSIGN_OR_RETURN(
        const sessions::SessionStore::Opened opened,
        cluster ? cluster->Open(options) : store.Open(options));
    ABSL_ASSIGN_OR_RETURN(sessions::SessionStore::HandleRef ref,
                          store.Acquire(opened.handle, key_.tenant));
    job_.Admit(std::move(ref));
    const sessions::Session::Options& session =
        job_.handle()->session().options();
    ReadInto({session.memory, session.bookkeeping});
    return reader_->Feed(head_);
  }

  absl::StatusOr<persistence::SessionImage> Complete() {
    if (!reader_) {
      return Error(Reason::kInvalidArgument, "the restore has no header");
    }
    ABSL_ASSIGN_OR_RETURN(persistence::SessionImage image, reader_->Finish());
    for (const sessions::ProgramTable::Entry& entry : image.programs) {
      ABSL_RETURN_IF_ERROR(CheckInfoFits(*entry.program));
    }
    image.key = key_;
    image.durable = durable_;
    // Clients must not take an earlier state for the session that they knew.
    if (!takes_over()) image.id.clear();
    return image;
  }

  void Replace() {
    reader_.reset();  // The commit charges the names again.
    job_.Start([this] { return sessions::ReplacementBy(image_); }, /*bytes=*/0,
               [this](const Attempt& attempt) -> absl::StatusOr<Remainder> {
                 ABSL_RETURN_IF_ERROR(
                     sessions::StageReplacement(image_, attempt.transaction));
                 return Remainder();
               },
               [this](const absl::StatusOr<sessions::Receipt>& receipt) {
                 if (!receipt.ok()) return Conclude(receipt.status());
                 Conclude(backend().store.Describe(job_.ref()));
               });
  }

  absl::StatusOr<sessions::SessionInfo> Install(
      persistence::SessionImage image) {
    sessions::SessionStore& store = backend().store;
    cluster::Cluster* const cluster = backend().cluster;
    if (cluster == nullptr) return store.Install(std::move(image));
    sessions::SessionInfo info;
    const auto install = [&](const absl::Status& frozen) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(info, store.Install(std::move(image), frozen));
      return absl::OkStatus();
    };
    ABSL_RETURN_IF_ERROR(
        takes_over() ? cluster->TakeOver(key_, header_.ticket(), install)
                     : cluster->Restore(key_, install));
    info.problem = absl::OkStatus();  // It was frozen until the name came.
    return info;
  }

  void LetGo() final {
    reader_.reset();
    image_ = {};
    if (job_.handle() != nullptr) backend().store.Close(job_.ref());
  }

  void Stop() override {
    Stepping::Stop();
    job_.Cancel();
  }

  bool takes_over() const { return !header_.ticket().empty(); }

  v1::RestoreHeader header_;
  CallGate::Pass header_memory_;
  CallGate::Pass program_memory_;
  std::optional<persistence::DumpReader> reader_;
  sessions::SessionKey
      key_;           // Without a name until the dump has given its own.
  std::string head_;  // The dump's bytes up to there.
  // Set if the name or the header leads to another server.
  std::optional<Destination> elsewhere_;
  bool durable_ = false;
  persistence::SessionImage image_;
  // It has a handle only if there is a session to replace.
  Job job_{backend(), caller(), call().deadline()};
};

}  // namespace

RawWriter* StartDump(IncomingCall call, const grpc::ByteBuffer& request) {
  return Launch<DumpReactor>(std::move(call), request);
}

RawReader* StartRestore(IncomingCall call, grpc::ByteBuffer& response) {
  return Launch<RestoreReactor>(std::move(call), response);
}

}  // namespace tensord::rpc
