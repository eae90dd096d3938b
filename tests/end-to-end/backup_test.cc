// DumpSession and RestoreSession.

#include "absl/crc/crc32c.h"
#include "google/protobuf/unknown_field_set.h"
#include "tests/end-to-end/durable_fixture.h"

namespace tensord {
namespace {

using ::testing::ElementsAre;

// More than flow control lets a server send to a client that does not read.
constexpr int32_t kLarge = 6 << 20;

class BackupTest : public DurableFixture {
 protected:
  int64_t UsedBytes() { return Call(&Stub::GetServerInfo)->used_bytes(); }
};

TEST_F(BackupTest, ADumpIsOneSnapshotOfARunningSession) {
  Boot();
  ASSERT_THAT(Put("a", kLarge, "request_id: 'r'"), Succeeds());
  ASSERT_THAT(Put("z", 2), Succeeds());
  ASSERT_THAT(Call(&Stub::DefineProgram, "name: 'f' definition {}"),
              Succeeds());
  ASSERT_THAT(Put("$own", 1), Succeeds());
  const v1::SessionInfo original = Session();
  const auto dump = Dump("name: 'ledger'", [&](grpc::ClientContext&) {
    EXPECT_THAT(Put("z", 3), Succeeds());
    EXPECT_THAT(Call(&Stub::DeleteSession, "name: 'ledger'"), Succeeds());
  });
  EXPECT_EQ(dump->estimated_bytes(), dump->data().size());
  EXPECT_EQ(dump->session().version(), original.version());

  const auto restored = Restore("", std::string(dump->data()));
  EXPECT_EQ(restored->session().name(), "ledger");
  EXPECT_NE(restored->session().id(), original.id());
  Boot();
  EXPECT_EQ(Session().id(), restored->session().id());
  EXPECT_EQ(Session().tensor_count(), 2);
  EXPECT_TRUE(Get("a")->bytes == Iota(kLarge));
  EXPECT_THAT(Ints("z"), ElementsAre(0, 1));
  EXPECT_EQ(Get("z")->header.version(), 2);
  EXPECT_EQ(Call(&Stub::GetProgramInfo, "name: 'f'")->program().version(), 3);
  EXPECT_TRUE(Put("a", 1, "request_id: 'r'")->already_applied());
  EXPECT_GT(Put("z", 1)->tensor().version(), original.version());
}

TEST_F(BackupTest, RowsAreWrittenDuringADumpOfATensorThatCannotBeCopied) {
  Boot({"--memory_limit=30MiB"});
  ASSERT_THAT(Put("x", kLarge), Succeeds());
  const std::string quiet = Dumped();
  const auto dump = Dump("name: 'ledger'", [&](grpc::ClientContext&) {
    for (const char* op :
         {"write { subscripts { at { value: -1 } } }", "append {}"}) {
      EXPECT_THAT(Execute(absl::StrCat(
                      "steps { inputs { stored: 'x' } inputs { scalar { "
                      "int_value: 7 } } ",
                      op, " outputs: 'y' } store { name: 'x' local: 'y' }")),
                  Succeeds());
    }
  });
  EXPECT_TRUE(dump->data() == quiet);
  EXPECT_EQ(Get("x")->bytes.substr(4 * (kLarge - 1)),
            std::string("\7\0\0\0\7\0\0\0", 8));
}

TEST_F(BackupTest, AReplacementIsOneCommitThatOpenHandlesOutlive) {
  Boot();
  ASSERT_THAT(Put("x", 2), Succeeds());
  ASSERT_THAT(Call(&Stub::DefineProgram, "name: 'f' definition {}"),
              Succeeds());
  const std::string bytes = Dumped();
  ASSERT_THAT(Put("x", 3, "request_id: 'r'"), Succeeds());
  ASSERT_THAT(Put("y", 1), Succeeds());
  ASSERT_THAT(Put("$own", 1), Succeeds());
  ASSERT_THAT(Execute("", "define { name: 'g' } delete_programs: 'f'"),
              Succeeds());
  const v1::SessionInfo before = Session();

  EXPECT_THAT(Restore("replace: true", bytes.substr(0, bytes.size() - 1)),
              FailsWith(grpc::DATA_LOSS, "DATA_LOSS"));
  EXPECT_EQ(Session().version(), before.version());
  EXPECT_EQ(Session().used_bytes(), before.used_bytes());

  const auto replaced = Restore("replace: true", bytes);
  const uint64_t version = before.version() + 1;
  EXPECT_EQ(replaced->session().id(), before.id());
  EXPECT_EQ(replaced->session().version(), version);
  EXPECT_EQ(Session().handle_count(), 1);
  EXPECT_THAT(Ints("$own"), ElementsAre(0));
  for (int boot = 0; boot < 2; ++boot) {
    EXPECT_TRUE(Put("x", 3, "request_id: 'r'")->already_applied());
    EXPECT_THAT(Ints("x"), ElementsAre(0, 1));
    EXPECT_EQ(Get("x")->header.version(), version);
    EXPECT_EQ(Call(&Stub::GetProgramInfo, "name: 'f'")->program().version(),
              version);
    EXPECT_EQ(Session().tensor_count(), 1);
    EXPECT_EQ(Session().program_count(), 1);
    Boot();
  }
  EXPECT_EQ(
      Restore("name: 'absent' replace: true", bytes)->session().tensor_count(),
      1);
}

TEST_F(BackupTest, ATableComesBackAsItWasWhenItsDumpBegan) {
  Boot();
  ASSERT_THAT(Put("a", kLarge), Succeeds());
  ASSERT_THAT(
      Eval("upsert('t', ['the first of the keys', 'b', 'c'], n=[1, 2, 3], "
           "title=['a long title, to be overwritten', '', 'é'])"),
      Succeeds());
  ASSERT_THAT(Call(&Stub::DefineProgram,
                   R"(name: 'f' definition { results { name: 'i' } body {
                     inputs { key: 'i' value { dtype: DTYPE_STRING
                                               strings: 'a long constant' } }
                     fetch: 'i' } })"),
              Succeeds());
  const std::string quiet = Dumped();
  const auto dump = Dump("name: 'ledger'", [&](grpc::ClientContext&) {
    EXPECT_THAT(Eval("delete_rows('t', ['the first of the keys', 'b'])"),
                Succeeds());
    EXPECT_THAT(
        Eval("upsert('t', ['c', 'd'], n=0, title='another long title')"),
        Succeeds());
    EXPECT_THAT(Eval("set_column('t', 'extra', 1)"), Succeeds());
  });
  EXPECT_TRUE(dump->data() == quiet);
  EXPECT_EQ(dump->estimated_bytes(), quiet.size());

