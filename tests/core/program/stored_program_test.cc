// Calls, their cached plans, guards, and gradients as steps of a program.

#include "core/program/stored_program.h"

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <variant>
#include <vector>

#include "absl/strings/str_split.h"
#include "core/ops/wire.h"
#include "core/program/linkage.h"
#include "core/program/plan.h"
#include "core/program/plan_cache.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace tensord::program {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::Pair;
using Numbers = std::vector<double>;

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

// Outputs and inputs are separated by spaces. An input is a local if it begins
// in lower case, a scalar if with a digit, and else a stored tensor. An op
// without braces is an elementwise function.
std::string Step(std::string_view outputs, std::string_view op,
                 std::string_view inputs) {
  std::string text =
      op.ends_with('}')
          ? absl::StrCat("steps { ", op)
          : absl::StrCat("steps { elementwise { function: FUNCTION_",
                         absl::AsciiStrToUpper(op), " }");
  for (const auto name : absl::StrSplit(outputs, ' ', absl::SkipEmpty())) {
    absl::StrAppend(&text, " outputs: '", name, "'");
  }
  for (const auto name : absl::StrSplit(inputs, ' ', absl::SkipEmpty())) {
    absl::StrAppend(
        &text, " inputs { ",
        absl::ascii_isdigit(name[0])
            ? absl::StrCat("scalar { int_value: ", name, " }")
            : absl::StrCat(absl::ascii_islower(name[0]) ? "local" : "stored",
                           ": '", name, "'"),
        " }");
  }
  return text + " } ";
}

std::string Call(std::string_view program) {
  return absl::StrCat("call { program: '", program, "' }");
}

// A definition with parameters of any type, whose result is the local `y`.
std::string Function(std::string_view parameters, const std::string& steps) {
  std::string text;
  for (const auto name : absl::StrSplit(parameters, ' ', absl::SkipEmpty())) {
    absl::StrAppend(&text, "parameters { name: '", name, "' } ");
  }
  return text + "results { name: 'out' } body { " + steps + " fetch: 'y' }";
}

constexpr std::string_view kSum = "reduce { function: FUNCTION_SUM }";
constexpr std::string_view kGradient = "gradient {}";
constexpr std::string_view kMask = "index { subscripts { tensor {} } }";

MATCHER_P2(Fails, reason, text, "") {
  *result_listener << arg.status();
  return ReasonOf(arg.status()) == reason &&
         absl::StrContains(arg.status().message(), text);
}

class StoredProgramTest : public testing::Test {
 protected:
  StoredProgramTest() { Put("X", {1, 2, 3}); }

  void Put(const std::string& name, const Numbers& numbers) {
    v1::Tensor message;
    message.set_dtype(v1::DTYPE_F64);
    message.add_shape(numbers.size());
    message.mutable_floats()->Add(numbers.begin(), numbers.end());
    tensors_[name] = ops::FromProto(context_, message).value();
  }

  Snapshot Everything() const { return {tensors_.begin(), tensors_.end()}; }

  auto Finder() const {
    return [this](std::string_view name) {
      const auto found = programs_.find(std::string(name));
      return found == programs_.end() ? nullptr : found->second;
    };
  }

  absl::StatusOr<Linkage> TryDefine(const std::string& name,
                                    const std::string& text) {
    ABSL_ASSIGN_OR_RETURN(
        const auto program,
        StoredProgram::Define(context_, name, Parse<v1::Definition>(text),
                              Everything()));
    ABSL_ASSIGN_OR_RETURN(Linkage linkage, Linkage::Of(program, Finder()));
    programs_[name] = program;
    return linkage;
  }

  void Define(const std::string& name, const std::string& text) {
    EXPECT_EQ(TryDefine(name, text).status(), absl::OkStatus());
  }

  absl::StatusOr<Outcome> Run(const Context& context,
                              const std::string& text) const {
    const auto program = Parse<v1::Program>(text);
    ABSL_ASSIGN_OR_RETURN(const Linkage linkage,
                          Linkage::Of(program, Finder()));
    Snapshot snapshot;
    for (const std::string_view name : linkage.reads) {
      const auto found = tensors_.find(std::string(name));
      if (found != tensors_.end()) snapshot[name] = found->second;
    }
    ABSL_ASSIGN_OR_RETURN(
        Plan plan, Plan::Check(context, program, linkage, std::move(snapshot)));
    return std::move(plan).Run(context);
  }

