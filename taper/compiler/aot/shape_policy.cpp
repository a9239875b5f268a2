#include "taper/compiler/aot/shape_policy.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/subclass_state.h"

namespace taper::detail {
namespace {

/// The positions that a parameter's items have in one of the flat lists.
std::pair<size_t, size_t> items_of(const FlatValues& arguments, size_t FlatCounts::* list,
                                   size_t parameter) {
  const auto end_of = [&](size_t i) {
    return (i < arguments.parameter_ends.size() ? arguments.parameter_ends[i]
                                                : arguments.counts()).*
           list;
  };
  return {parameter == 0 ? 0 : end_of(parameter - 1), end_of(parameter)};
}

size_t parameter_of(const FlatValues& arguments, size_t FlatCounts::* list, size_t item) {
  size_t parameter = 0;
  while (items_of(arguments, list, parameter).second <= item) ++parameter;
  return parameter;
}

/// The value of the name at which `dim` is `size`, if it has one in its range.
std::optional<int64_t> solve_for_name(const Dim& dim, int64_t size) {
  int64_t scaled = 0;
  if (__builtin_sub_overflow(size, dim.shift(), &scaled)) return std::nullopt;
  const int64_t value = scaled / dim.scale();
  const bool fits = scaled % dim.scale() == 0 && dim.min() <= value && value <= dim.max();
  return fits ? std::optional(value) : std::nullopt;
}

std::string range_text(const Dim& dim) {
  return dim.max() == Range().upper ? fmt::format("[{}, infinity)", dim.min())
                                    : fmt::format("[{}, {}]", dim.min(), dim.max());
}

/// Returns whether anything was free.
bool fix_layout(TensorDynamism& tensor) {
  bool was_free = std::ranges::any_of(tensor.sizes, &Dim::is_marked) ||
                  std::ranges::any_of(tensor.strides, std::identity());
  tensor.sizes.clear();
  tensor.strides.clear();
  for (TensorDynamism& inner : tensor.inner) was_free = fix_layout(inner) || was_free;
  return was_free;
}

}  // namespace

bool DynamicSpec::fix() {
  bool was_free = !scalars.empty();
  for (ScalarDynamism& scalar : scalars) scalar.is_fixed = true;
  for (TensorDynamism& tensor : tensors) was_free = fix_layout(tensor) || was_free;
  return was_free;
}

ShapePolicy::ShapePolicy(const CompileOptions& options)
    : unmarked_(options.dynamic), names_(options.names), varying_dims_(options.varying_dims) {
  for (size_t parameter = 0; parameter < options.shapes.size(); ++parameter) {
    for (size_t dimension = 0; dimension < options.shapes[parameter].size(); ++dimension) {
      const Dim& dim = options.shapes[parameter][dimension];
      if (!dim.is_marked()) continue;
      marks_.push_back({parameter, dimension, dim});
      const auto first = std::ranges::find_if(
          marks_, [&](const Mark& mark) { return mark.dim.name() == dim.name(); });
      marks_.back().first = first - marks_.begin();
      if (first->dim.min() != dim.min() || first->dim.max() != dim.max()) {
        fail<ValueError>("the dimension {} is given two ranges, {} and {}", dim.name(),
                         range_text(first->dim), range_text(dim));
      }
    }
  }
}

std::string ShapePolicy::name_of(size_t parameter) const {
  const bool is_named = parameter < names_.size() && !names_[parameter].empty();
  return is_named ? names_[parameter] : fmt::format("argument{}", parameter);
}

std::string ShapePolicy::name_of(const FlatValues& arguments, size_t FlatCounts::* list,
                                 size_t item) const {
  const size_t parameter = parameter_of(arguments, list, item);
  const auto [begin, end] = items_of(arguments, list, parameter);
  return name_of(parameter) + (end - begin > 1 ? fmt::format("[{}]", item - begin) : "");
}

Dim ShapePolicy::mark_of(size_t parameter, size_t dimension) const {
  const auto found = std::ranges::find_if(marks_, [&](const Mark& mark) {
    return mark.parameter == parameter && mark.dimension == dimension;
  });
  return found != marks_.end() ? found->dim : Dim();
}

void ShapePolicy::check(const FlatValues& arguments) const {
  SmallVector<std::optional<int64_t>, 32> values(marks_.size());
  for (const Mark& mark : marks_) {
    const Dim& dim = mark.dim;
    const auto expect = [&](int64_t size, const auto& subject) {
      const std::optional<int64_t> value = solve_for_name(dim, size);
      if (!value) {
        fail<ShapeError>("{} is {}, but is declared as {}, and {} has the range {}", subject(),
                         size, dim, dim.name(), range_text(dim));
      }
      std::optional<int64_t>& earlier = values[mark.first];
      if (earlier.value_or(*value) != *value) {
        fail<ShapeError>("{} is {}, but is declared as {}, and an earlier size makes {} {}",
                         subject(), size, dim, dim.name(), *earlier);
      }
      earlier = value;
    };
    for (auto [i, end] = items_of(arguments, &FlatCounts::tensors, mark.parameter); i < end; ++i) {
      const auto name = [&] { return name_of(arguments, &FlatCounts::tensors, i); };
      const Shape& sizes = arguments.tensors[i].handle()->type.sizes;
      if (mark.dimension >= sizes.size()) {
        fail<ShapeError>("{} has the sizes {}, but its dimension {} is declared as {}", name(),
                         sizes, mark.dimension, dim);
      }
      expect(sizes[mark.dimension].value(),
             [&] { return LayoutField{.dim = mark.dimension}.name_in(name()); });
    }
    for (auto [i, end] = items_of(arguments, &FlatCounts::scalars, mark.parameter); i < end; ++i) {
      if (mark.dimension != 0 || arguments.scalars[i].dtype() != DType::Int64) continue;
      expect(arguments.scalars[i].to_int().value(),
             [&] { return name_of(arguments, &FlatCounts::scalars, i); });
    }
  }
}

ShapePolicy::Sightings ShapePolicy::sightings_with(const std::string& name,
                                                   const TensorType& type) const {
  const auto found = sightings_.find({name, type.dim()});
  if (found == sightings_.end()) {
    const std::vector<bool> at_first(type.dim(), unmarked_ == Dynamic::Always);
    return {type.sizes, type.strides, at_first, at_first};
  }
  Sightings seen = found->second;
  for (size_t d = 0; d < type.sizes.size(); ++d) {
    if (type.sizes[d] != seen.sizes[d]) seen.size_changed[d] = true;
    if (type.strides[d] != seen.strides[d]) seen.stride_changed[d] = true;
  }
  return seen;
}

void ShapePolicy::complete(TensorDynamism& spec, const Tensor& tensor,
                           const std::vector<bool>& is_loose) const {
  const TensorType& type = type_of(tensor);
  const Sightings seen = sightings_with(spec.name, type);
  spec.strides = seen.stride_changed;
  bool varies = false;
  for (size_t d = 0; d < type.sizes.size(); ++d) {
    Dim& dim = spec.sizes[d];
    const bool is_ragged = has_ragged_size(type.sizes[d]);
    // Nobody has asked for 0 and 1, which broadcast, squeeze and alias as no other size does.
    if (!dim.is_marked() && !is_ragged && (seen.size_changed[d] || is_loose[d]) &&
        type.sizes[d] > 1)
      dim = Dim(LayoutField{.dim = d}.name_in(spec.name), 2);
    varies = varies || dim.is_marked() || (is_ragged && unmarked_ != Dynamic::Never);
  }

  // An inner size that equals the wrapper's at the same place shares its symbol. Any other is taken
  // to follow from those that vary.
  const InnerTensors* inner = inner_of(tensor);
  if (inner == nullptr) return;
  const std::vector<std::string> names = inner->subclass->inner_names();
  for (size_t i = 0; i < names.size(); ++i) {
    const Shape& sizes = inner->tensors[i].sizes();
    TensorDynamism part{spec.name + "." + names[i]};
    std::vector<bool> follows;
    for (int64_t d = 0; d < std::ssize(sizes); ++d) {
      const int64_t outer = d + type.dim() - std::ssize(sizes);
      const bool is_shared = outer >= 0 && type.sizes[outer] == sizes[d];
      part.sizes.push_back(is_shared ? spec.sizes[outer] : Dim());
      follows.push_back(varies && !is_shared);
    }
    complete(part, inner->tensors[i], follows);
    spec.inner.push_back(std::move(part));
  }
}

DynamicSpec ShapePolicy::spec_for(const FlatValues& arguments) const {
  DynamicSpec spec;
  for (size_t i = 0; i < arguments.tensors.size(); ++i) {
    TensorDynamism& tensor = spec.tensors.emplace_back(name_of(arguments, &FlatCounts::tensors, i));
    std::vector<bool> varies;
    for (int64_t d = 0; d < arguments.tensors[i].dim(); ++d) {
      tensor.sizes.push_back(mark_of(parameter_of(arguments, &FlatCounts::tensors, i), d));
      varies.push_back(i < varying_dims_.size() && std::ranges::count(varying_dims_[i], d) != 0);
    }
    complete(tensor, arguments.tensors[i], varies);
  }
  for (size_t i = 0; i < arguments.scalars.size(); ++i) {
    spec.scalars.push_back({name_of(arguments, &FlatCounts::scalars, i),
                            mark_of(parameter_of(arguments, &FlatCounts::scalars, i), 0)});
  }
  for (size_t i = 0; i < arguments.constants.size(); ++i)
    spec.constant_names.push_back(name_of(parameter_of(arguments, &FlatCounts::constants, i)));
  return spec;
}

void ShapePolicy::remember(const FlatValues& arguments) {
  if (unmarked_ == Dynamic::Never) return;
  for (size_t i = 0; i < arguments.tensors.size(); ++i)
    remember(name_of(arguments, &FlatCounts::tensors, i), arguments.tensors[i]);
}

void ShapePolicy::remember(const std::string& name, const Tensor& tensor) {
  sightings_.insert_or_assign({name, tensor.dim()}, sightings_with(name, type_of(tensor)));
  const InnerTensors* inner = inner_of(tensor);
  if (inner == nullptr) return;
  const std::vector<std::string> names = inner->subclass->inner_names();
  for (size_t i = 0; i < names.size(); ++i) remember(name + "." + names[i], inner->tensors[i]);
}

}  // namespace taper::detail
