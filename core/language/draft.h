// The steps that a text stands for, as they are written. A draft remembers
// where in the text each came from, and bounds the memory and the time that
// they take.

#ifndef TENSORD_CORE_LANGUAGE_DRAFT_H_
#define TENSORD_CORE_LANGUAGE_DRAFT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/language/source.h"
#include "core/language/value.h"
#include "core/program/graph_builder.h"
#include "google/protobuf/arena.h"
#include "tensord/v1/program.pb.h"

namespace tensord::language {

// A short text can stand for much, as by doubling a tuple again and again. This
// bounds the steps, lists and names that are made of it, even if not all are
// kept.
inline constexpr int64_t kMaxExpansionBytes = 128 << 20;
absl::Status CheckExpansion(int64_t bytes);

// Asked now and then for leave to use `bytes` more, though never for a tiny
// text. Its error ends the compilation.
using Reserve = absl::FunctionRef<absl::Status(int64_t bytes)>;

class Draft {
 public:
  // What a text may use unasked, and the least that it asks for.
  static constexpr int64_t kAllowanceBytes = 128 << 10;

  // Both arguments must outlive the draft.
  Draft(const Source& source, Reserve reserve);

  const Source& source() const { return source_; }
  // For each fetched value, the expression that it is the value of.
  const google::protobuf::RepeatedPtrField<std::string>& labels() const {
    return labels_;
  }

  Position PositionOf(int step) const;
  // Gives an error of the compiler or of the steps its line and column.
  absl::Status Locate(absl::Status status) const;

  // The rest is for the compiler.

  // While it has a builder, the draft checks each step as it is added, and so
  // knows types. A stored program's may differ from call to call.
  void set_builder(program::GraphBuilder* builder) { builder_ = builder; }
  bool knows_types() const { return builder_ != nullptr; }
  program::GraphBuilder* builder() const { return builder_; }
  v1::Program& program() { return program_; }
  // The steps so far that call a stored program.
  int call_count() const { return call_count_; }
  std::string_view TextOf(const Node& node) const {
    return source_.text().substr(node.extent.begin,
                                 node.extent.end - node.extent.begin);
  }

  // Counts memory, or work that takes as long as filling it.
  absl::Status Spend(int64_t bytes, int offset);
  absl::StatusOr<Value> MakeSequence(Value::Kind kind, std::vector<Value> items,
                                     int focus);

  // A step to give its op, and then to add.
  v1::Step& NewStep();
  // Returns its `count` results, which are named after the text of `node` for
  // errors to quote.
  absl::StatusOr<std::vector<Value>> AddStep(v1::Step& step,
                                             absl::Span<const Value> inputs,
                                             int64_t count, const Node& node);
  absl::StatusOr<Value> AddStep(v1::Step& step, absl::Span<const Value> inputs,
                                const Node& node);
  absl::StatusOr<Value> AddConstant(const Value& constant, Dtype dtype,
                                    const Node& node);
  absl::Status AddResult(const Value& value, std::string_view label,
                         const Node& node);

  // A stored tensor as it is now, even if a later step changes its table.
  absl::StatusOr<Value> ReadStored(std::string_view name, const Node& node);

  // A tensor or a constant as a local value.
  absl::StatusOr<Value> ToLocal(const Value& value, const Node& node);
  // The same, but never weak.
  absl::StatusOr<Value> ToStrongLocal(const Value& value, const Node& node);
  // The same, but computed no earlier than the last call so far, which says
  // that a store of it follows the calls.
  absl::StatusOr<Value> ToLocalAfterCalls(const Value& value, const Node& node);

  // Nothing if the type has to wait for data, or for a call. Where only an
  // extent has to, that is kUnknownExtent.
  absl::StatusOr<std::optional<TensorType>> TypeOf(const Value& value,
                                                   const Node& node);
  // The same, but without a type it fails.
  absl::StatusOr<TensorType> RequireType(const Value& value, const Node& node);

 private:
  absl::Status WriteOperand(const Value& value, const Node& node,
                            v1::Operand& operand);
  bool MayChange(std::string_view table) const;
  std::string NewName(const Node& node);
  absl::StatusOr<Value> AddCopy(const Value& value, const Node& node);

  const Source& source_;
  Reserve reserve_;
  int64_t spent_ = 0;
  int64_t reserved_;
  program::GraphBuilder* builder_ = nullptr;

  alignas(8) char first_block_[2048];  // Enough for a few steps.
  google::protobuf::Arena arena_{first_block_, sizeof(first_block_)};
  v1::Program& program_;
  google::protobuf::RepeatedPtrField<std::string>& labels_;
  std::vector<int> step_offsets_;
  int name_count_ = 0;
  int call_count_ = 0;
};

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_DRAFT_H_
