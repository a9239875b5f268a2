// Builds the importer's graphs from Python's values.

#include "bindings.h"
#include "taper/formats/aten/imported_graph.h"
#include "taper/formats/aten/recorded_layouts.h"

namespace taper::python {
namespace {

aten::Values values_from(nb::handle sequence) {
  aten::Values values;
  for (const nb::handle item : sequence) values.push_back(value_from(item));
  return values;
}

aten::Call make_call(std::string target, nb::handle arguments, const nb::dict& keywords,
                     nb::handle result, std::string location) {
  aten::Call call{
      std::move(target), values_from(arguments), {}, value_from(result), std::move(location)};
  for (const auto [name, value] : keywords) {
    call.keywords.emplace_back(nb::cast<std::string>(name), value_from(value));
  }
  return call;
}

}  // namespace

aten::Value value_from(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return {nb::cast<Tensor>(object)};
  if (nb::isinstance<aten::Name>(object)) return {nb::cast<aten::Name>(object)};
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return {Scalar(nb::cast<bool>(object))};
  if (nb::isinstance<nb::float_>(object)) return {Scalar(nb::cast<double>(object))};
  if (PyComplex_Check(object.ptr()) != 0) {
    return {Scalar::complex(PyComplex_RealAsDouble(object.ptr()),
                            PyComplex_ImagAsDouble(object.ptr()))};
  }
  if (nb::isinstance<nb::int_>(object)) {
    int64_t number = 0;
    if (nb::try_cast(object, number)) return {Scalar(number)};
    return {aten::Foreign{"an integer beyond 64 bits"}};
  }
  if (nb::isinstance<nb::list>(object)) return {values_from(object)};
  if (nb::isinstance<nb::str>(object)) return {nb::cast<std::string>(object)};
  if (nb::isinstance<DType>(object)) return {nb::cast<DType>(object)};
  if (nb::isinstance<aten::Foreign>(object)) return {nb::cast<aten::Foreign>(object)};
  if (nb::isinstance<aten::Graph>(object)) {
    return {std::make_shared<const aten::Graph>(nb::cast<const aten::Graph&>(object))};
  }
  throw nb::type_error("a graph cannot hold a value of this type");
}

void bind_graphs(nb::module_& module) {
  nb::class_<aten::Name>(module, "Name")
      .def(nb::init<std::string>())
      .def(nb::init<std::string, DType>())
      .def("record_layout",
           [](aten::Name& name, const std::vector<int64_t>& sizes,
              const std::vector<int64_t>& strides) {
             name.order = aten::dense_order_of({.sizes = {sizes.begin(), sizes.end()},
                                                .strides = {strides.begin(), strides.end()}});
           })
      .def_ro("text", &aten::Name::text);

  nb::class_<aten::Foreign>(module, "Foreign").def(nb::init<std::string>());

  nb::class_<aten::Call>(module, "Call")
      .def(nb::new_(&make_call), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("unsupported", [](const aten::Call& call) {
        std::vector<std::string> reasons;
        for (auto& [what, location] : find_unsupported(call)) reasons.push_back(std::move(what));
        return reasons;
      });

  nb::class_<aten::Graph>(module, "Graph")
      .def(nb::new_([](std::vector<std::string> inputs, std::vector<aten::Call> calls,
                       nb::handle outputs, DType default_dtype) {
        return aten::Graph{std::move(inputs),
                           std::move(calls),
                           values_from(outputs),
                           {.default_dtype = default_dtype, .promises_aliases = true}};
      }));
}

}  // namespace taper::python
