// A store whose session "shop" has every kind of thing that can be saved.

#ifndef TENSORD_TESTS_FUZZ_SERVER_SHOP_H_
#define TENSORD_TESTS_FUZZ_SERVER_SHOP_H_

#include "absl/log/check.h"
#include "core/program/stored_program.h"
#include "google/protobuf/text_format.h"
#include "tests/server/persistence/disk_fixture.h"
#include "tests/server/persistence/row_edits.h"

namespace tensord::fuzz {

class Shop : public sessions::DiskFixture {
 protected:
  Shop() {
    options_.memory_limit = options_.session_memory_limit = 4 << 20;
    sessions::DiskFixture::SetUp();
    CHECK_OK(Write({.stores = {"x", "empty"}, .request_id = "first"},
                   Vector(handle(), {1, 2, 3, 4}), Vector(handle(), {})));
    CHECK_OK(Write({.stores = {"x"}}, sessions::SetElements(4, 1, 3, 7)));
    CHECK_OK(
        Write({.stores = {"x"}}, sessions::SetElements(6, 4, 6, 8, false)));
    CHECK_OK(Write({.stores = {"broadcast"}},
                   Vector(handle(), {5, 6}).View({{3, 2}, {0, 1}})));
    DefineWithConstants();
    WriteTable();
  }

  // A failure must have a reason, and not be the server's own fault.
  static bool Succeeded(const absl::Status& status) {
    CHECK(status.ok() ||
          !(ReasonOf(status).empty() || absl::IsInternal(status)))
        << status;
    return status.ok();
  }

 private:
  void TestBody() override {}

  // It is saved whole, and then as a changed, a new and a dropped row.
  void WriteTable() {
    const sessions::Intent intent = {.stores = {"t/key", "t/n", "t/text"},
                                     .table_keys = {"t/key"}};
    const auto edits = [](int64_t rows) { return sessions::RowEdits({rows}); };
    CHECK_OK(Write(intent, Strings({"a", "b", "a key that is long"}),
                   Vector(handle(), {1, 2, 3}),
                   Strings({"", "a longer text, é", {"\0", 1}})));
    CHECK_OK(Write(intent, edits(3).Append(Strings({"c"})).Done(),
                   edits(3).Append(Filled(1, 4)).Done(),
                   edits(3)
                       .Set(1, Strings({"another long text"}))
                       .Append(Strings({"new"}))
                       .Done()));
    CHECK_OK(Write(intent, edits(4).Remove(0).Done(), edits(4).Remove(0).Done(),
                   edits(4).Remove(0).Done()));
  }

  void DefineWithConstants() {
    v1::Definition definition;
    CHECK(google::protobuf::TextFormat::ParseFromString(
        R"(parameters { name: 'p' } results { name: 'y' } body {
             inputs { key: 'i' value { ints: [1, 2] shape: 2 } }
             inputs { key: 's' value { strings: 'a constant string' } }
             steps { inputs { local: 'p' } inputs { local: 'i' } inputs { stored: '$c' }
                     concat {} outputs: 'y' }
             fetch: 'y' })",
        &definition));
    const Context context = ContextOf(handle());
    const auto program = program::StoredProgram::Define(
        context, "f", definition, {{"$c", Vector(handle(), {3})}});
    CHECK_OK(ChangePrograms(handle(), {program.value()}));
  }
};

}  // namespace tensord::fuzz

#endif  // TENSORD_TESTS_FUZZ_SERVER_SHOP_H_
