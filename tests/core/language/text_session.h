// Tensors and programs by name, on which texts run as they do in a server.

#ifndef TENSORD_TESTS_CORE_LANGUAGE_TEXT_SESSION_H_
#define TENSORD_TESTS_CORE_LANGUAGE_TEXT_SESSION_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/program/stored_program.h"

namespace tensord::language {

class TextSession {
 public:
  struct Result {
    std::string label;
    Tensor tensor;
  };

  explicit TextSession(int64_t memory_limit);

  // `request` has the text, and what it may name.
  absl::StatusOr<std::vector<Result>> Run(
      const v1::Program& request, const Cancellation* deadline = nullptr);
  absl::Status Define(const std::string& name, std::string_view signature,
                      std::string_view text);
  // Forgets every tensor and program.
  void Clear();

  const std::map<std::string, Tensor, std::less<>>& tensors() const {
    return tensors_;
  }
  const v1::Definition& definition(const std::string& name) const {
    return programs_.at(name)->definition();
  }
  // How many of the last run's stores went in place.
  int patch_count() const { return patch_count_; }
  // What `explain` says of the last run.
  const std::vector<std::string>& kernels() const { return kernels_; }
  int64_t bytes_in_use() const { return budget_->used(); }

 private:
  std::shared_ptr<const program::StoredProgram> Find(
      std::string_view name) const;
  std::vector<std::string> ColumnsOf(std::string_view table) const;

  Allocator allocator_;
  ThreadPool pool_{2};
  const std::shared_ptr<Budget> budget_;
  std::map<std::string, Tensor, std::less<>> tensors_;
  std::map<std::string, std::shared_ptr<const program::StoredProgram>,
           std::less<>>
      programs_;
  int patch_count_ = 0;
  std::vector<std::string> kernels_;
};

}  // namespace tensord::language

#endif  // TENSORD_TESTS_CORE_LANGUAGE_TEXT_SESSION_H_
