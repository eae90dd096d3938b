// Runs or stores statements, and describes the functions that they can call.

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/commands/commands.h"
#include "client/cli/eval/compiler.h"
#include "client/cli/eval/functions.h"
#include "client/cli/eval/reference.h"
#include "client/cli/eval/signature.h"
#include "client/cli/files/file.h"
#include "client/cli/files/writer.h"

namespace tensord::cli {
namespace {

// A program that relies on a shape is built again if a writer gets in between.
constexpr int kAttempts = 20;

struct Outcome {
  std::vector<std::string> labels;
  v1::ExecuteResponse response;
};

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
  }
  return absl::StrJoin(operands, "\n");
}

Oracle AskServer(const client::Session& session, const Invocation& invocation) {
  return {[&](v1::ExecuteRequest request) {
            return session.Execute(std::move(request), invocation.timeout);
          },
          [&](std::string_view name) { return session.GetProgramInfo(name); }};
}

// `defined` is a program to keep in the same commit, or null.
absl::StatusOr<Outcome> RunOnce(std::string_view source,
                                const v1::NamedDefinition* defined,
                                const client::Session& session,
                                const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(Compiled compiled,
                        Compile(source, AskServer(session, invocation)));
  compiled.draft.request().set_explain(invocation.Flag("explain").has_value());
  if (defined) *compiled.draft.request().add_define() = *defined;
  ABSL_ASSIGN_OR_RETURN(client::Pipeline pipeline,
                        session.OpenPipeline(invocation.timeout));
  pipeline.Send(std::move(compiled.draft.request()));
  absl::StatusOr<v1::ExecuteResponse> response = pipeline.Receive();
  if (!response.ok()) return compiled.draft.Locate(response.status());
  for (const v1::StepWarning& warning : response->warnings()) {
    Note(absl::StrCat("warning: ", warning.message()));
  }
  return Outcome{std::move(compiled.labels), *std::move(response)};
}

absl::StatusOr<Outcome> Run(std::string_view source,
                            const Invocation& invocation,
                            const v1::NamedDefinition* defined = nullptr) {
  ABSL_RETURN_IF_ERROR(Parse(source).status());  // This much needs no server.
  ABSL_ASSIGN_OR_RETURN(
      const client::Session session,
      invocation.OpenSession(invocation.Connect(), Invocation::kStore));
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<Outcome> outcome =
        RunOnce(source, defined, session, invocation);
    if (outcome.ok()) return outcome;
    if (attempt == kAttempts ||
        client::ErrorReason(outcome.status()) != "VERSION_CONFLICT") {
      return SuggestTensor(outcome.status(), session);
    }
  }
}

absl::Status PointAtSource(const absl::Status& status,
                           std::string_view source) {
  const std::optional<Position> position = PositionOf(status, source);
  if (!position) return status;
  const bool one_line = source.find('\n') == std::string_view::npos;
  return WithHint(
      WithMessage(
          status,
          absl::StrCat(
              one_line ? "" : absl::StrCat("line ", position->line, ", "),
              "column ", position->column, ": ", status.message())),
      position->excerpt);
}

std::string OutcomeJson(const Outcome& outcome) {
  const v1::ExecuteResponse& response = outcome.response;
  std::vector<std::string> results, stored, called, kernels;
  for (int i = 0; i < response.results_size(); ++i) {
    const v1::Tensor& tensor = response.results(i).tensor();
    results.push_back(JsonObject()
                          .String("name", outcome.labels.at(i))
                          .String("dtype", client::DtypeName(tensor.dtype()))
                          .Raw("shape", JsonShape(tensor.shape()))
                          .Raw("values", JsonValues(tensor))
                          .Finish());
  }
  for (const v1::TensorInfo& tensor : response.stored())
    stored.push_back(ToJson(tensor).Finish());
  for (const v1::ProgramVersion& program : response.called()) {
    called.push_back(JsonObject()
                         .String("name", program.name())
                         .Integer("version", program.version())
                         .Finish());
  }
  for (const std::string& kernel : response.kernels())
    kernels.push_back(JsonString(kernel));
  return JsonObject()
      .List("results", results)
      .List("stored", stored)
      .List("called", called)
      .Raw("queue_seconds", absl::StrCat(Seconds(response.queue_time())))
      .Raw("compute_seconds", absl::StrCat(Seconds(response.compute_time())))
      .List("kernels", kernels)
      .Finish();
}

std::string FunctionJson(const Function& function) {
  return JsonObject()
      .String("name", function.name)
      .String("signature", function.signature)
      .String("summary", function.summary)
      .String("op", function.op->name())
      .Finish();
}

