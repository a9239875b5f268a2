// ATen's operators that never enter dispatch, because they give no tensor or change only history.

#include <map>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/formats/aten/binding.h"
#include "taper/ops/indexing/data_dependent.h"
#include "taper/ops/pointwise/logic.h"
#include "taper/ops/reduction/reduction.h"

namespace taper::detail::aten {
namespace {

using Query = Value (*)(const Values&);

const Tensor& self_of(const Values& arguments) { return arguments[0].defined_tensor(); }
int64_t dim_of(const Values& arguments) { return arguments[1].number().to_int().value(); }

Value list_of_sizes(const Shape& sizes) {
  Values values;
  for (const SymInt& size : sizes) values.push_back({Scalar(size)});
  return {std::move(values)};
}

Value query_item(const Values& arguments) { return {item(self_of(arguments))}; }

Value query_contiguous(const Values& arguments) {
  return {Scalar(self_of(arguments).is_contiguous(memory_format_of(arguments[1])))};
}

Value assert_true(const Values& arguments) {
  check(read_number(arguments[0]).to_bool(), arguments.size() > 1 ? arguments[1].text() : "");
  return {};
}

Value assert_range(const Values& arguments) {
  const SymInt size = arguments[0].number().to_int();
  const auto bound = [&](size_t position) { return arguments[position].number().to_int(); };
  if (!arguments[1].is_none())
    check(size >= bound(1), fmt::format("a size is at least {}", bound(1)));
  if (!arguments[2].is_none())
    check(size <= bound(2), fmt::format("a size is at most {}", bound(2)));
  return {};
}

/// Strides are left unchecked, since callers may pass any.
Value assert_metadata(const Values& arguments) {
  const Tensor& x = self_of(arguments);
  if (!arguments[1].is_none()) {
    Shape sizes;
    for (const Value& size : arguments[1].list()) sizes.push_back(size.number().to_int());
    if (!expect_equal(x.sizes(), sizes)) {
      fail<ShapeError>("the graph was made for sizes {} here, but has {}", to_string(sizes),
                       to_string(x.sizes()));
    }
  }
  if (!arguments[3].is_none() && x.dtype() != arguments[3].dtype()) {
    fail<DTypeError>("the graph was made for {} here, but has {}. Export the model in that dtype.",
                     arguments[3].dtype(), x.dtype());
  }
  return {};
}

Value query_equal(const Values& arguments) {
  const Tensor& a = self_of(arguments);
  const Tensor& b = arguments[1].defined_tensor();
  return {a.sizes() == b.sizes() ? item(all(eq(a, b))) : Scalar(false)};
}

constexpr auto query_table = std::to_array<std::pair<std::string_view, Query>>({
    {"sym_size.int(Tensor self, int dim)",
     [](const Values& a) { return Value{Scalar(self_of(a).size(dim_of(a)))}; }},
    {"sym_size(Tensor self)", [](const Values& a) { return list_of_sizes(self_of(a).sizes()); }},
    {"sym_stride.int(Tensor self, int dim)",
     [](const Values& a) { return Value{Scalar(self_of(a).stride(dim_of(a)))}; }},
    {"sym_stride(Tensor self)",
     [](const Values& a) { return list_of_sizes(self_of(a).strides()); }},
    {"sym_numel(Tensor self)", [](const Values& a) { return Value{Scalar(self_of(a).numel())}; }},
    {"sym_storage_offset(Tensor self)",
     [](const Values& a) { return Value{Scalar(self_of(a).storage_offset())}; }},
    {"sym_is_contiguous(Tensor self, MemoryFormat memory_format=0)", query_contiguous},
    {"item(Tensor self)", query_item},
    {"_local_scalar_dense(Tensor self)", query_item},
    {"is_nonzero(Tensor self)",
     [](const Values& a) { return Value{Scalar(item(self_of(a)).to_bool())}; }},
    {"equal(Tensor self, Tensor other)", query_equal},
    {"_assert_scalar(Scalar self, str assert_msg)", assert_true},
    {"_assert_async(Tensor self)", assert_true},
    {"_assert_async.msg(Tensor self, str assert_msg)", assert_true},
    {"sym_constrain_range(Scalar size, *, int? min=None, int? max=None)", assert_range},
    {"sym_constrain_range_for_size(Scalar size, *, int? min=0, int? max=None)", assert_range},
    {"_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, "
     "ScalarType? dtype=None)",
     assert_metadata},
    {"detach_(Tensor self)", [](const Values& a) { return Value{self_of(a).detach_()}; }},
    {"requires_grad_(Tensor self, bool requires_grad=True)",
     [](const Values& a) {
       return Value{self_of(a).requires_grad_(a[1].number().to_bool().value())};
     }},
});

}  // namespace

std::optional<Binding> bind_query(const Call& call) {
  static const auto queries = [] {
    std::map<std::string, std::pair<Schema, Query>> by_name;
    for (const auto& [signature, query] : query_table) {
      const Schema schema = Schema::parse(fmt::format("aten::{} -> Any", signature));
      by_name.try_emplace(schema.qualified_name(), schema, query);
    }
    return by_name;
  }();
  const auto found = queries.find(schema_name(call.target));
  if (found == queries.end()) return std::nullopt;
  const Query query = found->second.second;
  return Binding{match_arguments(found->second.first, call),
                 [query](const Values& arguments, const Regions&) { return query(arguments); }};
}

}  // namespace taper::detail::aten
