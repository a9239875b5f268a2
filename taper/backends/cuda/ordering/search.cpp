// A binary search for each value, on a thread of its own.

#include "taper/backends/cuda/library.h"
#include "taper/backends/cuda/ordering/rows.h"
#include "taper/ops/ordering_operators.h"

namespace taper::detail::cuda {
namespace {

template <class Word>
struct SearchArguments {
  MatricesArgument<Word> sorted;
  MatricesArgument<Word> values;
  BatchWords<Word> batch_sizes;
  Word result;
  Word elements;
  Word length;  // Of a sorted row.
  Word values_per_row;
  Word goes_right;
};

void emit_search(TileBuilder& ir) {
  const auto given = ir.arguments<SearchArguments>();
  const Int element = (ir.block() * elements_per_block) + ir.thread();
  ir.when(element < ir.int32(given.elements), [&] {
    const Int length = ir.int32(given.length);
    const Int count = ir.int32(given.values_per_row);
    const auto index = ir.batch_index(element / count, given.batch_sizes);
    const GlobalMatrix sorted = ir.matrix_at(given.sorted, index, length, length, false);
    Value* wanted =
        load_widest(ir, ir.matrix_at(given.values, index, count, count, false), element % count);
    const Int place = partition_point(ir, length, [&](Int position) {
      // An unordered comparison holds for a NaN, which puts it last.
      using Compare = llvm::CmpInst;
      const bool is_real = is_floating(ir.dtype());
      Value* item = load_widest(ir, sorted, position);
      return ir.CreateSelect(
          ir.CreateIsNotNull(given.goes_right),
          ir.CreateCmp(is_real ? Compare::FCMP_ULE : Compare::ICMP_SLE, item, wanted),
          ir.CreateCmp(is_real ? Compare::FCMP_ULT : Compare::ICMP_SLT, item, wanted));
    });
    ir.store(place.wide().value(ir),
             ir.offset(ir.global_address(given.result), element.wide() * 8));
  });
}

void search_rows(const RawTensors& operands, const RawTensors& results, Arguments arguments) {
  if (numel(results[0].type.sizes).value() == 0) return;
  std::array tensors = {as_columns(operands[1]), as_columns(operands[0]), as_columns(results[0])};
  // A single sequence serves all rows.
  for (TensorType& sorted = tensors[1].type; sorted.dim() < tensors[0].type.dim();) {
    sorted.sizes.insert(sorted.sizes.begin(),
                        tensors[0].type.sizes[tensors[0].type.dim() - sorted.dim() - 1]);
    sorted.strides.insert(sorted.strides.begin(), 0);
  }
  const TileKernel kernel{.name = "taper_search",
                          .dtype = operands[0].type.dtype,
                          .warps = element_warps,
                          .emit = emit_search};
  for_each_batch(tensors, max_batch_rank, [&](const Batch& batch) {
    const BatchedMatrix& values = batch.matrices[0];
    const BatchedMatrix& sorted = batch.matrices[1];
    const int64_t elements = batch.count() * values.rows;
    check_extents("the number of elements in a search of dynamic sizes", {elements, sorted.rows});
    kernel.launch(ceil_div(elements, elements_per_block),
                  SearchArguments<int64_t>{.sorted = sorted.argument(),
                                           .values = values.argument(),
                                           .batch_sizes = batch.sizes,
                                           .result = batch.matrices[2].argument().address,
                                           .elements = elements,
                                           .length = sorted.rows,
                                           .values_per_row = values.rows,
                                           .goes_right = unbox<bool>(arguments[2]) ? 1 : 0});
  });
}

bool takes_search(Arguments arguments) {
  const Tensor& sorted = arguments[0].tensor();
  const Tensor& values = arguments[1].tensor();
  return sorted.dtype() == values.dtype() && may_be_counted(sorted) && may_be_counted(values);
}

}  // namespace

const Library search_library = {
    .op = &search_operator,
    .takes = &takes_search,
    .can_read = [](const TensorType&) { return true; },
    .run = &search_rows,
};

}  // namespace taper::detail::cuda