absl::Status RunAndPrint(std::string_view source,
                         const Invocation& invocation) {
  const absl::StatusOr<Outcome> outcome = Run(source, invocation);
  if (!outcome.ok()) return PointAtSource(outcome.status(), source);
  if (invocation.json()) {
    std::cout << OutcomeJson(*outcome) << "\n";
    return absl::OkStatus();
  }
  const v1::ExecuteResponse& response = outcome->response;
  for (const v1::Result& result : response.results()) {
    std::cout << DisplayValues(result.tensor(),
                               /*summarise=*/isatty(STDOUT_FILENO) != 0)
              << "\n";
  }
  if (invocation.Flag("explain")) {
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

// A result is named as the variable that it is, without a leading "_".
std::string ResultName(std::string_view label,
                       const v1::Definition& definition) {
  const std::string name(absl::StripPrefix(label, "_"));
  const bool usable =
      !name.empty() && !absl::ascii_isdigit(name[0]) &&
      std::ranges::all_of(
          name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; }) &&
      std::ranges::count(definition.results(), name, &v1::Declaration::name) ==
          0;
  return usable ? name : absl::StrCat("result", definition.results_size());
}

// Keeps a program in one commit with what the statements of `source` write.
absl::StatusOr<v1::ProgramInfo> DefineWith(std::string_view source,
                                           const v1::NamedDefinition& defined,
                                           const Invocation& invocation) {
  const absl::StatusOr<Outcome> outcome = Run(source, invocation, &defined);
  if (!outcome.ok()) return PointAtSource(outcome.status(), source);
  if (outcome->response.defined().empty()) {
    return absl::UnimplementedError(
        "the server ran the statements of --with, but is too old to define a "
        "program in the same commit");
  }
  return outcome->response.defined(0);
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
  const absl::StatusOr<v1::ProgramInfo> declared =
      ParseSignature(invocation.operands[0]);
  if (!declared.ok())
    return PointAtSource(declared.status(), invocation.operands[0]);
  ABSL_ASSIGN_OR_RETURN(
      const std::string source,
      ReadSource({invocation.operands.begin() + 1, invocation.operands.end()}));
  ABSL_ASSIGN_OR_RETURN(
      const client::Session session,
      invocation.OpenSession(invocation.Connect(), Invocation::kStore));
  std::vector<std::string> parameters;
  for (const v1::Declaration& parameter : declared->parameters())
    parameters.push_back(parameter.name());
  absl::StatusOr<Compiled> compiled = Compile(
      source,
      {.describe_program = AskServer(session, invocation).describe_program},
      parameters);
  if (!compiled.ok()) return PointAtSource(compiled.status(), source);

  v1::ExecuteRequest trial;
  trial.set_check_only(true);
  v1::NamedDefinition& named = *trial.add_define();
  named.set_name(declared->name());
  v1::Definition& definition = *named.mutable_definition();
  *definition.mutable_parameters() = declared->parameters();
  *definition.mutable_body() = compiled->draft.request().program();
  definition.set_description(invocation.Flag("description").value_or(""));
  for (const std::string& label : compiled->labels) {
    const std::string name = ResultName(label, definition);
    definition.add_results()->set_name(name);
  }
  const auto in_body = [&](const absl::Status& status) {
    return PointAtSource(compiled->draft.Locate(status), source);
  };
  absl::StatusOr<v1::ProgramInfo> program;
  if (const auto with = invocation.Flag("with")) {
    // Checked alone first, so that each error points into its own source.
    ABSL_RETURN_IF_ERROR(
        in_body(session.Execute(trial, invocation.timeout).status()));
    ABSL_ASSIGN_OR_RETURN(program, DefineWith(*with, named, invocation));
  } else {
    program = session.DefineProgram(named.name(), definition);
    ABSL_RETURN_IF_ERROR(in_body(program.status()));
  }
  std::cout << (invocation.json() ? ToJson(*program).Finish()
                                  : Escape(Signature(*program)))
            << "\n";
  return absl::OkStatus();
}

absl::Status Ops(const Invocation& invocation) {
  if (invocation.Flag("markdown")) {
    std::cout << MarkdownReference();
  } else if (!invocation.operands.empty()) {
    const Function* function = FindFunction(invocation.operands[0]);
    if (!function)
      return absl::NotFoundError(NoSuchFunction(invocation.operands[0]));
    std::cout << (invocation.json() ? FunctionJson(*function) + "\n"
                                    : DescribeFunction(*function));
  } else if (invocation.json()) {
    std::vector<std::string> functions;
    for (const Function& function : Functions())
      functions.push_back(FunctionJson(function));
    std::cout << JsonList(functions) << "\n";
  } else {
    for (const Function& function : Functions())
      std::cout << function.signature << ": " << function.summary << "\n";
  }
  return absl::OkStatus();
}

}  // namespace tensord::cli
