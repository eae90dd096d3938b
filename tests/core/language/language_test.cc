#include <map>

#include "absl/strings/str_join.h"
#include "core/language/functions.h"
#include "core/language/position.h"
#include "core/language/source_cache.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "tests/core/language/eval_fixture.h"

namespace tensord::language {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string Repeated(std::string_view text, int count) {
  return absl::StrJoin(std::vector<std::string_view>(count, text), "");
}

class EvalTest : public EvalFixture {
 protected:
  void SetUp() override {
    ASSERT_EQ(Eval("x = [[1, 2, 3], [4, 5, 6]]; f = asarray([1, 2], f32)"), "");
  }
};

TEST_F(EvalTest, OperatorsHavePythonsPrecedence) {
  // With `_n` a tensor a step computes; with `_n` a number it is folded.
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
                {"f / len(f)", "f32 [0.5, 1]"},
                {"2 ** 64 - 1", "u64 18446744073709551615"},
                {"-9223372036854775808", "i64 -9223372036854775808"},
                {"0xFF + 0b1 + 1_000", "i64 1256"},
                {"1 - 2j", "c128 1-2j"},
                {"-0.0, -0.5 // -1", "f64 [-0, 0]"},
                {"3 ** 70 % 1000, 0 << 2000, -1 >> 2000", "i64 [849, 0, -1]"},
                {"[True, 2.5, -inf]", "f64 [1, 2.5, -inf]"},
                {"[]", "f64 []"}});
  for (const std::string& large :
       {std::string("3 ** 200"), std::string("1 << 2000"),
        std::string(40, '1')}) {
    EXPECT_THAT(Eval("(" + large + ") % 7"), HasSubstr("too large")) << large;
  }
}

TEST_F(EvalTest, TuplesRepeatAndListsAreTensors) {
  ExpectValues({{"zeros((2,) * 3).shape", "i64 [2, 2, 2]"},
                {"2 * f.shape + (3,) * -1", "i64 [2, 2]"},
                {"[1, 2] * 2", "i64 [2, 4]"}});
  EXPECT_THAT(Eval("(1,) * 10 ** 30"), HasSubstr("too long"));
  // It must not become a product once the number is known only at the call.
  EXPECT_THAT(Define("g", "", "(1, 2) * len(f)"), HasSubstr("a constant"));
  EXPECT_THAT(Define("g", "k", "k * (1, 2)"), HasSubstr("a constant"));
}

TEST_F(EvalTest, AResultMayBeNamedAsAnAttributeIs) {
  ASSERT_EQ(Define("g", "", "_shape = [7, 8]; _size = x; _shape, _size"), "");
  ExpectValues(
      {{"call('g').shape[0]", "i64 7"}, {"[call('g').size].size", "i64 6"}});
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
  ExpectValues({{"_w = f[1]; gradient(_w ** 2, _w)", "f32 4"},
                {"_w = 3.0; gradient(_w * _w, _w)", "f64 6"},
                {"_w = [1.0, 2.0]; gradient(sum(_w * _w), _w)", "f64 [2, 4]"}});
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
       {"gradient(sum(f * f), f)", "f32 [2, 4]"},
       {"nn.relu(f - 1.5)", "f32 [0, 0.5]"},
       {"x.sum(0)", "i64 [5, 7, 9]"},
       {"astype(f, bool)", "bool [true, true]"},
       {"np.zeros((1, 2), dtype=np.uint8)", "u8 [[0, 0]]"},
       {"ones(1, f.dtype)", "f32 [1]"},
       {"full(2, 7, dtype='i8')", "i8 [7, 7]"},
       {"fill(3, 'iota', u8)", "u8 [0, 1, 2]"},
       {"top_k(f, 1, mode='smallest').indices", "i64 [0]"},
       {"linalg.matrix_norm(x * 1.0, ord=-inf)", "f64 6"},
       {"concat([x[:1], x[:1, :1]], axis=None)", "i64 [1, 2, 3, 1]"},
       {"einsum('ij->j', x)", "i64 [5, 7, 9]"},
       {"tensordot(x, x, axes=([0, 1], [0, 1]))", "i64 91"},
       {"pad(f, [(1, 0)])", "f32 [0, 1, 2]"},
       {"clip(x[0], min=2), clip(x[0], max=2)", "i64 [2, 2, 3]; i64 [1, 2, 2]"},
       {"nonzero(x > 5)", "i64 [1]; i64 [2]"},
       {"arange(1, 6, step=2)", "i64 [1, 3, 5]"},
       {"linalg.vector_norm(f, ord=1)", "f32 3"},
       {"reshape(f, (1,) + f.shape)", "f32 [[1, 2]]"}});
}

