#pragma once

// A graph without control flow, as the compiler leaves it. This is data: it refers to no trace,
// holds no closure and no address, and never changes. An Executor runs it.
//
// Each size is a slot: a position among the values that `formulas` computes from the symbols. Each
// buffer is an address: a position among the inputs, then the outputs, then the blocks of the
// arena.

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "taper/core/loop/kernel.h"
#include "taper/core/tensor/operator.h"
#include "taper/runtime/timeline.h"

namespace taper::detail::runtime {

/// A type at offset zero whose numbers are slots.
struct SlotType {
  DType dtype = DType::Float32;
  Device device = Device::Cpu;
  SmallVector<std::pair<size_t, size_t>, 5> sizes_and_strides;

  TensorType evaluate(std::span<const Word> slots) const;
};

/// Where a tensor lies.
struct Place {
  size_t address = 0;
  size_t byte_offset = 0;
  SlotType type;
};

/// What one run of a kernel of the loop IR is given.
struct Launch {
  /// Scratch memory, of which each point of the parallel axes that is under way needs its own.
  struct Local {
    size_t buffer = 0;  // Among the kernel's.
    size_t bytes = 0;
  };

  /// A buffer in the memory that each thread has for its block of a row loop.
  struct InBlock {
    size_t buffer = 0;
    int64_t offset = 0;  // A plain number.
  };

  /// As schedule::SparseForm. Its two kernels follow those of all the step's launches.
  struct Sparse {
    Place factor;
    int64_t list_dims = 0;  // Plain numbers.
    int64_t term_dims = 0;
  };

  SmallVector<size_t, 4> addresses;  // For each of the kernel's buffers. A local one's is unused.
  SmallVector<size_t, 8> parameters;
  std::vector<Local> locals;
  std::vector<CheckError> checks;
  size_t parallel_points = 0;
  size_t points = 0;
  /// A plain number and not a slot. Its unit is the cost of one addition.
  double work_per_point = 0;

  // For a launch of a row loop, whose points are those of one block.

  std::vector<InBlock> in_block;
  /// The blocks of a stream must take turns at it, in their order.
  bool is_ordered = false;
  std::optional<Sparse> sparse;
};

/// Launches that all run on one block of rows before they run on the next.
struct RowLoop {
  size_t block_count = 0;
  // Plain numbers.
  int64_t block_bytes = 0;
  /// The blocks form this many runs, all but the last as long as the first.
  int64_t streams = 1;
};

/// One launch, a row loop, or launches that may run at the same time, as the pieces of `cat`.
struct KernelStep {
  std::vector<Launch> launches;
  std::optional<RowLoop> row_loop;
  /// As `Backend::generate` gave them.
  std::vector<std::string> code;
  std::vector<size_t> sizes;
  /// In place of `code`: for each launch, what the loop interpreter runs. Only on the CPU.
  std::vector<loop::Kernel> interpreted;
};

/// A library routine or a Host primitive. A collective is only started.
struct CallStep {
  /// An argument with symbolic numbers, and the slot of each.
  struct RunTimeArgument {
    size_t position = 0;
    SmallVector<size_t, 5> slots;
  };

  /// Operators live as long as the process, so this is as good as its name.
  const Operator* op = nullptr;
  /// Whether the device's library took the call. If not, it runs on the host.
  bool uses_library = false;
  /// Its tensors have only a dtype, and its run-time numbers are zeros.
  ArgumentList arguments;
  std::vector<RunTimeArgument> run_time_arguments;
  std::vector<Place> operands;
  std::vector<Place> results;
};

struct WaitStep {
  size_t collective = 0;
};

using Step = std::variant<KernelStep, CallStep, WaitStep>;

struct CompiledGraph {
  struct Block {
    size_t offset = 0;
    size_t bytes = 0;
  };

  /// Where the steps run. Inputs and outputs on the CPU are copied across.
  Device device = Device::Cpu;
  size_t symbol_count = 0;
  Formulas formulas;

  size_t input_count = 0;
  std::vector<size_t> written_inputs;
  /// Libraries may keep what they pack of these inputs until one changes.
  std::vector<size_t> frozen_inputs;
  /// They may keep what they pack of these inputs for one run.
  std::vector<size_t> repeated_inputs;
  std::vector<SlotType> outputs;
  size_t arena_bytes = 0;
  std::vector<Block> blocks;

  std::vector<Step> steps;
  /// For profiles: one for each launch, call and wait.
  std::shared_ptr<const ProgramLabels> labels;

  /// None, or a graph of what depends only on the frozen inputs in `folded_inputs`. It runs when
  /// one of those has changed. Its results are this graph's last inputs, which a caller leaves out.
  std::vector<CompiledGraph> folded;
  std::vector<size_t> folded_inputs;
};

}  // namespace taper::detail::runtime
