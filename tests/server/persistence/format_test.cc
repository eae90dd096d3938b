// Which format a directory and a dump get.

#include "core/program/stored_program.h"
#include "google/protobuf/text_format.h"
#include "server/persistence/dump_writer.h"
#include "tests/server/persistence/disk_fixture.h"

namespace tensord::sessions {
namespace {

class FormatTest : public DiskFixture {
 protected:
  // What the next process would find after a loss of power.
  std::string Mark() {
    return disk_->AfterPowerLoss()->Contents().at("FORMAT");
  }

  void ExpectFormat(int format) {
    EXPECT_EQ(Mark(), absl::StrCat("tensord data format ", format, "\n"));
    auto writer =
        persistence::DumpWriter::For(Capture({.name = "shop"}).value());
    EXPECT_EQ(writer.value().Next(100).value().at(8), format);
  }

  absl::Status DefineFrom(const std::string& text, const Tensor& captured) {
    v1::Definition definition;
    CHECK(google::protobuf::TextFormat::ParseFromString(text, &definition));
    ABSL_ASSIGN_OR_RETURN(
        const auto program,
        program::StoredProgram::Define(ContextOf(handle()), "f", definition,
                                       {{"$c", captured}}));
    return ChangePrograms(handle(), {program});
  }
};

TEST_F(FormatTest, StaysAtOneWhileThereAreOnlyNumbers) {
  ASSERT_OK(Write({.stores = {"a/key", "$own"}}, Filled(4000, 1),
                  Strings({"not saved"})));
  ASSERT_OK(Write({.stores = {"a/key"}}, SetElements(4000, 1, 2, 3)));
  ASSERT_OK(DefineFrom("body { steps { inputs { stored: '$c' } index {} } }",
                       Filled(1, 1)));
  ExpectFormat(1);
  Shutdown();
  EXPECT_THAT(disk_->Contents().at("catalogue.db"),
              testing::Not(testing::HasSubstr("recent_pieces")));
}

TEST_F(FormatTest, StringsAndTablesRaiseIt) {
  ASSERT_OK(Write({.stores = {"x"}}, Strings({})));
  ExpectFormat(2);
  Boot(std::make_shared<SimulatedDisk>());
  ASSERT_OK(
      Write({.stores = {"t/key"}, .table_keys = {"t/key"}}, Filled(1, 1)));
  ExpectFormat(2);
}

TEST_F(FormatTest, SoDoesAProgramThatUsesThem) {
  for (const char* text :
       {"body { steps { inputs { stored: '$c' } index {} } }",
        "body { inputs { key: 'i' value { dtype: DTYPE_STRING strings: 'a' } } "
        "}",
        "body { steps { inputs { literal { strings: 'a' } } index {} } }",
        "parameters { name: 'p' dtype: DTYPE_STRING }",
        "body { steps { match {} } }",
        "body { steps { table { function: FUNCTION_COUNT_ROWS name: 't' } } "
        "}"}) {
    SCOPED_TRACE(text);
    Boot(std::make_shared<SimulatedDisk>());
    ASSERT_OK(DefineFrom(text, Strings({"captured"})));
    ExpectFormat(2);
  }
}

TEST_F(FormatTest, AMarkThatWasNeverSyncedIsNotReliedOn) {
  disk_->Fail(/*after=*/1, /*count=*/1, Reason::kStorageFailed);
  EXPECT_THAT(Write({.stores = {"x"}}, Strings({"a"})),
              FailsWith("STORAGE_FAILED"));
  Boot(disk_->AfterKill());
  ASSERT_EQ(disk_->Contents().at("FORMAT"), "tensord data format 2\n");
  ASSERT_EQ(Mark(), "tensord data format 1\n");
  ASSERT_OK(Write({.stores = {"x"}}, Strings({"a"})));
  ExpectFormat(2);
}

}  // namespace
}  // namespace tensord::sessions
