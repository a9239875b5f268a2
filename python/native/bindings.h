#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "taper/autograd/saved_tensor.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/formats/aten/graph.h"

namespace taper::python {

namespace nb = nanobind;
namespace aten = detail::aten;

/// A storage as Python sees it.
struct Memory {
  std::shared_ptr<detail::Storage> storage;
};

/// A value that a backward pass will read.
struct SavedValue {
  /// Empty while Python has taken it.
  std::weak_ptr<detail::Storage> storage;
  std::shared_ptr<detail::SavedTensor> kept;
};

/// Throws TypeError for an object that is no `Value` of taper/_steps.py.
aten::Value value_from(nb::handle object);

void bind_tensors(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_watches(nb::module_& module);

}  // namespace taper::python
