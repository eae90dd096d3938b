#include "server/persistence/catalogue.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/crc/crc32c.h"
#include "server/persistence/commit_count.h"
#include "server/persistence/recent_pieces.h"

namespace tensord::persistence {
namespace {

using Row = Database::Row;

constexpr const char* kSchema = R"sql(
CREATE TABLE sessions (
  number INTEGER PRIMARY KEY,
  tenant BLOB NOT NULL,
  name BLOB NOT NULL,
  id BLOB NOT NULL,
  ttl_milliseconds INTEGER NOT NULL,
  version INTEGER NOT NULL,
  reserved_version INTEGER NOT NULL,
  checksum INTEGER NOT NULL,
  UNIQUE (tenant, name));
CREATE TABLE objects (
  number INTEGER PRIMARY KEY,
  session INTEGER NOT NULL,
  kind INTEGER NOT NULL,
  name BLOB NOT NULL,
  version INTEGER NOT NULL,
  description BLOB NOT NULL,
  size INTEGER NOT NULL,
  checksum INTEGER NOT NULL,
  checksum_sum INTEGER NOT NULL,
  debt INTEGER NOT NULL,
  UNIQUE (session, kind, name));
CREATE TABLE pieces (
  number INTEGER PRIMARY KEY,
  object INTEGER NOT NULL,
  size INTEGER NOT NULL,
  checksum INTEGER NOT NULL,
  file INTEGER NOT NULL,
  bytes BLOB NOT NULL);
CREATE INDEX pieces_by_object ON pieces (object);
CREATE TABLE requests (
  session INTEGER NOT NULL,
  version INTEGER NOT NULL,
  id BLOB NOT NULL,
  PRIMARY KEY (session, version)) WITHOUT ROWID;
CREATE TABLE commits (count INTEGER NOT NULL);
INSERT INTO commits VALUES (0);
)sql";

// A catalogue may lack this table, and must open on a full disk. So a commit
// makes it.
constexpr std::string_view kReplies = R"sql(
CREATE TABLE IF NOT EXISTS replies (
  session INTEGER NOT NULL,
  version INTEGER NOT NULL,
  bytes BLOB NOT NULL,
  checksum INTEGER NOT NULL,
  PRIMARY KEY (session, version)) WITHOUT ROWID)sql";

// What a piece adds to a chain's debt beyond its size.
constexpr int64_t kPieceOverhead = 1 << 10;
constexpr int64_t kLeastDebtToMerge = 16 << 10;

// No number or size of ours is this large, so sums of two do not overflow.
constexpr int64_t kMaxInteger = int64_t{1} << 61;

// Of the text that has "N," for an integer, and "LENGTH:BYTES," for a blob.
uint32_t ChecksumOf(Database::Values columns) {
  std::string text;
  for (const Database::Value& column : columns) {
    if (const auto* bytes = std::get_if<std::string_view>(&column.held)) {
      absl::StrAppend(&text, bytes->size(), ":", *bytes, ",");
    } else {
      absl::StrAppend(&text, std::get<int64_t>(column.held), ",");
    }
  }
  return static_cast<uint32_t>(absl::ComputeCrc32c(text));
}

uint32_t ChecksumOf(int64_t number, const SavedSession& session) {
  return ChecksumOf({number, session.tenant, session.name, session.id,
                     TtlToMilliseconds(session.ttl)});
}

uint32_t ChecksumOf(int64_t session, const SavedObject& object) {
  return ChecksumOf({session, static_cast<int>(object.kind), object.name,
                     object.version, object.description, object.size});
}

uint32_t ChecksumOf(int64_t session, const SavedRequest& request) {
  return ChecksumOf({session, request.version, request.id, request.reply});
}

int64_t Bounded(int64_t integer) {
  return std::clamp<int64_t>(integer, 0, kMaxInteger);
}

absl::Status CheckCommits(Database& database, int64_t noted) {
  ABSL_ASSIGN_OR_RETURN(const int64_t found,
                        database.Integer("SELECT count FROM commits"));
  if (found >= noted) return absl::OkStatus();
  return Error(Reason::kDataLoss, "the catalogue has ", found, " of its ",
               noted, " commits, so ", Catalogue::kPath,
               "-wal is damaged or missing: put it back, or remove the file ",
               kCommitCountPath, " to go on without the rest");
}

