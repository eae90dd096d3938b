#include "client/cli/commands/manual.h"

#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"

namespace tensord::cli {
namespace {

constexpr FlagValue kFile = {"FILE"}, kName = {"NAME"}, kText = {"TEXT"};
constexpr FlagValue kLines = {"N", R"(\d{1,18})", "a number of lines"};
constexpr FlagValue kRows = {"N", R"(\d{1,9})", "a number of rows"};
constexpr FlagValue kDtypes = {"COLUMN:DTYPE,...", "[^,]*:[^,]+(,[^,]*:[^,]+)*",
                               "pairs such as price:f32,zip:string"};
constexpr FlagValue kMissing = {"COLUMN:VALUE,...",
                                "[^,]*:[^,]*(,[^,]*:[^,]*)*",
                                "pairs such as stock:0,brand:none"};
constexpr FlagValue kSeconds = {"N", R"(\d+\.?\d*|\.\d+|inf)",
                                "a number of seconds"};
constexpr FlagValue kShape = {"N,...", R"(((-1|\d{1,18})?([,x()[\] ]|$))*)",
                              "extents such as 1000,384"};
constexpr FlagValue kDecimal = {"MARK", "[.,]", "'.' or ','"};
constexpr FlagValue kDelimiter = {
    "CHAR", R"(tab|\\t|space|none|[^[:alnum:][:^ascii:]"+.\r-])",
    "a character such as ';', or tab, space or none"};
constexpr FlagValue kNewTenant = {
    "NAME", R"([!"$-~]{1,128})",
    "1 to 128 printable ASCII characters, without space or #"};
constexpr FlagValue kRole = {"ROLE", "read|write|admin",
                             "read, write or admin"};
constexpr FlagValue kSize = {
    "SIZE", R"((?i)(0*[1-9]\d*\.?|0*\.0*[1-9])\d*([KMGTP]I?)?B?)",
    "a size such as 512MiB or 4GiB"};

std::string FlagTable(const std::vector<Flag>& flags) {
  TableRows rows;
  for (const auto& [name, help, value] : flags) {
    const std::string_view is = value.placeholder.empty() ? "" : "=";
    rows.push_back({"", absl::StrCat("--", name, is, value.placeholder),
                    std::string(help)});
  }
  return Table(rows);
}

}  // namespace

std::vector<Flag> FlagsOf(const Command* command) {
  std::vector<Flag> flags = {
      {"address",
       "or unix:PATH (TENSORD_ADDRESS, 127.0.0.1:7070)",
       {"HOST:PORT", ".+", "an address"}},
      {"session",
       "the session (TENSORD_SESSION, default)",
       {"NAME", ".+", "a name"}},
      {"durable", "fail unless the session outlives a restart"},
      {"no_durable", "keep a new session in memory only"},
      {"token", "a bearer token (TENSORD_TOKEN)", {"TOKEN"}},
      {"tls", "use TLS, with the system's roots (TENSORD_TLS=1)"},
      {"tls_ca", "use TLS, with these roots (TENSORD_TLS_CA)", kFile},
      {"tls_cert", "a certificate for mutual TLS (TENSORD_TLS_CERT)", kFile},
      {"tls_key", "its key (TENSORD_TLS_KEY)", kFile},
      {"peers",
       "other servers that may get the token (TENSORD_PEERS)",
       {"HOST:PORT,..."}},
      {"allow_plaintext_tokens",
       "send the token to other machines without TLS"},
      {"timeout", "give up on a call after, say, 30s", {"DURATION"}},
      {"retry_seconds",
       "retry for this long; 0 for not at all (TENSORD_RETRY_SECONDS)",
       kSeconds},
      {"json", "print results and errors as JSON"},
      {"help", "print help"},
      {"version", "print tensorctl's version"}};
  if (command)
    flags.insert(flags.begin(), command->flags.begin(), command->flags.end());
  return flags;
}

