#include "taper/formats/pt2/signature.h"

#include <algorithm>
#include <map>
#include <set>

#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"
#include "taper/core/symbolic/expect.h"
#include "taper/ops/indexing/data_dependent.h"

namespace taper::detail::pt2 {
namespace {

std::string sizes_text(const Input& input) {
  std::string text;
  for (const Formula& size : input.sizes) text += (text.empty() ? "" : ", ") + size.text();
  return printable(fmt::format("[{}]", text));
}

/// As in `, where s0 is 5`. `origin` may add to each name.
std::string values_text(const Formula& formula, const Formula::Lookup& lookup,
                        const std::function<std::string(const std::string&)>& origin = {}) {
  std::string text;
  std::set<std::string> shown;
  for (const std::string& name : formula.names()) {
    const std::optional<Scalar> value = lookup(name);
    if (!value || !shown.insert(name).second) continue;
    text += fmt::format("{} {} is {}{}", text.empty() ? ", where" : " and", printable(name), *value,
                        origin ? origin(name) : "");
  }
  return text;
}

/// The values of the symbols in one call.
class Solution {
 public:
  explicit Solution(const Signature& signature) : signature_(signature) {}

  /// Gives a value to the symbol of `formula`, if it has one that has none yet.
  void solve(const Formula& formula, const SymInt& value, size_t input) {
    if (!formula.is_linear() || formula.value(lookup_)) return;
    const auto at = [&](int64_t symbol) {
      return formula.value([&](const std::string&) { return Scalar(symbol); })->to_int();
    };
    const SymInt scale = at(1) - at(0);
    if (scale != 0) symbols_.try_emplace(formula.names().front(), (value - at(0)) / scale, input);
  }

  /// Whether `value` is that of `formula`. If no input tells its symbols, the formula as a whole
  /// stands for one.
  bool fits(const Formula& formula, const SymInt& value, size_t input) {
    if (const std::optional<SymInt> wanted = value_of(formula)) return expect(*wanted == value);
    symbols_.try_emplace(formula.text(), value, input);
    return true;
  }

  std::optional<SymInt> value_of(const Formula& formula) const {
    std::optional<Scalar> value = formula.value(lookup_);
    if (!value) value = lookup_(formula.text());
    return value ? std::optional(value->to_int()) : std::nullopt;
  }

  /// Whether the formula is a symbol that an integer argument gave.
  bool is_number(const Formula& formula) const {
    const auto symbol = symbols_.find(formula.text());
    return symbol != symbols_.end() && signature_.inputs[symbol->second.second].is_number;
  }

  /// As in `, where s0 is 5 from "x"`.
  std::string explain(const Formula& formula) const {
    return values_text(formula, lookup_, [&](const std::string& name) {
      return fmt::format(" from {:?}", signature_.inputs[symbols_.at(name).second].name);
    });
  }

 private:
  const Formula::Lookup lookup_ = [this](const std::string& name) -> std::optional<Scalar> {
    const auto found = symbols_.find(name);
    return found != symbols_.end() ? std::optional<Scalar>(found->second.first) : std::nullopt;
  };