TEST_F(EvalTest, AssignmentsStoreUnlessTheNameIsTemporary) {
  ExpectValues({{"a = b = 1; _c = 2; t['_d.e'] = a + _c", ""},
                {R"(a, b, t["_d.e"])", "i64 1; i64 1; i64 3"},
                {"a, b = b + 1, a; a - b", "i64 1"},
                {"a, (b, _) = 5, f; a, b", "i64 5; f32 1"},
                {"x[0, 1:] = 0; x[x == 6] = -1; x[1][0] += 10", ""},
                {"x", "i64 [[1, 0, 0], [14, 5, -1]]"},
                {"x[x < 0] *= 3; x[1]", "i64 [14, 5, -3]"},
                {"f[f > 1] -= f[f > 1] / 2 - 1; f", "f32 [1, 2]"},
                {"f *= [0.5, 2.0]; f", "f32 [0.5, 4]"},
                {"del a, b, t['_d.e']  # all three", ""}});
  EXPECT_EQ(session_.tensors().size(), 2);
}

TEST_F(EvalTest, FailedStatementUndoesThemAll) {
  EXPECT_THAT(Eval("x[0] = 0; x[[9]]"), StartsWith("error at 12: "));
  EXPECT_EQ(Eval("x[0, 0]"), "i64 1");
}

TEST_F(EvalTest, ResultsAreNamedAfterTheirText) {
  Eval("x[0] + 1; top_k(f, 1); f, x.shape; unstack(x)");
  EXPECT_THAT(labels_, ElementsAre("x[0] + 1", "top_k(f, 1).values",
                                   "top_k(f, 1).indices", "f", "x.shape",
                                   "unstack(x)[0]", "unstack(x)[1]"));
}

TEST_F(EvalTest, InputsScalarsAndAliasesHideTensorsAndCannotChange) {
  const std::string bound = R"(
      inputs { key: "x" value { ints: [7, 8] shape: 2 } }
      scalars { key: "pi" value { int_value: 3 } }
      scalars { key: "axis" value { int_value: -1 } }
      aliases { key: "m" value: "x" })";
  EXPECT_EQ(Eval("x, f * pi, sum(m, axis=axis), t['x'][0]", bound),
            "i64 [7, 8]; f32 [3, 6]; i64 [6, 15]; i64 [1, 2, 3]");
  for (const char* source : {"x = 1", "x[0] = 1", "axis += 1", "m = 1"}) {
    EXPECT_THAT(Eval(source, bound), HasSubstr("is an input")) << source;
  }
  EXPECT_EQ(Eval("t['x'] = x; t['$own'] = x * 2", bound), "");
  EXPECT_EQ(Eval("x, t['$own']"), "i64 [7, 8]; i64 [14, 16]");
}

TEST_F(EvalTest, UpdatesOfAStoredTensorGoInPlace) {
  ASSERT_EQ(Define("bump", "i, v", "big[i] += v"), "");
  ASSERT_EQ(Eval("big = zeros((1000000, 2), f32)"), "");
  for (const char* source :
       {"big[3] = f", "big[3] += f", "big[len(big) - 1] = big.ndim; big[3]",
        "call('bump', 3, f)", "big = append(big, [1, 2])",
        "big[3] += f.size; big[4] -= 1"}) {
    EXPECT_THAT(Eval(source), testing::Not(StartsWith("error")));
    EXPECT_EQ(session_.patch_count(), 1) << source;
  }
  EXPECT_EQ(Eval("big[3], big[-2]"), "f32 [5, 8]; f32 [2, 2]");
}

