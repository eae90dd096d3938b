#include "core/language/syntax.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/language/tokens.h"

namespace tensord::language {
namespace {

// Python's precedences, loosest first. A sign binds tighter than these.
constexpr int kComparison = 1;
constexpr std::pair<std::string_view, int> kPrecedences[] = {
    {"<", 1}, {"<=", 1}, {">", 1}, {">=", 1}, {"==", 1}, {"!=", 1},
    {"|", 2}, {"^", 3},  {"&", 4}, {"<<", 5}, {">>", 5}, {"+", 6},
    {"-", 6}, {"*", 7},  {"/", 7}, {"//", 7}, {"%", 7},  {"@", 7}};

int Precedence(const Token& token) {
  for (const auto& [symbol, precedence] : kPrecedences) {
    if (token.kind == Token::kSymbol && token.text == symbol) return precedence;
  }
  return 0;
}

bool IsLogicalWord(const Token& token) {
  return token.kind == Token::kName &&
         (token.text == "and" || token.text == "or" || token.text == "not");
}

absl::Status TooDeep(int offset, std::string_view prefix, std::string_view name,
                     int limit) {
  return WithOffset(WithPrefix(LimitExceeded(name, limit, limit + 1), prefix),
                    offset);
}

template <typename... Nodes>
std::vector<Node> Children(Nodes... nodes) {
  std::vector<Node> children;
  (children.push_back(std::move(nodes)), ...);
  return children;
}

// Recursive descent, with a function for each rule.
class Parser {
 public:
  Parser(std::vector<Token> tokens, Dialect dialect)
      : tokens_(std::move(tokens)), dialect_(dialect) {}

  absl::StatusOr<std::vector<Statement>> Statements() {
    std::vector<Statement> statements;
    while (Peek().kind != Token::kEnd) {
      if (Peek().kind == Token::kEndOfStatement) {
        Take();
        continue;
      }
      ABSL_ASSIGN_OR_RETURN(statements.emplace_back(), OneStatement());
      if (!AtEndOfStatement())
        return Expected("an operator or the end of the statement");
    }
    return statements;
  }

 private:
  using Rule = absl::StatusOr<Node> (Parser::*)();

