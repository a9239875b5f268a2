#include "taper/backends/cuda/tiles/warp_tile.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include <numeric>

namespace taper::detail::cuda {
namespace {

// The tensor cores multiply 16 by 16 halves with 16 by 8, as fragments of 8 by 8.
constexpr int fragment_size = 16;
constexpr int half_fragment = 8;

// More would only make the code longer, and the driver slower to compile it.
constexpr int most_unrolled_multiply_adds = 1024;

int vector_width(DType dtype) { return vector_bytes / static_cast<int>(itemsize(dtype)); }

}  // namespace

WarpTile::WarpTile(TileBuilder& ir, const SharedMatrix& a, const SharedMatrix& b)
    : WarpTile(ir, a.rows, !a.is_row_major(), b) {}

WarpTile::WarpTile(TileBuilder& ir, int rows, const SharedMatrix& b)
    : WarpTile(ir, rows, false, b) {}

WarpTile::WarpTile(TileBuilder& ir, int rows, bool in_runs, const SharedMatrix& b) : ir_(ir) {
  const Int lane = ir.lane();
  if (uses_tensor_cores(ir.dtype())) {
    rows_ = {.first = lane / 4, .lanes = 8, .run = 1, .count = rows / 8};
    columns_ = {.first = lane % 4 * 2, .lanes = 4, .run = 2, .count = b.rows / 4};
  } else {
    // A lane reads vectors along whichever dimension of a factor is contiguous.
    const auto spread = [&](const Int& place, int lanes, int size, bool is_contiguous) {
      const int run = is_contiguous ? std::gcd(size / lanes, vector_width(ir.dtype())) : 1;
      return Spread{.first = place * run, .lanes = lanes, .run = run, .count = size / lanes};
    };
    // Four neighbouring lanes form a square, so that pairs of them read the same vectors, which
    // shared memory delivers twice as fast.
    rows_ = spread((lane % 2) + (lane / 16 * 2), 4, rows, in_runs);
    columns_ = spread(lane / 2 % 8, 8, b.rows, !b.is_row_major());
  }
  Value* zero = llvm::Constant::getNullValue(ir.type_of(ir.wide_dtype()));
  for (int n = 0; n < height() * width(); ++n) elements_.push_back(ir.variable(zero));
}

void WarpTile::update(llvm::function_ref<Value*(int, int, Value*)> function) {
  for (int i = 0; i < height(); ++i) {
    for (int j = 0; j < width(); ++j) set(i, j, function(i, j, get(i, j)));
  }
}

Value* WarpTile::across_row(Value* value,
                            llvm::function_ref<Value*(Value*, Value*)> combine) const {
  const int lowest_bit = uses_tensor_cores(ir_.dtype()) ? 1 : 2;
  for (int bit = 1; bit < columns_.lanes; bit *= 2)
    value = combine(value, ir_.shuffle_xor(value, bit * lowest_bit));
  return value;
}

// The lane's elements of `factor` at each of the first few depths, as many as a vector holds.
llvm::SmallVector<WarpTile::Values> WarpTile::load_steps(const SharedMatrix& factor,
                                                         const Spread& spread) const {
  const int steps = vector_width(factor.dtype);
  const int along_depth = factor.is_row_major() ? steps : 1;
  const int width = along_depth * spread.run;
  const SharedMatrix mine = ir_.from(factor, spread.first, 0);
  llvm::SmallVector<Values> values(steps, Values(spread.count));
  for (int k = 0; k < steps; k += along_depth) {
    for (int i = 0; i < spread.count; i += spread.run) {
      Value* vector = ir_.load(ir_.from(mine, spread.offset(i), k).start, factor.dtype, width);
      for (int n = 0; n < width; ++n)
        values[k + (n % along_depth)][i + (n / along_depth)] = ir_.slice(vector, n, 1);
    }
  }
  return values;
}

void WarpTile::multiply_add(const SharedMatrix& a, const SharedMatrix& b) {
  const int steps = vector_width(a.dtype);
  const int unrolled = std::gcd(
      a.columns,
      std::max<int>(steps, std::bit_floor(most_unrolled_multiply_adds / elements_.size())));
  ir_.count(0, a.columns, unrolled, [&](Int depth) {
    const SharedMatrix left = ir_.from(a, 0, depth);
    const SharedMatrix right = ir_.from(b, 0, depth);
    Values sums;
    for (llvm::AllocaInst* element : elements_) sums.push_back(ir_.read(element));
    for (int first = 0; first < unrolled; first += steps) {
      const llvm::SmallVector<Values> x = load_steps(ir_.from(left, 0, first), rows_);
      const llvm::SmallVector<Values> y = load_steps(ir_.from(right, 0, first), columns_);
      for (int k = 0; k < steps; ++k) {
        for (size_t n = 0; n < sums.size(); ++n)
          sums[n] = ir_.multiply_add(x[k][n / width()], y[k][n % width()], sums[n]);
      }
    }
    for (size_t n = 0; n < sums.size(); ++n) ir_.CreateStore(sums[n], elements_[n]);
  });
}

// Each eight lanes name the rows in memory of one quarter. The quarters of a left factor go down
// its rows first, and those of a right one along its depth.
WarpTile::Fragment WarpTile::load_fragment(const SharedMatrix& factor, Side side, int row,
                                           int depth) const {
  const Int line = ir_.lane() % half_fragment;
  Int down = ir_.lane() / half_fragment % 2 * half_fragment;
  Int along = ir_.lane() / fragment_size * half_fragment;
  if (side == Side::Right) std::swap(down, along);
  const SharedMatrix mine = factor.is_row_major() ? ir_.from(factor, down + line, along)
                                                  : ir_.from(factor, down, along + line);
  Value* address = ir_.from(mine, row, depth).start;
  Value* quarters = ir_.CreateIntrinsic(
      factor.is_row_major() ? llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16
                            : llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16,
      {address->getType()}, {address});
  Fragment fragment{};
  for (unsigned n = 0; n < fragment.size(); ++n) fragment[n] = ir_.CreateExtractValue(quarters, n);
  return fragment;
}

Value* WarpTile::rounded_pair(int i, int j) const {
  Value* pair =
      ir_.CreateIntrinsic(ir_.dtype() == DType::BFloat16 ? llvm::Intrinsic::nvvm_ff2bf16x2_rn
                                                         : llvm::Intrinsic::nvvm_ff2f16x2_rn,
                          {get(i, j + 1), get(i, j)});
  return ir_.CreateBitCast(pair, ir_.getInt32Ty());
}

void WarpTile::multiply_fragments(llvm::function_ref<Fragment(int, int)> left,
                                  const SharedMatrix& b) {
  const bool is_bfloat = ir_.dtype() == DType::BFloat16;
  llvm::Type* pair = ir_.getInt32Ty();
  if (!is_bfloat) pair = llvm::FixedVectorType::get(ir_.getHalfTy(), 2);
  const auto accumulate = [&](int i, int j, const Fragment& x, Value* y0, Value* y1) {
    Values operands;
    for (Value* bits : {x[0], x[1], x[2], x[3], y0, y1})
      operands.push_back(ir_.CreateBitCast(bits, pair));
    for (int n = 0; n < 4; ++n) operands.push_back(get(i + (n / 2), j + (n % 2)));
    Value* sums =
        ir_.CreateIntrinsic(is_bfloat ? llvm::Intrinsic::nvvm_mma_m16n8k16_row_col_bf16
                                      : llvm::Intrinsic::nvvm_mma_m16n8k16_row_col_f32_f32,
                            operands);
    for (int n = 0; n < 4; ++n) set(i + (n / 2), j + (n % 2), ir_.CreateExtractValue(sums, n));
  };
  for (int depth = 0; depth < b.columns; depth += fragment_size) {
    llvm::SmallVector<Fragment> xs;
    for (int i = 0; i < height(); i += 2) xs.push_back(left(rows_.offset(i), depth));
    for (int j = 0; j < width(); j += 4) {
      const Fragment y = load_fragment(b, Side::Right, columns_.offset(j), depth);
      for (int i = 0; i < height(); i += 2) {
        accumulate(i, j, xs[i / 2], y[0], y[1]);
        accumulate(i, j + 2, xs[i / 2], y[2], y[3]);
      }
    }
  }
}

void WarpTile::add_product(const SharedMatrix& a, const SharedMatrix& b) {
  if (!uses_tensor_cores(ir_.dtype())) return multiply_add(a, b);
  multiply_fragments([&](int row, int depth) { return load_fragment(a, Side::Left, row, depth); },
                     b);
}

void WarpTile::add_product(const WarpTile& a, const SharedMatrix& b, const SharedMatrix& staging) {
  if (uses_tensor_cores(ir_.dtype())) {
    // A lane holds the same elements of sums as it gives of a left factor.
    const auto left = [&](int row, int depth) {
      const int i = row / a.rows_.lanes;
      const int j = depth / a.columns_.lanes;
      return Fragment{a.rounded_pair(i, j), a.rounded_pair(i + 1, j), a.rounded_pair(i, j + 2),
                      a.rounded_pair(i + 1, j + 2)};
    };
    return multiply_fragments(left, b);
  }
  const SharedMatrix mine = ir_.from(staging, a.rows_.first, a.columns_.first);
  ir_.sync_warp();
  for (int i = 0; i < a.height(); ++i) {
    for (int j = 0; j < a.width(); ++j)
      ir_.store(a.get(i, j), ir_.from(mine, a.rows_.offset(i), a.columns_.offset(j)).start);
  }
  ir_.sync_warp();
  multiply_add(staging, b);
}

void WarpTile::store(const GlobalMatrix& target) const {
  const int run = target.is_aligned ? columns_.run : 1;
  const auto run_at = [&](int i, int j) {
    if (run == 1) return ir_.cast(get(i, j), ir_.wide_dtype(), target.dtype);
    if (target.dtype != ir_.wide_dtype()) return rounded_pair(i, j);
    Value* vector = llvm::PoisonValue::get(ir_.type_of(target.dtype, run));
    for (int n = 0; n < run; ++n) vector = ir_.CreateInsertElement(vector, get(i, j + n), n);
    return vector;
  };
  const GlobalMatrix mine = ir_.from(target, rows_.first, columns_.first);
  for (int i = 0; i < height(); ++i) {
    for (int j = 0; j < width(); j += run) {
      const GlobalMatrix rest = ir_.from(mine, rows_.offset(i), columns_.offset(j));
      ir_.when(ir_.CreateAnd(mine.rows > rows_.offset(i), mine.columns > columns_.offset(j)),
               [&] { ir_.store(run_at(i, j), rest.start); });
    }
  }
}

}  // namespace taper::detail::cuda