const std::vector<Command>& Commands() {
  constexpr Flag kTenant = {"tenant", "the session's tenant, for an admin",
                            kName};
  constexpr Flag kDelimiterFlag = {
      "delimiter", "CSV: a character, or tab, space or none", kDelimiter};
  constexpr Flag kDecimalFlag = {"decimal", "CSV: the decimal mark, '.' or ','",
                                 kDecimal};
  constexpr Flag kSkip = {"skip", "CSV: skip the first N lines", kLines};
  constexpr Flag kSkipLast = {
      "skip_last", "CSV: skip the last N lines that are not blank", kLines};
  constexpr Flag kSkipComments = {"skip_comments",
                                  "CSV: skip lines that begin with #"};
  constexpr Flag kInput = {
      "input",
      "name a number, a JSON list or @FILE; may be repeated",
      {"NAME=VALUE", "[^=]+=.+", "NAME=VALUE"}};
  constexpr Flag kTextInput = {"text",
                               "name a string; may be repeated",
                               {"NAME=TEXT", "[^=]+=.*", "NAME=TEXT"}};
  static const auto* const commands = new std::vector<Command>{
      {.name = "put",
       .operands = "NAME FILE",
       .summary = "store a file as a tensor",
       .details = "FILE is .npy, .npz, .safetensors, .parquet, .csv, .tsv, "
                  ".json or raw bytes;\n- is standard input. Whatever is "
                  "skipped or assumed is said on standard error.",
       .flags =
           {{"dtype",
             "such as f32 or string; a value that does not fit is an error",
             {"DTYPE"}},
            {"shape", "the shape; one extent may be -1", kShape},
            {"format", "one of those extensions, or raw", {"FORMAT"}},
            {"key", ".npz and .safetensors: which of its tensors", kName},
            {"columns",
             "CSV, Parquet: names, positions from 0, or ranges as 0:64",
             {"LIST"}},
            kDelimiterFlag,
            kDecimalFlag,
            kSkip,
            kSkipLast,
            {"header", "CSV: the first row is a header"},
            {"no_header", "CSV: the first row is data"},
            {"keep_empty_rows", "CSV: read empty rows as NaN"},
            {"skip_empty_rows", "CSV: leave empty rows out"},
            kSkipComments},
       .examples = {"put docs docs.npy",
                    "put prices prices.csv --columns=open,close --dtype=f32",
                    "put image image.bin --dtype=u8 --shape=480,640,3"},
       .run = Put},
      {.name = "upsert",
       .operands = "TABLE FILE",
       .summary = "add a file's rows to a table, or replace them, all or none",
       .details = "FILE is .parquet, or .csv or .tsv with a header; - is "
                  "standard input. The first\n"
                  "upsert creates the table, and its dtypes then decide how "
                  "files are read. In CSV a\n"
                  "vector is one cell, such as \"[0.1, 0.2]\". For rows that "
                  "exist, some columns do.",
       .flags = {{"key", "the column of keys; by default the one named key",
                  kName},
                 {"columns",
                  "read only these: names, positions from 0, or ranges",
                  {"LIST"}},
                 {"skip_columns", "leave these out", {"LIST"}},
                 {"dtypes", "the dtypes of a new table's columns", kDtypes},
                 {"missing", "what a null or an empty cell stands for",
                  kMissing},
                 {"in_parts",
                  "commit a few MiB at a time, to spare the server's memory"},
                 {"format", "parquet, csv or tsv", {"FORMAT"}},
                 kDelimiterFlag,
                 kDecimalFlag,
                 kSkip,
                 kSkipLast,
                 kSkipComments},
       .examples = {"upsert products products.csv --key=sku --dtypes=price:f32",
                    "upsert products products.csv --key=sku --columns=price"},
       .run = Upsert},
      {.name = "get",
       .operands = "NAME [FILE]",
       .summary = "write a tensor or a table to a file",
       .details = "FILE's extension gives the format. Without a file, CSV goes "
                  "to standard output.",
       .flags = {{"format", "npy, csv, tsv, json or raw", {"FORMAT"}}},
       .examples = {"get docs docs.npy", "get scores | head",
                    "get products copy.csv"},
       .run = Get},
      {.name = "export",
       .operands = "FILE [NAME]...",
       .summary = "write tensors to one file",
       .details = "FILE is .safetensors or .npz. Without names, every tensor "
                  "is written. All come\nfrom one snapshot.",
       .flags = {{"prefix",
                  "only names that begin with this, written without it",
                  kText}},
       .examples = {"export all.npz", "export search.safetensors docs q"},
       .run = Export},
      {.name = "import",
       .operands = "FILE",
       .summary = "store every tensor of a file, all or none",
       .details = "FILE is .safetensors or .npz.",
       .flags = {{"prefix", "put this before each name", kText}},
       .examples = {"import search.safetensors --prefix=copy."},
       .run = Import},
      {.name = "eval",
       .operands = "STATEMENT...",
       .summary = "compute on the server",
       .details = "Statements are in Python's syntax, and make one atomic "
                  "program. An assignment\n"
                  "stores, unless the name begins with _; a bare expression "
                  "prints. t[\"a.b\"]\n"
                  "spells any name, and - reads standard input. `tensorctl "
                  "ops` lists the functions,\n"
                  "those on tables among them.",
       .flags = {kInput,
                 kTextInput,
                 {"explain", "report the kernels and the compute time"}},
       .examples =
           {R"(eval 'unit = docs / linalg.vector_norm(docs, axis=1, keepdims=True)')",
            "eval '_best, _ids = top_k(unit @ q, k=5)' '_ids'",
            "eval 'docs[10:12, :] = 0'",
            R"(eval 'search("products", "vec", q, columns=["title"])' --input='q=[1, 0]')",
            R"(eval 'count_rows("products", where="title == x", x=x)' --text=x=Mug)"},
       .run = Eval},
      {.name = "define",
       .operands = "SIGNATURE STATEMENT...",
       .summary = "store statements as a program",
       .details =
           "SIGNATURE is a name with parameters, each with or without a type. "
           "The statements\n"
           "are those of eval, and what they would print are the results.",
       .flags = {{"description", "what the program does", kText},
                 {"with",
                  "also run these, in the same commit",
                  {"STATEMENTS"}}},
       .examples =
           {"define 'search(q: f32[n], k)' '_best, _ids = top_k(docs @ "
            "q, k)' '_best, _ids'",
            "define 'score(q)' 'weights @ q' --with='weights = docs * 2'"},
       .run = Define},
      {.name = "call",
       .operands = "NAME [ARGUMENT]...",
       .summary = "run a stored program",
       .details = "An argument is an expression of eval, with or without "
                  "PARAMETER= before it.",
       .flags = {kInput,
                 kTextInput,
                 {"explain", "report the version, kernels and compute time"}},
       .examples = {"call search 'q=[1, 0, 0, 2]' k=5"},
       .run = Call},
      {.name = "programs",
       .operands = "[NAME]",
       .summary = "list the stored programs, or describe or delete one",
       .flags = {{"delete", "remove a program", kName}},
       .examples = {"programs", "programs search", "programs --delete=search"},
       .run = Programs},
      {.name = "ls",
       .operands = "[PREFIX]",
       .summary = "list the session's tensors and tables",
       .examples = {"ls layer."},
       .run = List},
      {.name = "show",
       .operands = "NAME",
       .summary = "summarise a tensor or a table",
       .details = "Prints the minimum, maximum and mean, which leave NaN out, "
                  "a histogram, and for\n"
                  "a matrix a heat map. The server computes them. Of a table, "
                  "or of strings, it\n"
                  "prints the first rows.",
       .flags = {{"rows", "how many; by default 10", kRows}},
       .examples = {"show docs", "show products --rows=3"},
       .run = Show},
      {.name = "rm",
       .operands = "NAME...",
       .summary = "remove tensors and tables, all or none",
       .details = "Removing TABLE/COLUMN drops that column.",
       .examples = {"rm docs unit", "rm products"},
       .run = Remove},
      {.name = "sessions",
       .operands = "[PREFIX]",
       .summary = "list the named sessions, or delete one",
       .flags = {{"all_servers", "ask each server, and show which has what"},
                 {"all_tenants", "list every tenant's, for an admin"},
                 {"delete", "end a session, with all of its tensors", kName},
                 kTenant},
       .examples = {"sessions", "sessions --all_servers --all_tenants",
                    "sessions --delete=scratch"},
       .run = Sessions},
      {.name = "dump",
       .operands = "FILE",
       .summary = "back the session up",
       .details = "Writes one snapshot of its tensors, versions and programs, "
                  "while it stays in use.\n"
                  "The file appears whole or not at all; - is standard output.",
       .flags = {kTenant},
       .examples = {"dump backup.dump", "dump - | gzip > backup.dump.gz"},
       .run = Dump},
      {.name = "restore",
       .operands = "FILE",
       .summary = "create or replace a session from a backup",
       .details = "Without --session, it gets the name that it was dumped "
                  "under. - is standard\n"
                  "input.",
       .flags = {{"replace", "if it exists, swap its contents in one commit"},
                 kTenant},
       .examples = {"restore backup.dump --session=copy",
                    "restore backup.dump --replace"},
       .run = Restore},
      {.name = "move",
       .operands = "SESSION SERVER",
       .summary = "move a session to another server of the cluster",
       .details = "SERVER is a name or a HOST:PORT. The session's callers wait "
                  "meanwhile. Whatever\n"
                  "fails, it is at one of the two servers and whole. It needs "
                  "the admin role.",
       .flags = {kTenant},
       .examples = {"move shop tensord-0 --tenant=search"},
       .run = Move},
      {.name = "release",
       .operands = "SERVER",
       .summary = "free the session names of a server that is gone for good",
       .details = "Its sessions are given up, so that their names can be "
                  "created or restored\n"
                  "elsewhere. The cluster refuses unless it knows the server "
                  "to be gone. It needs\n"
                  "the admin role.",
       .examples = {"release tensord-3"},
       .run = Release},
      {.name = "token",
       .summary = "make a token, and its entry for --tokens_file",
       .details = "It needs no server. The entry holds only the token's hash.",
       .flags = {{"tenant", "whose sessions the token reaches", kNewTenant},
                 {"role", "read, write or admin", kRole},
                 {"quota", "the tenant's memory on each server", kSize}},
       .examples = {"token --tenant=search --role=write --quota=4GiB"},
       .run = MakeToken},
      {.name = "completion",
       .operands = "SHELL",
       .summary = "print the completions for bash or zsh",
       .details = "In the shell's start-up file: source <(tensorctl completion "
                  "bash)",
       .examples = {"completion bash"},
       .run = Completion},
      {.name = "info",
       .summary = "describe the server and its limits",
       .examples = {"info --json"},
       .run = Info},
      {.name = "ops",
       .operands = "[FUNCTION]",
       .summary = "list the functions of eval, or describe one",
       .examples = {"ops top_k"},
       .run = Ops}};
  return *commands;
}

std::string Help() {
  TableRows rows;
  for (const Command& command : Commands()) {
    rows.push_back({"", absl::StrCat(command.name, " ", command.operands),
                    std::string(command.summary)});
  }
  return absl::StrCat("usage: tensorctl COMMAND [FLAG...]\n\nCommands:\n",
                      Table(rows), "\nFlags:\n", FlagTable(FlagsOf(nullptr)),
                      "\n`tensorctl help COMMAND` says more, with examples.\n");
}

std::string Help(const Command& command) {
  std::string text = absl::StrCat("usage: tensorctl ", command.name,
                                  command.operands.empty() ? "" : " ",
                                  command.operands, " [FLAG...]\n\n",
                                  command.name, ": ", command.summary, ".\n");
  if (!command.details.empty()) absl::StrAppend(&text, command.details, "\n");
  absl::StrAppend(&text, "\nFlags:\n", FlagTable(FlagsOf(&command)),
                  "\nExamples:\n");
  for (const std::string_view example : command.examples)
    absl::StrAppend(&text, "  tensorctl ", example, "\n");
  return text;
}

}  // namespace tensord::cli
