#pragma once

#include <cstddef>
#include <unordered_map>
#include <utility>
#include <vector>

#include "taper/cpu/library.h"
#include "taper/schedule/plan.h"
#include "taper/symbolic/evaluator.h"

namespace taper::detail::cpu {

/// The state of one run of a program.
struct Frame {
  /// The evaluator's: the symbols' values, then those of all expressions.
  SmallVector<Word, 64> slots;
  /// Of the inputs, then the outputs, then the blocks of the arena.
  SmallVector<std::byte*, 16> addresses;
  /// Empty, or for each input: null unless it is frozen or repeated.
  std::vector<std::shared_ptr<PackedForms>> packed_forms;
  /// The collectives that have started, in order.
  std::vector<std::unique_ptr<Work>> collectives;
};

/// Tells the steps of a program where their numbers and buffers will be in a frame.
class FrameLayout {
 public:
  /// A place in the arena, as slots.
  struct Block {
    size_t offset = 0;
    size_t bytes = 0;
  };

  FrameLayout(const schedule::Plan& plan, Evaluator& evaluator);

  size_t slot_of(const Scalar& expression) { return evaluator_.add(expression); }
  /// The position among the addresses of a buffer that is not local.
  size_t address_of(schedule::BufferId id);
  const schedule::Buffer& buffer(schedule::BufferId id) const { return plan_.buffers[id]; }

  /// Those that were asked for.
  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  const schedule::Plan& plan_;
  Evaluator& evaluator_;
  std::vector<Block> blocks_;
  std::unordered_map<schedule::BufferId, size_t> block_numbers_;
};

/// A type whose numbers are in a frame.
class FrameType {
 public:
  FrameType(const TensorType& type, FrameLayout& layout);

  /// At offset zero.
  TensorType in(const Frame& frame) const;

 private:
  DType dtype_;
  SmallVector<std::pair<size_t, size_t>, 5> sizes_and_strides_;
};

}  // namespace taper::detail::cpu
