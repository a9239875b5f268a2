#include "taper/c/device.h"

#include "taper/c/api.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/overlap.h"

namespace taper::detail::c {
namespace {

Tensors copies_on(Device device, Tensors tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.defined())
      tensor = tensor.detach().to(device).requires_grad_(tensor.requires_grad());
  }
  return tensors;
}

bool was_written(const Tensor& copy) { return copy.impl().storage->version > 0; }

void write_back(const Tensors& inputs, const Tensors& copies) {
  if (std::ranges::none_of(copies, was_written)) return;
  std::vector<Claim> claims;
  for (size_t i = 0; i < inputs.size(); ++i)
    claims.push_back({address_range(inputs[i].impl()), was_written(copies[i]), i});
  if (const auto conflicts = find_conflicts(claims); !conflicts.empty()) {
    fail<ValueError>(
        "the inputs {} and {} share memory that the model writes to, which their copies on {} "
        "cannot. Give each its own.",
        conflicts.front().first, conflicts.front().second, copies.front().device());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (was_written(copies[i])) inputs[i].detach().copy_(copies[i].detach().to(Device::Cpu));
  }
}

}  // namespace

Device device_from(int32_t code) {
  if (code != TAPER_CPU && code != TAPER_CUDA)
    fail<ValueError>("there is no device {}. Pass TAPER_CPU or TAPER_CUDA.", code);
  return code == TAPER_CUDA ? Device::Cuda : Device::Cpu;
}

void move_model(const ExportedModule& model, Device from, Device to) {
  synchronize(to);  // Even a model without weights is refused at once if there is no GPU.
  try {
    model.to(to);
  } catch (const Error&) {
    model.to(from);
    throw;
  }
}

Tensors run_on(Device device, Step& step, const Tensors& inputs, const Step::Seeds& seeds) {
  if (device == Device::Cpu) return step(inputs, seeds);
  const Tensors copies = copies_on(device, inputs);
  const Tensors results = copies_on(
      Device::Cpu, step(copies, seeds ? Step::Seeds(copies_on(device, *seeds)) : std::nullopt));
  if (std::ranges::none_of(results, [](const Tensor& x) { return x.defined() && x.numel() != 0; }))
    synchronize(device);  // No copy has waited for the checks.
  write_back(inputs, copies);
  return results;
}

}  // namespace taper::detail::c
