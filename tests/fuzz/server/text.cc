// Any text, run or defined and called, gives results or an error with a reason.
// Its outline foresees every tensor that it reads, and it gives its memory
// back.

#include <algorithm>

#include "absl/log/check.h"
#include "absl/time/clock.h"
#include "core/language/functions.h"
#include "core/language/position.h"
#include "tests/core/language/text_session.h"
#include "tests/fuzz/server/targets.h"
#include "utf8_validity.h"

namespace tensord::fuzz {
namespace {

// Each of these must succeed, as a program and as a definition.
constexpr const char* kOnStringsAndTables[] = {
    "s[1:] = 'another long é'; s = append(s, sort(s)); s[s < 'b']",
    "where(isin(s, ['a', \"\\0\"]), s, ''), unique_values(s), endswith(s, 'g')",
    "upsert('p', ['a', 'b', 'b'], n=y, s='the same for all', v=x)",
    "upsert('q', y, s=s); delete_rows('q', [1, 7]); "
    "scan_rows('q', 2, columns=['s']).s",
    "delete_rows('p', where='n < m and not contains(key, \"g\")', m=k)",
    "get_rows('p', s[::-1], columns=['v']).v, count_rows('p', where='s > key')",
    "search('p', 'v', x, k=k, metric='l2', where='isin(n, m) or v[:, 0] > 0', "
    "columns=['s'], m=q).s",
    "set_column('p', 'w', s, fill=True); drop_column('p', 'n'); "
    "drop_table('p')"};

std::vector<std::string> Statements() {
  std::vector<std::string> seeds = {
      "_b, _i = top_k(x @ q, k=k); _i",
      "x[1:2, ::-1, None, ...] = 0; x[x < 0] += 1; del y",
      "t[\"a.b\\n\"] = -x.T ** 2 // 3 % 1e-3; k << 0x1F | ~k & (1+2j != nan)",
      "sum(x, axis=(0, 1), keepdims=True)\nlinalg.svd(x).S # note",
      "asarray([[1, 2], [3, 4_0]], dtype=u8); [y, y]; zeros(x.shape, x.dtype)",
      "call('f', a=x[[0, 1]]).b; len(x[x > 0]) / x.size * y; call('bump')",
      "_w = 2.0; gradient(sum(x * _w) / len(x), _w, x); (1,) * 3 + x.shape[1:]",
      "einsum('ij->i', x); pad(x, ((1, 2), (0, 1)), mode='edge')",
      "a: f32[n, 3, _], b: [], c"};
  seeds.insert(seeds.end(), std::begin(kOnStringsAndTables),
               std::end(kOnStringsAndTables));
  for (const language::Function& function : language::Functions()) {
    std::string call = absl::StrCat(function.name, "(");
    for (const language::Parameter& parameter : function.parameters) {
      if (parameter.kind != language::Parameter::kField) call += "x, ";
      if (parameter.required) absl::StrAppend(&call, "2, ");
    }
    seeds.push_back(call + ")");
  }
  return seeds;
}

void Check(const absl::Status& status, const language::TextSession& session) {
  if (status.ok()) return;
  const std::string reason = ReasonOf(status);
  CHECK(!reason.empty() && reason != "INTERNAL" && reason != "UNDEFINED_NAME")
      << status;
  CHECK(utf8_range::IsStructurallyValid(status.message())) << status;
  if (reason == "TENSOR_NOT_FOUND") {
    CHECK(!session.tensors().contains(*DetailOf(status, "name"))) << status;
  }
}

void Run(std::string_view text, language::TextSession& session) {
  // The protocol's strings are UTF-8.
  if (!utf8_range::IsStructurallyValid(text)) return;
  const bool must_succeed = std::ranges::count(kOnStringsAndTables, text) > 0;
  const Cancellation deadline(must_succeed
                                  ? absl::InfiniteFuture()
                                  : absl::Now() + absl::Milliseconds(500));
  const auto check = [&](const absl::Status& status) {
    CHECK(status.ok() || !must_succeed) << text << ": " << status;
    Check(status, session);
  };
  const auto run = [&](std::string_view source) {
    v1::Program request;
    request.set_source(source);
    (*request.mutable_scalars())["k"].set_int_value(2);
    (*request.mutable_aliases())["q"] = "y";
    check(session.Run(request, &deadline).status());
  };
  const auto prepare = [&] {
    run("x = eye(3, dtype=f32); y = [1, 2, 3]; s = ['a', 'a longer string', "
        "''];"
        "drop_table('p'); upsert('p', s, n=y, s=s, v=x)");
  };
  prepare();
  CHECK_OK(session.Define("f", "a", "_b = a * 2; _b, len(a)"));
  CHECK_OK(session.Define("bump", "", "y += 1"));
  Check(session.Define("signed", text, "1"), session);
  check(session.Define("g", "q, k", text));
  run("call('g', x[0], k)");
  prepare();
  run(text);
  session.Clear();
  CHECK_EQ(session.bytes_in_use(), 0);
}

}  // namespace

Target Texts() {
  const auto session =
      std::make_shared<language::TextSession>(/*memory_limit=*/4 << 20);
  return {.seeds = Statements,
          .run = [session](std::string_view text) { Run(text, *session); }};
}

}  // namespace tensord::fuzz