  const Token& Peek(int ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  const Token& Take() { return tokens_[next_++]; }
  int Here() const { return Peek().extent.begin; }
  bool At(std::string_view symbol, int ahead = 0) const {
    return Peek(ahead).kind == Token::kSymbol && Peek(ahead).text == symbol;
  }
  bool AtWord(std::string_view word, int ahead = 0) const {
    return Peek(ahead).kind == Token::kName && Peek(ahead).text == word;
  }
  bool AtEndOfStatement() const {
    return Peek().kind == Token::kEndOfStatement || Peek().kind == Token::kEnd;
  }
  bool Accept(std::string_view symbol) {
    if (!At(symbol)) return false;
    Take();
    return true;
  }
  absl::Status Expect(std::string_view symbol) {
    return Accept(symbol) ? absl::OkStatus() : Expected(Quote(symbol));
  }
  absl::Status Expected(std::string_view what) const {
    if (AtWord("in") || (AtWord("not") && AtWord("in", 1))) {
      return ErrorAt(Here(),
                     "for 'in', write isin(x, values), or contains(x, part) "
                     "for part of a string");
    }
    if (dialect_ == Dialect::kFilter &&
        (AtWord("AND") || AtWord("OR") || At("&") || At("|"))) {
      return ErrorAt(Here(), "join conditions with 'and' and 'or'");
    }
    if (IsLogicalWord(Peek()) && dialect_ == Dialect::kProgram) {
      return ErrorAt(
          Here(), "on tensors, write & for 'and', | for 'or' and ~ for 'not'");
    }
    return ErrorAt(Here(), "expected ", what, ", found ",
                   AtEndOfStatement() ? "the end" : Quote(Peek().text));
  }

  // A node from `begin` to the last token taken.
  absl::StatusOr<Node> Make(Node::Kind kind, std::string text, int begin,
                            int focus, std::vector<Node> children = {}) const {
    int height = 0;
    for (const Node& child : children) height = std::max(height, child.height);
    if (height >= kMaxHeight) {
      return TooDeep(
          focus, "too many operations are chained, so split the statement: ",
          "max_source_chain", kMaxHeight);
    }
    return Node{
        kind,  std::move(text),     {begin, tokens_[next_ - 1].extent.end},
        focus, std::move(children), height + 1};
  }

  absl::StatusOr<Statement> OneStatement() {
    const int begin = Here();
    Statement statement = {Statement::kResult};
    if (AtWord("del")) {
      Take();
      statement.kind = Statement::kDelete;
    }
    ABSL_ASSIGN_OR_RETURN(statement.nodes.emplace_back(),
                          Tuple(&Parser::Expression));
    if (statement.kind == Statement::kDelete) return statement;
    if (Peek().kind == Token::kSymbol && Peek().text.size() > 1 &&
        Peek().text.ends_with('=')) {
      const Token& symbol = Take();
      ABSL_ASSIGN_OR_RETURN(statement.nodes.emplace_back(),
                            Tuple(&Parser::Expression));
      ABSL_ASSIGN_OR_RETURN(
          Node operation,
          Make(Node::kBinary, symbol.text.substr(0, symbol.text.size() - 1),
               begin, symbol.extent.begin, std::move(statement.nodes)));
      return Statement{Statement::kAugment, Children(std::move(operation))};
    }
    while (Accept("=")) {
      statement.kind = Statement::kAssign;
      ABSL_ASSIGN_OR_RETURN(statement.nodes.emplace_back(),
                            Tuple(&Parser::Expression));
    }
    return statement;
  }

  // Appends items that commas separate, and may follow.
  absl::Status Items(Rule item, std::vector<Node>& items) {
    while (!At(")") && !At("]") && !At("=") && !AtEndOfStatement()) {
      ABSL_ASSIGN_OR_RETURN(items.emplace_back(), (this->*item)());
      if (!Accept(",")) break;
    }
    return absl::OkStatus();
  }

  // One item, or a tuple of them if there is a comma.
  absl::StatusOr<Node> Tuple(Rule item) {
    const int begin = Here();
    ABSL_ASSIGN_OR_RETURN(Node first, (this->*item)());
    if (!Accept(",")) return first;
    std::vector<Node> items = Children(std::move(first));
    ABSL_RETURN_IF_ERROR(Items(item, items));
    return Make(Node::kTuple, "", begin, begin, std::move(items));
  }

  absl::StatusOr<Node> Expression() {
    if (dialect_ == Dialect::kProgram) return Operators();
    return Joined("or", &Parser::Conjunction);
  }

  absl::StatusOr<Node> Conjunction() {
    return Joined("and", &Parser::Negation);
  }

  absl::StatusOr<Node> Joined(const std::string& word, Rule operand) {
    const int begin = Here();
    ABSL_ASSIGN_OR_RETURN(Node left, (this->*operand)());
    while (AtWord(word)) {
      const int focus = Take().extent.begin;
      ABSL_ASSIGN_OR_RETURN(Node right, (this->*operand)());
      ABSL_ASSIGN_OR_RETURN(left,
                            Make(Node::kBinary, word, begin, focus,
                                 Children(std::move(left), std::move(right))));
    }
    return left;
  }

  absl::StatusOr<Node> Negation() {
    std::vector<int> begins;
    while (AtWord("not")) begins.push_back(Take().extent.begin);
    ABSL_ASSIGN_OR_RETURN(Node operand, Operators());
    for (const int begin : std::views::reverse(begins)) {
      ABSL_ASSIGN_OR_RETURN(operand, Make(Node::kUnary, "not", begin, begin,
                                          Children(std::move(operand))));
    }
    return operand;
  }

  // A loop, since a call for each precedence would take seven times the stack.
  absl::StatusOr<Node> Operators() {
    struct Unfinished {
      int begin;
      Node left;
      const Token* symbol;
    };
    std::vector<Unfinished> unfinished;  // The loosest first.
    while (true) {
      int begin = Here();
      ABSL_ASSIGN_OR_RETURN(Node right, Signed());
      const int next = Precedence(Peek());
      for (;
           !unfinished.empty() && Precedence(*unfinished.back().symbol) >= next;
           unfinished.pop_back()) {
        auto& [start, left, symbol] = unfinished.back();
        if (next == kComparison && Precedence(*symbol) == kComparison) {
          return ErrorAt(Here(),
                         "comparisons of tensors cannot be chained; write ",
                         dialect_ == Dialect::kFilter ? "a < b and b < c"
                                                      : "(a < b) & (b < c)");
        }
        begin = start;
        ABSL_ASSIGN_OR_RETURN(
            right,
            Make(Node::kBinary, symbol->text, begin, symbol->extent.begin,
                 Children(std::move(left), std::move(right))));
      }
      if (next == 0) return right;
      unfinished.push_back({begin, std::move(right), &Take()});
    }
  }

  // Signs and powers. Every cycle of the rules passes through here.
  absl::StatusOr<Node> Signed() {
    const int begin = Here();
    const absl::Cleanup leave = [this] { --nesting_; };
    if (++nesting_ > kMaxNesting) {
      return TooDeep(begin, "this is nested too deeply: ", "max_source_nesting",
                     kMaxNesting);
    }
    if (At("-") || At("+") || At("~")) {
      const Token& sign = Take();
      ABSL_ASSIGN_OR_RETURN(Node operand, Signed());
      return Make(Node::kUnary, sign.text, begin, begin,
                  Children(std::move(operand)));
    }
    ABSL_ASSIGN_OR_RETURN(Node base, Postfix());
    const int focus = Here();
    if (!Accept("**")) return base;
    ABSL_ASSIGN_OR_RETURN(Node exponent, Signed());
    return Make(Node::kBinary, "**", begin, focus,
                Children(std::move(base), std::move(exponent)));
  }

  absl::StatusOr<Node> Postfix() {
    const int begin = Here();
    ABSL_ASSIGN_OR_RETURN(Node node, Atom());
    while (At(".") || At("(") || At("[")) {
      int focus = Here();
      Node::Kind kind = Node::kAttribute;
      std::string name;
      std::vector<Node> children = Children(std::move(node));
      if (Accept("(")) {
        kind = Node::kCall;
        focus = children[0].focus;
        ABSL_RETURN_IF_ERROR(Items(&Parser::Argument, children));
        ABSL_RETURN_IF_ERROR(Expect(")"));
      } else if (Accept("[")) {
        kind = Node::kSubscript;
        ABSL_ASSIGN_OR_RETURN(children.emplace_back(),
                              Tuple(&Parser::Subscript));
        ABSL_RETURN_IF_ERROR(Expect("]"));
      } else {
        Take();
        if (Peek().kind != Token::kName) return Expected("a name");
        focus = Here();
        name = Take().text;
      }
      ABSL_ASSIGN_OR_RETURN(
          node, Make(kind, std::move(name), begin, focus, std::move(children)));
    }
    return node;
  }

  absl::StatusOr<Node> Argument() {
    if (Peek().kind != Token::kName || !At("=", 1)) return Expression();
    const int begin = Here();
    const Token& keyword = Take();
    Take();
    ABSL_ASSIGN_OR_RETURN(Node value, Expression());
    return Make(Node::kKeyword, keyword.text, begin, begin,
                Children(std::move(value)));
  }

  absl::StatusOr<Node> Subscript() {
    const int begin = Here();
    const Node none = {Node::kName, "None", {begin, begin}, begin};
    std::vector<Node> parts(3, none);
    if (!At(":")) {
      ABSL_ASSIGN_OR_RETURN(parts[0], Expression());
      if (!At(":")) return std::move(parts[0]);
    }
    for (int i = 1; i < 3 && Accept(":"); ++i) {
      if (At(":") || At(",") || At("]")) continue;
      ABSL_ASSIGN_OR_RETURN(parts[i], Expression());
    }
    return Make(Node::kSlice, "", begin, begin, std::move(parts));
  }

  absl::StatusOr<Node> Atom() {
    const int begin = Here();
    if (Peek().kind == Token::kNumber)
      return Make(Node::kNumber, Take().text, begin, begin);
    if (Peek().kind == Token::kString)
      return Make(Node::kString, Take().text, begin, begin);
    if ((Peek().kind == Token::kName && !IsLogicalWord(Peek())) || At("...")) {
      return Make(Node::kName, Take().text, begin, begin);
    }
    if (Accept("[")) {
      std::vector<Node> items;
      ABSL_RETURN_IF_ERROR(Items(&Parser::Expression, items));
      ABSL_RETURN_IF_ERROR(Expect("]"));
      return Make(Node::kList, "", begin, begin, std::move(items));
    }
    if (!Accept("(")) return Expected("a value");
    if (Accept(")")) return Make(Node::kTuple, "", begin, begin);
    ABSL_ASSIGN_OR_RETURN(Node inner, Tuple(&Parser::Expression));
    ABSL_RETURN_IF_ERROR(Expect(")"));
    return inner;
  }

  const std::vector<Token> tokens_;
  const Dialect dialect_;
  size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Statement>> ParseStatements(std::string_view text,
                                                       Dialect dialect) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Token> tokens, Tokenize(text));
  return Parser(std::move(tokens), dialect).Statements();
}

}  // namespace tensord::language
