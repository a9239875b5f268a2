#include <algorithm>
#include <bit>
#include <charconv>

#include "tests/backends/cuda/simulator/error.h"
#include "tests/backends/cuda/simulator/ptx/lexer.h"
#include "tests/backends/cuda/simulator/ptx/syntax.h"

namespace simulator {
namespace {

constexpr double newest_version = 9.0;  // CUDA 13.0's.

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  ModuleSyntax module() {
    ModuleSyntax result;
    result.target = header();
    while (peek().kind != Token::Kind::End) {
      if (skip_annotation()) continue;
      bool external = accept(".extern");
      if (!external && !accept(".visible")) accept(".weak");
      if (peek().text == ".entry" || peek().text == ".func") {
        if (std::optional<Routine> found = routine()) result.routines.push_back(std::move(*found));
      } else {
        result.variables.push_back(declaration());
        result.variables.back().external = external;
        expect(";");
      }
    }
    return result;
  }

 private:
  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    refuse("line ", peek().line, ": expected ", wanted, " but found ", peek().text);
  }

  bool accept(std::string_view text) {
    if (peek().text != text) return false;
    ++position_;
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text)) unexpected(text);
  }

  std::string_view next(Token::Kind kind, std::string_view wanted) {
    if (peek().kind != kind) unexpected(wanted);
    return tokens_[position_++].text;
  }

  std::string_view name() { return next(Token::Kind::Name, "a name"); }

  int header() {
    expect(".version");
    if (std::bit_cast<double>(number().value) > newest_version) {
      fail(Result::UnsupportedPtxVersion, "the PTX is newer than the driver");
    }
    expect(".target");
    int target = accept("sm_80") ? 80 : accept("sm_90") || accept("sm_90a") ? 90 : 0;
    if (target == 0) unexpected("sm_80 or sm_90");
    expect(".address_size");
    expect("64");
    return target;
  }

  // These do not change what a program does.
  bool skip_annotation() {
    if (peek().text != ".pragma" && peek().text != ".loc" && peek().text != ".file") return false;
    int line = peek().line;
    while (peek().line == line && peek().kind != Token::Kind::End && !accept(";")) ++position_;
    return true;
  }

  Operand number() {
    bool negative = accept("-");
    if (peek().kind != Token::Kind::Number) unexpected("a number");
    std::string_view text = peek().text;
    Operand result{Operand::Kind::Integer};
    if (text.ends_with('U')) text.remove_suffix(1);
    std::from_chars_result read{};
    if (text.find('.') != std::string_view::npos) {
      double value = 0;
      read = std::from_chars(text.begin(), text.end(), value);
      result = {Operand::Kind::Double, {}, std::bit_cast<uint64_t>(negative ? -value : value)};
    } else {
      char prefix = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
      if (prefix == 'f') result.kind = Operand::Kind::Single;
      if (prefix == 'd') result.kind = Operand::Kind::Double;
      int base = prefix == 'b' ? 2 : prefix > '9' ? 16 : text[0] == '0' ? 8 : 10;
      read = std::from_chars(text.begin() + (prefix > '9' ? 2 : 0), text.end(), result.value, base);
      if (negative && result.kind != Operand::Kind::Integer) unexpected("an integer");
      if (negative) result.value = -result.value;
    }
    if (read.ec != std::errc() || read.ptr != text.end()) unexpected("a number");
    ++position_;
    return result;
  }

  std::vector<uint64_t> numbers() {
    std::vector<uint64_t> result;
    do {
      result.push_back(number().value);
    } while (accept(","));
    return result;
  }

  std::vector<Operand> operands_until(std::string_view closer) {
    std::vector<Operand> result;
    while (!accept(closer)) {
      if (!result.empty()) expect(",");
      result.push_back(operand());
    }
    return result;
  }

  Operand operand() {
    if (accept("{")) return {.kind = Operand::Kind::List, .items = operands_until("}")};
    if (accept("(")) return {.kind = Operand::Kind::List, .items = operands_until(")")};
    if (accept("[")) {
      Operand result = operand();
      result.kind = Operand::Kind::Address;
      expect("]");
      return result;
    }
    if (peek().kind == Token::Kind::Number || peek().text == "-") return number();
    Operand result;
    result.negated = accept("!");
    result.name = name();
    if (peek().kind == Token::Kind::Directive) {  // As in `%tid.x`.
      result.name = {result.name.begin(), tokens_[position_++].text.end()};
    }
    if (accept("+")) result.value = number().value;
    if (accept("|")) return {.kind = Operand::Kind::Pair, .items = {result, operand()}};
    return result;
  }

  Declaration declaration() {
    Declaration result;
    std::optional<Space> space = space_named(peek().text.substr(1));
    if (!space) unexpected("a declaration");
    ++position_;
    result.space = *space;
    bool about_pointee = false;
    while (peek().kind == Token::Kind::Directive) {
      std::string_view word = peek().text.substr(1);
      if (accept(".align")) {
        uint64_t alignment = number().value;
        if (!about_pointee) result.alignment = alignment;
        continue;
      }
      about_pointee |= word == "ptr";
      if (std::optional<Type> type = type_named(word)) {
        result.type = *type;
      } else if (!about_pointee) {
        unexpected("a type");
      }
      ++position_;
    }
    if (result.type.bits == 0) unexpected("a type");
    result.alignment =
        std::max<uint64_t>({result.alignment, 1, static_cast<uint64_t>(result.type.bytes())});
    declarator(result);
    return result;
  }

  void declarator(Declaration& result) {
    result.name = name();
    result.bytes = result.type.bytes();
    result.numbered = 0;
    if (accept("<")) {
      result.numbered = static_cast<int>(number().value);
      expect(">");
    }
    while (accept("[")) {
      result.bytes *= peek().text == "]" ? 0 : number().value;
      expect("]");
    }
    if (accept("=")) {
      result.initializer = accept("{") ? operands_until("}") : std::vector{number()};
    }
  }

  std::vector<Declaration> parameters() {
    std::vector<Declaration> result;
    if (!accept("(")) return result;
    while (!accept(")")) {
      if (!result.empty()) expect(",");
      result.push_back(declaration());
    }
    return result;
  }

  std::optional<Routine> routine() {
    Routine result;
    result.is_kernel = tokens_[position_++].text == ".entry";
    result.results = parameters();
    result.name = name();
    result.parameters = parameters();
    while (!accept("{")) {
      if (accept(";")) return std::nullopt;
      if (accept(".maxntid")) {
        result.max_threads = numbers();
      } else if (accept(".reqntid")) {
        result.required_threads = numbers();
      } else if (accept(".minnctapersm") || accept(".maxnreg")) {
        number();
      } else if (!accept(".noreturn") && !skip_annotation()) {
        unexpected("a body");
      }
    }
    result.body = block();
    return result;
  }

  std::vector<Statement> block() {
    using Kind = Statement::Kind;
    std::vector<Statement> body;
    while (!accept("}")) {
      if (skip_annotation()) continue;
      int line = peek().line;
      if (accept("{")) {
        body.push_back({.kind = Kind::Block, .line = line, .body = block()});
      } else if (peek().kind == Token::Kind::Directive) {
        body.push_back({.kind = Kind::Declaration, .line = line, .declaration = declaration()});
        while (accept(",")) {
          body.push_back(body.back());
          declarator(body.back().declaration);
        }
        expect(";");
      } else if (peek(1).text == ":") {
        body.push_back({.kind = Kind::Label, .line = line, .name = name()});
        expect(":");
        if (accept(".branchtargets")) {
          body.back().kind = Kind::BranchTargets;
          body.back().operands = operands_until(";");
        }
      } else {
        body.push_back(instruction());
      }
    }
    return body;
  }

  Statement instruction() {
    Statement result{.line = peek().line};
    if (accept("@")) result.guard = operand();
    result.name = name();
    while (peek().kind == Token::Kind::Directive) {
      result.modifiers.push_back(tokens_[position_++].text.substr(1));
    }
    result.operands = operands_until(";");
    return result;
  }

  std::vector<Token> tokens_;
  size_t position_ = 0;
};

}  // namespace

uint64_t literal_bits(const Operand& literal, Type type) {
  using enum Operand::Kind;
  if (literal.kind == Integer) {
    if (type.is_float()) refuse("an integer stands where a floating-point number must");
    return type == pred ? literal.value != 0 : literal.value;
  }
  if (literal.kind != Single && literal.kind != Double) refuse("expected a number");
  if (literal.kind == Double && type == f32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(literal.value)));
  }
  if (literal.kind == Single && type == f64) {
    double wide = std::bit_cast<float>(static_cast<uint32_t>(literal.value));
    return std::bit_cast<uint64_t>(wide);
  }
  if (type.bits != (literal.kind == Single ? 32 : 64)) refuse("a number has the wrong size");
  return literal.value;
}

ModuleSyntax parse_module(std::string_view text) { return Parser(text).module(); }

}  // namespace simulator
