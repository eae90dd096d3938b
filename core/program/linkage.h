// The stored programs that a program calls, and the names that they all touch.

#ifndef TENSORD_CORE_PROGRAM_LINKAGE_H_
#define TENSORD_CORE_PROGRAM_LINKAGE_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/program/stored_program.h"
#include "core/program/table_links.h"
#include "tensord/v1/program.pb.h"

namespace tensord::program {

// How deeply calls may nest.
inline constexpr int kMaxCallDepth = 32;

// The stored program of that name, or null.
using FindProgram =
    absl::FunctionRef<std::shared_ptr<const StoredProgram>(std::string_view)>;

absl::Status ProgramNotFound(std::string_view name);

// It keeps the programs that it found, so a later definition does not affect a
// request under way. Its names point into them and into the calling program.
struct Linkage {
  // Follows every call, asking `find` once for each name. Fails with
  // PROGRAM_NOT_FOUND, RECURSIVE_CALL, LIMIT_EXCEEDED for the depth or the
  // total number of steps, DUPLICATE_NAME if a program that writes is called
  // twice, or UNSEEN_WRITE as write_order.h describes.
  static absl::StatusOr<Linkage> Of(const v1::Program& program,
                                    FindProgram find);

  // The same for a call of `program`, which stands for its own name whatever
  // `find` says. So it tells whether defining `program` would close a cycle.
  static absl::StatusOr<Linkage> Of(
      std::shared_ptr<const StoredProgram> program, FindProgram find);

  // The same without UNSEEN_WRITE, to describe a program that is not to be run.
  static absl::StatusOr<Linkage> Survey(
      std::shared_ptr<const StoredProgram> program, FindProgram find);

  // Every program that is called, however indirectly, by name.
  absl::flat_hash_map<std::string_view, std::shared_ptr<const StoredProgram>>
      programs;

  // The stored tensors that any step names, each once and in order of name.
  std::vector<std::string_view> reads;
  // The calling program's own first, in their order. A name may appear twice,
  // which is the caller's to refuse.
  std::vector<std::string_view> stores;
  std::vector<std::string_view> deletes;

  // The steps on tables, in the order in which they take effect. The names
  // above have their columns only after LinkTables, which fills `tables`.
  std::vector<TableUse> table_uses;
  TableLinks tables;

  // With every call in place. Checking the program takes time in proportion.
  int64_t step_count = 0;
};

// Makes the linkage of a program whose steps have yet to be written. Its errors
// are those of Linkage::Of, except that the caller checks the order of writes.
class Linker {
 public:
  // `own` has the names that the program itself reads, stores and deletes.
  explicit Linker(FindProgram find, Linkage own = {})
      : find_(find), linkage_(std::move(own)) {}

  // For each of the program's calls and steps on tables, in order.
  absl::Status AddCall(std::string_view name);
  absl::Status AddTableUse(TableUse use);

  Linkage Finish() &&;

 private:
  friend struct Linkage;

  // What a program comes to with all of its calls in place.
  struct Extent {
    int64_t steps = 0;
    int depth = 0;
    bool writes = false;  // Other than through steps on tables.
    // Its part of Linkage::table_uses, where it was first called.
    size_t first_use = 0;
    size_t end_of_uses = 0;
  };

  absl::StatusOr<Extent> Add(const v1::Program& program,
                             absl::Span<const std::string_view> reads);
  absl::StatusOr<Extent> Follow(std::string_view name);
  absl::Status CheckDepth(int more) const;

  FindProgram find_;
  Linkage linkage_;
  // Of the programs that have been followed to their end.
  absl::flat_hash_map<std::string_view, Extent> extents_;
  int depth_ = 0;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_LINKAGE_H_
