#pragma once

// Layers and losses without state, as in `nn::ELU(0.5)`. thin_layer_list.h has them all.

#include <cstdint>
#include <functional>
#include <utility>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"
#include "taper/ops/functions/functions.h"

TAPER_API_BEGIN

namespace taper::nn {

/// A module that calls a function of itself and of its inputs. `Base` is Layer or Module.
template <class Base, class... Inputs>
class ThinLayer : public Base {
 public:
  // NOLINTNEXTLINE(modernize-use-override): it overrides only where the base is Layer.
  Tensor operator()(const Inputs&... inputs) const { return function_(*this, inputs...); }

 protected:
  using Function = std::function<Tensor(const Module& self, const Inputs&... inputs)>;

  explicit ThinLayer(Function function) : function_(std::move(function)) {}

 private:
  Function function_;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists of parameters.
#define TAPER_THIN_LAYER(Name, parameters, ...) \
  class Name : public ThinLayer<__VA_ARGS__> {  \
   public:                                      \
    explicit Name parameters;                   \
  };
// NOLINTEND(bugprone-macro-parentheses)
#define TAPER_LAYER(Name, parameters, ...) TAPER_THIN_LAYER(Name, parameters, Layer, Tensor)
#define TAPER_LAYER_OF_2(Name, parameters, ...) \
  TAPER_THIN_LAYER(Name, parameters, Module, Tensor, Tensor)
#define TAPER_LAYER_OF_3(Name, parameters, ...) \
  TAPER_THIN_LAYER(Name, parameters, Module, Tensor, Tensor, Tensor)
#define TAPER_LAYER_OF_4(Name, parameters, ...) \
  TAPER_THIN_LAYER(Name, parameters, Module, Tensor, Tensor, Tensor, Tensor)
#define TAPER_OR(...) = __VA_ARGS__
#include "taper/nn/thin_layer_list.h"

}  // namespace taper::nn

TAPER_API_END
