// Sends statements to the server to run or to store, and describes the stored
// programs.

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/file_input.h"
#include "client/cli/commands/inputs.h"
#include "client/cli/commands/results.h"
#include "client/cli/files/file.h"
#include "client/cli/files/writer.h"

namespace tensord::cli {
namespace {

double Seconds(const google::protobuf::Duration& duration) {
  return duration.seconds() + duration.nanos() * 1e-9;
}

// Each operand is a line; "-" stands for standard input.
absl::StatusOr<std::string> ReadSource(std::vector<std::string> operands) {
  for (std::string& operand : operands) {
    if (operand != "-") continue;
    ABSL_ASSIGN_OR_RETURN(const auto file, InputFile::Open("-"));
    ABSL_RETURN_IF_ERROR(file->DecodeText());
    operand = file->contents();
    if (!IsUtf8(operand))
      return absl::InvalidArgumentError("standard input is not UTF-8");
  }
  return absl::StrJoin(operands, "\n");
}

// Shows the line of `text` that an error is about, and a caret under its
// column.
absl::Status PointAt(std::string_view text, const absl::Status& status) {
  const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  size_t line = 0;
  int64_t column = 0;
  if (!absl::SimpleAtoi(client::ErrorDetail(status, "line").value_or(""),
                        &line) ||
      !absl::SimpleAtoi(client::ErrorDetail(status, "column").value_or(""),
                        &column) ||
      line - 1 >= lines.size()) {
    return status;
  }
  const std::string_view whole = lines[line - 1];
  size_t at = 0;  // Where that character begins.
  while (at < whole.size() && (column -= (whole[at] & 0xC0) != 0x80) > 0) ++at;
  constexpr size_t kContext = 72;
  const size_t cut = Prefix(whole, at - std::min(at, kContext)).size();
  const std::string left = absl::StrCat(cut > 0 ? "  ..." : "  ",
                                        Escape(whole.substr(cut, at - cut)));
  return WithHint(WithMessage(status, absl::StripPrefix(
                                          status.message(),
                                          lines.size() == 1 ? "line 1, " : "")),
                  absl::StrCat(left, Escape(Prefix(whole.substr(at), kContext)),
                               whole.size() > at + kContext ? "...\n" : "\n",
                               std::string(DisplayWidth(left), ' '), "^"));
}

absl::StatusOr<v1::ExecuteResponse> Send(v1::ExecuteRequest request,
                                         const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<InputUpload> uploads,
                        AddInputs(invocation, *request.mutable_program()));
  ABSL_ASSIGN_OR_RETURN(const auto session,
                        invocation.OpenSession(Access::kStore));
  absl::StatusOr<v1::ExecuteResponse> response;
  const auto run = [&]() -> absl::Status {
    for (const auto& [name, place, source] : uploads)
      ABSL_RETURN_IF_ERROR(
          Upload(invocation, session, name, place, source).status());
    response = session.Execute(request, invocation.timeout);
    return response.status();
  };
  ABSL_RETURN_IF_ERROR(SuggestTensor(session.WithTemporaries(run), session));
  for (const v1::StepWarning& warning : response->warnings()) {
    Note(absl::StrCat("warning: line ", warning.line(), ", column ",
                      warning.column(), ": ", warning.message()));
  }
  return response;
}

Json ToJson(const v1::ExecuteResponse& response) {
  std::vector<Json> results, stored, called;
  for (const v1::Result& result : response.results()) {
    const v1::Tensor& tensor = result.tensor();
    results.push_back({{"name", result.name()},
                       {"dtype", client::DtypeName(tensor.dtype())},
                       {"shape", tensor.shape()},
                       {"values", Json::Raw(JsonValues(tensor))}});
  }
  for (const v1::TensorInfo& tensor : response.stored())
    stored.push_back(cli::ToJson(tensor));
  for (const v1::ProgramVersion& program : response.called())
    called.push_back(
        {{"name", program.name()}, {"version", program.version()}});
  return {{"results", results},
          {"stored", stored},
          {"called", called},
          {"queue_seconds", Seconds(response.queue_time())},
          {"compute_seconds", Seconds(response.compute_time())},
          {"kernels", response.kernels()}};
}

absl::Status RunAndPrint(std::string_view source,
                         const Invocation& invocation) {
  v1::ExecuteRequest request;
  request.mutable_program()->set_source(source);
  request.set_explain(invocation.Has("explain"));
  const absl::StatusOr<v1::ExecuteResponse> reply = Send(request, invocation);
  if (!reply.ok()) return PointAt(source, reply.status());
  const v1::ExecuteResponse& response = *reply;
  if (invocation.Has("json")) {
    invocation.Print(ToJson(response));
    return absl::OkStatus();
  }
  PrintResults(response, /*brief=*/isatty(STDOUT_FILENO) != 0, std::cout);
  if (invocation.Has("explain")) {
    for (const v1::ProgramVersion& program : response.called()) {
      std::cerr << "program: " << Escape(program.name()) << " at version "
                << program.version() << "\n";
    }
    for (const std::string& kernel : response.kernels())
      std::cerr << "kernel: " << Escape(kernel) << "\n";
    std::cerr << absl::StrFormat("compute time: %.3f ms\n",
                                 1e3 * Seconds(response.compute_time()));
  }
  return absl::OkStatus();
}

using Declarations = google::protobuf::RepeatedPtrField<v1::Declaration>;

std::string Spell(const Declarations& declarations) {
  return absl::StrJoin(
      declarations, ", ",
      [](std::string* text, const v1::Declaration& declaration) {
        const bool has_dtype = declaration.dtype() != v1::DTYPE_UNSPECIFIED;
        absl::StrAppend(
            text, declaration.name(),
            has_dtype || declaration.has_shape() ? ": " : "",
            has_dtype ? client::DtypeName(declaration.dtype()) : "");
        if (!declaration.has_shape()) return;
        const auto spell = [](std::string* out, const v1::Extent& extent) {
          *out += extent.has_fixed()    ? absl::StrCat(extent.fixed())
                  : extent.has_symbol() ? extent.symbol()
                                        : "_";
        };
        absl::StrAppend(
            text, "[", absl::StrJoin(declaration.shape().values(), ", ", spell),
            "]");
      });
}

// Such as `search(q: f32[n, 384], k) -> best, ids`.
std::string Signature(const v1::ProgramInfo& program) {
  return absl::StrCat(program.name(), "(", Spell(program.parameters()), ")",
                      program.results().empty() ? "" : " -> ",
                      Spell(program.results()));
}

Json ToJson(const v1::ProgramInfo& program) {
  return {{"name", program.name()},
          {"signature", Signature(program)},
          {"description", program.description()},
          {"version", program.version()},
          {"step_count", program.step_count()},
          {"constant_bytes", program.constant_bytes()}};
}

void Describe(const v1::GetProgramInfoResponse& info,
              const Invocation& invocation) {
  TableRows rows = {{"program", Signature(info.program())},
                    {"description", info.program().description()},
                    {"steps", absl::StrCat(info.program().step_count())},
                    {"version", absl::StrCat(info.program().version())}};
  Json object = ToJson(info.program());
  for (const auto& [key, names] :
       {std::pair("reads", &info.reads()), std::pair("stores", &info.stores()),
        std::pair("deletes", &info.deletes()),
        std::pair("calls", &info.calls())}) {
    if (!names->empty()) rows.push_back({key, absl::StrJoin(*names, ", ")});
    object.Add(key, *names);
  }
  invocation.Print(object, Table(rows));
}

}  // namespace

