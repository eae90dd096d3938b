// Drives the real tensorctl from a shell, against the real server.

#include "absl/strings/str_cat.h"
#include "client/cli/commands/manual.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/cli/shell_fixture.h"

namespace tensord::cli {
namespace {

using ::testing::AllOf;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

using TensorctlTest = ShellFixture;

TEST_F(TensorctlTest, PutsComputesAndGets) {
  folder_.Write("x.csv", "a;b\n1,5;2\n3;4\n");
  EXPECT_THAT(
      Shell("tensorctl put x x.csv --dtype f32"),
      FieldsAre(0, "x f32[2,2]\n", HasSubstr("x.csv: skipped the header")));
  EXPECT_THAT(Shell("tensorctl eval 'y = x * 2' '-y' 'sum(y)'"),
              FieldsAre(0, "[[-3.0, -4.0],\n [-6.0, -8.0]]\n21.0\n", ""));
  EXPECT_THAT(Shell("tensorctl get y"), FieldsAre(0, "3.0,4.0\n6.0,8.0\n", ""));
  EXPECT_THAT(
      Shell("tensorctl rm x; tensorctl ls"),
      FieldsAre(0, "NAME  TYPE      SIZE  VERSION\ny     f32[2,2]  16 B  2\n",
                ""));
}

TEST_F(TensorctlTest, WarningsGoToStandardError) {
  EXPECT_THAT(Shell("tensorctl eval 'arange(2) % arange(2)'"),
              FieldsAre(0, "[0, 0]\n",
                        "tensorctl: warning: line 1, column 11: remainder: an "
                        "integer was divided by 0\n"));
}

TEST_F(TensorctlTest, LargeTensorSurvivesEveryFormatAndAPipe) {
  EXPECT_THAT(Shell(R"(
      tensorctl eval 'x = random.normal((1000, 700), seed=1)'
      for file in x.npy x.csv x.TSV x.json; do
        tensorctl get x $file
        cat $file | tensorctl put y - >/dev/null
        tensorctl eval 'all(x == y)' 'del y'
      done
      tensorctl eval x | wc -l)"),
              FieldsAre(0, "true\ntrue\ntrue\ntrue\n1000\n", ""));
}

TEST_F(TensorctlTest, StoredProgramFollowsItsTensors) {
  EXPECT_THAT(Shell(R"sh(
      tensorctl define 'score(q: f32[2], k)' '_best, _ids = top_k(docs @ q, k)' '_ids, len(docs)'
      tensorctl define 'grow(docs: f32[_, 2])' 't["docs"] = append(t["docs"], docs)' 'calls += 1'
      tensorctl eval 'docs = eye(2, dtype=f32)' 'calls = 0' 'q = 9'
      tensorctl call score '[0, 1]' k=1
      tensorctl call grow '[[0, 5]]'
      tensorctl eval 'call("score", k=2, q=docs[1]).ids' calls)sh"),
              FieldsAre(0,
                        "score(q: f32[2], k) -> ids, result1\ngrow(docs: "
                        "f32[_, 2])\n[1]\n2\n[2, 1]\n1\n",
                        ""));
  EXPECT_THAT(Shell("tensorctl programs grow --json"),
              FieldsAre(0, HasSubstr(R"("stores": ["calls", "docs"])"), ""));
  EXPECT_THAT(Shell("tensorctl call score '[1, 2]'"),
              FieldsAre(1, "", HasSubstr("needs 'k'")));
  EXPECT_THAT(Shell("tensorctl define 'f(x: f31)' x"),
              FieldsAre(1, "", HasSubstr("column 6: expected a dtype")));
  EXPECT_THAT(Shell("tensorctl define 'f(x)' x.ndim"),
              FieldsAre(1, "", HasSubstr("only when it is called")));
  EXPECT_THAT(Shell("tensorctl programs --delete=grow; tensorctl call grow 1"),
              FieldsAre(1, "", HasSubstr("'grow'")));
}

TEST_F(TensorctlTest, ProgramAndItsWeightsChangeInOneCommit) {
  ASSERT_THAT(Shell("tensorctl define 'f(x)' 'x * w' --with='w = 2'"),
              FieldsAre(0, "f(x) -> result0\n", ""));
  EXPECT_THAT(Shell("tensorctl define 'f(x)' 'x + w' --with='w = absent'"),
              FieldsAre(1, "", HasSubstr("column 5: ")));
  EXPECT_THAT(Shell("tensorctl call f 5 --explain"),
              FieldsAre(0, "10\n", StartsWith("program: f at version 1\n")));
  EXPECT_THAT(
      Shell("tensorctl call f 5 --json"),
      FieldsAre(0, HasSubstr(R"("called": [{"name": "f", "version": 1}])"),
                ""));
}

TEST_F(TensorctlTest, OpsAreDescribedWithoutAServer) {
  const std::string ops = "tensorctl ops --address=unix:absent.socket ";
  EXPECT_THAT(
      Shell(ops + "top_k"),
      FieldsAre(
          0,
          AllOf(StartsWith("top_k(x, k, axis, mode) -> values, indices: "),
                HasSubstr("\n  axis: The axis.")),
          ""));
  EXPECT_THAT(
      Shell(ops + "--json"),
      FieldsAre(
          0,
          HasSubstr(
              R"j({"name": "zeros_like", "signature": "zeros_like(x, dtype)")j"),
          ""));
  EXPECT_THAT(Shell(ops + "svd"), FieldsAre(1, "", HasSubstr("'linalg.svd'?")));
}

TEST_F(TensorctlTest, ArchiveMakesTheRoundTrip) {
  for (const std::string_view file : {"m.safetensors", "m.NPZ"}) {
    EXPECT_THAT(
        Shell(absl::StrCat("file=", file, R"sh(
        tensorctl eval 't["m.a"] = [True]; t["m.é"] = random.normal((700, 700), seed=1); t["m.none"] = []; other = 1'
        tensorctl export $file --prefix=m. >/dev/null
        tensorctl import $file --prefix=n_
        tensorctl eval 'n_a, all(n_é == t["m.é"])')sh")),
        FieldsAre(
            0, "n_none f64[0]\nn_é f64[700,700]\nn_a bool[1]\n[true]\ntrue\n",
            ""));
  }
}

TEST_F(TensorctlTest, FaultySafetensorsFileStoresNothing) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"("dtype": "U8", "shape": [4000000000000], "data_offsets": [1, 4000000000001])",
       "cut short"},
      {R"("dtype": "U8", "shape": [2], "data_offsets": [1, 2])", "do not span"},
      {R"("dtype": "U8", "shape": [2], "data_offsets": [0, 2])",
       "does not begin where"},
      {R"("dtype": "U8", "shape": [-1], "data_offsets": [1, 2])",
       "not a list of sizes"},
      {"oops", "header is damaged"}};
  for (const auto& [entry, error] : cases) {
    const std::string header = absl::StrCat(
        R"({"a": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]}, "b": {)",
        entry, "}}");
    folder_.Write("m",
                  absl::StrCat(std::string(1, static_cast<char>(header.size())),
                               std::string(7, '\0'), header, "12"));
    EXPECT_THAT(Shell("tensorctl import m"),
                FieldsAre(1, "", HasSubstr(error)));
  }
  EXPECT_THAT(Shell("tensorctl sessions"), FieldsAre(0, "", ""));
}

