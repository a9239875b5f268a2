// A merge sort in which each element finds its own place. In a short run it counts those that come
// before it. Then each launch doubles the runs, by a binary search in the neighbouring one.

#include <limits>

#include "taper/backends/cuda/library.h"
#include "taper/backends/cuda/ordering/rows.h"
#include "taper/ops/ordering_operators.h"

namespace taper::detail::cuda {
namespace {

constexpr int first_run = 128;
/// An entry is a key, whose order as an integer is the wanted one, and the element's position.
constexpr int entry_bytes = 16;

template <class Word>
struct SortArguments {
  MatricesArgument<Word> rows;
  BatchWords<Word> batch_sizes;
  Word from;  // Entries in sorted runs, after the first pass.
  Word to;    // Entries, or in the last pass the first `count` positions of each row.
  Word elements;
  Word length;
  Word count;
  Word run;   // The length of those in `from`.
  Word flip;  // All ones for a descending order.
};

/// Writes the work of one thread.
class SortPass {
 public:
  SortPass(TileBuilder& ir, const SortArguments<Value*>& given, const Int& element)
      : ir_(ir), given_(given), row_(element / length_), at_(element % length_) {}

  void emit(bool is_first, bool is_last) {
    const auto [key, position, place] = is_first ? count_in_run() : merge();
    if (is_last) {
      const Int count(ir_, given_.count);
      Value* to = ir_.offset(ir_.global_address(given_.to), ((count * row_) + place) * 8);
      return ir_.when(place < count, [&] { ir_.store(position.value(ir_), to); });
    }
    Value* entry = llvm::PoisonValue::get(ir_.type_of(DType::Int64, 2));
    entry = ir_.CreateInsertElement(entry, key.value(ir_), uint64_t{0});
    ir_.store(ir_.CreateInsertElement(entry, position.value(ir_), 1), entry_at(given_.to, place));
  }

 private:
  struct Placed {
    Int key;
    Int position;
    Int place;
  };

  // The zeros are equal, and so are all NaNs, which are largest.
  Int key_at(const GlobalMatrix& row, const Int& position) {
    Value* key = load_widest(ir_, row, position);
    if (is_floating(row.dtype)) {
      Value* size =
          ir_.CreateBitCast(ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, key), ir_.getInt64Ty());
      Value* is_negative = ir_.CreateFCmpOLT(key, TileBuilder::like(key, 0));
      key = ir_.CreateSelect(ir_.CreateFCmpUNO(key, key),
                             ir_.int64(std::numeric_limits<int64_t>::max()),
                             ir_.CreateSelect(is_negative, ir_.CreateNeg(size), size));
    }
    return {ir_, ir_.CreateXor(key, given_.flip)};
  }

  // Equal elements keep their order.
  Value* comes_before(const Int& other, const Int& key, Value* is_earlier) {
    return ir_.CreateSelect(is_earlier, ir_.CreateNot(key < other), other < key);
  }

  Value* entry_at(Value* entries, const Int& place) {
    return ir_.offset(ir_.global_address(entries), ((row_ * length_) + place).wide() * entry_bytes);
  }

  Placed count_in_run() {
    const GlobalMatrix row = ir_.matrix_at(given_.rows, ir_.batch_index(row_, given_.batch_sizes),
                                           length_, length_, false);
    const Int key = key_at(row, at_);
    const Int begin = at_ / first_run * first_run;
    llvm::AllocaInst* place = ir_.variable(begin.value(ir_));
    ir_.count(begin, Int::min(begin + first_run, length_), 1, [&](Int other) {
      Value* is_before = comes_before(key_at(row, other), key, other < at_);
      ir_.CreateStore(ir_.CreateAdd(ir_.read(place), ir_.CreateZExt(is_before, ir_.getInt32Ty())),
                      place);
    });
    return {key, at_.wide(), Int(ir_, ir_.read(place))};
  }

  Placed merge() {
    Value* entry = ir_.load(entry_at(given_.from, at_), DType::Int64, 2);
    const Int key(ir_, ir_.slice(entry, 0, 1));
    const Int run = ir_.int32(given_.run);
    const Int own = at_ / run * run;
    Value* is_second = at_ / run % 2 > 0;
    const Int other = Int::select(is_second, own - run, own + Int::min(run, length_ - own));
    const Int before = partition_point(ir_, Int::min(run, length_ - other), [&](Int position) {
      const Int other_key(ir_, ir_.load(entry_at(given_.from, other + position), DType::Int64));
      return comes_before(other_key, key, is_second);
    });
    return {key, Int(ir_, ir_.slice(entry, 1, 1)), Int::min(own, other) + (at_ - own) + before};
  }

  TileBuilder& ir_;
  const SortArguments<Value*>& given_;
  Int length_ = ir_.int32(given_.length);
  Int row_;
  Int at_;
};

TileKernel sort_kernel(DType dtype, bool is_first, bool is_last) {
  const auto emit = [=](TileBuilder& ir) {
    const auto given = ir.arguments<SortArguments>();
    const Int element = (ir.block() * elements_per_block) + ir.thread();
    ir.when(element < ir.int32(given.elements),
            [&] { SortPass(ir, given, element).emit(is_first, is_last); });
  };
  return {.name = "taper_sort",
          .dtype = is_first ? dtype : DType::Int64,
          .warps = element_warps,
          .variant = {is_first, is_last},
          .emit = emit};
}

void sort_rows(const RawTensors& operands, const RawTensors& results, Arguments arguments) {
  if (numel(results[0].type.sizes).value() == 0) return;
  const std::array tensors = {as_columns(operands[0]), as_columns(results[0])};
  for_each_batch(tensors, max_batch_rank, [&](const Batch& batch) {
    const BatchedMatrix& rows = batch.matrices[0];
    const BatchedMatrix& positions = batch.matrices[1];
    const int64_t elements = batch.count() * rows.rows;
    check_extents("the number of elements in a sort of dynamic sizes", {elements});
    const Scratch entries(rows.rows > first_run ? 2 * elements * entry_bytes : 0);
    const auto start = reinterpret_cast<intptr_t>(entries.data());
    SortArguments<int64_t> pass{.rows = rows.argument(),
                                .batch_sizes = batch.sizes,
                                .from = start,
                                .to = start + (elements * entry_bytes),
                                .elements = elements,
                                .length = rows.rows,
                                .count = positions.rows,
                                .flip = unbox<bool>(arguments[2]) ? -1 : 0};
    while (pass.run < pass.length) {
      const int64_t next_run = std::max<int64_t>(2 * pass.run, first_run);
      const bool is_last = next_run >= pass.length;
      if (is_last) pass.to = reinterpret_cast<intptr_t>(positions.data);
      sort_kernel(operands[0].type.dtype, pass.run == 0, is_last)
          .launch(ceil_div(elements, elements_per_block), pass);
      std::swap(pass.from, pass.to);
      pass.run = next_run;
    }
  });
}

}  // namespace

constexpr Library sort_library = {
    .op = &sort_order_operator,
    .takes = [](Arguments arguments) { return may_be_counted(arguments[0].tensor()); },
    .can_read = [](const TensorType&) { return true; },
    .run = &sort_rows,
};

}  // namespace taper::detail::cuda
