#include "taper/nn/clone.h"

#include <fmt/std.h>

#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/core/base/scoped_value.h"

namespace taper::detail {
namespace {

/// From each part to the clone's. The keys keep their parts alive, so that no address is reused.
using Counterparts = std::unordered_map<std::shared_ptr<void>, std::shared_ptr<void>>;

thread_local Counterparts* current_counterparts = nullptr;

}  // namespace

class Cloning {
 public:
  /// Runs `copy`, in which a copy of a handle leads to a new place with the old content.
  template <class Copy>
  decltype(auto) with_new_places(const Copy& copy) {
    const ScopedValue scope(current_counterparts, &counterparts_);
    return copy();
  }

  /// Replaces the content of each place in the tree under `root`.
  void fill(const nn::Module& root) {
    std::vector<const nn::Module*> pending = {&root};
    while (!pending.empty()) {
      const nn::Module& module = *pending.back();
      pending.pop_back();
      for (const auto& [name, attribute] : module.attributes_) {
        if (attribute->defined()) attribute = own_tensor(*attribute);
      }
      for (const auto& [name, child] : module.children_) {
        std::shared_ptr<nn::Module>& copy = modules_[child.shared()];
        if (copy == nullptr) {
          copy = copy_of(*child);
          pending.push_back(copy.get());
        }
        child = copy;
      }
    }
  }

 private:
  const Tensor& own_tensor(const Tensor& x) {
    Tensor& copy = tensors_[x.handle()];
    if (!copy.defined()) {
      copy = x.detach().clone();
      if (x.requires_grad() && x.is_leaf()) copy.requires_grad_();
    }
    return copy;
  }

  std::shared_ptr<nn::Module> copy_of(const nn::Module& module) {
    if (module.copier_ == nullptr) {
      fail<ValueError>(
          "cannot clone the submodule {:?}: a {} must have a copy constructor, and be registered "
          "as that type and not as a base.",
          module.place_.path(), typeid(module));
    }
    return with_new_places([&] { return module.copier_(module); });
  }

  Counterparts counterparts_;
  std::unordered_map<std::shared_ptr<nn::Module>, std::shared_ptr<nn::Module>> modules_;
  std::unordered_map<std::shared_ptr<TensorImpl>, Tensor> tensors_;
};

std::shared_ptr<void> counterpart(const std::shared_ptr<void>& part,
                                  std::shared_ptr<void> (*copy)(const void* part)) {
  if (current_counterparts == nullptr) return nullptr;
  Counterparts& known = *current_counterparts;
  if (const auto found = known.find(part); found != known.end()) return found->second;
  std::shared_ptr<void> made = copy(part.get());
  known.emplace(part, made);
  known.emplace(made, made);
  return made;
}

void clone_module(const nn::Module& source, const std::type_info& type,
                  const std::function<const nn::Module&()>& copy) {
  refuse_while_tracing("cloning a module");
  if (typeid(source) != type) {
    fail<ValueError>("cannot clone a {} as a {}, which would lose part of it.", typeid(source),
                     type);
  }
  Cloning cloning;
  cloning.fill(cloning.with_new_places(copy));
}

}  // namespace taper::detail