TEST_F(EvalTest, ASubscriptOfATargetIsEvaluatedOnce) {
  ASSERT_EQ(Define("next", "", "n += 1; n"), "");
  ExpectValues({{"n = 0", ""},
                {"x[call('next')][0] += 10", ""},
                {"n, x[:, 0]", "i64 1; i64 [1, 14]"}});
}

TEST_F(EvalTest, ExtentsAreWeakEvenAfterAMaskAndInADefinition) {
  for (const auto& [text, value] : Cases{
           {"sum(f) / len(f)", "f32 1.5"},
           {"f * (1 / f.size)", "f32 [0.5, 1]"},
           {"f * len(f) ** -1", "f32 [0.5, 1]"},
           {"f * 2 ** -len(f[f > 0])", "f32 [0.25, 0.5]"},
           {"f * -f.shape[-1] ** 2", "f32 [-4, -8]"},
           {"_m = f[f > 0]; sum(_m) / len(_m)", "f32 1.5"},
           {"_m = f[f > 0] * 2; _m * (1 / (_m.size + 2))", "f32 [0.5, 1]"},
           {"_n = len(f[f > 0]); _n += 0.5; f * _n", "f32 [2.5, 5]"},
           {"zeros(len(f[f > 1]) + 1, u8)", "u8 [0, 0]"},
           {"gradient(sum(f * f) / len(f), f)", "f32 [1, 2]"},
           {"_m = f[f > 1]; gradient(sum(_m * _m) / len(_m), f)", "f32 [0, 4]"},
           {"gradient(sum(f[:len(f) - 1]), f)", "f32 [1, 0]"},
           {"f / asarray(len(f))", "f64 [0.5, 1]"},
           {"n = len(f[f > 0]); f / n", "f64 [0.5, 1]"}}) {
    EXPECT_EQ(Eval(text), value) << text;
    ASSERT_EQ(Define("g", "", text), "");
    for (const char* plan : {"new", "cached"}) {
      EXPECT_EQ(Eval("call('g')"), value) << text << ", " << plan;
    }
  }
}

TEST_F(EvalTest, ANumberStaysWeakAsAnArgumentWithoutADtype) {
  ASSERT_EQ(Define("mix", "v, a", "v * (1 - a)"), "");
  ASSERT_EQ(Define("outer", "a", "call('mix', f, a / 2)"), "");
  ASSERT_EQ(Define("typed", "a: i64", "f * a"), "");
  ASSERT_EQ(Define("slope", "a", "gradient(a * a, a)"), "");
  ASSERT_EQ(Define("ridge", "a", "gradient(a * sum(f * f), f) * a"), "");
  ASSERT_EQ(Define("power", "a, b", "a ** b"), "");
  // One plan serves any number, but no tensor.
  ExpectValues({{"call('mix', f, 0.5)", "f32 [0.5, 1]"},
                {"call('mix', f, 3.0)", "f32 [-2, -4]"},
                {"call('mix', f, asarray(0.5))", "f64 [0.5, 1]"},
                {"call('mix', f, len(f[f > 0]))", "f32 [-1, -2]"},
                {"call('power', 2, 3), call('power', 2, -1)", "i64 8; f64 0.5"},
                {"call('outer', 1)", "f32 [0.5, 1]"},
                {"call('typed', 2)", "f64 [2, 4]"},
                {"call('typed', len(f[f > 0]))", "f64 [2, 4]"},
                {"call('slope', 3.0)", "f64 6"},
                {"call('ridge', 0.5)", "f32 [0.5, 1]"}});
}

TEST_F(EvalTest, ADefinitionDeclaresItsParametersAndNamesItsResults) {
  ASSERT_EQ(Define("g", "(a: f32[n, 2, _], b)",
                   "b = b + 1; _c = a * b; _c, b, a + 1"),
            "");
  std::vector<std::string> results;
  for (const auto& result : session_.definition("g").results())
    results.push_back(result.name());
  EXPECT_THAT(results, ElementsAre("c", "b", "result2"));
  EXPECT_EQ(Eval("call('g', [[[1], [2]]], b=2).c"), "f32 [[[3], [6]]]");
  EXPECT_THAT(Eval("call('g', [1], 2)"), HasSubstr("'a' must be f32[n,2,?]"));
  EXPECT_THAT(Eval("call('g', [1])"), HasSubstr("needs 'b'"));
  EXPECT_THAT(Define("g", "a: f31", "a"),
              StartsWith("error at 4: expected a dtype"));
  EXPECT_THAT(Define("g", "a", "a.ndim"), HasSubstr("only when it is called"));
}

