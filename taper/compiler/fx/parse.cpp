// Reads what graph/print.cpp writes. Each node goes through the builder, and so is checked.

#include <algorithm>

#include "taper/compiler/fx/building.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/symbolic/parse.h"

namespace taper {
namespace detail {
namespace {

/// The text, and what the graphs in it share.
struct Reading {
  Scanner scanner;
  int depth = 0;
  /// Where the statement began, while one that has been read is being added.
  std::optional<int> statement_line;
};

/// Calls `read_item` for each item of a list that ends with `closer`.
template <class ReadItem>
void read_list(Scanner& scanner, std::string_view closer, ReadItem read_item) {
  if (scanner.accept(closer)) return;
  do {
    read_item();
  } while (scanner.accept(","));
  if (!scanner.accept(closer)) scanner.fail_expected("\",\" or " + quote(closer));
}

std::optional<DType> read_dtype(Scanner& scanner) {
  const std::string_view word = Scanner(scanner).word();
  const auto* found =
      std::ranges::find(all_dtypes, word, [](DType dtype) { return taper::to_string(dtype); });
  if (found == all_dtypes.end()) return std::nullopt;
  scanner.word();
  return *found;
}

/// The symbols that have names at one place in the text, and all that may hold them.
class SymbolScope {
 public:
  SymbolScope(Scanner& scanner, const SymbolScope* outer) : scanner_(scanner), outer_(outer) {}

  /// Reads a name with its range or dtype. A region declares the symbols around it again.
  Scalar define(bool may_be_outer) {
    const std::string name = scan_symbol(scanner_);
    Scalar symbol = make_symbol(name);
    if (const Scalar* known = may_be_outer && outer_ != nullptr ? outer_->find(name) : nullptr)
      symbol = *known;
    if (!symbols_.emplace(name, symbol).second)
      fail<ValueError>("the symbol {} is defined twice", spell_symbol(name));
    return symbol;
  }

  Scalar number() {
    return scan_expression(scanner_, [this](const std::string& name) {
      const Scalar* symbol = find(name);
      if (symbol == nullptr) fail<ValueError>("the symbol {} is not defined", spell_symbol(name));
      return *symbol;
    });
  }

  fx::Type type(int depth = 0) {
    using Kind = fx::Type::Kind;
    if (depth > fx::max_nesting)
      fail<ValueError>("types are nested more than {} deep", fx::max_nesting);
    if (const std::optional<DType> dtype = read_dtype(scanner_))
      return dtype == DType::Bool && !scanner_.sees("[") ? Kind::Bool : layout(*dtype);
    if (scanner_.accept("any")) return Kind::Any;
    if (scanner_.accept("Tensor")) return Kind::Tensor;
    if (scanner_.accept("int")) return Kind::Int;
    if (scanner_.accept("float")) return Kind::Float;
    if (scanner_.accept("object")) return Kind::Object;
    if (scanner_.accept("tuple")) return tuple(depth + 1);
    if (!scanner_.accept("list")) scanner_.fail_expected("a type");
    scanner_.expect("(");
    const fx::Type element = type(depth + 1);
    scanner_.expect(")");
    return fx::Type::list_of(element);
  }

 private:
  const Scalar* find(const std::string& name) const {
    const auto found = symbols_.find(name);
    if (found != symbols_.end()) return &found->second;
    return outer_ != nullptr ? outer_->find(name) : nullptr;
  }

  Scalar make_symbol(const std::string& name) {
    if (scanner_.accept(":")) {
      if (scanner_.accept("bool")) return make_bool_symbol(name);
      scanner_.expect("float");
      return make_float_symbol(name);
    }
    Range range;
    if (scanner_.accept("in")) {
      scanner_.expect("[");
      if (!scanner_.accept("-inf")) range.lower = bound();
      scanner_.expect(",");
      if (!scanner_.accept("inf")) range.upper = bound();
      scanner_.expect("]");
    }
    return make_int_symbol(name, range);
  }

  SymInt integer() {
    const Scalar value = number();
    if (value.dtype() != DType::Int64) fail<ValueError>("{} is not an integer", value);
    return value.to_int();
  }

  int64_t bound() {
    const SymInt value = integer();
    if (!value.is_constant()) fail<ValueError>("the bound {} is not a constant", value);
    return value.value();
  }

  Shape integers() {
    Shape values;
    scanner_.expect("[");
    read_list(scanner_, "]", [&] { values.push_back(integer()); });
    return values;
  }

