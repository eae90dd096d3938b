// Runs texts on a session, and prints what they give.

#ifndef TENSORD_TESTS_CORE_LANGUAGE_EVAL_FIXTURE_H_
#define TENSORD_TESTS_CORE_LANGUAGE_EVAL_FIXTURE_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/tensor/strings.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "tests/core/language/text_session.h"

namespace tensord::language {

using Cases = std::vector<std::pair<std::string, std::string>>;

// The elements from `next` on, as nested lists from `axis` on.
inline std::string Nested(const Tensor& tensor, int axis, int64_t& next) {
  if (axis == tensor.rank()) {
    return IsString(tensor.dtype()) ? Quote(StringAt(tensor, next++).view())
                                    : tensor.At(next++).Text();
  }
  std::vector<std::string> items(tensor.shape()[axis]);
  for (std::string& item : items) item = Nested(tensor, axis + 1, next);
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

class EvalFixture : public testing::Test {
 protected:
  // The results with their dtypes, or the error from its column on. `bound` is
  // the rest of the Program.
  std::string Eval(const std::string& source, const std::string& bound = "") {
    v1::Program request;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(bound, &request));
    request.set_source(source);
    const auto results = session_.Run(request);
    if (!results.ok()) return Describe(results.status());
    labels_.clear();
    std::vector<std::string> printed;
    for (const auto& [label, tensor] : *results) {
      int64_t next = 0;
      printed.push_back(
          absl::StrCat(tensor.dtype(), " ", Nested(tensor, 0, next)));
      labels_.push_back(label);
    }
    return absl::StrJoin(printed, "; ");
  }

  // Empty, or the error.
  std::string Define(const std::string& name, std::string_view signature,
                     std::string_view text) {
    const absl::Status status = session_.Define(name, signature, text);
    return status.ok() ? "" : Describe(status);
  }

  static std::string Describe(const absl::Status& error) {
    return absl::StrCat("error at ",
                        absl::StripPrefix(error.message(), "line 1, column "));
  }

  void ExpectValues(const Cases& cases) {
    for (const auto& [source, values] : cases)
      EXPECT_EQ(Eval(source), values) << source;
  }

  TextSession session_{/*memory_limit=*/256 << 20};
  std::vector<std::string> labels_;
};

}  // namespace tensord::language

#endif  // TENSORD_TESTS_CORE_LANGUAGE_EVAL_FIXTURE_H_
