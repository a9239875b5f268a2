#pragma once

#include "taper/backends/cuda/tiles/tile_builder.h"

namespace taper::detail::cuda {

/// A matrix of sums in the registers of one warp. The lanes form a grid, and each holds the
/// elements at some rows and some columns, which `i` and `j` count.
class WarpTile {
 public:
  /// Zeros, laid out for adding `a @ b^T`. The rows are a multiple of 16 on tensor cores and of 4
  /// otherwise, and the columns and the depth are multiples of 16.
  WarpTile(TileBuilder& ir, const SharedMatrix& a, const SharedMatrix& b);
  /// The same, for a left factor in registers.
  WarpTile(TileBuilder& ir, int rows, const SharedMatrix& b);

  int height() const { return rows_.count; }
  int width() const { return columns_.count; }
  Int row(int i) const { return rows_.first + rows_.offset(i); }
  Int column(int j) const { return columns_.first + columns_.offset(j); }

  Value* get(int i, int j) const { return ir_.read(elements_[(i * width()) + j]); }
  void set(int i, int j, Value* value) { ir_.CreateStore(value, elements_[(i * width()) + j]); }
  void update(llvm::function_ref<Value*(int i, int j, Value* old)> function);

  /// Combines a value over the lanes that hold the same rows.
  Value* across_row(Value* value, llvm::function_ref<Value*(Value*, Value*)> combine) const;

  /// Adds `a @ b^T`.
  void add_product(const SharedMatrix& a, const SharedMatrix& b);
  /// Rounds `a` to the dtype of `b`. Except on tensor cores, it passes through the warp's
  /// `staging`.
  void add_product(const WarpTile& a, const SharedMatrix& b, const SharedMatrix& staging);

  /// Writes the elements that lie inside `target`. An aligned one has whole vectors in each row.
  void store(const GlobalMatrix& target) const;

 private:
  /// How one dimension is dealt out: the lanes take turns, and each takes a run of positions.
  struct Spread {
    Int first = 0;  // The lane's.
    int lanes = 0;
    int run = 0;
    int count = 0;  // In each lane.

    int offset(int i) const { return (i % run) + (i / run * run * lanes); }
  };
  using Values = llvm::SmallVector<Value*, 16>;
  /// A lane's part of 16 by 16 halves.
  using Fragment = std::array<Value*, 4>;
  enum class Side : uint8_t { Left, Right };

  WarpTile(TileBuilder& ir, int rows, bool in_runs, const SharedMatrix& b);

  llvm::SmallVector<Values> load_steps(const SharedMatrix& factor, const Spread& spread) const;
  void multiply_add(const SharedMatrix& a, const SharedMatrix& b);

  Fragment load_fragment(const SharedMatrix& factor, Side side, int row, int depth) const;
  Value* rounded_pair(int i, int j) const;
  void multiply_fragments(llvm::function_ref<Fragment(int row, int depth)> left,
                          const SharedMatrix& b);

  TileBuilder& ir_;
  Spread rows_;
  Spread columns_;
  llvm::SmallVector<llvm::AllocaInst*, 0> elements_;
};

}  // namespace taper::detail::cuda