TEST_F(TensorctlTest, ATensorWithoutADtypeBlocksNoOther) {
  std::string header =
      R"({"a": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]},
      "b": {"dtype": "F8_E4M3", "shape": [], "data_offsets": [1, 2]},
      "c": {"dtype": "U8", "shape": [], "data_offsets": [2, 3]}})";
  header.resize(255, ' ');
  folder_.Write("m", "\xFF" + std::string(7, '\0') + header + "\x01\x38\x07");
  EXPECT_THAT(
      Shell(
          "tensorctl import m; tensorctl put d m --key=c; tensorctl eval b d"),
      FieldsAre(
          0, "b f16[]\nc u8[]\nd u8[]\n1.0\n7\n",
          AllOf(HasSubstr("'a': left out, since tensord has no dtype for 'F4'"),
                HasSubstr("'b': widened F8_E4M3 to f16"))));
}

TEST_F(TensorctlTest, JsonIsForScripts) {
  EXPECT_THAT(
      Shell("echo '[1, NaN]' | tensorctl --json put x -; tensorctl get x "
            "--json; tensorctl ls --json"),
      FieldsAre(0, R"({"name": "x", "dtype": "f64", "shape": [2], "version": 1}
{"name": "x", "dtype": "f64", "shape": [2], "version": 1, "values": [1.0, "NaN"]}
[{"name": "x", "dtype": "f64", "shape": [2], "version": 1, "bytes": 16}]
)",
                ""));
  EXPECT_THAT(
      Shell("tensorctl eval --json 'x[0]'"),
      FieldsAre(
          0,
          StartsWith(
              R"({"results": [{"name": "x[0]", "dtype": "f64", "shape": [], "values": 1.0}])"),
          ""));
  EXPECT_THAT(
      Shell("tensorctl show y --json"),
      FieldsAre(
          1, "",
          StartsWith(
              R"({"error": {"code": "NOT_FOUND", "reason": "TENSOR_NOT_FOUND")")));
}

