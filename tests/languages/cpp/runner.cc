// Serves the commands of ../runner.py with the C++ client.

#include <bit>
#include <complex>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tensord/client/client.h"

namespace tensord::client {
namespace {

struct F16 {
  uint16_t bits;
};
struct Bf16 {
  uint16_t bits;
};

}  // namespace

template <>
inline constexpr v1::Dtype kDtypeOf<F16> = v1::DTYPE_F16;
template <>
inline constexpr v1::Dtype kDtypeOf<Bf16> = v1::DTYPE_BF16;

namespace {

using Words = absl::Span<const std::string>;

void Print(std::ostream& out, auto x) { out << +x << ' '; }
void Print(std::ostream& out, F16 x) {
  Print(out, static_cast<float>(std::bit_cast<_Float16>(x)));
}
void Print(std::ostream& out, Bf16 x) {
  Print(out, std::bit_cast<float>(uint32_t{x.bits} << 16));
}
template <typename T>
void Print(std::ostream& out, std::complex<T> x) {
  Print(out, x.real());
  Print(out, x.imag());
}

// Rebuilds a tensor of T from a vector of its elements, and can print those.
template <typename T>
void Through(v1::Tensor& tensor, std::ostream* out) {
  if (tensor.dtype() != kDtypeOf<T>) return;
  const std::vector<T> elements = Elements<T>(tensor).value();
  const absl::FixedArray<T> contiguous(elements.begin(), elements.end());
  tensor = MakeTensor(contiguous, tensor.shape());
  if (out == nullptr) return;
  for (const T x : contiguous) Print(*out, x);
}

v1::Tensor Native(v1::Tensor tensor, std::ostream* out = nullptr) {
  if (tensor.dtype() == v1::DTYPE_STRING)
    return MakeTensor(Elements<std::string>(tensor).value(), tensor.shape());
  for (const auto through :
       {Through<bool>, Through<uint8_t>, Through<uint16_t>, Through<uint32_t>,
        Through<uint64_t>, Through<int8_t>, Through<int16_t>, Through<int32_t>,
        Through<int64_t>, Through<F16>, Through<Bf16>, Through<float>,
        Through<double>, Through<std::complex<float>>,
        Through<std::complex<double>>}) {
    through(tensor, out);
  }
  return tensor;
}

std::string AfterColon(const std::string& word) {
  return word.substr(word.find(':') + 1);
}

v1::Tensor Load(const std::string& word) {
  std::ifstream file(AfterColon(word), std::ios::binary);
  v1::Tensor tensor;
  if (!tensor.ParseFromIstream(&file)) std::abort();
  return Native(std::move(tensor));
}

// The client's `Result` for any word but "stored:".
template <typename Result>
Result Parse(const std::string& word) {
  if (word.starts_with("string:")) return AfterColon(word);
  if (word == "malformed:") return "\xFF";
  if (word.starts_with("bool:")) return word == "bool:true";
  if (word.starts_with("int:")) return std::stoll(AfterColon(word));
  if (word.starts_with("uint:")) return std::stoull(AfterColon(word));
  if (word.starts_with("float:")) return std::stod(AfterColon(word));
  return Load(word);
}

Value Operand(Program& program, const std::string& word) {
  if (word.starts_with("stored:")) return program.Stored(AfterColon(word));
  if (word.starts_with("tensor:")) return program.Input(Load(word));
  return Parse<Value>(word);
}

// Words that are a name, a value, a name and so on.
template <typename Result>
std::map<std::string, Result> ParseNamed(Words words) {
  std::map<std::string, Result> named;
  for (size_t i = 0; i < words.size(); i += 2)
    named.emplace(words[i], Parse<Result>(words[i + 1]));
  return named;
}

class AddHeader : public grpc::experimental::Interceptor,
                  public grpc::experimental::ClientInterceptorFactoryInterface {
  Interceptor* CreateClientInterceptor(
      grpc::experimental::ClientRpcInfo*) override {
    return new AddHeader;
  }
  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    using Hook = grpc::experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_INITIAL_METADATA))
      batch->GetSendInitialMetadata()->emplace("x-runner", "yes");
    batch->Proceed();
  }
};

Client Connect() {
  return Client("", {.interceptors = [] {
                  Interceptors interceptors;
                  interceptors.push_back(std::make_unique<AddHeader>());
                  return interceptors;
                }});
}

absl::Status Save(absl::StatusOr<v1::Tensor> tensor,
                  const std::string& path = "result.pb") {
  ABSL_RETURN_IF_ERROR(tensor.status());
  std::ofstream file(path, std::ios::binary);
  if (!Native(*std::move(tensor)).SerializeToOstream(&file)) std::abort();
  return absl::OkStatus();
}

absl::Status Save(const absl::StatusOr<v1::ExecuteResponse>& response) {
  return response.ok() ? Save(response->results(0).tensor())
                       : response.status();
}

