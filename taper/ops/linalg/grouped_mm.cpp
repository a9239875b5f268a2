#include "taper/ops/linalg/grouped_mm.h"

#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

/// One call for all groups, so that a program has no size that depends on the offsets.
struct GroupedProducts {
  static constexpr std::string_view schema =
      "prims::grouped_products(Tensor self, Tensor other, Tensor offsets) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, const Tensor& b, const Tensor& offsets) {
    check_floating(a);
    check_same_dtype(a, "the left operand", b, "the right one");
    check_rank(a, "the left operand", 2, 3);
    check_rank(b, "the right operand", 2, 5 - a.dim());
    check_rank(offsets, "the tensor of offsets", 1, 1);
    if (!is_integer(offsets.dtype())) {
      fail<DTypeError>("the offsets are {}, but must be integers.", offsets.dtype());
    }
    if (!expect(a.size(-1) == b.size(-2))) {
      fail<ShapeError>("{} has {} columns, but {} has {} rows.", a.sizes(), a.size(-1), b.sizes(),
                       b.size(-2));
    }
    const Shape product = {a.size(-2), b.size(-1)};
    if (a.dim() == b.dim()) return {contiguous_type(a.dtype(), joined(offsets.sizes(), product))};
    const SymInt groups = (a.dim() == 3 ? a : b).size(0);
    if (!expect(groups == offsets.size(0))) {
      fail<ShapeError>("there are {} groups, but {} offsets.", groups, offsets.size(0));
    }
    return {contiguous_type(a.dtype(), product)};
  }

  static void run(const Results& results, const Tensor& left, const Tensor& right,
                  const Tensor& offsets) {
    const ScopedValue unobserved(dispatch_state(), {.grad_enabled = false});
    const Tensor a = shallow_alias(left);
    const Tensor b = shallow_alias(right);
    const Tensor out = shallow_alias(results.front());
    const bool cuts_sum = a.dim() == b.dim();
    const int64_t cut = a.dim() == 2 ? 0 : 1;  // Of the result, otherwise.
    const int64_t size = (cuts_sum ? a.size(1) : out.size(cut)).value();
    int64_t start = 0;
    int64_t group = 0;
    for (const int64_t end : offsets.to_vector<int64_t>()) {
      if (end < start || end > size) {
        fail<ValueError>("offset {} is {}, but must be from {} to {}.", group, end, start, size);
      }
      const auto part = [&](const Tensor& x, int64_t dim) {
        return x.dim() == 3 ? x[group] : narrow(x, dim, start, end - start);
      };
      if (cuts_sum) {
        copy_(out[group], mm(part(a, 1), part(b, 0)));
      } else if (end > start) {
        copy_(part(out, cut), mm(part(a, 0), part(b, 1)));
      }
      start = end;
      ++group;
    }
    if (!cuts_sum && start < size) zero_(narrow(out, cut, start, size - start));
    out.impl().storage->version = 0;
  }

  // Each gradient is another of the three forms.
  static Tensor left_gradient(const Tensor& grad, const Tensor& b, const Tensor& offsets) {
    return call<GroupedProducts>(grad, matrix_transpose(b), offsets).front();
  }
  static Tensor right_gradient(const Tensor& grad, const Tensor& a, const Tensor& offsets) {
    return call<GroupedProducts>(matrix_transpose(a), grad, offsets).front();
  }
  static void vjp(Tape& tape, const Tensor& a, const Tensor& b, const Tensor& offsets) {
    tape.gradient(a, left_gradient, b, offsets);
    tape.gradient(b, right_gradient, a, offsets);
  }
};

struct GroupedMm {
  static constexpr std::string_view schema =
      "aten::_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None, Tensor? bias=None, "
      "ScalarType? out_dtype=None) -> Tensor";

  static Tensor body(const Tensor& a, const Tensor& b, const Tensor& offsets, const Tensor& bias,
                     OptionalDType dtype) {
    if (bias.defined()) fail<ValueError>("a bias is unsupported. Add it to the result.");
    if (dtype && dtype != a.dtype()) fail<DTypeError>("out_dtype must be that of the operands.");
    if (offsets.defined() == (a.dim() == 3 && b.dim() == 3)) {
      fail<ValueError>("needs offsets if an operand is a matrix, and only then.");
    }
    return offsets.defined() ? call<GroupedProducts>(a, b, offsets).front() : bmm(a, b);
  }
};

}  // namespace

Tensor grouped_mm(const Tensor& a, const Tensor& b, const Tensor& offsets) {
  return call<GroupedMm>(a, b, offsets, Tensor(), OptionalDType());
}

void detail::register_grouped_mm(Registry& registry) { registry.add<GroupedProducts, GroupedMm>(); }

}  // namespace taper
