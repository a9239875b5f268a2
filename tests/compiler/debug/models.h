#pragma once

#include <taper/taper.h>

#include <string>

namespace taper::test {

/// It would end an element, an attribute, a string or a line, and its last byte is not UTF-8.
inline constexpr const char* hostile_name =
    "</script><img src=x onerror=\"alert('&')\">{}\\\n\x1b\xff";

/// `tanh(linear(x))`, inside a module of the given name.
struct NamedLayer : nn::Module {
  explicit NamedLayer(const std::string& name)
      : layer(register_module(
            name, nn::Sequential(nn::Linear(4, 8),
                                 nn::Lambda([](const Tensor& x) { return tanh(x); })))) {}

  Tensor operator()(const Tensor& x) const { return layer(x); }

  nn::Child<nn::Sequential> layer;
};

}  // namespace taper::test