absl::Status Increment(const Session& session, const std::string& name,
                       int count, const std::string& request_id) {
  Program program;
  program.Store(name, program.Stored(name) + 1);
  std::vector<std::future<absl::Status>> calls(count);
  for (std::future<absl::Status>& call : calls) {
    call = std::async(std::launch::async, [&] {
      return session.Execute(program, {.request_id = request_id}).status();
    });
  }
  absl::Status status;
  for (std::future<absl::Status>& call : calls) status.Update(call.get());
  return status;
}

absl::Status Eval(const Session& session, const std::vector<std::string>& words,
                  std::ostream& answer) {
  const Inputs inputs = ParseNamed<Input>(Words(words).subspan(2));
  ABSL_ASSIGN_OR_RETURN(const auto response, session.Eval(words[1], inputs));
  if (response.results().empty()) return absl::OkStatus();
  std::vector<std::string> names;
  for (const auto& result : response.results()) names.push_back(result.name());
  answer << absl::StrJoin(names, "|");
  return Save(*FindResult(response, names.back()));
}

v1::Definition Scale() {
  Program program;
  program.Result("y", program.Parameter("x") * program.Stored("factor"));
  return program.ToDefinition();
}

absl::Status RunProgram(const Session& session,
                        const std::vector<std::string>& words) {
  const std::string& command = words[0];
  const std::string& name = words[1];
  Program program;
  if (command == "increment") {
    std::future<absl::Status> beside;
    if (words.size() > 4) {
      program.Fetch(Operand(program, words[4]));
      beside = std::async(std::launch::async,
                          [&] { return Save(session.Execute(program)); });
    }
    absl::Status status =
        Increment(session, name, std::stoi(words[2]), words[3]);
    if (beside.valid()) status.Update(beside.get());
    return status;
  }
  if (command == "delete") return session.Delete({name});
  if (command == "define" && words.size() > 2) {
    return session.DefineProgram(name, words[2], words[3]).status();
  }
  if (command == "rename") {
    program.Store(words[2], program.Stored(name));
    program.Delete(name);
    return session.Execute(program, {.preconditions = {{words[2], 0}}})
        .status();
  }
  if (command == "define") return session.DefineProgram(name, Scale()).status();
  if (command == "deploy") {
    program.Store("factor", Operand(program, words[3]));
    return session
        .Execute(program,
                 {.define = {{name, Scale()}}, .delete_programs = {words[2]}})
        .status();
  }
  if (command == "call") {
    return Save(session.CallProgram(name, {{"x", Parse<Input>(words[2])}}));
  }
  if (v1::Elementwise::Function function{}; v1::Elementwise::Function_Parse(
          "FUNCTION_" + absl::AsciiStrToUpper(name), &function)) {
    program.Fetch(Elementwise(
        function, {Operand(program, words[2]), Operand(program, words[3])}));
  } else {
    program.Fetch(Operand(program, name));
  }
  return Save(session.Execute(program));
}

Filter ParseFilter(Words words) {
  return {words[0], ParseNamed<Value>(words.subspan(1))};
}

Columns ParseColumns(const std::string& word, const Columns& otherwise) {
  const std::vector<std::string> names = absl::StrSplit(word, ',');
  return word.empty() ? otherwise : names;
}

ScanOptions ParseScan(Words words) {
  return {.limit = std::stoll(words[0]),
          .filter = ParseFilter(words.subspan(2)),
          .columns = ParseColumns(words[1], ScanOptions().columns)};
}

absl::Status SaveRows(absl::StatusOr<Rows> rows, int page = 0) {
  ABSL_RETURN_IF_ERROR(rows.status());
  rows->columns["key"] = rows->keys;
  for (const auto& [name, tensor] : rows->columns)
    ABSL_RETURN_IF_ERROR(
        Save(tensor, absl::StrCat("rows.", page, ".", name, ".pb")));
  return absl::OkStatus();
}

absl::Status ReadRows(const Table& table, std::string_view command,
                      Words words) {
  if (command == "get") {
    ABSL_ASSIGN_OR_RETURN(
        const Rows rows,
        table.Get(Load(words[0]), ParseColumns(words[1], Columns::All())));
    const absl::FixedArray<bool> found(rows.found.begin(), rows.found.end());
    ABSL_RETURN_IF_ERROR(Save(MakeTensor(found), "rows.0.found.pb"));
    return SaveRows(rows);
  }
  if (command == "scan") {
    ScanOptions options = ParseScan(words.subspan(1));
    if (!words[0].empty()) options.after = Parse<Value>(words[0]);
    return SaveRows(table.Scan(options));
  }
  if (command == "pages") {
    int pages = 0;
    return table.ForEachPage(
        [&](Rows page) { return SaveRows(std::move(page), pages++); },
        ParseScan(words));
  }
  SearchOptions options = {.k = std::stoll(words[2]),
                           .filter = ParseFilter(words.subspan(5)),
                           .columns = ParseColumns(words[4], {})};
  if (!v1::Table::Metric_Parse("METRIC_" + absl::AsciiStrToUpper(words[3]),
                               &options.metric)) {
    std::abort();
  }
  ABSL_ASSIGN_OR_RETURN(const Rows rows,
                        table.Search(words[0], Load(words[1]), options));
  ABSL_RETURN_IF_ERROR(Save(rows.scores, "rows.0.score.pb"));
  return SaveRows(rows);
}

