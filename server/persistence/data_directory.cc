#include "server/persistence/data_directory.h"

#include <algorithm>
#include <future>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/log/log.h"
#include "server/persistence/catalogue.h"
#include "server/persistence/format_file.h"

namespace tensord::persistence {
namespace {

// With less room than this, a deletion frees its room before it is answered.
constexpr int64_t kAmpleBytes = 64 << 20;

}  // namespace

DataDirectory::DataDirectory(std::shared_ptr<FileSystem> files)
    : files_(std::move(files)), pieces_(*files_, ids_) {}

absl::StatusOr<std::unique_ptr<DataDirectory>> DataDirectory::Open(
    std::shared_ptr<FileSystem> files) {
  std::unique_ptr<DataDirectory> directory(new DataDirectory(std::move(files)));
  ABSL_RETURN_IF_ERROR(directory->Recover());
  directory->committer_ =
      std::thread(&DataDirectory::CommitSubmissions, directory.get());
  directory->merger_ =
      std::thread(&DataDirectory::MergeObjects, directory.get());
  return directory;
}

DataDirectory::~DataDirectory() {
  if (!committer_.joinable()) return;
  {
    const absl::MutexLock lock(mutex_);
    stop_merging_ = true;
  }
  merger_.join();
  {
    const absl::MutexLock lock(mutex_);
    stop_committing_ = true;
  }
  committer_.join();
}

absl::Status DataDirectory::Recover() {
  ABSL_ASSIGN_OR_RETURN(format_file_, ClaimDirectory(*files_));
  ABSL_RETURN_IF_ERROR(files_->MakeDirectory(PieceFiles::kDirectory));
  ABSL_RETURN_IF_ERROR(files_->SyncDirectory("."));
  ABSL_ASSIGN_OR_RETURN(const auto present, pieces_.List());
  ABSL_ASSIGN_OR_RETURN(
      catalogue_,
      Catalogue::Open(*files_, ids_, /*may_create=*/present.empty()));
  ABSL_ASSIGN_OR_RETURN(const auto needed, catalogue_->Files());
  for (const int64_t file : present) {
    ids_.Skip(file);
    if (!needed.contains(file)) pieces_.Remove(file);
  }
  return absl::OkStatus();
}

void DataDirectory::Note(const absl::Status& status) {
  if (!HasReason(status, Reason::kDiskFull) &&
      !HasReason(status, Reason::kStorageFailed) &&
      !HasReason(status, Reason::kDataLoss)) {
    return;
  }
  ++error_count_;
  LOG_EVERY_N_SEC(ERROR, 1) << "in the data directory: " << status.message();
}

absl::StatusOr<NewPiece> DataDirectory::Write(absl::Span<const ByteRun> runs,
                                              PieceFiles::Source source) {
  absl::StatusOr<NewPiece> piece = pieces_.Write(runs, source);
  Note(piece.status());
  return piece;
}

absl::Status DataDirectory::Read(const SavedObject& object,
                                 PieceFiles::Sink sink) {
  const auto read = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const std::optional<PieceChain> chain,
                          catalogue_->ChainOf(object.number));
    if (!object.intact || !chain || chain->size != object.size) {
      return Error(Reason::kDataLoss, "its row in the catalogue is damaged");
    }
    return Assemble(*chain, sink);
  };
  const absl::Status status = read();
  Note(status);
  return status;
}

absl::Status DataDirectory::Assemble(const PieceChain& chain,
                                     PieceFiles::Sink sink) {
  int64_t covered = 0;  // No byte before this has been left out.
  const auto clip = [&](int64_t offset, std::string_view bytes) {
    if (offset >= chain.size) return absl::OkStatus();
    bytes = bytes.substr(0, chain.size - offset);
    if (offset <= covered) {
      covered = std::max<int64_t>(covered, offset + bytes.size());
    }
    return sink(offset, bytes);
  };
  int64_t checksum_sum = 0;
  for (int64_t last = 0; last < chain.last_piece;) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Piece> pieces,
                          catalogue_->Pieces(chain, last));
    if (pieces.empty() || pieces.back().number <= last) break;
    for (const Piece& piece : pieces) {
      ABSL_RETURN_IF_ERROR(pieces_.Read(piece, clip));
      checksum_sum += piece.checksum;
    }
    last = pieces.back().number;
  }
  for (const Piece& piece : chain.recent) {
    ABSL_RETURN_IF_ERROR(pieces_.Read(piece, clip));
  }
  if (checksum_sum != chain.checksum_sum) {
    return Error(Reason::kDataLoss, "the catalogue has lost one of its pieces");
  }
  if (covered == chain.size) return absl::OkStatus();
  return Error(Reason::kDataLoss, "its pieces hold ", covered, " of its ",
               chain.size, " bytes");
}

void DataDirectory::Submit(Update update, Done done) {
  const absl::MutexLock lock(mutex_);
  submissions_.push_back({std::move(update), std::move(done)});
}

absl::Status DataDirectory::Save(Update update) {
  std::promise<absl::Status> promise;
  std::future<absl::Status> outcome = promise.get_future();
  Submit(std::move(update),
         [promise = std::move(promise)](absl::Status status) mutable {
           promise.set_value(std::move(status));
         });
  return outcome.get();
}

void DataDirectory::CommitSubmissions() {
  const auto woken = [this] {
    mutex_.AssertReaderHeld();
    return stop_committing_ || !submissions_.empty();
  };
  while (true) {
    std::vector<Submission> group;
    {
      const absl::MutexLock lock(mutex_, absl::Condition(&woken));
      if (submissions_.empty()) return;
      group.swap(submissions_);
    }
    CommitGroup(group);
    for (auto& [update, done, status] : group) {
      Note(status);
      std::exchange(done, nullptr)(std::move(status));
    }
  }
}

