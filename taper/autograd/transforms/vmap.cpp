#include "taper/autograd/transforms/vmap.h"

#include "taper/autograd/transforms/batch_level.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"

namespace taper::detail {
namespace {

template <class Dim>
std::vector<Dim> one_for_each(const std::vector<Dim>& dims, std::string_view option, size_t count,
                              std::string_view things) {
  if (dims.size() == 1) return std::vector<Dim>(count, dims.front());
  if (dims.size() != count) {
    fail<ValueError>("vmap: {} has {} entries, but there are {} {}", option, dims.size(), count,
                     things);
  }
  return dims;
}

SymInt common_batch_size(const std::vector<Tensors>& arguments,
                         const std::vector<std::optional<int64_t>>& dims) {
  std::optional<SymInt> size;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!dims[i]) continue;
    const int64_t dim = dims[i].value_or(0);
    for (const Tensor& x : arguments[i]) {
      if (!x.defined()) fail<ValueError>("vmap: argument {} is an undefined tensor", i);
      if (dim < -x.dim() || dim >= x.dim()) {
        fail<IndexError>("vmap: argument {} has sizes {}, so no dimension {} to map over", i,
                         x.sizes(), dim);
      }
      if (!size) size = x.size(dim);
      if (!expect(x.size(dim) == *size)) {
        fail<ShapeError>("vmap: argument {} has {} samples, but an earlier tensor has {}", i,
                         x.size(dim), *size);
      }
    }
  }
  if (!size) fail<ValueError>("vmap: there is no tensor to map over. Check in_dims.");
  return *size;
}

}  // namespace

Tensors run_vmap(const ListFunction& function, std::vector<Tensors> arguments,
                 const VmapOptions& options) {
  const auto in_dims = one_for_each(options.in_dims, "in_dims", arguments.size(), "arguments");
  const auto level =
      std::make_shared<BatchLevel>(common_batch_size(arguments, in_dims), options.randomness);
  for (size_t i = 0; i < arguments.size(); ++i) {
    for (Tensor& x : arguments[i]) {
      if (const std::optional<int64_t> dim = in_dims[i]) x = level->enter(x, *dim);
    }
  }
  Tensors results = [&] {
    const ModeScope inside(Slot::Subclass, *level);
    return function(arguments);
  }();
  const auto out_dims = one_for_each(options.out_dims, "out_dims", results.size(), "results");
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) continue;
    const int64_t rank = results[i].dim() + 1;
    if (out_dims[i] < -rank || out_dims[i] >= rank) {
      fail<IndexError>("vmap: result {} has sizes {}, so its samples cannot go to dimension {}", i,
                       results[i].sizes(), out_dims[i]);
    }
    results[i] = level->leave(results[i], out_dims[i]);
  }
  return results;
}

}  // namespace taper::detail
