#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/language/eval_fixture.h"

namespace tensord::language {
namespace {

using ::testing::HasSubstr;

class StringsTest : public EvalFixture {
 protected:
  void SetUp() override { ASSERT_EQ(Eval("f = asarray([1, 2], f32)"), ""); }
};

TEST_F(StringsTest, StringsAreTensors) {
  ExpectValues(
      {{"s = ['b', 'a', '']; s", "string ['b', 'a', '']"},
       {"'a'", "string 'a'"},
       {"s == 'a'", "bool [false, true, false]"},
       {"isin(s, ('a', 'b')), isin(s, [])",
        "bool [true, true, false]; bool [false, false, false]"},
       {"where(s > 'a', 'late', s)", "string ['late', 'a', '']"},
       {"s[2] = 'longer than twelve'; s = append(s, []); s[1:]",
        "string ['a', 'longer than twelve']"},
       {"s[0] = s[2]; s[contains(s, 'than')].shape[0]", "i64 2"},
       {"[s[1], 'c']", "string ['a', 'c']"},
       {"asarray([['a']], string), asarray([], string)",
        "string [['a']]; string []"},
       {"zeros(1, string), full(2, 'a')", "string ['']; string ['a', 'a']"},
       {"s.dtype == 'string'", "bool true"}});
  ASSERT_EQ(Define("first", "keys: string[n]", "sort(keys)[0]"), "");
  EXPECT_EQ(Eval("call('first', ['y', 'x'])"), "string 'x'");
}

TEST_F(StringsTest, StringsHavePythonsEscapes) {
  ExpectValues(
      {{R"('\xe9a\351\u00e9\U0001F600' == 'éaéé😀')", "bool true"},
       {R"('\\x41\'\101\t' == "\x5cx41'A\x09")", "bool true"},
       {R"('a\0' > 'a', startswith('a\0b', 'a\x00'))", "bool true; bool true"},
       {"'a\\\nb'", "string 'ab'"}});
  for (const char* source : {R"('\ud800')", R"('\x4')", R"('\q')"}) {
    EXPECT_THAT(Eval(source), HasSubstr("unknown escape")) << source;
  }
}

TEST_F(StringsTest, StringsAreNoNumbers) {
  ASSERT_EQ(Eval("s = ['a', 'b']"), "");
  ASSERT_EQ(Define("named", "name: string", "name"), "");
  const Cases cases = {{"s + 'a'", "no arithmetic on strings"},
                       {"sum(s)", "takes numbers, not strings"},
                       {"s == 1", "do not mix"},
                       {"['a', 1]", "do not mix"},
                       {"s[0] = 1", "do not mix"},
                       {"f[0] = '1'", "do not mix"},
                       {"f[s]", "must hold integers or bools"},
                       {"f[:s[0]]", "an integer is needed"},
                       {"astype(s, i64)", "no cast between"},
                       {"astype(f, string)", "no cast between"},
                       {"asarray([1], string)", "expected a string"},
                       {"ones(2, string)", "only zeros and empty"},
                       {"sum(f, dtype=string)", "not string"},
                       {"gradient(sum(f), s)", "only real floating-point"},
                       {"call('named', len(f[f > 0]))", "must be string"}};
  for (const auto& [source, error] : cases) {
    EXPECT_THAT(Eval(source), HasSubstr(error)) << source;
  }
}

TEST_F(StringsTest, GradientsPassStringsBy) {
  ExpectValues(
      {{"gradient(sum(where(['a', 'b'] == 'b', f, 0)), f)", "f32 [0, 1]"},
       {"gradient(sum(broadcast_arrays(f, [['a'], ['b']])[0]), f)",
        "f32 [2, 2]"},
       {"gradient(sum(f[where(f > 1, 'a', 'b') == 'b']), f)", "f32 [1, 0]"}});
}

TEST_F(StringsTest, AnAppendThatIsNotStoredLeavesNoTextBehind) {
  ASSERT_EQ(Eval("s = ['a', 'b', 'c', 'd']; s = append(s, 'e')"), "");
  ASSERT_EQ(Eval("s = append(s, 'f')"), "");
  const int64_t before = session_.bytes_in_use();
  EXPECT_EQ(Eval("sum(append(s, '" + std::string(9000, 'x') + "') == 'a')"),
            "i64 1");
  EXPECT_EQ(session_.bytes_in_use(), before);
}

TEST_F(StringsTest, TextThatIsAppendedToACopyGoesWithIt) {
  ASSERT_EQ(Eval("s = ['a', 'b', 'c', 'd']; s = append(s, 'e')"), "");
  ASSERT_EQ(Eval("s = append(s, 'f')"), "");
  const int64_t before = session_.bytes_in_use();
  ASSERT_EQ(Eval("y = s"), "");
  ASSERT_EQ(Eval("y = append(y, '" + std::string(9000, 'x') + "')"), "");
  ASSERT_EQ(Eval("del y"), "");
  EXPECT_EQ(session_.bytes_in_use(), before);
}

TEST_F(StringsTest, AWriteOfMoreRepeatsThanTheSessionCouldHoldIsRefused) {
  ASSERT_EQ(Eval("s = zeros(100000, string)"), "");
  const std::string value = "'" + std::string(9000, 'x') + "'";
  EXPECT_THAT(Eval("s[:] = " + value), HasSubstr("no room"));
  EXPECT_THAT(Eval("s[arange(90000)] = " + value), HasSubstr("no room"));
  EXPECT_EQ(Eval("s[:100] = " + value), "");
}

}  // namespace
}  // namespace tensord::language
