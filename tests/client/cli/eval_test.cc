#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/eval/compiler.h"
#include "client/cli/eval/functions.h"
#include "client/cli/eval/reference.h"
#include "client/cli/files/writer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensord/client/client.h"
#include "tests/client/cli/scratch_folder.h"
#include "tests/server_process/server_process.h"

namespace tensord::cli {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using Cases = std::vector<std::pair<std::string, std::string>>;

class EvalTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(Eval("x = [[1, 2, 3], [4, 5, 6]]; f = asarray([1, 2], f32)"), "");
  }

  // The printed values with their dtypes, or the error and its column.
  std::string Eval(const std::string& source) {
    const auto execute = [&](v1::ExecuteRequest request) {
      return session_.Execute(std::move(request));
    };
    const auto describe = [&](const absl::Status& error) {
      return absl::StrCat("error at ",
                          PositionOf(error, source).value_or(Position{}).column,
                          ": ", error.message());
    };
    absl::StatusOr<Compiled> compiled = Compile(source, {execute});
    if (!compiled.ok()) return describe(compiled.status());
    const absl::StatusOr<v1::ExecuteResponse> response =
        execute(compiled->draft.request());
    if (!response.ok())
      return describe(compiled->draft.Locate(response.status()));
    std::vector<std::string> printed;
    for (const v1::Result& result : response->results()) {
      printed.push_back(absl::StrCat(client::DtypeName(result.tensor().dtype()),
                                     " ", JsonValues(result.tensor())));
    }
    return absl::StrJoin(printed, "; ");
  }

  void ExpectValues(const Cases& cases) {
    for (const auto& [source, values] : cases)
      EXPECT_EQ(Eval(source), values) << source;
  }

  std::unique_ptr<ServerProcess> server_ = ServerProcess::Start().value();
  client::Session session_ =
      client::Client(server_->address()).OpenSession("test").value();
};

TEST_F(EvalTest, OperatorsHavePythonsPrecedence) {
  // With `_n` a tensor the server computes; with `_n` a number it is folded.
  for (const std::string n : {"_n = asarray(2); ", "_n = 2; "}) {
    ExpectValues({{n + "-_n ** 2", "i64 -4"},
                  {n + "_n ** 3 ** 2", "i64 512"},
                  {n + "1 + _n * 3 - 4", "i64 3"},
                  {n + "10 - _n - 3", "i64 5"},
                  {n + "-7 // _n", "i64 -4"},
                  {n + "-7 % _n", "i64 1"},
                  {n + "1 << _n + 1", "i64 8"},
                  {n + "1 | _n ^ 3 & 6", "i64 1"},
                  {n + "_n | 1 == 3", "bool true"},
                  {n + "~_n * 2", "i64 -6"},
                  {n + "4.0 ** -_n / 2", "f64 0.03125"},
                  {n + "-7.5 % _n", "f64 0.5"}});
  }
}

TEST_F(EvalTest, NumbersAreExactAndWeak) {
  ExpectValues({{"f * (1 / 4)", "f32 [0.25, 0.5]"},
                {"f / len(f)", "f32 [0.5, 1.0]"},
                {"2 ** 64 - 1", "u64 18446744073709551615"},
                {"-9223372036854775808", "i64 -9223372036854775808"},
                {"0xFF + 0b1 + 1_000", "i64 1256"},
                {"1 - 2j", R"(c128 "1.0-2.0j")"},
                {"-0.0", "f64 -0.0"},
                {"[True, 2.5, -inf]", R"(f64 [1.0, 2.5, "-Infinity"])"},
                {"[]", "f64 []"}});
}

TEST_F(EvalTest, TuplesRepeatAndListsAreTensors) {
  ExpectValues({{"zeros((2,) * 3).shape", "i64 [2, 2, 2]"},
                {"2 * f.shape + (3,) * -1", "i64 [2, 2]"},
                {"[1, 2] * 2", "i64 [2, 4]"}});
  EXPECT_THAT(Eval("(1,) * 10 ** 30"), HasSubstr("too long"));
}