TEST_F(TensorctlTest, ShowLeavesNanOutOfItsFigures) {
  EXPECT_THAT(
      Shell("tensorctl eval 'x = asarray([[0, 10], [2, nan]], f16)'; tensorctl "
            "show x"),
      FieldsAre(
          0,
          AllOf(HasSubstr("dtype    f16\nshape    [2, 2]\n"),
                HasSubstr(
                    "min      0.0\nmax      10.0\nmean     4\nNaNs     1\n"),
                HasSubstr("\n1     0\n2     1      █"), HasSubstr("·█\n░?\n")),
          ""));
  EXPECT_THAT(
      Shell("tensorctl eval 'x = [3, 5, 5]'; tensorctl show x --json"),
      FieldsAre(
          0,
          HasSubstr(
              R"([{"from": 3.0, "count": 1}, {"from": 4.0, "count": 0}, {"from": 5.0, "count": 2}])"),
          ""));
}

TEST_F(TensorctlTest, ShowTakesEveryKindOfTensor) {
  for (const std::string_view value :
       {"[]", "7", "[nan]", "[[inf, -inf]]", "[[True, False]]", "[[3 + 4j]]",
        "[[-1.7e308, 1.7e308]]", "[2 ** 64 - 1, 0]", "ones((40, 100), bf16)"}) {
    EXPECT_THAT(Shell(absl::StrCat("tensorctl eval 'x = ", value,
                                   "'; tensorctl show x")),
                FieldsAre(0, HasSubstr("NaNs"), ""))
        << value;
  }
}

TEST_F(TensorctlTest, SessionsAreSeparateAndOnlyStoringCreatesOne) {
  EXPECT_THAT(
      Shell("TENSORD_SESSION=b tensorctl --session=a eval 'x = 1'; tensorctl "
            "ls --session c; tensorctl sessions | cut -c 1-7"),
      FieldsAre(0, "NAME  T\na     1\n", HasSubstr("'c'")));
  EXPECT_THAT(Shell("tensorctl sessions --delete a; tensorctl sessions --json"),
              FieldsAre(0, "[]\n", ""));
}

TEST_F(TensorctlTest, ConcurrentIncrementsLoseNothing) {
  EXPECT_THAT(Shell("tensorctl eval 'n = 0'; for i in $(seq 10); do tensorctl "
                    "eval 'n += 1' & done; wait; tensorctl get n"),
              FieldsAre(0, "10\n", ""));
}

TEST_F(TensorctlTest, FailureChangesNeitherTensorNorFile) {
  EXPECT_THAT(Shell("tensorctl eval 'docs = 1'; (seq 400000; echo 0.5) | "
                    "tensorctl put docs - --dtype=i32"),
              FieldsAre(1, "",
                        HasSubstr("standard input: line 400001, column 1: "
                                  "'0.5' does not fit i32")));
  EXPECT_THAT(Shell("tensorctl get docs x.csv; tensorctl get dosc x.csv"),
              FieldsAre(1, "", HasSubstr("did you mean 'docs'?")));
  EXPECT_THAT(Shell("tensorctl rm docs absent"),
              FieldsAre(1, "", HasSubstr("'absent'")));
  EXPECT_THAT(Shell("cat x.csv; tensorctl get docs; ls"),
              FieldsAre(0, "1\n1\nx.csv\n", ""));
  EXPECT_THAT(Shell("tensorctl get docs >/dev/full"),
              FieldsAre(1, "", HasSubstr("No space")));
}

TEST_F(TensorctlTest, ErrorInAStatementIsShownWithACaret) {
  EXPECT_THAT(Shell("tensorctl eval 'a = 1' 'b = a +* 2'"),
              FieldsAre(1, "",
                        "tensorctl: line 2, column 8: expected a value, found "
                        "'*'\n  b = a +* 2\n         ^\n"));
}

