#include "taper/pt2/signature.h"

#include <map>

#include "taper/base/fail.h"
#include "taper/base/printable.h"
#include "taper/ops/data_dependent.h"
#include "taper/symbolic/expect.h"

namespace taper::detail::pt2 {
namespace {

std::string sizes_text(const Input& input) {
  std::string text;
  for (const std::optional<Formula>& size : input.sizes) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", size ? size->text() : "?");
  }
  return printable(fmt::format("[{}]", text));
}

/// The values of the symbols in one call.
class Solution {
 public:
  Solution(const Signature& signature, const Tensors& given)
      : signature_(signature), given_(given) {}

  /// Gives a value to the symbol of `formula`, if it has one that has none yet.
  void solve(const Formula& formula, const SymInt& value, size_t input) {
    if (formula.value(lookup) || !formula.is_linear()) return;
    const auto at = [&](int64_t symbol) {
      return formula.value([&](const std::string&) { return SymInt(symbol); })->value();
    };
    const SymInt scale = SymInt(at(1)) - at(0);
    if (scale != 0) symbols_.try_emplace(formula.names().front(), (value - at(0)) / scale, input);
  }

  void name_number(size_t input, const SymInt& value) {
    symbols_.try_emplace(signature_.inputs[input].name, value, input);
  }

  /// As in `, where s0 is 5 from "x"`.
  std::string explain(const Formula& formula) const {
    std::string text;
    for (const std::string& name : formula.names()) {
      const auto symbol = symbols_.find(name);
      text += fmt::format("{} {} is {}", text.empty() ? ", where" : " and", printable(name),
                          *lookup(name));
      if (symbol == symbols_.end()) continue;
      text += fmt::format(" from {:?}", signature_.inputs[symbol->second.second].name);
    }
    return text;
  }

  const Formula::Lookup lookup = [this](const std::string& name) -> std::optional<SymInt> {
    if (const auto found = symbols_.find(name); found != symbols_.end()) return found->second.first;
    for (size_t i = 0; i < given_.size() && name.ends_with(')'); ++i) {
      const std::string& input = signature_.inputs[i].name;
      for (int64_t d = 0; d < given_[i].dim() && name.starts_with(input); ++d) {
        if (name == fmt::format("{}.size({})", input, d)) return given_[i].size(d);
      }
    }
    return std::nullopt;
  };

 private:
  const Signature& signature_;
  const Tensors& given_;
  /// With the input that gave the value.
  std::map<std::string, std::pair<SymInt, size_t>> symbols_;
};

[[noreturn]] void misshapen(const Input& input, const Tensor& given, std::string_view detail) {
  fail<ShapeError>(
      "the input {:?} has the sizes {}, but the model was exported for {}{}. Pass such sizes, or "
      "export it again with other dynamic_shapes.",
      input.name, to_string(given.sizes()), sizes_text(input), detail);
}

void check_kind(const Input& input, const Tensor& given, std::optional<DType> floating) {
  if (!given.defined()) fail<ValueError>("the input {:?} is an undefined tensor", input.name);
  if (given.dtype() != input.dtype && !(is_floating(input.dtype) && given.dtype() == floating)) {
    fail<DTypeError>("the input {:?} is {}, but the model was exported for {}. Convert it.",
                     input.name, given.dtype(), input.dtype);
  }
  if (given.dim() != std::ssize(input.sizes)) misshapen(input, given, "");
}

void check_assumptions(const Signature& signature, const Solution& solution) {
  const auto refuse = [&](const Formula& formula, std::string_view bound) {
    fail<ShapeError>(
        "the model was exported assuming {}{}, which fails for these inputs{}. Pass other sizes, "
        "or export it again with other dynamic_shapes.",
        printable(formula.text()), bound, solution.explain(formula));
  };
  for (const auto& [formula, range] : signature.ranges) {
    const std::optional<SymInt> value = formula.value(solution.lookup);
    if (!value) continue;
    // Exporting assumes two or more of any dynamic size, and PyTorch does not hold callers to that.
    if (range.lower > 2 && !expect(*value >= range.lower)) {
      refuse(formula, fmt::format(" >= {}", range.lower));
    }
    if (range.upper < Range().upper - 1 && !expect(*value <= range.upper)) {
      refuse(formula, fmt::format(" <= {}", range.upper));
    }
  }
  for (const Formula& guard : signature.guards) {
    const std::optional<SymBool> holds = guard.condition(solution.lookup);
    if (holds && !expect(*holds)) refuse(guard, "");
  }
}

}  // namespace

std::vector<Scalar> Signature::check(const Tensors& given, std::optional<DType> floating) const {
  if (given.size() != inputs.size()) {
    fail<ValueError>("the model was given {} inputs, but takes {}: {}", given.size(), inputs.size(),
                     text());
  }
  Solution solution(*this, given);
  std::vector<Scalar> numbers(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = inputs[i];
    check_kind(input, given[i], floating);
    for (size_t d = 0; d < input.sizes.size(); ++d) {
      if (input.sizes[d]) solution.solve(*input.sizes[d], given[i].sizes()[d], i);
    }
    if (input.is_number) numbers[i] = item(given[i]);
    if (input.number) {
      solution.solve(*input.number, numbers[i].to_int(), i);
      solution.name_number(i, numbers[i].to_int());
    }
  }

  for (size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = inputs[i];
    const auto fits = [&](const std::optional<Formula>& formula, const SymInt& value) {
      const std::optional<SymInt> wanted = formula ? formula->value(solution.lookup) : std::nullopt;
      return !wanted || expect(*wanted == value);
    };
    for (size_t d = 0; d < input.sizes.size(); ++d) {
      if (!fits(input.sizes[d], given[i].sizes()[d])) {
        misshapen(input, given[i], solution.explain(*input.sizes[d]));
      }
    }
    if (input.number && !fits(input.number, numbers[i].to_int())) {
      fail<ValueError>("the input {:?} is {}, but the model was exported for {}{}.", input.name,
                       numbers[i], printable(input.number->text()),
                       solution.explain(*input.number));
    }
  }
  check_assumptions(*this, solution);
  return numbers;
}

std::string Signature::text() const {
  std::string text;
  for (const Input& input : inputs) {
    text += fmt::format("{}{:?} {}{}", text.empty() ? "" : ", ", input.name, input.dtype,
                        sizes_text(input));
  }
  return text.empty() ? "nothing" : text;
}

}  // namespace taper::detail::pt2