  // Runs the steps, and fetches `y`.
  absl::StatusOr<Outcome> Try(const std::string& steps) {
    kernels_.clear();
    context_.ExplainInto(&kernels_);
    return Run(context_, steps + " fetch: 'y'");
  }

  Numbers Compute(const std::string& steps) {
    const absl::StatusOr<Outcome> outcome = Try(steps);
    EXPECT_EQ(outcome.status(), absl::OkStatus());
    return outcome.ok() ? Elements(outcome->fetched[0]) : Numbers();
  }

  // Each warning's step and message.
  std::vector<std::string> Warnings(const std::string& steps) {
    const Outcome outcome = Try(steps).value();
    std::vector<std::string> lines;
    lines.reserve(outcome.warnings.size());
    for (const Warning& warning : outcome.warnings) {
      lines.push_back(absl::StrCat(warning.step, " ", warning.message));
    }
    return lines;
  }

  static Numbers Elements(const Tensor& tensor) {
    Numbers numbers(tensor.count());
    for (int i = 0; i < tensor.count(); ++i) {
      numbers[i] = tensor.At(i).As<double>();
    }
    return numbers;
  }

  Allocator allocator_;
  ThreadPool pool_{2};
  const std::shared_ptr<Budget> budget_ =
      std::make_shared<Budget>("memory_limit", 256 << 20);
  Context context_{allocator_, budget_, pool_};
  std::map<std::string, Tensor> tensors_;
  std::map<std::string, std::shared_ptr<const StoredProgram>> programs_;
  std::vector<std::string> kernels_;
};

TEST_F(StoredProgramTest, CallsFuseWithTheirCallersAndKeepTheirOwnNames) {
  Define("f", Function("a b", Step("t", "subtract", "a b") +
                                  Step("y", "square", "t")));
  EXPECT_THAT(Compute(Step("t", "add", "X 1") + Step("a", Call("f"), "t 5") +
                      Step("y", "negative", "a")),
              ElementsAre(-9, -4, -1));
  EXPECT_THAT(kernels_, Contains(HasSubstr("add, subtract, square, negative")));
}