  ASSERT_THAT(Restore("replace: true", quiet), Succeeds());
  ASSERT_THAT(Restore("name: 'copy'", quiet), Succeeds());
  Boot();
  for (const char* session : {"ledger", "copy"}) {
    Become("", session);
    EXPECT_EQ(Session().tensor_count(), 4);
    EXPECT_THAT(Eval("upsert('t', ['b'], n=5)"), Succeeds());
    EXPECT_THAT(Ints("t/n"), ElementsAre(1, 5, 3));
    EXPECT_THAT(Texts("scan_rows('t', columns=['title']).title"),
                ElementsAre("", "é", "a long title, to be overwritten"));
    EXPECT_THAT(Texts("call('f')"), ElementsAre("a long constant"));
  }
}

TEST_F(BackupTest, AReplacementTurnsATableBackIntoPlainTensors) {
  Boot();
  ASSERT_THAT(Put("t/key", 2), Succeeds());
  const std::string plain = Dumped();
  ASSERT_THAT(Execute("delete: 't/key'"), Succeeds());
  ASSERT_THAT(Eval("upsert('t', [7], n=[1])"), Succeeds());
  ASSERT_THAT(Restore("replace: true", plain), Succeeds());
  Boot();
  EXPECT_THAT(Ints("t/key"), ElementsAre(0, 1));
  EXPECT_THAT(Put("t/n", 5), Succeeds());
}

TEST_F(BackupTest, ARestoredSessionIsDurableWhereItCanBe) {
  Boot();
  ASSERT_THAT(Call(&Stub::OpenSession, "name: 'brief' in_memory: true"),
              Succeeds());
  const std::string bytes(Dump("name: 'brief'")->data());
  EXPECT_TRUE(Restore("name: 'kept'", bytes)->session().durable());
  EXPECT_FALSE(
      Restore("name: 'not' durable: false", bytes)->session().durable());
}

