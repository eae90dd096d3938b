// What the writer and the reader of a dump agree on, beyond dump.proto.
// docs/contributing/storage-format.md describes the format.

#ifndef TENSORD_SERVER_PERSISTENCE_DUMP_FORMAT_H_
#define TENSORD_SERVER_PERSISTENCE_DUMP_FORMAT_H_

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/program/plan.h"
#include "core/tensor/names.h"
#include "server/persistence/saved_names.h"
#include "tensord/v1/program.pb.h"

namespace tensord::persistence {

inline constexpr std::string_view kDumpMagic = "TENSDUMP";

// The format's number, a record's length and a checksum are each one word.
inline constexpr int64_t kDumpWordBytes = sizeof(uint32_t);

// The tensors that follow a program's record, in their order: its inputs, and
// then the "$" names that it captured. They point into `body`.
struct ConstantNames {
  explicit ConstantNames(const v1::Program& body)
      : captures(program::StoredInputs(body)) {
    for (const auto& [name, type] : body.inputs()) inputs.emplace_back(name);
    std::erase_if(captures, [](auto name) { return !IsPrivate(name); });
    std::ranges::sort(inputs);
    std::ranges::sort(captures);
  }

  std::vector<std::string_view> inputs;
  std::vector<std::string_view> captures;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_DUMP_FORMAT_H_