TEST_F(StoredProgramTest, ErrorsNameParametersAndNeverMadeUpNames) {
  Put("$saved", {1, 2});
  Define("f", Function("query", R"(
      steps { elementwise { function: FUNCTION_MULTIPLY } inputs { stored: "X" } inputs { local: "query" } outputs: "%5" }
      steps { elementwise { function: FUNCTION_EXP } inputs { local: "%5" } outputs: "%6" }
      steps { matmul {} inputs { local: "%6" } inputs { stored: "$saved" } outputs: "y" })"));
  const std::string error = "'exp of query, X' is f64[3], input 1 is f64[2]";
  EXPECT_THAT(Try(Step("y", Call("f"), "X")), Fails("SHAPE_MISMATCH", error));
  // After a mask, the steps are checked among the caller's.
  EXPECT_THAT(Try(Step("m", "greater", "X 0") + Step("mine", kMask, "X m") +
                  Step("y", Call("f"), "mine")),
              Fails("SHAPE_MISMATCH", error));
}

TEST_F(StoredProgramTest, AWeakStepIsRefusedWhereItHasNoMeaning) {
  EXPECT_THAT(Try(Step("y", "weak: true matmul {}", "X X")),
              Fails("INVALID_ARGUMENT", "can be weak"));
  EXPECT_THAT(
      Try(Step("a", "weak: true elementwise { function: FUNCTION_DIVIDE }",
               "1 2") +
          Step("b", "square", "a") + Step("y", kGradient, "b a")),
      Fails("NOT_DIFFERENTIABLE", "weak scalar"));
}

TEST_F(StoredProgramTest, ArgumentsGoByName) {
  Define("f", Function("a b", Step("y", "subtract", "a b")));
  const auto call = [](std::string_view names, std::string_view inputs) {
    return Step("y",
                absl::StrCat("call { program: 'f' parameters: ", names, "}"),
                inputs);
  };
  EXPECT_THAT(Compute(call("['b', 'a']", "X 5")), ElementsAre(4, 3, 2));
  EXPECT_THAT(Try(call("['b']", "X")),
              Fails("INVALID_ARGUMENT", "'a' is not given"));
  EXPECT_THAT(Try(call("['b', 'b']", "X X")),
              Fails("INVALID_ARGUMENT", "'b' is given twice"));
  EXPECT_THAT(Try(call("['c']", "X")),
              Fails("INVALID_ARGUMENT", "of 'f' are 'a', 'b'"));
  EXPECT_THAT(Try(call("[]", "X")),
              Fails("INVALID_ARGUMENT", "1 argument is given"));
}

TEST_F(StoredProgramTest, DeclaredTypesAreEnforced) {
  const std::string vector =
      "dtype: DTYPE_F64 shape { values { symbol: 'n' } }";
  Define("f", "parameters { name: 'a' " + vector +
                  " } parameters { name: 'b' " + vector +
                  " } results { name: 'out' " + vector + " } body { " +
                  Step("y", "add", "a W") + " fetch: 'y' }");
  Put("W", {1, 1, 1});
  Put("One", {7});
  const std::string masked =
      Step("m", "greater", "X 1") + Step("p", kMask, "X m");
  EXPECT_THAT(Compute(Step("y", Call("f"), "X X")), ElementsAre(2, 3, 4));
  EXPECT_THAT(Try(Step("y", Call("f"), "X One")),
              Fails("SHAPE_MISMATCH",
                    "in 'f', the parameter 'b' must be f64[n] where 'n' is 3, "
                    "but is f64[1]"));
  EXPECT_THAT(Try(masked + Step("y", Call("f"), "X p")),
              Fails("SHAPE_MISMATCH", "but is f64[2]"));
  EXPECT_THAT(Try(masked + Step("y", Call("f"), "X m")),
              Fails("DTYPE_UNSUPPORTED", "but is bool[3]"));
  EXPECT_THAT(Try(Step("y", Call("f"), "One One")),
              Fails("SHAPE_MISMATCH", "the result 'out'"));
}

TEST_F(StoredProgramTest, AScalarTakesItsParametersDtype) {
  Define("f",
         "parameters { name: 'y' dtype: DTYPE_U8 } results { name: 'out' } "
         "body { fetch: 'y' }");
  EXPECT_EQ(Try(Step("y", Call("f"), "7")).value().fetched[0].dtype(),
            Dtype::kU8);
  EXPECT_THAT(Try(Step("y", Call("f"), "300")),
              Fails("VALUE_OUT_OF_RANGE", "the parameter 'y'"));
  Define("g", "parameters { name: 'y' dtype: DTYPE_F16 } body {}");
  EXPECT_THAT(Try(Step("", Call("g"), "70000")),
              Fails("VALUE_OUT_OF_RANGE", "the parameter 'y'"));
}

TEST_F(StoredProgramTest, ErrorsNameEachProgramAndStepOnTheWay) {
  Define("inner", Function("i", Step("y", "take {}", "W i")));
  Define("outer", Function("i", Step("j", "add", "i 1") +
                                    Step("y", Call("inner"), "j")));
  const std::string way =
      "step 0 (call): in 'outer', step 1 (call): in 'inner', step 0 (take): ";
  EXPECT_THAT(Try(Step("y", Call("outer"), "0")),
              Fails("TENSOR_NOT_FOUND", way));
  Put("W", {1});
  const auto running = Try(Step("y", Call("outer"), "0"));
  EXPECT_THAT(running, Fails("INDEX_OUT_OF_RANGE", way));
  EXPECT_THAT(DetailsOf(running.status()),
              IsSupersetOf({Pair("step", "0"), Pair("program", "inner"),
                            Pair("program_step", "0")}));
}

TEST_F(StoredProgramTest, FaultyDefinitionsAreRefused) {
  EXPECT_THAT(TryDefine("f", Function("a", Step("y", "add", "a b"))),
              Fails("UNDEFINED_NAME", "step 0 (add): the local name 'b'"));
  EXPECT_THAT(
      TryDefine("f",
                Function("a", Step("y", "top_k { k { local: 'k' } }", "a"))),
      Fails("UNDEFINED_NAME", "'k'"));
  EXPECT_THAT(TryDefine("f", Function("y y", "")),
              Fails("DUPLICATE_NAME", "parameter 'y'"));
  EXPECT_THAT(TryDefine("f", Function("y", "store { name: '$a' local: 'y' }")),
              Fails("INVALID_ARGUMENT", "cannot write '$a'"));
  EXPECT_THAT(TryDefine("f", Function("y", "fetch: 'y'")),
              Fails("INVALID_ARGUMENT", "fetches 2"));
  EXPECT_THAT(TryDefine("f", Function("", Step("y", "abs", "$gone"))),
              Fails("TENSOR_NOT_FOUND", "'$gone'"));
  EXPECT_THAT(TryDefine("f", Function("", Step("y", Call("g"), ""))),
              Fails("PROGRAM_NOT_FOUND", "'g'"));
}

TEST_F(StoredProgramTest, CyclesDeepNestingAndExplosionsAreRefused) {
  Define("0", Function("a", Step("y", "add", "a 1")));
  const auto once = [](int callee) {
    return Function("a", Step("y", Call(absl::StrCat(callee)), "a"));
  };
  for (int i = 1; i < kMaxCallDepth; ++i) Define(absl::StrCat(i), once(i - 1));
  EXPECT_THAT(Compute(Step("y", Call("31"), "X")), ElementsAre(2, 3, 4));
  EXPECT_THAT(TryDefine("32", once(31)),
              Fails("LIMIT_EXCEEDED", "max_call_depth"));
  EXPECT_THAT(TryDefine("0", once(2)),
              Fails("RECURSIVE_CALL", "'0' would call itself"));

  absl::StatusOr<Linkage> last = Linkage();
  for (int i = 1; last.ok() && i < kMaxCallDepth; ++i) {
    const std::string callee = Call(absl::StrCat(i - 1));
    last = TryDefine(
        absl::StrCat(i),
        Function("a", Step("b", callee, "a") + Step("y", callee, "b")));
  }
  EXPECT_THAT(last, Fails("LIMIT_EXCEEDED", "max_steps"));
}

TEST_F(StoredProgramTest, ACallsWritesJoinItsCallersAndStayPatches) {
  Define("grow",
         Function("y", Step("g", "append {}", "X y") +
                           "store { name: 'X' local: 'g' } delete: 'D'"));
  const Linkage linkage =
      TryDefine("f", Function("", Step("y", Call("grow"), "4") +
                                      "store { name: 'Last' local: 'y' }"))
          .value();
  EXPECT_THAT(linkage.reads, ElementsAre("X"));
  EXPECT_THAT(linkage.stores, ElementsAre("Last", "X"));
  EXPECT_THAT(linkage.deletes, ElementsAre("D"));
  const Outcome outcome = Run(context_, Step("", Call("f"), "")).value();
  EXPECT_THAT(Elements(std::get<Tensor>(outcome.stored.at(0))), ElementsAre(4));
  EXPECT_TRUE(std::holds_alternative<kernels::Patch>(outcome.stored.at(1)));
  EXPECT_THAT(Try(Step("", Call("f"), "") + Step("y", Call("grow"), "5")),
              Fails("DUPLICATE_NAME", "only once"));
}

TEST_F(StoredProgramTest, APatchDoesNotPinTheTensorThatItsValuesCameFrom) {
  const int64_t before = budget_->used();
  Put("Large", Numbers(100'000, 7));
  const Outcome outcome =
      Run(context_,
          Step("e", "index { subscripts { at { value: 5 } } }", "Large") +
              Step("g", "append {}", "X e") + "store { name: 'X' local: 'g' }")
          .value();
  ASSERT_TRUE(std::holds_alternative<kernels::Patch>(outcome.stored.at(0)));
  tensors_.erase("Large");
  EXPECT_LT(budget_->used() - before, 10'000);
}

std::string Store(std::string_view name, std::string_view local) {
  return absl::StrCat("store { name: '", name, "' local: '", local, "' } ");
}

// "read" reads X, "write" stores it and "drop" deletes it. Each has a twin,
// such as "via_read", that only calls it.
class WriteOrderTest : public StoredProgramTest {
 protected:
  WriteOrderTest() {
    const std::string five = Step("y", "add", "2 3");
    Define("read", Function("", Step("y", "abs", "X")));
    Define("write", Function("", five + Store("X", "y")));
    Define("drop", Function("", five + "delete: 'X'"));
    for (const std::string name : {"read", "write", "drop"}) {
      Define("via_" + name, Function("", Step("y", Call(name), "")));
    }
  }

  // Links the steps as a request and as the definition of "f". Both must give
  // the same: "READER misses WRITER", with "f" for the request, or nothing.
  std::string Verdict(const std::string& steps) {
    const std::string body = "inputs { key: 'c' value { floats: 1 } }" + steps;
    const auto request = Parse<v1::Program>(body);
    const std::string verdict = Summary(Linkage::Of(request, Finder()));
    EXPECT_EQ(Summary(TryDefine("f", "body {" + body + "}")), verdict) << steps;
    return verdict;
  }

 private:
  static std::string Summary(const absl::StatusOr<Linkage>& linkage) {
    if (linkage.ok()) return "";
    EXPECT_THAT(linkage, Fails("UNSEEN_WRITE", "'X'"));
    std::map<std::string, std::string> details = {{"reader", "f"},
                                                  {"writer", "f"}};
    for (const auto& [key, value] : DetailsOf(linkage.status())) {
      details[key] = value;
    }
    EXPECT_EQ(details["name"], "X");
    return details["reader"] + " misses " + details["writer"];
  }
};

TEST_F(WriteOrderTest, NothingReadsWhatAnEarlierCallWrote) {
  const std::string own_read = Step("", "abs", "X");
  for (const std::string writer : {"write", "drop"}) {
    for (const std::string way : {"", "via_"}) {
      const std::string write = Step("", Call(way + writer), "");
      EXPECT_EQ(Verdict(write + own_read), "f misses " + writer);
      EXPECT_EQ(Verdict(own_read + write), "");
      for (const char* reader : {"read", "via_read"}) {
        const std::string read = Step("", Call(reader), "");
        EXPECT_EQ(Verdict(write + read), "read misses " + writer);
        EXPECT_EQ(Verdict(read + write), "");
        EXPECT_EQ(Verdict(absl::StrCat(read, write, read)),
                  "read misses " + writer);
      }
    }
  }
}

TEST_F(WriteOrderTest, AnArgumentIsReadBeforeItsCall) {
  Define("double", Function("a", Step("y", "add", "a a") + Store("X", "y")));
  Define("same", Function("y", ""));
  const std::string twice = Step("", Call("double"), "X");
  EXPECT_EQ(Verdict(twice), "");
  EXPECT_EQ(Verdict(twice + Step("", Call("same"), "X")), "f misses double");
}

TEST_F(WriteOrderTest, AStoreTakesPlaceOnceItsValueExists) {
  const std::string add = Step("a", "add", "X 1");
  for (const char* reader : {"read", "via_read"}) {
    const std::string read = Step("r", Call(reader), "");
    EXPECT_EQ(Verdict(read + Store("X", "c")), "read misses f");
    EXPECT_EQ(Verdict(add + read + Store("X", "a")), "read misses f");
    EXPECT_EQ(Verdict(add + read + Store("W", "a") + Store("X", "a") +
                      Step("", "abs", "X")),
              "read misses f");
    EXPECT_EQ(Verdict(read + Step("", Call(reader), "") + Store("X", "r")),
              "read misses f");
    EXPECT_EQ(Verdict(add + read + Store("W", "a") + Store("X", "r")), "");
    EXPECT_EQ(Verdict(read + add + Store("X", "a") + Step("", "abs", "X")), "");
    EXPECT_THAT(TryDefine("f", Function("y", read + Store("X", "y"))),
                Fails("UNSEEN_WRITE", "'read' reads 'X', which 'f' stores"));
  }
}

TEST_F(WriteOrderTest, ADeletionFollowsItsProgramsLastRead) {
  const std::string read = Step("", Call("via_read"), "");
  const std::string own_read = Step("", "index {}", "X");
  EXPECT_EQ(Verdict(read + "delete: 'X'"), "read misses f");
  EXPECT_EQ(Verdict(own_read + read + "delete: 'X'"), "read misses f");
  EXPECT_EQ(Verdict(own_read + read + own_read + "delete: 'X'"), "");
}

TEST_F(WriteOrderTest, ACalleeThatIsReplacedIsCheckedAtTheNextCall) {
  Define("g", Function("", Step("y", "add", "1 1")));
  Define("f", Function("", Step("", Call("g"), "") + Step("y", "abs", "X")));
  EXPECT_THAT(Compute(Step("y", Call("f"), "")), ElementsAre(1, 2, 3));
  Define("g", Function("", Step("y", "add", "X 1") + Store("X", "y")));
  EXPECT_THAT(Try(Step("y", Call("f"), "")),
              Fails("UNSEEN_WRITE", "'f' reads 'X' after 'g' has stored it"));
  EXPECT_THAT(Linkage::Survey(programs_["f"], Finder()).value().stores,
              ElementsAre("X"));
}

TEST_F(WriteOrderTest, ACapturedTemporaryIsNotTheCallersOwn) {
  Put("$t", {7});
  Define("g", Function("", Step("y", "abs", "$t")));
  EXPECT_THAT(Compute(Step("a", "abs", "X") + Step("y", Call("g"), "") +
                      Store("$t", "a") + Store("W", "a")),
              ElementsAre(7));
}

TEST_F(StoredProgramTest, ConstantsLiveAndGoWithTheirProgram) {
  const int64_t before = budget_->used();
  Put("$t", {10, 20, 30});
  Define("f", Function("", "inputs { key: 'c' value { floats: 5 } }" +
                               Step("y", "add", "$t c")));
  tensors_.erase("$t");
  EXPECT_THAT(Compute(Step("y", Call("f"), "")), ElementsAre(15, 25, 35));
  EXPECT_EQ(programs_["f"]->constant_bytes(), 32);
  programs_.clear();
  EXPECT_EQ(budget_->used(), before);
}

TEST_F(StoredProgramTest, ACachedPlanFollowsTensorsCalleesAndArguments) {
  Define("count", Function("", Step("y", "size {}", "X")));
  Define("f", Function("k", Step("n", Call("count"), "") +
                                Step("m", "subtract", "n k") +
                                Step("y", "top_k { k { local: 'm' } }", "X")));
  EXPECT_THAT(Compute(Step("y", Call("f"), "1")), ElementsAre(3, 2));
  Put("X", {4, 6, 5});
  EXPECT_THAT(Compute(Step("y", Call("f"), "2")), ElementsAre(6));
  EXPECT_THAT(kernels_, Contains("call: 'f', cached plan"));
  Put("X", {4, 6, 5, 7});
  EXPECT_THAT(Compute(Step("y", Call("f"), "2")), ElementsAre(7, 6));
  Define("count", Function("", Step("y", "add", "2 3")));
  EXPECT_THAT(Compute(Step("y", Call("f"), "2")), ElementsAre(7, 6, 5));
  programs_.erase("count");
  EXPECT_THAT(Try(Step("y", Call("f"), "2")),
              Fails("PROGRAM_NOT_FOUND", "'count'"));
}

TEST_F(StoredProgramTest, ACachedPlanFollowsBoundsLengthsAndPositions) {
  constexpr std::string_view kDraw =
      "random { distribution: DISTRIBUTION_INTEGERS low { local: 'k' } "
      "high { local: 'h' } shape { value: 5 } }";
  Define("f",
         Function("k",
                  Step("h", "add", "k 1") + Step("r", kDraw, "") +
                      Step("y", "bincount { minlength { local: 'k' } }", "r")));
  EXPECT_THAT(Compute(Step("y", Call("f"), "1")), ElementsAre(0, 5));
  EXPECT_THAT(Compute(Step("y", Call("f"), "3")), ElementsAre(0, 0, 0, 5));

  Put("X", {5, 4, 6});
  Define("g",
         Function("k", Step("x", "square", "X") +
                           Step("p", "partition { kth { local: 'k' } }", "x") +
                           Step("e", "take {}", "p k") +
                           Step("y", kGradient, "e x")));
  EXPECT_THAT(Compute(Step("y", Call("g"), "0")), ElementsAre(0, 1, 0));
  EXPECT_THAT(Compute(Step("y", Call("g"), "1")), ElementsAre(1, 0, 0));
  EXPECT_THAT(Try(Step("y", Call("g"), "3")),
              Fails("INVALID_ARGUMENT", "kth must be from -3 to 2"));
}

TEST_F(StoredProgramTest, TheCacheDropsTheLeastRecentlyUsedPlan) {
  Define("f", Function("a", Step("y", kSum, "a")));
  const auto call_with = [&](int extent) {
    Put("A", Numbers(extent, 1));
    EXPECT_THAT(Compute(Step("y", Call("f"), "A")), ElementsAre(extent));
    return kernels_.at(0);
  };
  for (int i = 0; i < PlanCache::kMaxPlans; ++i) call_with(i);
  EXPECT_EQ(call_with(0), "call: 'f', cached plan");
  EXPECT_EQ(call_with(PlanCache::kMaxPlans), "call: 'f', new plan");
  EXPECT_EQ(call_with(0), "call: 'f', cached plan");
  EXPECT_EQ(call_with(1), "call: 'f', new plan");
}

TEST_F(StoredProgramTest, ThreadsShareAProgram) {
  Define("f", Function("a", Step("s", "square", "a") + Step("l", kSum, "s") +
                                Step("y", kGradient, "l a")));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([this] {
      for (int i = 0; i < 200; ++i) {
        const int extent = i % (PlanCache::kMaxPlans + 3);
        const std::string ones = absl::StrCat(
            "fill { how: HOW_ONES shape { value: ", extent, " } }");
        const auto outcome =
            Run(context_,
                Step("a", ones, "") + Step("y", Call("f"), "a") + "fetch: 'y'");
        EXPECT_EQ(Elements(outcome.value().fetched[0]), Numbers(extent, 2));
      }
    });
  }
}

TEST_F(StoredProgramTest, ArithmeticOnExtentsIsDoneBeforeAnyWork) {
  const auto program = Parse<v1::Program>(
      "inputs { key: 'x' value { dtype: DTYPE_F32 shape: [6, 5] } }" +
      Step("n", "size {}", "x") + Step("h", "floor_divide", "n 2") +
      Step("y", "reshape { shape: [{ local: 'h' }, { value: 2 }] }", "x") +
      "fetch: ['y', 'h']");
  EXPECT_EQ(
      Plan::Check(context_, program, {}, true).value().FetchedType(0).value(),
      (TensorType{Dtype::kF32, {15, 2}}));
}

TEST_F(StoredProgramTest, AGuardHoldsEvenIfNothingNeedsIt) {
  Define("f",
         Function("a", Step("n", "size {}", "a") +
                           Step("", "guard { value: 3 what: 'len' }", "n") +
                           Step("y", "add", "1 1")));
  EXPECT_THAT(Compute(Step("y", Call("f"), "X")), ElementsAre(2));
  EXPECT_THAT(Try(Step("y", Call("f"), "0")),
              Fails("GUARD_FAILED", "while 'len' is 3, and now it is 1"));
  EXPECT_THAT(Try(Step("m", "greater", "X 1") + Step("p", kMask, "X m") +
                  Step("y", Call("f"), "p")),
              Fails("GUARD_FAILED", "now it is 2"));
}

TEST_F(StoredProgramTest, AGradientGoesThroughCallsButNotStopGradient) {
  Define("f", Function("a", Step("c", "stop_gradient {}", "a") +
                                Step("p", "multiply", "a c") +
                                Step("y", "multiply", "p X")));
  EXPECT_THAT(Compute(Step("v", Call("f"), "X") + Step("l", kSum, "v") +
                      Step("y", kGradient, "l X")),
              ElementsAre(2, 8, 18));
}

// The scale `k` sets an extent, so that the gradient is expanded at each call.
TEST_F(StoredProgramTest, ACalledGradientDoesNotSeeHowItsArgumentsWereMade) {
  Define("f",
         Function("a k",
                  Step("p", "multiply", "a X") +
                      Step("t", "tile { repetitions { local: 'k' } }", "p") +
                      Step("l", kSum, "t") + Step("y", kGradient, "l X")));
  EXPECT_THAT(Compute(Step("y", Call("f"), "X 2")), ElementsAre(2, 4, 6));
  EXPECT_THAT(Compute(Step("s", "square", "X") + Step("y", Call("f"), "s 3")),
              ElementsAre(3, 12, 27));
}

TEST_F(StoredProgramTest, AGradientWaitsForShapesThatDependOnData) {
  const std::string loss = Step("m", "greater", "X 1") +
                           Step("p", kMask, "X m") + Step("c", "pow", "p 3") +
                           Step("l", kSum, "c") + Step("g", kGradient, "l X");
  EXPECT_THAT(Compute(loss + Step("y", "subtract", "X g")),
              ElementsAre(1, -10, -24));
  EXPECT_THAT(
      Compute(loss + Step("s", kSum, "g") + Step("y", kGradient, "s X")),
      ElementsAre(0, 12, 18));
}

TEST_F(StoredProgramTest, FaultyGradientsAreRefused) {
  const std::string sum = Step("l", kSum, "X");
  EXPECT_THAT(Try(Step("y", kGradient, "X X")),
              Fails("SHAPE_MISMATCH", "one number, but 'X' is f64[3]"));
  EXPECT_THAT(Try(sum + Step("y", kGradient, "l 1")),
              Fails("DTYPE_UNSUPPORTED", "input 1 is i64[]"));
  EXPECT_THAT(Try(sum + Step("y", kGradient, "l")),
              Fails("INVALID_ARGUMENT", "at least 2 inputs"));
  EXPECT_THAT(Try(sum + Step("y z", kGradient, "l X")),
              Fails("INVALID_ARGUMENT", "2 are named"));
  Define("f", Function("a", Step("y", "unique { function: 1 }", "a")));
  EXPECT_THAT(Try(Step("u", Call("f"), "X") + Step("l", kSum, "u") +
                  Step("y", kGradient, "l X")),
              Fails("NOT_DIFFERENTIABLE",
                    "step 2 (gradient): through step 0 (call): in 'f', step 0 "
                    "(unique_values): it has no gradient rule"));
}

TEST_F(StoredProgramTest, AViewToWriteThroughFollowsAParameter) {
  const std::string write =
      "write { through { index { subscripts { slice { start { local: 'n' } } } "
      "} } "
      "subscripts { at {} } }";
  Define("set", Function("x n", Step("y", write, "x 9")));
  EXPECT_THAT(Compute(Step("y", Call("set"), "X 1")), ElementsAre(1, 9, 3));
  EXPECT_THAT(Compute(Step("y", Call("set"), "X 2")), ElementsAre(1, 2, 9));

  Define(
      "slope",
      Function("x n", Step("v", kSum, "x") + Step("w", write, "x v") +
                          Step("p", "multiply", "w X") + Step("s", kSum, "p") +
                          Step("y", kGradient, "s x")));
  EXPECT_THAT(Compute(Step("y", Call("slope"), "X 1")), ElementsAre(3, 2, 5));
  EXPECT_THAT(Compute(Step("y", Call("slope"), "X 2")), ElementsAre(4, 5, 3));
}

TEST_F(StoredProgramTest, ACallWarnsOnceAndOnlyForItsOwnArguments) {
  Define("f", Function("a b", Step("q", "floor_divide", "a b") +
                                  Step("y", "remainder", "q b")));
  const auto call = [](std::string_view arguments) {
    return Step("unused", "add", "X 1") + Step("y", Call("f"), arguments);
  };
  for (int time = 0; time < 2; ++time) {
    EXPECT_THAT(
        Warnings(call("7 0")),
        ElementsAre("1 floor_divide in 'f': an integer was divided by 0"));
    EXPECT_THAT(Warnings(call("7 2")), IsEmpty());
  }
}

TEST_F(StoredProgramTest, ConstantsInACachedPlanWarnAtEveryCall) {
  Define("f", Function("x", Step("q", "remainder", "7 0") +
                                Step("y", "add", "x q")));
  for (int time = 0; time < 2; ++time) {
    EXPECT_THAT(Warnings(Step("y", Call("f"), "X")),
                ElementsAre(HasSubstr("0 remainder in 'f'")));
  }
}

TEST_F(StoredProgramTest, AStrictCallHoldsForTheProgramsThatItCalls) {
  Define("inner", Function("a", Step("y", "remainder", "a 0")));
  Define("outer", Function("a", Step("y", Call("inner"), "a")));
  const auto outcome = Try(Step("n", "add", "3 4") +
                           Step("y", "strict: true " + Call("outer"), "n"));
  EXPECT_THAT(outcome,
              Fails("DIVISION_BY_ZERO", "in 'inner', step 0 (remainder)"));
  EXPECT_THAT(DetailsOf(outcome.status()), Contains(Pair("step", "1")));
}

}  // namespace
}  // namespace tensord::program