TEST_F(BackupTest, AFailedRestoreLeavesNothing) {
  Boot();
  ASSERT_THAT(Put("x", 1 << 20), Succeeds());
  const std::string good = Dumped();
  EXPECT_THAT(Restore("", good),
              FailsWith(grpc::ALREADY_EXISTS, "SESSION_EXISTS"));
  EXPECT_THAT(Dump("name: 'absent'"),
              FailsWith(grpc::NOT_FOUND, "SESSION_NOT_FOUND"));

  Operate({"--session_memory_limit=6MiB"});
  EXPECT_THAT(Restore("", good),
              FailsWith(grpc::FAILED_PRECONDITION, "NOT_DURABLE"));
  std::string flipped = good;
  flipped[good.size() / 2] ^= 1;
  for (const std::string& bytes : {flipped, good.substr(0, good.size() - 1),
                                   good + "x", std::string(), Iota(100)}) {
    EXPECT_THAT(Restore("durable: false", bytes),
                FailsWith(grpc::DATA_LOSS, "DATA_LOSS"));
    EXPECT_EQ(UsedBytes(), 0);
  }
  EXPECT_THAT(Restore("name: '" + std::string(513, 'n') + "'", good),
              NamesLimit("max_name_bytes", 512));
  EXPECT_THAT(CallRaw("RestoreSession", ""),
              FailsWith(grpc::INVALID_ARGUMENT, "INVALID_ARGUMENT"));
  EXPECT_FALSE(Restore("durable: false", good)->session().durable());

  Operate({"--session_memory_limit=3MiB"});
  EXPECT_THAT(Restore("durable: false", good),
              NamesLimit("session_memory_limit", 3 << 20));
}

TEST_F(BackupTest, AClientThatGivesUpFreesWhatItHeld) {
  Boot();
  ASSERT_THAT(Put("x", kLarge), Succeeds());
  const std::string good = Dumped();
  EXPECT_EQ(Dump("name: 'ledger'",
                 [](grpc::ClientContext& context) { context.TryCancel(); })
                .status.error_code(),
            grpc::CANCELLED);
  ASSERT_THAT(Call(&Stub::DeleteSession, "name: 'ledger'"), Succeeds());
  EXPECT_TRUE(Eventually([&] { return UsedBytes() == 0; }));

  grpc::ClientContext context;
  v1::RestoreSessionResponse response;
  const auto writer = stub_->RestoreSession(&context, &response);
  auto message = Proto<v1::RestoreSessionRequest>("header {}");
  message.set_data(good.substr(0, 1000));
  ASSERT_TRUE(writer->Write(message));
  EXPECT_TRUE(Eventually([&] { return UsedBytes() >= 4 * kLarge; }));
  EXPECT_THAT(Dump(), FailsWith(grpc::NOT_FOUND, "SESSION_NOT_FOUND"));
  context.TryCancel();
  EXPECT_EQ(writer->Finish().error_code(), grpc::CANCELLED);
  EXPECT_TRUE(Eventually([&] { return UsedBytes() == 0; }));
}

TEST_F(BackupTest, RolesTenantsAndQuotasApply) {
  token_ = "writer";
  Boot({}, Entry("writer", "acme write") + Entry("reader", "acme read") +
               Entry("rival", "rival write 1MiB") +
               Entry("admin", "ops admin"));
  ASSERT_THAT(Put("x", 1 << 20), Succeeds());
  const auto is_denied =
      FailsWith(grpc::PERMISSION_DENIED, "PERMISSION_DENIED");
  EXPECT_THAT(Dump("name: 'ledger' hand_over: true"), is_denied);

  token_ = "reader";
  const std::string bytes = Dumped();
  EXPECT_THAT(Restore("name: 'copy'", bytes), is_denied);

  token_ = "rival";
  EXPECT_THAT(Dump(), FailsWith(grpc::NOT_FOUND, "SESSION_NOT_FOUND"));
  EXPECT_THAT(Dump("name: 'ledger' tenant: 'acme'"), is_denied);
  EXPECT_THAT(Restore("name: 'copy' tenant: 'acme'", bytes), is_denied);
  EXPECT_THAT(Restore("ticket: 'guessed'", bytes), is_denied);
  EXPECT_THAT(Restore("", bytes), NamesLimit("tenant_memory_limit", 1 << 20));

  token_ = "admin";
  EXPECT_TRUE(Dump("name: 'ledger' tenant: 'acme'")->data() == bytes);
  EXPECT_EQ(Restore("name: 'copy' tenant: 'acme'", bytes)->session().tenant(),
            "acme");
  // Only the servers of a cluster hand sessions over.
  const auto is_invalid = FailsWith(grpc::INVALID_ARGUMENT, "INVALID_ARGUMENT");
  EXPECT_THAT(Dump("name: 'ledger' tenant: 'acme' hand_over: true"),
              is_invalid);
  EXPECT_THAT(Restore("ticket: 'guessed'", bytes), is_invalid);
}