TEST_F(EvalTest, AStoredProgramsErrorNamesItsParameters) {
  ASSERT_EQ(Define("best", "scores, k", "top_k(scores, k)"), "");
  EXPECT_THAT(Eval("call('best', f + 1, f[0] * 2)"),
              HasSubstr("an integer is needed, but 'k' is f32[]"));
  ASSERT_EQ(Define("plus", "a, b", "a + b"), "");
  EXPECT_THAT(Eval("call('plus', x[x > 0], f)"),
              HasSubstr("'a' is i64[6], 'b' is f32[2]"));
}

TEST_F(EvalTest, CallsAndStatementsNeverMissEachOthersWrites) {
  ASSERT_EQ(Define("read", "", "n + 0"), "");
  ASSERT_EQ(Define("bump", "", "n += 1"), "");
  // The results of each, and then what n is. If nothing, it must be refused.
  for (const auto& [text, outcome] :
       Cases{{"call('read'); n = 5", "i64 1, then i64 5"},
             {"call('read'); n = asarray(5, i8)", "i64 1, then i8 5"},
             {"_y = n * 7; call('read'); n = _y", "i64 1, then i64 7"},
             {"n = call('read')", ", then i64 1"},
             {"y = 3; call('read'); y", "i64 1; i64 3, then i64 1"},
             {"_old = asarray(n); call('bump'); _old", "i64 1, then i64 2"},
             {"n = 5; call('read')", ""},
             {"n = 5; call('read'); n = 6", ""},
             {"del n; call('read')", ""},
             {"del n; call('read'); n = 6", ""},
             {"call('bump'); n", ""},
             {"call('bump'); n.size", ""},
             {"call('bump'); call('read')", ""}}) {
    for (const bool stored : {false, true}) {
      ASSERT_EQ(Eval("n = 1"), "");
      std::string printed = stored ? Define("g", "", text) : Eval(text);
      if (stored && printed.empty()) printed = Eval("call('g')");
      if (outcome.empty()) {
        EXPECT_THAT(printed, HasSubstr("would not see")) << text;
      } else {
        EXPECT_EQ(printed + ", then " + Eval("n"), outcome) << text;
      }
    }
  }
  EXPECT_EQ(Eval("call('read'); del n"), "i64 1");
  EXPECT_FALSE(session_.tensors().contains("n"));
}

TEST_F(EvalTest, ADefinitionIsSafeFromACalleeThatComesToReadItsWrites) {
  ASSERT_EQ(Define("g", "", "0"), "");
  EXPECT_EQ(Eval("n = 5; call('g'); n += 1; n"), "i64 0; i64 6");
  EXPECT_THAT(Define("h", "", "n = 5; call('g'); n = 6"),
              HasSubstr("both before and after a call"));
  EXPECT_THAT(Define("h", "", "del n; call('g')"),
              HasSubstr("must delete 'n' after its calls"));
  ASSERT_EQ(Define("h", "", "n = 5; call('g')"), "");
  ASSERT_EQ(Define("g", "", "n + 0"), "");
  EXPECT_THAT(Eval("call('h')"), HasSubstr("would not see"));
}

TEST_F(EvalTest, NoUpdateWrapsOrTruncates) {
  ASSERT_EQ(Eval("s = asarray([3], i16); big = [70000]"), "");
  for (const char* text :
       {"s[0] = 70000", "s[:] = [70000]", "s[:] = big", "s += big", "s /= 2",
        "s[s > 0] *= 0.5", "s = append(s, big)",
        "s = scatter_add(s, [0], big)"}) {
    EXPECT_THAT(Eval(text), testing::ContainsRegex("^error.*i16")) << text;
    ASSERT_EQ(Define("g", "", text), "");
    EXPECT_THAT(Eval("call('g')"), testing::ContainsRegex("^error.*i16"))
        << text;
  }
  ASSERT_EQ(Define("g", "", "s /= 3; s"), "");
  EXPECT_EQ(Eval("call('g')"), "i16 [1]");
}