void DataDirectory::CommitGroup(std::vector<Submission>& group) {
  std::vector<Update*> updates;
  updates.reserve(group.size());
  for (Submission& submission : group) updates.push_back(&submission.update);
  const absl::Status together = Commit(updates);

  for (Submission& submission : group) {
    // One that does not fit must not take the others with it.
    submission.status = together.ok() || group.size() == 1
                            ? together
                            : Commit({&submission.update});
    submission.update.ForEachPiece([&](NewPiece& piece) {
      piece.Keep();
      if (!submission.status.ok() && piece->file != 0) {
        doubtful_files_.push_back(piece->file);
      }
    });
  }
  if (in_doubt_ && !catalogue_->Fence().ok()) return;
  in_doubt_ = false;
  for (const int64_t file : doubtful_files_) pieces_.Remove(file);
  doubtful_files_.clear();
}

absl::Status DataDirectory::Commit(absl::Span<Update* const> updates) {
  bool creates = false;
  bool has_files = false;
  int64_t inline_bytes = 0;
  int format = kFirstFormat;
  for (Update* update : updates) {
    format = std::max(format, update->Format());
    creates |= std::holds_alternative<Update::CreateSession>(
        update->mutations.front());
    update->ForEachPiece([&](const NewPiece& piece) {
      has_files |= piece->file != 0;
      inline_bytes += piece->bytes.size();
    });
  }
  const bool grows = creates || inline_bytes > 0;
  if (grows) ABSL_RETURN_IF_ERROR(pieces_.CheckRoom(inline_bytes));
  if (has_files) ABSL_RETURN_IF_ERROR(pieces_.SyncDirectory());
  if (format > marked_format_) {
    ABSL_RETURN_IF_ERROR(MarkFormat(*format_file_, format));
    marked_format_ = format;
  }

  const absl::StatusOr<Catalogue::Chores> chores = catalogue_->Commit(updates);
  in_doubt_ |= !chores.ok();
  ABSL_RETURN_IF_ERROR(chores.status());
  // Before the reply, so that whoever deleted something can use its room.
  for (const int64_t file : chores->dead_files) pieces_.Remove(file);
  if (!grows && !has_files && !pieces_.CheckRoom(kAmpleBytes).ok()) {
    Note(catalogue_->Shrink());
  }
  const absl::MutexLock lock(mutex_);
  objects_to_merge_.insert(chores->objects_to_merge.begin(),
                           chores->objects_to_merge.end());
  overdue_.insert(chores->overdue.begin(), chores->overdue.end());
  return absl::OkStatus();
}

void DataDirectory::AwaitMerges() {
  const auto idle = [this] {
    mutex_.AssertReaderHeld();
    return !merging_ && objects_to_merge_.empty();
  };
  const absl::MutexLock lock(mutex_, absl::Condition(&idle));
}

void DataDirectory::AwaitOverdueMerges(int64_t session) {
  const auto caught_up = [&] {
    mutex_.AssertReaderHeld();
    return std::ranges::none_of(
        overdue_, [&](const auto& entry) { return entry.second == session; });
  };
  const absl::MutexLock lock(mutex_, absl::Condition(&caught_up));
}

void DataDirectory::MergeObjects() {
  const auto woken = [this] {
    mutex_.AssertReaderHeld();
    return stop_merging_ || !objects_to_merge_.empty();
  };
  // After a failure an object waits for as much debt again, or else every
  // patch would start a merge.
  absl::flat_hash_map<int64_t, int64_t> debt_at_failure;
  for (int64_t object = 0;;) {
    {
      const absl::MutexLock lock(mutex_);
      merging_ = false;
      overdue_.erase(object);
      mutex_.Await(absl::Condition(&woken));
      if (stop_merging_) return;
      merging_ = true;
      // They take turns.
      auto next = objects_to_merge_.upper_bound(object);
      if (next == objects_to_merge_.end()) next = objects_to_merge_.begin();
      object = objects_to_merge_.extract(next).value();
    }
    const std::optional<PieceChain> chain =
        catalogue_->ChainOf(object).value_or(std::nullopt);
    if (!chain) continue;
    PieceChain since_failure = *chain;
    if (const auto failed = debt_at_failure.find(object);
        failed != debt_at_failure.end()) {
      since_failure.debt -= failed->second;
    }
    if (!since_failure.WorthMerging()) continue;
    debt_at_failure.erase(object);
    if (!Merge(*chain).ok()) debt_at_failure[object] = chain->debt;
  }
}

absl::Status DataDirectory::Merge(const PieceChain& chain) {
  absl::StatusOr<NewPiece> piece =
      pieces_.WriteScattered(chain.size, [&](PieceFiles::Sink sink) {
        return Assemble(chain, [&](int64_t offset, std::string_view bytes) {
          return stop_merging_ ? absl::CancelledError() : sink(offset, bytes);
        });
      });
  if (!piece.ok()) {
    // Pieces vanish without any fault if their object is replaced meanwhile.
    const auto now = catalogue_->ChainOf(chain.object);
    if (now.ok() && !now->has_value()) return absl::OkStatus();
    Note(piece.status());
    return piece.status();
  }
  Update update;
  update.mutations.emplace_back(
      Update::MergePieces{chain.object, chain.last_piece, chain.debt,
                          chain.checksum_sum, *std::move(piece)});
  return Save(std::move(update));
}

}  // namespace tensord::persistence