  const Signature& signature_;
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

[[noreturn]] void refuse_assumption(const Formula& formula, std::string_view bound,
                                    std::string_view outcome, std::string_view values,
                                    bool is_about_layout = false) {
  fail<ShapeError>("the model was exported assuming {}{}, which {} for these inputs{}. {}",
                   printable(formula.text()), bound, outcome, values,
                   is_about_layout
                       ? "Lay them out like the example, or export it again with a clone() of the "
                         "example, which is no slice."
                       : "Pass other sizes, or export it again with other dynamic_shapes.");
}

void check_ranges(const Signature& signature, const Solution& solution) {
  for (const auto& [formula, range] : signature.ranges) {
    // Any other range is that of a size from data, which the graph itself asserts.
    const std::optional<SymInt> value = solution.value_of(formula);
    if (!value) continue;
    const auto refuse = [&](std::string_view relation, int64_t bound) {
      refuse_assumption(formula, fmt::format(" {} {}", relation, bound), "fails",
                        solution.explain(formula));
    };
    // Exporting assumes two or more of any dynamic size, and PyTorch does not hold callers to that.
    const bool has_lower =
        range.lower == 2 ? solution.is_number(formula) : range.lower > Range().lower + 1;
    if (has_lower && !expect(*value >= range.lower)) refuse(">=", range.lower);
    if (range.upper < Range().upper - 1 && !expect(*value <= range.upper))
      refuse("<=", range.upper);
  }
}

/// Of the row-major tensor that `x` is a slice of, as far as its strides tell.
std::optional<Scalar> size_of_base(const Tensor& x, int64_t dim) {
  if (dim == 0 || x.stride(dim) < 1 || x.stride(dim - 1) % x.stride(dim) != 0) return std::nullopt;
  return x.stride(dim - 1) / x.stride(dim);
}

std::optional<Scalar> measured(const Measure& measure, const Tensor& x, const Scalar& number) {
  if (measure.kind == Source::Kind::Value) return number;
  // A tensor without gaps can stand for its own base.
  if (measure.is_of_base && !x.is_contiguous()) {
    const bool is_size = measure.kind == Source::Kind::Size && measure.dim < x.dim();
    return is_size ? size_of_base(x, measure.dim) : std::nullopt;
  }
  if (measure.kind == Source::Kind::Offset) return x.storage_offset();
  if (measure.dim >= x.dim()) return std::nullopt;
  return measure.kind == Source::Kind::Size ? x.size(measure.dim) : x.stride(measure.dim);
}

void check_guards(const Signature& signature, const Tensors& given,
                  const std::vector<Scalar>& numbers) {
  const Formula::Lookup lookup = [&](const std::string& name) {
    const Measure& measure = signature.measures.at(name);
    return measured(measure, given[measure.input], numbers[measure.input]);
  };
  const auto is_about_layout = [&](const std::string& name) {
    const Measure& measure = signature.measures.at(name);
    return measure.is_of_base || measure.kind == Source::Kind::Stride;
  };
  for (const Formula& guard : signature.guards) {
    std::string outcome = "cannot be checked";
    try {
      if (const std::optional<Scalar> holds = guard.value(lookup)) {
        if (expect(holds->to_bool())) continue;
        outcome = "fails";
      }
    } catch (const ValueError& error) {
      outcome += fmt::format(" ({})", error.what());
    }
    refuse_assumption(guard, "", outcome, values_text(guard, lookup),
                      std::ranges::any_of(guard.names(), is_about_layout));
  }
}

}  // namespace

std::vector<Scalar> Signature::check(const Tensors& given, std::optional<DType> floating) const {
  if (given.size() != inputs.size()) {
    fail<ValueError>("the model was given {} inputs, but takes {}: {}", given.size(), inputs.size(),
                     text());
  }
  Solution solution(*this);
  std::vector<Scalar> numbers(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = inputs[i];
    check_kind(input, given[i], floating);
    for (size_t d = 0; d < input.sizes.size(); ++d) {
      solution.solve(input.sizes[d], given[i].sizes()[d], i);
    }
    if (input.is_number) numbers[i] = item(given[i]);
    if (input.number) solution.solve(*input.number, numbers[i].to_int(), i);
  }

  for (size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = inputs[i];
    for (size_t d = 0; d < input.sizes.size(); ++d) {
      if (!solution.fits(input.sizes[d], given[i].sizes()[d], i)) {
        misshapen(input, given[i], solution.explain(input.sizes[d]));
      }
    }
    if (input.number && !solution.fits(*input.number, numbers[i].to_int(), i)) {
      fail<ValueError>("the input {:?} is {}, but the model was exported for {}{}.", input.name,
                       numbers[i], printable(input.number->text()),
                       solution.explain(*input.number));
    }
  }
  check_ranges(*this, solution);
  check_guards(*this, given, numbers);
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
