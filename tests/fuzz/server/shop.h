// A store whose session "shop" has every kind of thing that can be saved.

#ifndef TENSORD_TESTS_FUZZ_SERVER_SHOP_H_
#define TENSORD_TESTS_FUZZ_SERVER_SHOP_H_

#include "absl/log/check.h"
#include "core/program/stored_program.h"
#include "google/protobuf/text_format.h"
#include "tests/server/persistence/disk_fixture.h"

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

  void DefineWithConstants() {
    v1::Definition definition;
    CHECK(google::protobuf::TextFormat::ParseFromString(
        R"(parameters { name: 'p' } results { name: 'y' } body {
             inputs { key: 'i' value { ints: [1, 2] shape: 2 } }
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
