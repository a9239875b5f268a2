// Each warp has a stretch of the mask. One launch counts how often it holds there, and the next
// writes those indices after the ones of all earlier stretches.

#include <llvm/IR/IntrinsicsNVPTX.h>

#include <limits>

#include "taper/backends/cuda/library.h"
#include "taper/backends/cuda/ordering/rows.h"
#include "taper/ops/ordering_operators.h"

namespace taper::detail::cuda {
namespace {

constexpr int max_mask_rank = 8;
constexpr int64_t shortest_stretch = 256;
/// Each warp adds up the counts of all before it.
constexpr int64_t most_stretches = 4096;

template <class Word>
struct FindArguments {
  Word mask;
  Word counts;   // An int32 for each stretch.
  Word indices;  // As [rank, wanted].
  Word elements;
  Word stretch;  // A multiple of the warp's size.
  Word wanted;
  std::array<Word, max_mask_rank> sizes;
};

/// Writes the work of one warp.
class MaskStretch {
 public:
  explicit MaskStretch(TileBuilder& ir) : ir_(ir) {}

  void count() {
    const Int found = walk(0, [](const Int&, const Int&) {});
    ir_.when(ir_.lane() < 1, [&] { ir_.store(found.value(ir_), count_at(number_)); });
  }

  void list(int64_t rank) {
    const Int wanted = ir_.int32(given_.wanted);
    const auto store = [&](int d, const Int& row, Value* index) {
      const Int place = (wanted.wide() * d) + row;
      ir_.store(index, ir_.offset(ir_.global_address(given_.indices), place * 8));
    };
    const Int found = walk(earlier_total(), [&](Int position, const Int& row) {
      ir_.when(row < wanted, [&] {
        for (int d = static_cast<int>(rank) - 1; d >= 0; --d) {
          store(d, row, (position % ir_.int32(given_.sizes[d])).wide().value(ir_));
          position = position / ir_.int32(given_.sizes[d]);
        }
      });
    });
    // `nonzero` asks for just as many as there are. Any more get an index that no check lets pass.
    const Int missing = found + ir_.lane();
    Value* is_last = number_ + 2 > Int(ir_, ir_.block_count()) * element_warps;
    ir_.when(ir_.CreateAnd(is_last, missing < wanted), [&] {
      ir_.count(missing, wanted, warp_size, [&](Int row) {
        for (int d = 0; d < rank; ++d)
          store(d, row, ir_.int64(std::numeric_limits<int64_t>::min()));
      });
    });
  }

 private:
  Value* count_at(const Int& number) {
    return ir_.offset(ir_.global_address(given_.counts), number * 4);
  }

  Int earlier_total() {
    llvm::AllocaInst* part = ir_.variable(ir_.getInt32(0));
    ir_.when(ir_.lane() < number_, [&] {
      ir_.count(ir_.lane(), number_, warp_size, [&](Int other) {
        ir_.CreateStore(ir_.CreateAdd(ir_.read(part), ir_.load(count_at(other), DType::Int32)),
                        part);
      });
    });
    Value* total = ir_.read(part);
    for (int bit = 1; bit < warp_size; bit *= 2)
      total = ir_.CreateAdd(total, ir_.shuffle_xor(total, bit));
    return {ir_, total};
  }

  /// Visits each position where the mask holds, with its row in the result. Returns the next row.
  Int walk(const Int& first_row, llvm::function_ref<void(Int position, Int row)> visit) {
    const Int elements(ir_, given_.elements);
    const Int stretch(ir_, given_.stretch);
    const Int begin = Int::min(stretch * number_, elements).narrow();
    const Int end = Int::min(stretch * (number_ + 1), elements).narrow();
    const auto ones = [&](Value* bits) {
      return Int(ir_, ir_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits));
    };
    Value* lower_lanes = ir_.CreateNot(ir_.CreateShl(ir_.getInt32(~0U), ir_.lane().value(ir_)));
    llvm::AllocaInst* next_row = ir_.variable(first_row.value(ir_));
    ir_.when(begin < end, [&] {
      ir_.count(begin, end, warp_size, [&](Int start) {
        const Int position = start + ir_.lane();
        Value* flag = ir_.offset(ir_.global_address(given_.mask), Int::min(position, end - 1));
        Value* holds =
            ir_.CreateAnd(ir_.CreateIsNotNull(ir_.load(flag, DType::UInt8)), position < end);
        Value* lanes =
            ir_.CreateIntrinsic(llvm::Intrinsic::nvvm_vote_ballot_sync, {ir_.getInt32(~0U), holds});
        const Int row(ir_, ir_.read(next_row));
        ir_.when(holds, [&] { visit(position, row + ones(ir_.CreateAnd(lanes, lower_lanes))); });
        ir_.CreateStore((row + ones(lanes)).value(ir_), next_row);
      });
    });
    return {ir_, ir_.read(next_row)};
  }

  TileBuilder& ir_;
  FindArguments<Value*> given_ = ir_.arguments<FindArguments>();
  Int number_ = (ir_.block() * element_warps) + ir_.warp();
};

void find_true(const RawTensors& operands, const RawTensors& results, Arguments /*arguments*/) {
  if (numel(results[0].type.sizes).value() == 0) return;
  const TensorType& mask = operands[0].type;
  const int64_t elements = numel(mask.sizes).value();
  const int64_t wanted = results[0].type.sizes[0].value();
  check_extents("the number of elements in a mask of dynamic sizes", {elements, wanted});
  const int64_t stretch =
      std::max(round_up(ceil_div(elements, most_stretches), warp_size), shortest_stretch);
  const int64_t blocks = std::max<int64_t>(ceil_div(elements, stretch * element_warps), 1);
  const Scratch counts(blocks * element_warps * sizeof(int32_t));
  FindArguments<int64_t> arguments{.mask = reinterpret_cast<intptr_t>(operands[0].data),
                                   .counts = reinterpret_cast<intptr_t>(counts.data()),
                                   .indices = reinterpret_cast<intptr_t>(results[0].data),
                                   .elements = elements,
                                   .stretch = stretch,
                                   .wanted = wanted};
  std::ranges::transform(mask.sizes, arguments.sizes.begin(),
                         [](const SymInt& size) { return size.value(); });
  const TileKernel count{.name = "taper_count_true",
                         .warps = element_warps,
                         .emit = [](TileBuilder& ir) { MaskStretch(ir).count(); }};
  const TileKernel list{.name = "taper_list_true",
                        .warps = element_warps,
                        .variant = {mask.dim()},
                        .emit = [&](TileBuilder& ir) { MaskStretch(ir).list(mask.dim()); }};
  count.launch(blocks, arguments);
  list.launch(blocks, arguments);
}

bool takes_mask(Arguments arguments) {
  return arguments[0].tensor().dim() <= max_mask_rank && may_be_counted(arguments[0].tensor());
}

}  // namespace

const Library find_true_library = {
    .op = &find_true_operator,
    .takes = &takes_mask,
    .can_read = [](const TensorType&) { return true; },
    .run = &find_true,
};

}  // namespace taper::detail::cuda
