// The `_copy` forms of views.

#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

/// `name_copy`: what the view `name` gives, in memory of its own.
void add_copy_form(Registry& registry, std::string_view name) {
  const Operator& viewing = *registry.find(fmt::format("aten::{}", name));
  auto schema = viewing.schema;
  schema.name += "_copy";
  schema.returns.front().alias.clear();
  Operator& op = new_operator(std::move(schema));
  op.traits.autocast = viewing.traits.autocast;
  op.body = [&viewing](Arguments arguments) {
    Results results = viewing.view_or_copy != nullptr ? Results{viewing.view_or_copy(arguments)}
                                                      : dispatch(viewing, arguments);
    for (Tensor& result : results) result = fresh(result);
    return results;
  };
  registry.insert(op);
}

}  // namespace

void detail::register_view_copy(Registry& registry) {
  for (const std::string_view name : {"alias",
                                      "as_strided",
                                      "detach",
                                      "diagonal",
                                      "expand",
                                      "narrow",
                                      "permute",
                                      "select.int",
                                      "slice.Tensor",
                                      "split_with_sizes",
                                      "squeeze",
                                      "squeeze.dim",
                                      "squeeze.dims",
                                      "t",
                                      "transpose.int",
                                      "unbind.int",
                                      "unfold",
                                      "unsqueeze",
                                      "view",
                                      "_neg_view",
                                      "view_as_complex",
                                      "view_as_real"}) {
    add_copy_form(registry, name);
  }
}

}  // namespace taper
