// Stores a matrix, searches it, updates a row, and searches again with a stored
// program.
//
//   search [ADDRESS]

#include <cstdint>
#include <iostream>
#include <vector>

#include "absl/strings/str_join.h"
#include "tensord/client/client.h"

namespace td = tensord::client;

namespace {

absl::Status PrintRows(const tensord::v1::Result& result) {
  ABSL_ASSIGN_OR_RETURN(const auto rows,
                        td::Elements<int64_t>(result.tensor()));
  std::cout << "best rows: " << absl::StrJoin(rows, ", ") << "\n";
  return absl::OkStatus();
}

absl::Status Run(const char* address) {
  const td::Client client(address);
  ABSL_ASSIGN_OR_RETURN(const td::Session session, client.OpenSession());
  const std::vector<float> docs = {1, 0, 0, 1, 0.6, 0.8};
  ABSL_RETURN_IF_ERROR(session.Upload("docs", docs, {3, 2}).status());

  const std::vector<float> query = {0, 1};
  ABSL_ASSIGN_OR_RETURN(const auto found,
                        session.Eval("top_k(docs @ q, 2)", {{"q", query}}));
  ABSL_RETURN_IF_ERROR(PrintRows(found.results(1)));

  td::Program update;
  update.Store("docs", Write(update.Stored("docs"), {td::At(0)},
                             update.Input(std::vector<float>{0, 2})));
  ABSL_RETURN_IF_ERROR(session.Execute(update).status());

  const auto defined =
      session.DefineProgram("search", "q: f32[2], k", "top_k(docs @ q, k)");
  ABSL_RETURN_IF_ERROR(defined.status());
  ABSL_ASSIGN_OR_RETURN(
      const auto called,
      session.CallProgram("search", {{"q", query}, {"k", 2}}));
  return PrintRows(called.results(1));
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : "");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