// Carries out the updates of one transaction.
class Mutator {
 public:
  Mutator(Database& database, RecentPieces recent, IdSequence& ids,
          Catalogue::Chores& chores)
      : database_(database), recent_(recent), ids_(ids), chores_(chores) {}

  absl::Status Apply(absl::Span<Update* const> updates) {
    for (const Update* update : updates) {
      session_ = update->session;
      if (update->Format() >= kFormatOfTables) {
        ABSL_RETURN_IF_ERROR(recent_.Create());
      }
      for (const Update::Mutation& mutation : update->mutations) {
        ABSL_RETURN_IF_ERROR(std::visit(*this, mutation));
      }
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> objects,
                          recent_.ObjectsToMoveOn());
    for (const int64_t object : objects) {
      ABSL_RETURN_IF_ERROR(MoveOnRecentPieces(object));
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const Update::CreateSession& create) {
    const SavedSession& session = create.session;
    return database_.Run(
        "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        {session_, session.tenant, session.name, session.id,
         TtlToMilliseconds(session.ttl), session.version,
         session.reserved_version, ChecksumOf(session_, session)});
  }

  absl::Status operator()(const Update::RemoveSession&) {
    ABSL_RETURN_IF_ERROR(recent_.RemoveSession(session_));
    ABSL_RETURN_IF_ERROR(RemovePieces(
        "DELETE FROM pieces WHERE object IN "
        "(SELECT number FROM objects WHERE session = ?) RETURNING file",
        {session_}));
    for (const std::string_view sql :
         {"DELETE FROM objects WHERE session = ?",
          "DELETE FROM requests WHERE session = ?",
          "DELETE FROM replies WHERE session = ?",
          "DELETE FROM sessions WHERE number = ?"}) {
      ABSL_RETURN_IF_ERROR(database_.Run(sql, {session_}));
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const Update::Advance& advance) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t found,
        database_.Integer(
            "UPDATE sessions SET version = max(version, ?), "
            "reserved_version = max(reserved_version, ?) "
            "WHERE number = ? RETURNING 1",
            {advance.version, advance.reserved_version, session_}));
    if (found == 0) {
      return Error(Reason::kHandleExpired, "the session has been deleted");
    }
    ABSL_RETURN_IF_ERROR(
        database_.Run("DELETE FROM requests WHERE session = ? AND version <= ?",
                      {session_, advance.expired_version}));
    return database_.Run(
        "DELETE FROM replies WHERE session = ? AND version <= ?",
        {session_, std::max(advance.expired_version, advance.evicted_version)});
  }

  absl::Status operator()(const Update::PutObject& put) {
    const SavedObject& object = put.object;
    ABSL_RETURN_IF_ERROR(
        (*this)(Update::RemoveObject{object.kind, object.name}));
    const int64_t number = ids_.Next();
    ABSL_RETURN_IF_ERROR(database_.Run(
        "INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
        {number, session_, static_cast<int>(object.kind), object.name,
         object.version, object.description, object.size,
         ChecksumOf(session_, object), put.piece->checksum}));
    return AddPiece(ids_.Next(), number, *put.piece);
  }

  absl::Status operator()(const Update::PatchObject& patch) {
    const SavedObject& object = patch.object;
    const Piece& piece = *patch.piece;
    ABSL_ASSIGN_OR_RETURN(
        const int64_t number,
        UpdateObject("UPDATE objects SET debt = debt + max(size - ?1, 0), "
                     "size = ?1, version = ?2, description = ?3, "
                     "checksum = ?4, checksum_sum = checksum_sum + ?5 "
                     "WHERE session = ?6 AND kind = ?7 AND name = ?8 "
                     "RETURNING number, session, size, debt",
                     {object.size, object.version, object.description,
                      ChecksumOf(session_, object), piece.checksum, session_,
                      static_cast<int>(object.kind), object.name}));
    if (number == 0) {
      return Error(Reason::kDataLoss, "the catalogue has lost ",
                   Quote(object.name));
    }
    if (piece.size == 0) return absl::OkStatus();
    if (recent_.Accepts(piece)) return recent_.Add(number, piece);
    ABSL_RETURN_IF_ERROR(MoveOnRecentPieces(number));
    return AddLaterPiece(number, piece, /*added_to_sum=*/0);
  }

  absl::Status operator()(const Update::RemoveObject& remove) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t number,
        database_.Integer(
            "DELETE FROM objects WHERE session = ? AND kind = ? AND name = ? "
            "RETURNING number",
            {session_, static_cast<int>(remove.kind), remove.name}));
    ABSL_RETURN_IF_ERROR(recent_.Remove(number));
    return RemovePieces("DELETE FROM pieces WHERE object = ? RETURNING file",
                        {number});
  }

  absl::Status operator()(const Update::AddRequest& add) {
    const auto& [id, version, reply] = add.request;
    ABSL_RETURN_IF_ERROR(
        database_.Run("INSERT OR REPLACE INTO requests VALUES (?, ?, ?)",
                      {session_, version, id}));
    if (reply.empty()) return absl::OkStatus();
    return database_.Run(
        "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)",
        {session_, version, reply, ChecksumOf(session_, add.request)});
  }

  absl::Status operator()(const Update::RemoveRequest& remove) {
    for (const std::string_view sql :
         {"DELETE FROM requests WHERE session = ? AND version = ?",
          "DELETE FROM replies WHERE session = ? AND version = ?"}) {
      ABSL_RETURN_IF_ERROR(database_.Run(sql, {session_, remove.version}));
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const Update::MergePieces& merge) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t found,
        database_.Integer(
            "UPDATE objects SET debt = debt - ?, "
            "checksum_sum = checksum_sum + ? WHERE number = ? RETURNING 1",
            {merge.debt, merge.piece->checksum - merge.checksum_sum,
             merge.object}));
    if (found == 0) {
      chores_.dead_files.push_back(merge.piece->file);
      return absl::OkStatus();
    }
    ABSL_RETURN_IF_ERROR(RemovePieces(
        "DELETE FROM pieces WHERE object = ? AND number <= ? RETURNING file",
        {merge.object, merge.last_piece}));
    return AddPiece(merge.last_piece, merge.object, *merge.piece);
  }

 private:
  absl::Status AddPiece(int64_t number, int64_t object, const Piece& piece) {
    return database_.Run(
        "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?)",
        {number, object, piece.size, piece.checksum, piece.file, piece.bytes});
  }

  absl::Status AddLaterPiece(int64_t object, const Piece& piece,
                             int64_t added_to_sum) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t found,
        UpdateObject("UPDATE objects SET debt = debt + ?, "
                     "checksum_sum = checksum_sum + ? WHERE number = ? "
                     "RETURNING number, session, size, debt",
                     {piece.size + kPieceOverhead, added_to_sum, object}));
    return found ? AddPiece(ids_.Next(), object, piece) : absl::OkStatus();
  }

  absl::Status MoveOnRecentPieces(int64_t object) {
    ABSL_ASSIGN_OR_RETURN(RecentPieces::Joined joined, recent_.Of(object));
    ABSL_RETURN_IF_ERROR(recent_.Remove(object));
    for (const Piece& piece : joined.pieces) {
      ABSL_RETURN_IF_ERROR(AddLaterPiece(
          object, piece,
          piece.checksum - std::exchange(joined.checksum_sum, 0)));
    }
    return absl::OkStatus();
  }

  // Runs `sql`, and orders a merge if the row that it returns is due for one.
  // Gives the object's number, or 0.
  absl::StatusOr<int64_t> UpdateObject(std::string_view sql,
                                       Database::Values values) {
    PieceChain chain;
    ABSL_RETURN_IF_ERROR(database_.Query(sql, values, [&](const Row& row) {
      chain = {.object = row.Integer(0),
               .size = row.Integer(2),
               .debt = row.Integer(3)};
      if (chain.WorthMerging())
        chores_.objects_to_merge.push_back(chain.object);
      if (chain.Overdue()) chores_.overdue[chain.object] = row.Integer(1);
    }));
    return chain.object;
  }

  absl::Status RemovePieces(std::string_view sql, Database::Values values) {
    return database_.Query(sql, values, [this](const Row& row) {
      if (row.Integer(0) != 0) chores_.dead_files.push_back(row.Integer(0));
    });
  }

  Database& database_;
  RecentPieces recent_;
  IdSequence& ids_;
  Catalogue::Chores& chores_;
  int64_t session_ = 0;  // Of the update under way.
};

}  // namespace

