// Where values lie among others.

#include "taper/ops/reduction/search.h"
#include "taper/ops/catalog.h"
#include "taper/ops/ordering_operators.h"
#include "taper/ops/pointwise/pointwise.h"

namespace taper {
using namespace detail;
namespace {

struct Search {
  static constexpr std::string_view schema =
      "prims::search(Tensor sorted, Tensor values, bool right) -> Tensor";
  static constexpr Form form = Form::Host;
  static constexpr bool differentiable = false;

  static TensorTypes infer(const Tensor& sorted, const Tensor& values, bool /*right*/) {
    if (sorted.dim() == 0) fail<ShapeError>("the sorted sequence needs a dimension.");
    const int64_t rows = sorted.dim() - 1;
    if (rows > 0 &&
        (values.dim() != sorted.dim() ||
         !expect_equal(sizes_between(values, 0, rows), sizes_between(sorted, 0, rows)))) {
      fail<ShapeError>("the values {} must have a row for each row of the sorted sequence {}.",
                       values.sizes(), sorted.sizes());
    }
    return {contiguous_type(DType::Int64, values.sizes())};
  }

  template <class T>
  static void fill(int64_t* out, const Tensor& sorted, const Tensor& values, bool right) {
    const std::vector<T> sequence = sorted.to_vector<T>();
    const std::vector<T> wanted = values.to_vector<T>();
    const int64_t length = sorted.size(-1).value();
    const int64_t per_row = (sorted.dim() == 1 ? values.numel() : values.size(-1)).value();
    for (int64_t i = 0; i < std::ssize(wanted); ++i) {
      const auto row = sequence.begin() + (i / per_row * length);
      // The negations put NaN last.
      const auto comes_before = [&](T item) {
        return right ? !(item > wanted[i]) : !(item >= wanted[i]);
      };
      out[i] = std::partition_point(row, row + length, comes_before) - row;
    }
  }

  static void run(const Results& results, const Tensor& sorted, const Tensor& values, bool right) {
    (is_floating(sorted.dtype())
         ? fill<double>
         : fill<int64_t>)(results.front().data_ptr<int64_t>(), sorted, values, right);
  }
};

Tensor searchsorted(const Tensor& sequence, const Operand& values, bool out_int32, bool right,
                    std::optional<std::string_view> side, const Tensor& sorter) {
  if (side && side != "right" && (side != "left" || right)) {
    fail<ValueError>("side is '{}', but must be 'right', or 'left' without right=True.", *side);
  }
  const DType dtype = Operands(sequence, values).common_dtype();
  const Tensor wanted =
      values.is_tensor() ? values.tensor() : scalar_tensor(values.scalar(), dtype);
  const Tensor sorted = sorter.defined() ? gather(sequence, -1, sorter) : sequence;
  return to(insertion_points(sorted, wanted, right || side == "right"),
            out_int32 ? DType::Int32 : DType::Int64);
}

Tensor isin(const Operand& elements, const Operand& tests, bool /*assume_unique*/, bool invert) {
  const Operand spread = elements.is_tensor() ? unsqueeze(elements.tensor(), -1) : elements;
  const Tensor found = any(eq(spread, tests.is_tensor() ? flatten(tests.tensor()) : tests), -1);
  return invert ? ~found : found;
}

}  // namespace

Tensor detail::insertion_points(const Tensor& sorted, const Tensor& values, bool right) {
  const DType dtype = Operands(sorted, values).common_dtype();
  return call<Search>(to(detach(sorted), dtype), to(detach(values), dtype), right).front();
}

const detail::Operator& detail::search_operator() { return operator_of<Search>(); }

void detail::register_search(Registry& registry) {
  registry.add<Search>();

  Catalog catalog(registry);
  catalog.add(
      "aten::searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, "
      "bool right=False, str? side=None, Tensor? sorter=None) -> Tensor",
      searchsorted, {.default_dtype = DefaultDType::Operands, .selector = "sorter"});
  catalog.add(
      "aten::bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, "
      "bool right=False) -> Tensor",
      [](const Operand& values, const Tensor& boundaries, bool out_int32, bool right) {
        check_rank(boundaries, "the tensor of boundaries", 1, 1);
        return searchsorted(boundaries, values, out_int32, right, {}, {});
      },
      {.default_dtype = DefaultDType::Operands});
  const auto add_isin = [&](std::string_view start) {
    catalog.add(
        fmt::format("aten::isin.{}, *, bool assume_unique=False, bool invert=False) -> Tensor",
                    start),
        isin, {.default_dtype = DefaultDType::Operands});
  };
  add_isin("Tensor_Tensor(Tensor elements, Tensor test_elements");
  add_isin("Tensor_Scalar(Tensor elements, Scalar test_element");
  add_isin("Scalar_Tensor(Scalar element, Tensor test_elements");
}

}  // namespace taper
