// The checks that every row of the table of ops goes through.

#include "tests/core/ops/table.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/runner.h"

namespace tensord::ops::testing {
namespace {

Given MakeGiven(const Row& row, const std::string& example, Dtype dtype,
                Elements elements = Elements::kDrawn) {
  Given given{dtype, MakeArrays(example, dtype, elements)};
  if (row.prepare) row.prepare(given.inputs);
  return given;
}

std::string BufferBytes(const std::vector<Tensor>& tensors) {
  std::string bytes;
  for (const Tensor& tensor : tensors) {
    bytes.append(tensor.buffer()->as<char>(), tensor.buffer()->size());
  }
  return bytes;
}

// One example of a row in one dtype, with what the reference makes of it. Its
// methods return what went wrong, or nothing.
class Trial {
 public:
  Trial(Runner& runner, const Row& row, Given given)
      : runner_(runner),
        row_(row),
        given_(std::move(given)),
        expected_(row.reference(given_)),
        program_(OneStep(ParseStep(row.step, given_.dtype), given_.inputs,
                         expected_.size())) {}

  std::vector<Tensor> Place(Arrangement arrangement) {
    return runner_.Place(given_.inputs, arrangement);
  }

  // With inputs that are held elsewhere too, and so must stay as they are.
  std::string RunSharing(const std::vector<Tensor>& inputs) {
    const std::string before = BufferBytes(inputs);
    const std::string fault = Run(inputs);
    return BufferBytes(inputs) == before ? fault : "an input has changed";
  }

  std::string Run(std::vector<Tensor> inputs) {
    const auto results = runner_.Run(program_, std::move(inputs));
    if (!results.ok()) return results.status().ToString();
    std::string bytes;
    for (const Tensor& result : *results) {
      absl::StrAppend(&bytes, result.type(), BytesOf(result));
    }
    if (bytes == judged_bytes_) return "";
    judged_bytes_ = std::move(bytes);
    Arrays arrays;
    for (const Tensor& result : *results) arrays.push_back(ToArray(result));
    return Judge(arrays);
  }

 private:
  std::string Judge(const Arrays& results) const {
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string difference =
          Difference(results[i], expected_[i], row_.tolerance, given_.inputs);
      if (!difference.empty()) {
        return absl::StrCat("result ", i, ": ", difference);
      }
    }
    const Laws laws = row_.laws ? row_.laws(given_, results) : Laws();
    for (size_t i = 0; i < laws.size(); ++i) {
      const std::string difference =
          Difference(laws[i].first, laws[i].second, row_.tolerance);
      if (!difference.empty()) return absl::StrCat("law ", i, ": ", difference);
    }
    return "";
  }

  Runner& runner_;
  const Row& row_;
  const Given given_;
  const Arrays expected_;
  const v1::Program program_;
  // Most runs give the same bytes, which need not be judged again.
  std::string judged_bytes_;
};

class OpTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    rows_ = RowsOf(GetParam());
    ASSERT_FALSE(rows_.empty()) << "the table has no row for this op";
  }

  // The first fault of an example, with the circumstances.
  std::string FirstFault(const Row& row, const std::string& example,
                         Dtype dtype) {
    std::string first;
    const auto note = [&](std::string_view where, const std::string& fault) {
      if (first.empty() && !fault.empty()) {
        first = absl::StrCat(where, ": ", fault);
      }
    };
    Trial trial(runner_, row, MakeGiven(row, example, dtype));
    std::vector<Tensor> contiguous = trial.Place(Arrangement::kContiguous);
    ForEachSimdTarget([&](std::string_view target) {
      note(target, trial.RunSharing(contiguous));
    });
    note("sole holder of its inputs", trial.Run(std::move(contiguous)));
    note("transposed", trial.RunSharing(trial.Place(Arrangement::kTransposed)));
    note("padded", trial.RunSharing(trial.Place(Arrangement::kPadded)));
    note("stepped", trial.RunSharing(trial.Place(Arrangement::kStepped)));
    note("flipped", trial.Run(trial.Place(Arrangement::kFlipped)));

    Trial repeated(runner_, row,
                   MakeGiven(row, example, dtype, Elements::kRepeated));
    note("broadcast", repeated.Run(repeated.Place(Arrangement::kBroadcast)));
    return first;
  }

  // The reason why the step is refused, or nothing.
  std::string Refusal(const Row& row, const Given& given, int results = 1) {
    const v1::Program program =
        OneStep(ParseStep(row.step, given.dtype), given.inputs, results);
    return ReasonOf(runner_.Run(program, runner_.Place(given.inputs)).status());
  }

  Runner runner_;
  Rows rows_;
};

TEST_P(OpTest, MatchesItsReferenceInEveryDtypeLayoutAndSimdTarget) {
  for (const Row& row : rows_) {
    for (const DtypeFacts& facts : kDtypes) {
      if (!row.Takes(facts.dtype)) continue;
      for (const std::string& example : row.examples) {
        const std::string fault = FirstFault(row, example, facts.dtype);
        if (fault.empty()) continue;
        ADD_FAILURE() << row.step << " on " << example
                      << " with T = " << facts.name << ", " << fault;
        break;
      }
    }
  }
}

TEST_P(OpTest, RefusesOtherDtypes) {
  for (const Row& row : rows_) {
    for (const DtypeFacts& facts : kNumberDtypes) {
      if (std::ranges::any_of(rows_, [&](const Row& other) {
            return other.step == row.step && other.Takes(facts.dtype);
          })) {
        continue;
      }
      EXPECT_EQ(Refusal(row, MakeGiven(row, row.examples[0], facts.dtype)),
                "DTYPE_UNSUPPORTED")
          << row.step << " with T = " << facts.name;
    }
  }
}

TEST_P(OpTest, RefusesTooFewOrTooManyInputsAndTooManyOutputs) {
  for (const Row& row : rows_) {
    Dtype dtype = Dtype::kBool;
    for (const DtypeFacts& facts : kDtypes) {
      if (row.Takes(facts.dtype)) dtype = facts.dtype;
    }
    const Given given = MakeGiven(row, row.examples[0], dtype);
    const int count = std::ssize(given.inputs);
    const auto [least, most] = row.input_counts.value_or({count, count});

    std::vector<int64_t> wrong_counts = Iota(least);
    if (most != InputCounts::kAnyNumber) wrong_counts.push_back(most + 1);
    for (const int64_t wrong_count : wrong_counts) {
      Given wrong = given;
      wrong.inputs.resize(wrong_count, MakeArrays("T[]=1", dtype)[0]);
      EXPECT_EQ(Refusal(row, wrong), "INVALID_ARGUMENT")
          << row.step << " with " << wrong_count << " inputs";
    }
    EXPECT_EQ(Refusal(row, given, row.reference(given).size() + 1),
              "INVALID_ARGUMENT")
        << row.step << " with an output too many";
  }
}

INSTANTIATE_TEST_SUITE_P(, OpTest, ::testing::ValuesIn(OpsInTable()),
                         [](const auto& info) {
                           return absl::StrReplaceAll(info.param, {{".", "_"}});
                         });

}  // namespace
}  // namespace tensord::ops::testing