bool PieceChain::WorthMerging() const {
  return debt > std::max(size / 2, kLeastDebtToMerge);
}

bool PieceChain::Overdue() const {
  return debt > std::max(size, 2 * kLeastDebtToMerge);
}

absl::StatusOr<std::unique_ptr<Catalogue>> Catalogue::Open(FileSystem& files,
                                                           IdSequence& ids,
                                                           bool may_create) {
  ABSL_ASSIGN_OR_RETURN(
      std::unique_ptr<File> count_file,
      files.Open(kCommitCountPath, FileSystem::Mode::kEither));
  ABSL_ASSIGN_OR_RETURN(const int64_t noted, ReadCommitCount(*count_file));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Database> database,
                        Database::Open(files, kPath));
  ABSL_ASSIGN_OR_RETURN(
      const int64_t tables,
      database->Integer("SELECT count(*) FROM sqlite_schema"));
  if (tables == 0 && (noted > 0 || !may_create)) {
    return Error(Reason::kDataLoss, "it has had commits, but ", kPath,
                 " or its log is missing, empty or damaged");
  }
  if (tables == 0) {
    ABSL_RETURN_IF_ERROR(
        database->Transact([&] { return database->RunScript(kSchema); }));
  }
  ABSL_RETURN_IF_ERROR(CheckCommits(*database, noted));
  for (const std::string_view sql :
       {"SELECT max(number) FROM sessions", "SELECT max(number) FROM objects",
        "SELECT max(number) FROM pieces", "SELECT max(file) FROM pieces"}) {
    ABSL_ASSIGN_OR_RETURN(const int64_t used, database->Integer(sql));
    ids.Skip(Bounded(used));
  }
  database->Trust();
  return std::unique_ptr<Catalogue>(
      new Catalogue(std::move(database), std::move(count_file), ids));
}