TEST_F(EvalTest, AListMustFitTheIntegersThatItGoesInto) {
  ASSERT_EQ(Eval("u = asarray([1], u8)"), "");
  for (const char* source : {"u[:] = [300]", "append(u, [2, -1])",
                             "u[:] = [nan]", "scatter_add(u, [0], [256])"}) {
    EXPECT_THAT(Eval(source), HasSubstr("does not fit u8")) << source;
  }
  EXPECT_EQ(Eval("u[:] = [255]; append(u, [0])"), "u8 [255, 0]");
}

TEST_F(EvalTest, AGradientIsTakenWithRespectToAName) {
  EXPECT_THAT(Eval("gradient(f[1] ** 2, f[1])"), StartsWith("error at 21: "));
  EXPECT_EQ(Eval("_w = f[1]; gradient(_w ** 2, _w)"), "f32 4.0");
}

TEST_F(EvalTest, IndexesAsNumPyDoes) {
  ExpectValues({{"x[1, -1]", "i64 6"},
                {"x[:, ::-2]", "i64 [[3, 1], [6, 4]]"},
                {"x[..., None, 0]", "i64 [[1], [4]]"},
                {"x[x > 4]", "i64 [5, 6]"},
                {"x[[1, 0], [0, 2]]", "i64 [4, 3]"},
                {"x[0, []]", "i64 []"},
                {"x[0, :argmax(x[0])]", "i64 [1, 2]"},
                {"x.T[0], x.mT[2]", "i64 [1, 4]; i64 [3, 6]"},
                {"x.shape", "i64 [2, 3]"},
                {"x.shape[-1] * x.ndim + x.size", "i64 12"},
                {"len(x[x > 1])", "i64 5"},
                {"[x[0, 0], x[1, 1]]", "i64 [1, 5]"}});
}

TEST_F(EvalTest, ArgumentsSetFieldsOfEveryType) {
  ExpectValues(
      {{"sum(x, axis=(0, 1), keepdims=True)", "i64 [[21]]"},
       {"sum(x, axis=())[0]", "i64 [1, 2, 3]"},
       {"gradient(sum(f * f), f)", "f32 [2.0, 4.0]"},
       {"nn.relu(f - 1.5)", "f32 [0.0, 0.5]"},
       {"x.sum(0)", "i64 [5, 7, 9]"},
       {"astype(f, bool)", "bool [true, true]"},
       {"np.zeros((1, 2), dtype=np.uint8)", "u8 [[0, 0]]"},
       {"ones(1, f.dtype)", "f32 [1.0]"},
       {"full(2, 7, dtype='i8')", "i8 [7, 7]"},
       {"fill(3, 'iota', u8)", "u8 [0, 1, 2]"},
       {"top_k(f, 1, mode='smallest').indices", "i64 [0]"},
       {"linalg.matrix_norm(x * 1.0, ord=-inf)", "f64 6.0"},
       {"concat([x[:1], x[:1, :1]], axis=None)", "i64 [1, 2, 3, 1]"},
       {"einsum('ij->j', x)", "i64 [5, 7, 9]"},
       {"tensordot(x, x, axes=([0, 1], [0, 1]))", "i64 91"},
       {"pad(f, [(1, 0)])", "f32 [0.0, 1.0, 2.0]"},
       {"clip(x[0], min=2), clip(x[0], max=2)", "i64 [2, 2, 3]; i64 [1, 2, 2]"},
       {"nonzero(x > 5)", "i64 [1]; i64 [2]"},
       {"arange(1, 6, step=2)", "i64 [1, 3, 5]"},
       {"linalg.vector_norm(f, ord=1)", "f32 3.0"},
       {"reshape(f, (1,) + f.shape)", "f32 [[1.0, 2.0]]"}});
}

TEST_F(EvalTest, AssignmentsStoreUnlessTheNameIsTemporary) {
  ExpectValues({{"a = b = 1; _c = 2; t['_d.e'] = a + _c", ""},
                {R"(a, b, t["_d.e"])", "i64 1; i64 1; i64 3"},
                {"a, b = b + 1, a; a - b", "i64 1"},
                {"a, (b, _) = 5, f; a, b", "i64 5; f32 1.0"},
                {"x[0, 1:] = 0; x[x == 6] = -1; x[1][0] += 10", ""},
                {"x", "i64 [[1, 0, 0], [14, 5, -1]]"},
                {"x[x < 0] *= 3; x[1]", "i64 [14, 5, -3]"},
                {"f[f > 1] -= f[f > 1] / 2 - 1; f", "f32 [1.0, 2.0]"},
                {"f *= [0.5, 2.0]; f", "f32 [0.5, 4.0]"},
                {"del a, b, t['_d.e']  # all three", ""}});
  EXPECT_EQ(session_.ListTensors()->size(), 2);
}

