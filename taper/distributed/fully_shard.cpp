#include "taper/distributed/fully_shard.h"

#include <algorithm>
#include <map>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/distributed/dtensor_parts.h"
#include "taper/distributed/gathering.h"
#include "taper/distributed/parameters.h"

namespace taper::distributed {
namespace {

/// The path of the unit that a parameter belongs to, or an empty one.
std::string unit_of(const std::string& name, const FullyShardOptions& options) {
  std::string unit;
  for (size_t start = 0, dot = name.find('.'); dot != std::string::npos;
       start = dot + 1, dot = name.find('.', start)) {
    std::string path = name.substr(0, dot);
    if (!options.units && name.find_first_not_of("0123456789", start) == dot) return path;
    if (options.units && std::ranges::count(*options.units, path) != 0) unit = std::move(path);
  }
  return unit;
}

void shard_into(detail::ShardedUnit& unit, const Tensor& parameter) {
  const NoGrad no_grad;
  const auto inner = detail::dtensor_of(parameter);
  const Tensor whole = detail::local_of(parameter);
  unit.parameters.push_back(parameter);
  unit.whole_sizes.push_back(whole.sizes());
  unit.inner_layouts.push_back(inner);

  Placements placements = inner != nullptr ? inner->placements() : Placements();
  placements.push_back(parameter.dim() > 0 ? Placement(Shard{0}) : Replicate());
  const Tensor shard = detail::local_of(distribute_tensor(whole, unit.group, {placements.back()}));
  const DeviceMesh mesh = inner != nullptr ? inner->mesh().extended_by(unit.group) : unit.group;
  detail::replace_values(
      parameter,
      detail::make_dtensor(shard, mesh, placements,
                           detail::contiguous_type(parameter.dtype(), parameter.sizes())));
}

}  // namespace

FullySharded fully_shard(const nn::Module& module, const FullyShardOptions& options) {
  detail::expect_whole_parameters(module, options.group, "fully_shard");
  if (options.dtype && !is_floating(*options.dtype))
    detail::fail<DTypeError>("fully_shard: the dtype must be a floating one, not {}",
                             *options.dtype);
  for (const std::string& path : options.units.value_or(std::vector<std::string>()))
    module.child(path);  // It throws for a wrong path.

  auto model = std::make_shared<detail::ShardedModel>();
  model->dtype = options.dtype;
  std::map<std::pair<std::string, DType>, size_t> numbers;
  for (const auto& [name, parameter] : module.named_parameters()) {
    const DType dtype = parameter.dtype();
    const std::string path = unit_of(name, options);
    const auto [number, is_new] = numbers.try_emplace({path, dtype}, model->units.size());
    if (is_new) {
      model->units.push_back(
          {options.group, dtype, is_floating(dtype) ? options.dtype.value_or(dtype) : dtype, path});
    }
    detail::ShardedUnit& unit = model->units[number->second];
    model->places[parameter.handle().get()] = {number->second, unit.parameters.size()};
    shard_into(unit, parameter);
  }
  for (const Tensor& buffer : module.buffers())
    detail::take_first_ranks_values(buffer, options.group);
  return FullySharded(std::move(model));
}

std::shared_ptr<detail::GatheringScope> FullySharded::enter() const {
  return std::make_shared<detail::GatheringScope>(model_);
}

Tensor FullySharded::convert(const Tensor& x) const {
  return model_->dtype && x.defined() && is_floating(x.dtype()) ? x.to(*model_->dtype) : x;
}

}  // namespace taper::distributed