absl::StatusOr<Catalogue::Chores> Catalogue::Commit(
    absl::Span<Update* const> updates) {
  const absl::MutexLock lock(mutex_);
  Database& database = *database_;
  Chores chores;
  int64_t count = 0;
  ABSL_RETURN_IF_ERROR(database.Transact([&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(database.Run(kReplies));
    ABSL_ASSIGN_OR_RETURN(const RecentPieces recent,
                          RecentPieces::In(database));
    ABSL_RETURN_IF_ERROR(
        Mutator(database, recent, ids_, chores).Apply(updates));
    ABSL_ASSIGN_OR_RETURN(
        count, database.Integer(
                   "UPDATE commits SET count = count + 1 RETURNING count"));
    return absl::OkStatus();
  }));
  // The commit stands without its note.
  WriteCommitCount(*count_file_, count).IgnoreError();
  return chores;
}

// Setting user_version always writes a page. It lands in the log on or before
// the first of any failed commit, and so breaks that commit's chain of
// checksums.
absl::Status Catalogue::Fence() {
  const absl::MutexLock lock(mutex_);
  Database& database = *database_;
  // If the log had no room to grow, this lets it start again in the room it
  // has.
  database.RunScript("PRAGMA wal_checkpoint").IgnoreError();
  return database.Transact(
      [&] { return database.RunScript("PRAGMA user_version = 0"); });
}

absl::Status Catalogue::Shrink() {
  const absl::MutexLock lock(mutex_);
  return database_->RunScript("PRAGMA wal_checkpoint(TRUNCATE)");
}

absl::StatusOr<std::vector<SavedSession>> Catalogue::Sessions() {
  const absl::MutexLock lock(mutex_);
  std::vector<SavedSession> sessions;
  ABSL_RETURN_IF_ERROR(database_->Query(
      "SELECT number, tenant, name, id, ttl_milliseconds, version, "
      "reserved_version, checksum FROM sessions ORDER BY number",
      {}, [&](const Row& row) {
        sessions.push_back({row.Integer(0), row.Bytes(1), row.Bytes(2),
                            row.Bytes(3), TtlFromMilliseconds(row.Integer(4)),
                            static_cast<uint64_t>(Bounded(row.Integer(5))),
                            static_cast<uint64_t>(Bounded(row.Integer(6)))});
        SavedSession& session = sessions.back();
        session.intact = ChecksumOf(session.number, session) == row.Integer(7);
      }));
  return sessions;
}