  fx::Type layout(DType dtype) {
    const Shape sizes = integers();
    const Shape strides =
        scanner_.accept("strides") ? integers() : contiguous_type(dtype, sizes).strides;
    return {dtype, sizes, strides, scanner_.accept("at") ? bound() : 0};
  }

  bool sees_field_name() const {
    Scanner ahead = scanner_;
    return ahead.sees("\"") || (!ahead.word().empty() && ahead.sees(":"));
  }

  fx::Type tuple(int depth) {
    scanner_.expect("(");
    const bool is_named = sees_field_name();
    bool is_variadic = false;
    std::vector<std::pair<std::string, fx::Type>> fields;
    std::vector<fx::Type> elements;
    read_list(scanner_, ")", [&] {
      if (is_named) {
        std::string name = scanner_.name();
        scanner_.expect(":");
        fields.emplace_back(std::move(name), type(depth));
      } else if (elements.size() == 1 && scanner_.accept("...")) {
        is_variadic = true;
        if (!scanner_.sees(")")) scanner_.fail_expected("\")\"");
      } else {
        elements.push_back(type(depth));
      }
    });
    if (is_named) return fx::Type::named_tuple(fields);
    return is_variadic ? fx::Type::tuple_of(elements[0]) : fx::Type::tuple(elements);
  }

  Scanner& scanner_;
  const SymbolScope* outer_;
  std::unordered_map<std::string, Scalar> symbols_;
};

class GraphReader {
 public:
  GraphReader(Reading& reading, const SymbolScope* outer)
      : reading_(reading), scanner_(reading.scanner), symbols_(scanner_, outer) {}

  fx::Graph read() {
    if (scanner_.peek() == '\n') scanner_.end_line();
    while (!scanner_.accept("return")) {
      if (scanner_.at_end() || scanner_.sees("}")) scanner_.fail_expected("a line with \"return\"");
      read_statement();
      scanner_.end_line();
    }
    fx::Values outputs;
    while (scanner_.peek() != '\n') {
      if (!outputs.empty()) scanner_.expect(",");
      outputs.push_back(read_value());
    }
    graph_.set_outputs(outputs);
    scanner_.end_line();
    return graph_;
  }

 private:
  void read_statement() {
    if (scanner_.accept("symbol")) {
      FxAccess::state(graph_)->declare(symbols_.define(true));
    } else if (scanner_.accept("input")) {
      read_input();
    } else if (scanner_.accept("attribute")) {
      read_attribute();
    } else if (scanner_.accept("write")) {
      const fx::Value target = read_value();
      scanner_.expect("=");
      graph_.add_write(target, read_value());
    } else {
      read_node();
    }
  }

  std::string read_name() {
    if (!scanner_.accept("%")) scanner_.fail_expected("a value such as %x");
    return scanner_.name(".");
  }

  std::pair<std::string, fx::Type> read_definition() {
    std::string name = read_name();
    if (!defined_.insert(name).second) fail<ValueError>("%{} is defined twice", name);
    return {std::move(name), scanner_.accept(":") ? symbols_.type() : fx::Type()};
  }

  fx::Value read_value() {
    const std::string name = read_name();
    const auto found = values_.find(name);
    if (found == values_.end()) fail<ValueError>("%{} is used before it is defined", name);
    return found->second;
  }

  void read_input() {
    const auto [name, type] = read_definition();
    values_.emplace(name, scanner_.accept("=") ? graph_.add_symbol_input(name, symbols_.number())
                                               : graph_.add_input(name, type));
  }

  void read_attribute() {
    const auto [name, type] = read_definition();
    if (scanner_.sees("{")) {
      values_.emplace(name, graph_.add_attribute(name, read_nested(nullptr)));
      return;
    }
    Label label{.name = name, .attribute = std::make_shared<const fx::Argument>()};
    const Tensor token = make_token(type, label);
    const auto& state = FxAccess::state(graph_);
    values_.emplace(name, FxAccess::value(state, state->add_input(token, std::move(label))));
  }

  fx::Graph read_nested(const SymbolScope* outer) {
    const ScopedValue deeper(reading_.depth, reading_.depth + 1);
    if (reading_.depth > fx::max_nesting)
      fail<ValueError>("graphs are nested more than {} deep", fx::max_nesting);
    scanner_.expect("{");
    const fx::Graph nested = GraphReader(reading_, outer).read();
    scanner_.expect("}");
    return nested;
  }

