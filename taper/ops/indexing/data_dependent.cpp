#include "taper/ops/indexing/data_dependent.h"

#include <complex>

#include "taper/core/base/trace_context.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/ops/catalog.h"
#include "taper/ops/ordering_operators.h"
#include "taper/ops/preconditions.h"

namespace taper {
using namespace detail;
namespace {

using OptionalBound = std::optional<int64_t>;

struct ReadItem {
  static constexpr std::string_view schema =
      "prims::item(Tensor self, int? min=None, int? max=None) -> Scalar";
  static constexpr Form form = Form::Host;
  static constexpr bool differentiable = false;

  static TensorTypes infer(const Tensor& x, OptionalBound /*min*/, OptionalBound /*max*/) {
    if (x.dim() != 0) fail<ShapeError>("the tensor {} must have no dimensions.", x.sizes());
    return {};
  }

  static void run(const Results& /*results*/, const Tensor& x, OptionalBound /*min*/,
                  OptionalBound /*max*/) {
    answer_item(read_element(x));
  }
};

/// The first `count` indices at which a row-major mask holds. Each dimension's indices lie
/// together, as in PyTorch.
struct FindTrue {
  static constexpr std::string_view schema =
      "prims::find_true(Tensor mask, SymInt count) -> Tensor";
  static constexpr Form form = Form::Host;
  static constexpr bool differentiable = false;

  static TensorTypes infer(const Tensor& mask, const SymInt& count) {
    need(mask.dtype() == DType::Bool && mask.is_contiguous(), "a row-major mask of bools");
    need(count >= 0, "a count that is not negative");
    return {dense_type(DType::Int64, {count, mask.dim()}, {1, 0})};
  }

  static void run(const Results& results, const Tensor& mask, const SymInt& count) {
    if (results.front().numel() == 0) return;
    const auto* flags = static_cast<const uint8_t*>(mask.data_ptr());
    auto* const indices = results.front().data_ptr<int64_t>();
    const int64_t wanted = count.value();
    const int64_t total = mask.numel().value();

    // Flat positions go where the first dimension's indices will be. Storing each and advancing
    // only past those that hold leaves no branch to mispredict.
    int64_t found = 0;
    for (int64_t position = 0; position < total && found < wanted; ++position) {
      indices[found] = position;
      found += flags[position] != 0 ? 1 : 0;
    }
    if (found < wanted) fail<ValueError>("the mask holds {} times, not {}.", found, wanted);
    for (int64_t d = mask.dim() - 1; d > 0; --d) {
      const int64_t size = mask.size(d).value();
      for (int64_t i = 0; i < wanted; ++i) {
        indices[(d * wanted) + i] = indices[i] % size;
        indices[i] /= size;
      }
    }
  }
};

struct Nonzero {
  static constexpr std::string_view schema = "aten::nonzero(Tensor self) -> Tensor";

  static Tensor body(const Tensor& x) {
    // Always a copy: after a write, the value behind a traced tensor may have another layout.
    const Tensor mask = convert(x, DType::Bool, contiguous_type(DType::Bool, x.sizes()).strides);
    const int64_t most = range_of(x.numel()).upper;
    const SymInt count = most == 0 ? 0 : read_item(sum(mask), 0, most).to_int();
    return call<FindTrue>(mask, count).front();
  }
};

struct MaskedSelect {
  static constexpr std::string_view schema =
      "aten::masked_select(Tensor self, Tensor mask) -> Tensor";

  static Tensor body(const Tensor& x, const Tensor& mask) {
    if (mask.dtype() != DType::Bool) {
      fail<DTypeError>("the mask is {}, but must be bool. Compare it with zero.", mask.dtype());
    }
    Shape sizes = broadcast_shapes(x.sizes(), mask.sizes());
    if (sizes.empty()) sizes = {1};
    // A mask that is passed on as it is gives the same symbolic count wherever it is used.
    const auto whole = [&](const Tensor& part) {
      return identical(part.sizes(), sizes) ? part : expand(part, sizes);
    };
    const Tensor values = whole(x);
    return index(values, {whole(mask)});
  }
};

Tensors nonzero_columns(const Tensor& x) { return unbind(nonzero(with_rank(x, 1)), 1); }

}  // namespace

Scalar item(const Tensor& x) {
  if (!expect(x.numel() == 1)) {
    fail<ShapeError>("item: needs a tensor of one element, but this one has sizes {}", x.sizes());
  }
  if (is_complex(x.dtype())) return x.item<std::complex<double>>();
  if (!is_native(x.dtype()) && x.dtype() != DType::UInt64)
    return item(to(x, is_floating(x.dtype()) ? DType::Float32 : DType::Int64));
  return read_item(x.dim() == 0 ? x : reshape(x, {}));
}

void check(const SymBool& condition, std::string_view message) {
  const std::string subject = message.empty() ? "check" : fmt::format("check {:?}", message);
  ShapeEnv* shapes = ShapeEnv::current();
  std::optional<ScopedValue<std::string_view>> running;
  if (shapes != nullptr) running.emplace(shapes->running_operator(), subject);
  if (!expect(condition, Fault::Value)) fail<ValueError>("{} failed", subject);
}

Tensor nonzero(const Tensor& x) { return call<Nonzero>(x); }
Tensor masked_select(const Tensor& x, const Tensor& mask) { return call<MaskedSelect>(x, mask); }

const Operator& detail::item_operator() { return operator_of<ReadItem>(); }
const Operator& detail::find_true_operator() { return operator_of<FindTrue>(); }

Scalar detail::read_item(const Tensor& x, OptionalBound min, OptionalBound max) {
  std::optional<Scalar> number;
  const ScopedValue result(trace_context.item_result, &number);
  call<ReadItem>(x, min, max);
  if (!number) fail<TraceError>("a fake tensor has no values outside a trace.");
  return *number;
}

void detail::answer_item(const Scalar& number) {
  if (trace_context.item_result != nullptr) *trace_context.item_result = number;
}

Scalar detail::read_element(const Tensor& real) {
  if (real.dtype() == DType::Bool) return real.item<bool>();
  return is_floating(real.dtype()) ? Scalar(real.item<double>()) : Scalar(real.item<int64_t>());
}

void detail::register_data_dependent(Registry& registry) {
  registry.add<ReadItem, FindTrue>();
  registry.add<Nonzero, MaskedSelect>();

  Catalog catalog(registry);
  catalog.add("aten::nonzero_numpy(Tensor self) -> Tensor[]", nonzero_columns);
  catalog.add("aten::where(Tensor condition) -> Tensor[]", nonzero_columns);
}

}  // namespace taper