TEST_F(EvalTest, FailedStatementUndoesThemAll) {
  EXPECT_THAT(Eval("x[0] = 0; x[[9]]"), StartsWith("error at 12: "));
  EXPECT_EQ(Eval("x[0, 0]"), "i64 1");
}

TEST_F(EvalTest, ProgramThatReliesOnAShapeNoticesAWriter) {
  Compiled compiled =
      Compile("y = zeros(x.shape)", {[&](v1::ExecuteRequest request) {
                return session_.Execute(std::move(request));
              }})
          .value();
  ASSERT_EQ(Eval("x = x.T"), "");
  EXPECT_EQ(
      client::ErrorReason(session_.Execute(compiled.draft.request()).status()),
      "VERSION_CONFLICT");
}

TEST_F(EvalTest, ErrorsPointAtTheirColumn) {
  const Cases cases = {
      {"x +* 2", "4: expected a value, found '*'"},
      {"sum(x", "6: expected ')', found the end"},
      {"é = x ? 1", "7: unexpected '?'"},
      {"t['x", "3: this string has no end"},
      {"1.2.3", "1: '1.2.3' is not a number"},
      {"x > 1 and x", "7: on tensors, write &"},
      {"1 < x < 3", "7: comparisons"},
      {"1 + summ(x)", "5: no function is named 'summ'; did you mean 'sum'?"},
      {"svd(x)", "1: no function is named 'svd'; did you mean 'linalg.svd'?"},
      {"sum(x, axes=0)",
       "8: sum(x, axis, dtype, keepdims) has no keyword 'axes'; did you mean "
       "'axis'?"},
      {"sum(x, 0, axis=0)", "11: 'axis' is given twice"},
      {"sum(axis=0, x)", "13: a positional"},
      {"add(x)", "1: add(x1, x2) needs 'x2'"},
      {"top_k(x)", "1: top_k(x, k, axis, mode) -> values, indices needs 'k'"},
      {"abs(x, x)", "8: too many arguments"},
      {"sum(x, axis=1.5)", "13: expected an integer, found a float"},
      {"sum(x, 2 ** 32)", "8: this integer is out of range"},
      {"astype(x, f31)", "11: expected a dtype"},
      {"top_k(x, 1, mode='best')", "18: expected one of largest, smallest"},
      {"[[1], [2, 3]]", "7: expected 1 item"},
      {"asarray([1, 300], u8)", "13: this number does not fit u8"},
      {"a = top_k(f, 1)", "1: a name holds one tensor"},
      {"a, b, c = top_k(f, 1)", "11: expected 3 values"},
      {"_y + 1", "1: '_y' has no value yet"},
      {"pi = 3", "1: cannot assign"},
      {"x[x > 1] *= 0.5", "10: the result is f64"},
      {"x /= 2", "3: the result is f64"},
      {"del x; x", "8: 'x' has been deleted"},
      {"1 + absent", "5: step 0"},
      {"-x @ x + 1", "4: step 1 (matmul)"},
      {std::string(100'000, '('), "101: this is nested"},
      {std::string(100'000, '-'), "101: this is nested"},
      {absl::StrJoin(std::vector<std::string>(1000, "x"), "+"),
       "1000: more than 500"}};
  for (const auto& [source, error] : cases)
    EXPECT_THAT(Eval(source), StartsWith("error at " + error))
        << source.substr(0, 80);
  EXPECT_THAT(Eval("-x @ x"), HasSubstr("'-x' is i64[2,3]"));
}

TEST_F(EvalTest, EverySignatureCanBeCalled) {
  const std::map<std::string, std::string> fixed = {{"shape", "(3, 3)"},
                                                    {"fill_value", "1"},
                                                    {"how", "'iota'"},
                                                    {"start", "0"},
                                                    {"stop", "3"},
                                                    {"step", "1"},
                                                    {"num", "3"},
                                                    {"n_rows", "2"},
                                                    {"k", "1"},
                                                    {"kth", "1"},
                                                    {"n", "3"},
                                                    {"source", "0"},
                                                    {"destination", "1"},
                                                    {"shift", "1"},
                                                    {"repeats", "2"},
                                                    {"repetitions", "2"},
                                                    {"pad_width", "1"},
                                                    {"subscripts", "'ij'"},
                                                    {"condition", "True"},
                                                    {"indices", "[0, 1, 2]"},
                                                    {"sorter", "[0, 1, 2]"},
                                                    {"rtol", "0.1"},
                                                    {"dtype", "f64"}};
  // Those whose arguments must agree in more ways.
  std::map<std::string, std::string> whole = {
      {"nn.interpolate", "ones((1, 1, 2, 2)), scale_factor=(2, 1.5)"},
      {"nn.batch_norm", "eye(3), training=True"},
      {"nn.layer_norm", "eye(3), 3"},
      {"nn.rms_norm", "eye(3), 3"},
      {"nn.group_norm", "eye(3), 1"},
      {"nn.softmax", "eye(3), 1"},
      {"nn.log_softmax", "eye(3), 1"},
      {"nn.prelu", "eye(3), [0.5]"},
      {"nn.linear", "eye(3), eye(3)"},
      {"nn.embedding", "[0], eye(3)"},
      {"nn.cross_entropy", "eye(3), [0, 1, 2]"},
      {"random.integers", "0, 3, (3, 3), seed=1"},
      {"gradient", "sum(f), f"},
      {"guard", "1, 1, 'one'); (1"}};
  for (const int rank : {1, 2, 3}) {
    const std::string x = absl::StrCat(
        "ones((", absl::StrJoin(std::vector(rank + 2, 2), ", "), "))");
    whole[absl::StrCat("nn.conv", rank, "d")] =
        absl::StrCat(x, ", ", x, ", padding='same'");
    whole[absl::StrCat("nn.conv_transpose", rank, "d")] =
        absl::StrCat(x, ", ", x, ", stride=2");
    for (const std::string_view pool : {"max", "avg", "adaptive_avg"})
      whole[absl::StrCat("nn.", pool, "_pool", rank, "d")] = x + ", 2";
  }
  ASSERT_GT(Functions().size(), 180);
  for (const Function& function : Functions()) {
    if (function.name == "call")
      continue;  // tensorctl_test.cc stores programs.
    std::string outcome;
    // Each function takes at least one of these.
    for (const std::string input :
         {"eye(3)", "[1, 2, 3]", "eye(3, dtype=c128)"}) {
      std::vector<std::string> arguments;
      for (const auto& [kind, name, field] : function.parameters) {
        const auto found = fixed.find(name);
        const std::string value = found != fixed.end() ? found->second : input;
        if (kind == Parameter::kField && found == fixed.end()) continue;
        if (kind == Parameter::kAnyInputs || name == "subscripts") {
          arguments.push_back(value);
        } else {
          arguments.push_back(absl::StrCat(
              name, "=",
              kind == Parameter::kInputList ? "[" + value + "]" : value));
        }
      }
      if (whole.contains(function.name)) arguments = {whole[function.name]};
      outcome = Eval(absl::StrCat(function.name, "(",
                                  absl::StrJoin(arguments, ", "), ")"));
      if (!outcome.starts_with("error")) break;
    }
    EXPECT_THAT(outcome, testing::MatchesRegex("(bool|[uifc][0-9]+) .*"))
        << function.signature;
  }
}

TEST(FunctionsTest, EveryOpOfTheProtocolHasAFunctionOrSyntax) {
  const auto& ops = *v1::Step::descriptor()->FindOneofByName("op");
  std::vector<std::string_view> without;
  for (int i = 0; i < ops.field_count(); ++i) {
    if (std::ranges::count(Functions(), ops.field(i), &Function::op) == 0)
      without.push_back(ops.field(i)->name());
  }
  EXPECT_THAT(without, testing::ElementsAre("index", "write"));
}

TEST(ReferenceTest, CommittedPageIsCurrent) {
  EXPECT_TRUE(ReadFile("docs/ops.md") == MarkdownReference())
      << "run: tensorctl ops --markdown > docs/ops.md";
}

}  // namespace
}  // namespace tensord::cli