  bool sees_operator() const {
    Scanner ahead = scanner_;
    return !ahead.word(".:").empty() && ahead.sees("(");
  }

  void read_node() {
    const int line = scanner_.line();
    fx::NodeOptions options{.types = std::vector<fx::Type>()};
    std::vector<std::string> names;
    if (!sees_operator()) read_list(scanner_, "=", [&] { read_result(names, options); });
    const std::vector<const Operator*> candidates = read_operator();

    fx::Arguments arguments;
    fx::Keywords keywords;
    scanner_.expect("(");
    read_list(scanner_, ")", [&] {
      if (Scanner ahead = scanner_; !ahead.word().empty() && !ahead.sees("==") && ahead.sees("=")) {
        const std::string keyword(scanner_.word());
        scanner_.expect("=");
        keywords.emplace_back(keyword, read_argument());
      } else if (keywords.empty()) {
        arguments.push_back(read_argument());
      } else {
        scanner_.fail_expected("an argument with a name");
      }
    });
    options.origin = read_origin();
    while (scanner_.sees("{")) options.regions.push_back(read_nested(&symbols_));

    reading_.statement_line = line;
    const fx::Values results =
        add_call(graph_, resolve_call(candidates, arguments, keywords), options).results();
    reading_.statement_line.reset();
    // The first name has served for all results, with suffixes that the others may want.
    for (size_t i = 1; i < results.size(); ++i) results[i].set_name(names[0] + '\n');
    for (size_t i = 0; i < results.size(); ++i) {
      results[i].set_name(names[i]);
      values_.emplace(names[i], results[i]);
    }
  }

  void read_result(std::vector<std::string>& names, fx::NodeOptions& options) {
    if (!scanner_.sees("%")) {
      options.symbols.push_back(symbols_.define(false));
      return;
    }
    const auto [name, type] = read_definition();
    if (names.empty()) options.name = name;
    names.push_back(name);
    options.types->push_back(type);
  }

  /// As printed, "aten::max" is the overload without a name, if there is one.
  std::vector<const Operator*> read_operator() {
    if (!sees_operator()) scanner_.fail_expected("an operator and its arguments");
    const std::string name(scanner_.word(".:"));
    std::vector<const Operator*> exact;
    if (name.find(':') != std::string::npos) exact = operators_named(name + ".default");
    return exact.empty() ? known_operators_named(name) : exact;
  }

  fx::Argument read_argument() {
    if (!scanner_.accept("[")) return read_item();
    fx::Arguments items;
    read_list(scanner_, "]", [&] { items.push_back(read_item()); });
    return items;
  }

  fx::Argument read_item() {
    if (scanner_.accept("None")) return {};
    if (scanner_.sees("%")) return read_value();
    if (scanner_.sees("\"")) return scanner_.quoted();
    if (const std::optional<DType> dtype = read_dtype(scanner_)) return *dtype;
    return symbols_.number();
  }

  fx::Origin read_origin() {
    fx::Origin origin;
    if (scanner_.accept("in")) origin.module_path = scanner_.quoted();
    if (scanner_.accept("at")) origin.location = scanner_.quoted();
    while (scanner_.accept("with")) {
      const std::string key = scanner_.name();
      scanner_.expect("=");
      origin.tags[key] = scanner_.quoted();
    }
    return origin;
  }

  Reading& reading_;
  Scanner& scanner_;
  SymbolScope symbols_;
  fx::Graph graph_;
  std::unordered_set<std::string> defined_;
  std::unordered_map<std::string, fx::Value> values_;
};

}  // namespace
}  // namespace detail

fx::Graph fx::parse(std::string_view text) {
  // A node takes a line, and counting those is far quicker than reading them.
  constexpr int64_t most_lines = 1'000'000;
  if (std::ranges::count(text, '\n') > most_lines)
    detail::fail<ValueError>("the text is over the limit of {} lines", most_lines);
  detail::Reading reading{detail::Scanner(text)};
  try {
    const Graph graph = detail::GraphReader(reading, nullptr).read();
    if (!reading.scanner.at_end()) reading.scanner.fail_expected("the end of the text");
    return graph;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    detail::fail<ValueError>("line {}: {}", reading.statement_line.value_or(reading.scanner.line()),
                             error.what());
  }
}

}  // namespace taper
