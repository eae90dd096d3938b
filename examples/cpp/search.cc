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
  td::Program program;
  const auto [best, rows] =
      TopK(Matmul(program.Stored("docs"), program.Input(query)), 2);
  const int fetched = program.Fetch(rows);
  ABSL_ASSIGN_OR_RETURN(const auto response, session.Execute(program));
  ABSL_RETURN_IF_ERROR(PrintRows(response.results(fetched)));

  td::Program update;
  update.Store("docs", Write(update.Stored("docs"), {td::At(0)},
                             update.Input(std::vector<float>{0, 2})));
  ABSL_RETURN_IF_ERROR(session.Execute(update).status());

  td::Program search;
  const td::Value scores = Matmul(search.Stored("docs"), search.Parameter("q"));
  search.Result("rows", TopK(scores, 2).second);
  ABSL_RETURN_IF_ERROR(
      session.DefineProgram("search", search.ToDefinition()).status());
  ABSL_ASSIGN_OR_RETURN(
      const auto called,
      session.CallProgram("search", {{"q", td::MakeTensor(query)}}));
  return PrintRows(called.results(0));
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : "");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
