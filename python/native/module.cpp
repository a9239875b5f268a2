// The module `taper._native`. taper/_native.pyi documents it.

#include "bindings.h"

namespace taper::python {
namespace {

/// Raises what PyTorch raises for the same mistake.
void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const IndexError& error) {
    PyErr_SetString(PyExc_IndexError, error.what());
  } catch (const Error& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace
}  // namespace taper::python

NB_MODULE(_native, module) {
  // Dynamo keeps compiled graphs until the process ends.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(taper::python::translate_error);
  taper::python::bind_tensors(module);
  taper::python::bind_graphs(module);
  taper::python::bind_programs(module);
  taper::python::bind_watches(module);
}
