#include "tests/compiler/programs/draft.h"

#include <limits>

#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

constexpr int64_t most_elements = 400;
constexpr int64_t most_elements_with_long_axes = 1 << 20;
constexpr int64_t most_dimensions = 5;

bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) return false;
  const size_t lead = to.size() - from.size();
  for (size_t d = 0; d < from.size(); ++d) {
    if (from[d] != 1 && from[d] != to[lead + d]) return false;
  }
  return true;
}

bool is_too_large(const Tensor& x, const Theme& theme) {
  return x.numel() > (theme.has_long_axes ? most_elements_with_long_axes : most_elements) ||
         x.dim() > most_dimensions;
}

}  // namespace

Var Draft::add(Step step) {
  step.no_grad = no_grad;
  if (!step.is_statement && !step.result) step.result = new_var();
  try {
    step.run(scope);
  } catch (const InternalError&) {
    // Kept, so that the comparison reports it.
    steps_.push_back(std::move(step));
    throw Rejected();
  } catch (const Error&) {
    throw Rejected{std::move(step)};
  }
  steps_.push_back(std::move(step));
  return steps_.back().result ? *steps_.back().result : steps_.back().operands.front();
}

std::optional<Var> Draft::find(const Filter& filter) {
  Vars passing;
  for (const auto& [var, tensor] : scope) {
    if (tensor.defined() && !is_too_large(tensor, theme) && filter(tensor)) passing.push_back(var);
  }
  if (passing.empty()) return std::nullopt;
  return dice.percent(30) ? passing.back() : dice.among(passing);
}

Var Draft::pick(const Filter& filter) {
  const std::optional<Var> found = find(filter);
  if (!found) throw Rejected();
  return *found;
}

Var Draft::pick(int64_t least_rank) {
  // Empty tensors breed, so they would otherwise take over.
  const bool may_be_empty = dice.percent(30);
  // So would small ones.
  if (theme.has_long_axes && dice.percent(70)) {
    const auto is_large = [&](const Tensor& x) {
      return x.dim() >= least_rank && x.numel() > most_elements;
    };
    if (const std::optional<Var> large = find(is_large)) return *large;
  }
  return pick(
      [&](const Tensor& x) { return x.dim() >= least_rank && (may_be_empty || x.numel() != 0); });
}

int64_t Draft::dim_of(Var x) {
  const int64_t rank = scope.at(x).dim();
  const int64_t dim = dice.below(rank);
  return dice.percent(20) ? dim - rank : dim;
}

Extents Draft::sizes_of(Var x) const {
  Extents sizes;
  for (int64_t d = 0; d < scope.at(x).dim(); ++d) sizes.emplace_back(x, d);
  return sizes;
}

Scalar Draft::number(DType dtype) {
  using Limits = std::numeric_limits<double>;
  if (dtype == DType::Bool) return dice.percent(50);
  if (!is_floating(dtype) || dice.percent(40))
    return dice.between(dtype == DType::UInt8 ? 0 : -2, 3);
  if (theme.has_special_values && dice.percent(15))
    return dice.among({Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()});
  return dice.among({0.5, -1.5, 2.0, 1.0, -1.0, 0.0, -0.0});
}

Var Draft::constant(const Extents& sizes, DType dtype) {
  return add(STEP(sample, sizes, dtype, dice.below(100)));
}

std::optional<Var> Draft::cut(Var source, const Extents& sizes) {
  const Shape wanted = evaluate(sizes, scope);
  const int64_t rank = std::ssize(wanted);
  if (scope.at(source).numel() == 0) return std::nullopt;
  while (scope.at(source).dim() > rank)
    source = add(STEP(select, source, dim_of(source), dice.between(-1, 0)));
  while (scope.at(source).dim() < rank)
    source = add(STEP(unsqueeze, source, dice.between(0, scope.at(source).dim())));
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t spare = size(source, d) - wanted[d].value();
    if (spare > 0) source = add(STEP(narrow, source, d, dice.between(0, spare), sizes[d]));
    if (spare < 0 && size(source, d) != 1) source = add(STEP(narrow, source, d, 0, 1));
  }
  return scope.at(source).sizes() == wanted ? source : add(STEP(expand, source, sizes));
}

Var Draft::with_sizes(const Extents& sizes, std::optional<DType> dtype) {
  const Shape wanted = evaluate(sizes, scope);
  std::optional<Var> found;
  if (dice.percent(70)) found = find([&](const Tensor& x) { return x.sizes() == wanted; });
  if (!found && dice.percent(85)) found = cut(pick(), sizes);
  if (!found) return constant(sizes, dtype ? *dtype : this->dtype());
  return dtype && scope.at(*found).dtype() != *dtype ? add(STEP(to, *found, *dtype)) : *found;
}

Var Draft::partner(Var x, std::optional<DType> dtype) {
  const Tensor whole = scope.at(x);
  const bool may_be_itself = dice.percent(25);
  const std::optional<Var> found = find([&](const Tensor& other) {
    return broadcasts_to(other.sizes(), whole.sizes()) && (!dtype || other.dtype() == *dtype) &&
           (may_be_itself || !other.is_same(whole));
  });
  if (found && dice.percent(75)) return *found;
  Extents sizes = sizes_of(x);
  if (!sizes.empty() && dice.percent(30)) sizes.erase(sizes.begin());
  if (!sizes.empty() && dice.percent(30)) sizes[dice.below(std::ssize(sizes))] = 1;
  return with_sizes(sizes, dtype);
}

Term Draft::term_for(Var x) {
  const DType own = scope.at(x).dtype();
  if (dice.percent(30)) return number(own);
  return partner(x, is_floating(own) ? std::nullopt : std::optional(own));
}

Var Draft::positions(Var x, int64_t dim, const Extents& sizes) {
  const DType dtype = dice.percent(85) ? DType::Int64 : DType::Int32;
  const Var any = dice.percent(25) ? with_sizes(sizes, dtype) : constant(sizes, dtype);
  return dice.percent(98) ? add(STEP(remainder, any, Extent(x, dim))) : any;
}

}  // namespace taper::test