TEST_F(TensorctlTest, WrongUsageExitsWithTwo) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", "usage: tensorctl"},
      {"evla x", "did you mean 'eval'?"},
      {"put x", "put needs NAME FILE"},
      {"info x", "does not take 'x'"},
      {"put x y --dtpye=f32", "did you mean '--dtype'?"},
      {"put x y --dtype=f33", "not 'f33'"},
      {"put x y --shape", "needs a value"},
      {"ls --session= x", "takes a name"},
      {"put x y --shape=2,-2", "extents such as"},
      {"put x y --shape=99999999999999999999", "extents such as"},
      {"upsert t x --dtypes=f32", "pairs such as"},
      {"upsert t x --dtypes=a:text", "not 'text'"},
      {"eval x --input=3 --input=x=1", "NAME=VALUE"},
      {"put x y --skip=-1", "a number of lines"},
      {"put x y --delimiter=é", "a character such as"},
      {"put x y --decimal=", "'.' or ','"},
      {"put x y --header --no_header", "contradict"},
      {"token --role=read --tenant=a --quota=0.0G", "not '0.0G'"},
      {"ls --retry-seconds=-1", "a number of seconds"},
      {"ls --json=no", "takes no value"},
      {"ls --skip-comments", "no flag is named '--skip_comments'"},
      {"get x y.xlsx", "--format"},
      {"ls --timeout=soon", "30s"},
      {"token --role=read", "needs --tenant"},
      {"token --role=root --tenant=a", "not 'root'"},
      {"token --role=read --tenant='a b'", "not 'a b'"},
      {"token --role=read --tenant=a --quota=4GiBs", "not '4GiBs'"},
      {"restore x --durable --no_durable", "contradict"},
      {"eval 1 --durable --no-durable", "contradict"},
      {"rm \xFF", R"('\xff' is not UTF-8)"}};
  for (const auto& [arguments, error] : cases) {
    EXPECT_THAT(Shell(absl::StrCat("tensorctl ", arguments)),
                FieldsAre(2, "", HasSubstr(error)));
  }
}

TEST_F(TensorctlTest, ExamplesInTheHelpWork) {
  folder_.Write("prices.csv", "day,open,close\nMon,1,2\n");
  folder_.Write("products.csv", "sku,title,price,vec\na,Mug,2,\"[1.0, 0]\"\n");
  folder_.Write("image.bin", std::string(480 * 640 * 3, '\0'));
  ASSERT_THAT(Shell("tensorctl eval 'docs = ones((20, 4)); q = docs[0]; scores "
                    "= q'; tensorctl get docs docs.npy;"
                    "tensorctl --session=scratch eval 'x = 1'"),
              FieldsAre(0, "", ""));
  for (const Command& command : Commands()) {
    ASSERT_FALSE(command.examples.empty());
    EXPECT_THAT(Shell(absl::StrCat("tensorctl help ", command.name)),
                FieldsAre(0, HasSubstr(command.examples[0]), ""));
    // These name other servers, so here they only get as far as this one.
    const bool needs_cluster =
        command.name == "move" || command.name == "release";
    for (const std::string_view example : command.examples) {
      EXPECT_THAT(Shell(absl::StrCat("tensorctl ", example)),
                  FieldsAre(needs_cluster ? 1 : 0, testing::_, testing::_))
          << example;
    }
  }
}

TEST_F(TensorctlTest, TokenIsNewEachTimeAndItsEntryHoldsItsHash) {
  EXPECT_THAT(Shell(R"sh(
      for i in 1 2; do tensorctl token --tenant=a --role=read --quota=1GiB > $i; done
      sort -u 1 2 | wc -l
      hash=$(printf %s $(sed -n 's/^token *//p' 1) | sha256sum | cut -c 1-64)
      sed -n "s/$hash/HASH/p" 1)sh"),
              FieldsAre(0, "4\nentry  sha256:HASH a read 1GiB\n",
                        HasSubstr("--tokens_file")));
}

TEST_F(TensorctlTest, BashCompletesCommandsAndTheirFlags) {
  EXPECT_THAT(Shell(R"sh(bash -c 'source <(tensorctl completion bash)
      for typed in "re" "sessions --all_" "put --tls_c" "put re"; do
        COMP_WORDS=(tensorctl $typed); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _tensorctl; echo "${COMPREPLY[@]}"
      done')sh"),
              FieldsAre(0,
                        "restore release\n--all_servers --all_tenants\n"
                        "--tls_ca --tls_cert\n\n",
                        ""));
}

TEST_F(TensorctlTest, ControlCharactersNeverReachTheTerminal) {
  const auto escaped =
      AllOf(HasSubstr(R"(a\x1b[2J\u202eé)"), Not(HasSubstr("\x1B")));
  EXPECT_THAT(
      Shell(R"(tensorctl eval 't["a\x1b[2J\u202eé"] = 1'; tensorctl ls)"),
      FieldsAre(0, escaped, ""));
  EXPECT_THAT(Shell("tensorctl put x 'a\x1B[2J\xE2\x80\xAEé'"),
              FieldsAre(1, "", escaped));
}

TEST_F(TensorctlTest, WithoutAServerItSaysHowToStartOne) {
  EXPECT_THAT(
      Shell("TENSORD_RETRY_SECONDS=2.5 tensorctl ls "
            "--address=unix:absent.socket"),
      FieldsAre(1, "",
                AllOf(HasSubstr("waiting for the server"),
                      HasSubstr("cannot connect to 'unix:absent.socket'"),
                      HasSubstr("./dev serve"))));
}

}  // namespace
}  // namespace tensord::cli