absl::Status Replace(const Session& session, const Table& table, Words words) {
  Program program;
  TableSteps steps(program, table.name());
  const Value value = Operand(program, words[2]);
  steps.Upsert(Load(words[0]), {{words[1], value}});
  steps.Delete(Load(words[3]));
  program.Store(words[4], value);
  return session.Execute(program, {.preconditions = {{words[4], 0}}}).status();
}

absl::Status RunTable(const Session& session, Words words,
                      std::ostream& answer) {
  const Table table(session, words[0]);
  const std::string& command = words[1];
  words.remove_prefix(2);
  const auto say = [&](const absl::StatusOr<int64_t>& number) {
    if (number.ok()) answer << *number;
    return number.status();
  };
  if (command == "upsert")
    return say(
        table.Upsert(Load(words[0]), ParseNamed<Values>(words.subspan(1))));
  if (command == "delete") return say(table.Delete(Load(words[0])));
  if (command == "delete_where")
    return say(table.DeleteWhere(ParseFilter(words)));
  if (command == "count") return say(table.Count(ParseFilter(words)));
  if (command == "set_column")
    return table.SetColumn(words[0], Parse<Values>(words[1]));
  if (command == "fill_column")
    return table.FillColumn(words[0], Load(words[1]));
  if (command == "drop_column") return table.DropColumn(words[0]);
  if (command == "drop") return table.Drop();
  if (command == "replace") return Replace(session, table, words);
  return ReadRows(table, command, words);
}

absl::Status Run(const std::vector<std::string>& words,
                 std::optional<Session>& opened, std::ostream& answer) {
  const std::string& command = words[0];
  if (command == "open") {
    ABSL_ASSIGN_OR_RETURN(
        opened,
        Connect().OpenSession(words[1], {.in_memory = words.size() > 2}));
    return absl::OkStatus();
  }
  if (command == "drop") return Connect().DeleteSession(words[1]);
  if (!opened) return absl::FailedPreconditionError("no session is open");
  Session& session = *opened;
  if (command == "close") return session.Close();
  const std::string& name = words[1];
  if (command == "download") return Save(session.Download(name));
  if (command == "eval") return Eval(session, words, answer);
  if (command == "table")
    return RunTable(session, Words(words).subspan(1), answer);
  if (command == "list") {
    ABSL_ASSIGN_OR_RETURN(const auto tensors, session.ListTensors(name));
    answer << absl::StrJoin(tensors, " ", [](std::string* out, auto& tensor) {
      out->append(tensor.name());
    });
  } else if (command == "append") {
    const v1::Tensor rows = Load(words[2]);
    ABSL_ASSIGN_OR_RETURN(
        const v1::ExecuteResponse response,
        session.AppendBytes(name, rows.dtype(), rows.shape(), rows.data()));
    answer << response.version();
  } else if (command == "numbers") {
    ABSL_ASSIGN_OR_RETURN(const v1::Tensor tensor, session.Download(name));
    Native(tensor, &answer);
  } else if (command == "upload") {
    const v1::Tensor tensor = Load(words[2]);
    ABSL_ASSIGN_OR_RETURN(const v1::UploadResponse response,
                          session.UploadBytes(name, tensor.dtype(),
                                              tensor.shape(), tensor.data()));
    answer << response.tensor().version();
  } else if (command == "version" || command == "wait") {
    ABSL_ASSIGN_OR_RETURN(
        const v1::TensorInfo info,
        command == "version"
            ? session.GetTensorInfo(name)
            : session.Wait(name, absl::Seconds(std::stod(words[3])),
                           std::stoull(words[2])));
    answer << info.version();
  } else if (command == "called") {
    ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response,
                          session.CallProgram(name, {{"x", Load(words[2])}}));
    answer << response.called(0).version();
  } else {
    return RunProgram(session, words);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace tensord::client

int main() {
  std::optional<tensord::client::Session> session;
  for (std::string line; std::getline(std::cin, line);) {
    std::ostringstream answer;
    answer.precision(17);
    const absl::Status status =
        tensord::client::Run(absl::StrSplit(line, '\t'), session, answer);
    if (status.ok()) {
      std::cout << "ok\t" << answer.str();
    } else {
      std::cout << "error\t" << status.raw_code() << '\t'
                << tensord::client::ErrorReason(status) << '\t'
                << absl::Utf8SafeCEscape(status.message());
      if (const auto line = tensord::client::ErrorDetail(status, "line")) {
        std::cout << " at " << *line << ':'
                  << tensord::client::ErrorDetail(status, "column").value();
      }
    }
    std::cout << '\n' << std::flush;
  }
}