// A step whose input is `bytes` long.
void AddLiteralStep(v1::Program& program, int bytes) {
  v1::Step& step = *program.add_steps();
  step.mutable_index();
  v1::Tensor& literal = *step.add_inputs()->mutable_literal();
  literal.set_dtype(v1::DTYPE_U8);
  literal.add_shape(bytes);
  literal.set_data(std::string(bytes, 'x'));
}

TEST_F(BackupTest, AProgramInADumpMeetsTheLimitOnParsedRequests) {
  Boot();
  const auto dump_of = [&](const v1::Program& body) {
    auto request = WithHandle<v1::DefineProgramRequest>("name: 'f'");
    *request.mutable_definition()->mutable_body() = body;
    EXPECT_THAT(Call(&Stub::DefineProgram, request), Succeeds());
    return Dumped();
  };
  const auto with_input = [](int bytes) {
    v1::Program literal;
    AddLiteralStep(literal, bytes);
    v1::Program body;
    (*body.mutable_inputs())["w"] = literal.steps(0).inputs(0).literal();
    return body;
  };
  v1::Program many_steps;
  for (int i = 0; i < 20'000; ++i) AddLiteralStep(many_steps, 1);
  const std::string too_large[] = {dump_of(many_steps),
                                   dump_of(with_input(9 << 20))};
  const std::string barely_fits = dump_of(with_input((8 << 20) - 10'000));

  Operate({"--message_memory_limit=16MiB"});
  for (const std::string& bytes : too_large) {
    EXPECT_THAT(Restore("durable: false", bytes),
                NamesLimit("max_parsed_request_bytes", 8 << 20));
  }
  EXPECT_EQ(Restore("durable: false", barely_fits)->session().program_count(),
            1);
}

TEST_F(BackupTest, ADumpCountsTheProgramThatItSerialises) {
  Boot();
  auto request = WithHandle<v1::DefineProgramRequest>("name: 'f'");
  AddLiteralStep(*request.mutable_definition()->mutable_body(), 4 * kLarge);
  ASSERT_THAT(Call(&Stub::DefineProgram, request), Succeeds());
  const auto measure = [&](grpc::ClientContext&) {
    EXPECT_GT(Metric(R"(tensord_memory_bytes{kind="replies"})"), 4 * kLarge);
  };
  EXPECT_THAT(Dump("name: 'ledger'", measure), Succeeds());
}

// A dump of the session "made" with one program, as
// docs/contributing/storage-format.md lays it out.
std::string DumpOfProgram(const v1::Definition& definition) {
  using google::protobuf::UnknownFieldSet;
  const auto word = [](uint32_t number) {
    return std::string(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  std::string dump = "TENSDUMP" + word(1);
  absl::crc32c_t checksum = absl::ComputeCrc32c(dump);
  const auto add = [&](const std::string& bytes) {
    checksum = absl::ExtendCrc32c(checksum, bytes);
    dump += bytes + word(static_cast<uint32_t>(checksum));
  };
  const auto add_record = [&](int kind, const UnknownFieldSet& fields) {
    std::string bytes;
    EXPECT_TRUE(fields.SerializeToString(&bytes));
    UnknownFieldSet record;
    record.AddLengthDelimited(kind, bytes);
    std::string whole;
    EXPECT_TRUE(record.SerializeToString(&whole));
    add(word(whole.size()) + whole);
  };
  UnknownFieldSet session;
  session.AddLengthDelimited(1, "made");
  session.AddVarint(5, 1);
  session.AddVarint(6, 1);
  add_record(1, session);
  UnknownFieldSet program;
  program.AddLengthDelimited(1, "f");
  program.AddVarint(2, 1);
  program.AddVarint(3, definition.ByteSizeLong());
  add_record(3, program);
  add(definition.SerializeAsString());
  add_record(6, UnknownFieldSet());
  return dump;
}

TEST_F(BackupTest, AProgramInADumpMeetsTheLimitOnItsDescription) {
  constexpr int kLimit = 256 << 10;
  Boot();
  auto request = WithHandle<v1::DefineProgramRequest>("name: 'f'");
  v1::Definition& definition = *request.mutable_definition();
  definition.set_description(std::string(kLimit, 'x'));
  EXPECT_THAT(Call(&Stub::DefineProgram, request),
              NamesLimit("max_program_info_bytes", kLimit));
  EXPECT_THAT(Restore("", DumpOfProgram(definition)),
              NamesLimit("max_program_info_bytes", kLimit));

  definition.set_description(std::string(kLimit - 100, 'x'));
  EXPECT_EQ(Restore("", DumpOfProgram(definition))->session().program_count(),
            1);
}

}  // namespace
}  // namespace tensord