absl::Status Eval(const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(const std::string source,
                        ReadSource(invocation.operands));
  return RunAndPrint(source, invocation);
}

absl::Status Call(const Invocation& invocation) {
  std::vector<std::string> arguments = invocation.operands;
  arguments[0] = absl::StrCat("'", absl::Utf8SafeCEscape(arguments[0]), "'");
  return RunAndPrint(absl::StrCat("call(", absl::StrJoin(arguments, ", "), ")"),
                     invocation);
}

absl::Status Define(const Invocation& invocation) {
  const std::string_view declaration = invocation.operands[0];
  const std::string_view name = declaration.substr(0, declaration.find('('));
  ABSL_ASSIGN_OR_RETURN(
      const std::string source,
      ReadSource({invocation.operands.begin() + 1, invocation.operands.end()}));
  v1::ExecuteRequest request;
  request.mutable_program()->set_source(invocation.Flag("with").value_or(""));
  v1::NamedDefinition& named = *request.add_define();
  named.set_name(absl::StripAsciiWhitespace(name));
  v1::Definition& definition = *named.mutable_definition();
  // Spaces in the name's place keep the columns right.
  definition.set_signature(absl::StrCat(std::string(CharacterCount(name), ' '),
                                        declaration.substr(name.size())));
  definition.mutable_body()->set_source(source);
  definition.set_description(invocation.Flag("description").value_or(""));

  const absl::StatusOr<v1::ExecuteResponse> reply = Send(request, invocation);
  if (!reply.ok()) {
    const auto text = client::ErrorDetail(reply.status(), "text");
    return PointAt(text == "signature" ? declaration
                   : text == "body"    ? source
                                       : request.program().source(),
                   reply.status());
  }
  for (const v1::ProgramInfo& program : reply->defined())
    invocation.Print(ToJson(program), Escape(Signature(program)) + "\n");
  return absl::OkStatus();
}

absl::Status Programs(const Invocation& invocation) {
  const auto doomed = invocation.Flag("delete");
  if (doomed && !invocation.operands.empty())
    return UsageError("--delete takes one program");
  ABSL_ASSIGN_OR_RETURN(
      const auto session,
      invocation.OpenSession(doomed ? Access::kChange : Access::kRead));
  if (doomed) {
    ABSL_RETURN_IF_ERROR(session.DeleteProgram(*doomed));
    invocation.Print({{"deleted", *doomed}});
  } else if (!invocation.operands.empty()) {
    ABSL_ASSIGN_OR_RETURN(const auto info,
                          session.GetProgramInfo(invocation.operands[0]));
    Describe(info, invocation);
  } else {
    ABSL_ASSIGN_OR_RETURN(const auto programs, session.ListPrograms());
    TableRows rows = {{"PROGRAM", "DESCRIPTION"}};
    std::vector<Json> objects;
    for (const v1::ProgramInfo& program : programs) {
      rows.push_back({Signature(program), program.description()});
      objects.push_back(ToJson(program));
    }
    invocation.Print(objects, objects.empty() ? "" : Table(rows));
  }
  return absl::OkStatus();
}

}  // namespace tensord::cli