absl::StatusOr<std::vector<SavedRequest>> Catalogue::Requests(int64_t session) {
  const absl::MutexLock lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(
      const bool has_replies,
      database_->Integer("SELECT 1 FROM sqlite_schema WHERE name = 'replies'"));
  std::vector<SavedRequest> requests;
  ABSL_RETURN_IF_ERROR(database_->Query(
      has_replies ? "SELECT id, version, bytes, checksum FROM requests "
                    "LEFT JOIN replies USING (session, version) "
                    "WHERE session = ? ORDER BY version"
                  : "SELECT id, version, '', 0 FROM requests "
                    "WHERE session = ? ORDER BY version",
      {session}, [&](const Row& row) {
        SavedRequest& request = requests.emplace_back(
            row.Bytes(0), static_cast<uint64_t>(row.Integer(1)), row.Bytes(2));
        if (ChecksumOf(session, request) != row.Integer(3)) request.reply = "";
      }));
  return requests;
}

absl::StatusOr<std::vector<SavedObject>> Catalogue::Objects(int64_t session) {
  const absl::MutexLock lock(mutex_);
  std::vector<SavedObject> objects;
  ABSL_RETURN_IF_ERROR(database_->Query(
      "SELECT kind, name, version, description, size, number, checksum "
      "FROM objects WHERE session = ?",
      {session}, [&](const Row& row) {
        SavedObject object = {
            row.Integer(0) == 0 ? ObjectKind::kTensor : ObjectKind::kProgram,
            row.Bytes(1),
            static_cast<uint64_t>(Bounded(row.Integer(2))),
            row.Bytes(3),
            Bounded(row.Integer(4)),
            row.Integer(5)};
        object.intact = ChecksumOf(session, object) == row.Integer(6);
        objects.push_back(std::move(object));
      }));
  return objects;
}

absl::StatusOr<std::optional<PieceChain>> Catalogue::ChainOf(int64_t object) {
  const absl::MutexLock lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(RecentPieces recent, RecentPieces::In(*database_));
  ABSL_ASSIGN_OR_RETURN(RecentPieces::Joined joined, recent.Of(object));
  std::optional<PieceChain> chain;
  ABSL_RETURN_IF_ERROR(database_->Query(
      "SELECT size, (SELECT max(number) FROM pieces WHERE object = ?1), "
      "debt, checksum_sum FROM objects WHERE number = ?1",
      {object}, [&](const Row& row) {
        chain = {object,
                 Bounded(row.Integer(0)),
                 row.Integer(1),
                 Bounded(row.Integer(2)),
                 Bounded(row.Integer(3)) - joined.checksum_sum,
                 std::move(joined.pieces)};
      }));
  return chain;
}

absl::StatusOr<std::vector<Piece>> Catalogue::Pieces(const PieceChain& chain,
                                                     int64_t after) {
  const absl::MutexLock lock(mutex_);
  std::vector<Piece> pieces;
  ABSL_RETURN_IF_ERROR(database_->Query(
      "SELECT number, size, checksum, file, bytes FROM pieces "
      "WHERE object = ? AND number > ? AND number <= ? "
      "ORDER BY number LIMIT 512",
      {chain.object, after, chain.last_piece}, [&](const Row& row) {
        pieces.push_back({row.Integer(0), row.Integer(1),
                          static_cast<uint32_t>(row.Integer(2)), row.Integer(3),
                          row.Bytes(4)});
      }));
  return pieces;
}

absl::StatusOr<absl::flat_hash_set<int64_t>> Catalogue::Files() {
  const absl::MutexLock lock(mutex_);
  absl::flat_hash_set<int64_t> files;
  ABSL_RETURN_IF_ERROR(
      database_->Query("SELECT file FROM pieces WHERE file != 0", {},
                       [&](const Row& row) { files.insert(row.Integer(0)); }));
  return files;
}

}  // namespace tensord::persistence