TEST_F(EvalTest, AMatrixProductInPlaceMustKeepTheShape) {
  ASSERT_EQ(Define("g", "m", "x @= m"), "");
  for (const char* text : {"x @= x[0]", "call('g', [[1], [1], [1]])"}) {
    EXPECT_THAT(Eval(text), HasSubstr("@= keeps the shape")) << text;
  }
  EXPECT_EQ(Eval("x @= 2 * eye(3, dtype=i64); x[0]"), "i64 [2, 4, 6]");
}

TEST_F(EvalTest, AShortTextCannotStandForUnboundedWork) {
  for (const std::string& text :
       {"_a = (1, 2); " + Repeated("_a = _a + _a; ", 40),
        "_a = (1,) * 4000; " + Repeated("_a; ", 1000),
        std::string("unstack(broadcast_to(1, 10 ** 15))")}) {
    EXPECT_THAT(Eval(text), HasSubstr("max_source_expansion_bytes"))
        << text.substr(0, 40);
  }
  EXPECT_THAT(Eval("_a = 1; " + Repeated("_a = [_a]; ", 100)),
              HasSubstr("nested more than 64"));
  EXPECT_EQ(Eval("f[0]" + Repeated(" + 1", 490)), "f32 491");
}

TEST_F(EvalTest, ErrorsPointAtTheirColumn) {
  const Cases cases = {
      {"x +* 2", "4: expected a value, found '*'"},
      {"sum(x", "6: expected ')', found the end"},
      {"é = x ? 1", "7: unexpected '?'"},
      {"y\u00A0= 1", "2: unexpected space"},
      {"\uFEFFy = 1", "1: unexpected space"},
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
      {"x[x > 1] *= 0.5", "2: write: 1.5 does not fit i64"},
      {"x /= 2", "3: the result is f64"},
      {"del x; x", "8: 'x' has been deleted"},
      {"1 + absent", "5: no tensor is named 'absent'"},
      {"-x @ x + 1", "4: matmul: "},
      {"len(x[0, 0])", "1: a tensor of rank 0 has no axis 0"},
      {"1 + call('absent')", "10: no program is stored as 'absent'"},
      {"1\n x +", "line 2, column 5: expected a value"},
      {std::string(100'000, '('), "101: this is nested"},
      {std::string(100'000, '-'), "101: this is nested"},
      {absl::StrJoin(std::vector<std::string>(1000, "x"), "+"),
       "1000: too many operations"}};
  for (const auto& [source, error] : cases)
    EXPECT_THAT(Eval(source), StartsWith("error at " + error))
        << source.substr(0, 80);
  EXPECT_THAT(Eval("-x @ x"), HasSubstr("'-x' is i64[2,3]"));
}

TEST_F(EvalTest, EverySignatureCanBeCalled) {
  const std::map<std::string_view, std::string> fixed = {
      {"shape", "(3, 3)"},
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
  std::map<std::string, std::string, std::less<>> whole = {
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
    // Other tests store programs and tables.
    if (function.name == "call" || function.op->name() == "table") continue;
    std::string outcome;
    // Each function takes at least one of these.
    for (const std::string input :
         {"eye(3)", "[1, 2, 3]", "eye(3, dtype=c128)", "'a'"}) {
      std::vector<std::string> arguments;
      for (const auto& [kind, name, field, required] : function.parameters) {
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
      if (whole.contains(function.name))
        arguments = {whole.find(function.name)->second};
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

TEST(SourceCacheTest, KeepsEachTenantsRecentTexts) {
  SourceCache cache;
  const auto used = cache.Parse("a", "x + 1").value();
  const auto unused = cache.Parse("a", "x + 2").value();
  EXPECT_NE(cache.Parse("b", "x + 1").value(), used);
  for (int i = 0; i < 10; ++i) {
    ASSERT_TRUE(cache.Parse("a", absl::StrCat(i, std::string(4000, ' '))).ok());
    EXPECT_EQ(cache.Parse("a", "x + 1").value(), used);
  }
  EXPECT_NE(cache.Parse("a", "x + 2").value(), unused);
}

}  // namespace
}  // namespace tensord::language
