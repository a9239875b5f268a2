#pragma once

// A graph as a flat list of steps over buffers. Any size may be an expression of its symbols.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "taper/compiler/schedule/label.h"
#include "taper/core/loop/kernel.h"
#include "taper/core/tensor/operator.h"
#include "taper/runtime/target_info.h"

namespace taper::detail::schedule {

using BufferId = int32_t;
inline constexpr BufferId no_buffer = -1;

enum class BufferKind : uint8_t {
  Input,
  Output,
  Arena,
  Local,  // Scratch memory of one launch, of which each thread has its own.
  Block,  // A value of one block of a row loop, in memory of which each thread has its own.
};

/// Holds one value. A write makes a new buffer, which may take over the old one's memory.
struct Buffer {
  TensorType type;  // At offset zero.
  /// The first buffer in the same memory, often this one. Only an owner's kind and position count.
  BufferId owner = no_buffer;
  /// The written input of which this buffer is a later value, with the same layout.
  BufferId version_of = no_buffer;

  BufferKind kind = BufferKind::Arena;
  size_t position = 0;  // Among the inputs or the outputs.
  SymInt arena_offset;  // In bytes, within the arena or the memory of a block.
};

/// A value as strides and an offset into a buffer.
struct Location {
  BufferId buffer = no_buffer;
  TensorType type;
};

/// How a loop nest covers the buffers that it stores to.
enum class Coverage : uint8_t {
  Whole,    // Each element once.
  Part,     // Some elements, each once. Other nests store the rest, and perhaps these too.
  Piece,    // Some elements, each once, which no other nest stores.
  Ordered,  // Its serial loops may store to an element again, or scan.
  Copy,     // Each element once, from the same place in one other buffer.
};

/// What a launch of a row loop knows of that loop.
struct Blocking {
  /// Numbers the blocks, and tells one loop from another.
  loop::Axis blocks;
  /// The blocks form this many runs, all but the last as long as the first.
  int64_t streams = 1;
  /// The blocks of a stream must take turns at this launch, in their order.
  bool is_ordered = false;
};

/// Whether both are in one row loop, or neither is in any.
bool is_same_loop(const std::optional<Blocking>& a, const std::optional<Blocking>& b);

/// Another way to run a launch of a row loop, one of whose sums has a frozen factor. It leaves out
/// the terms in which that factor is zero, and is right only where the other factor is finite.
struct SparseForm {
  /// The frozen factor. Its first dimensions tell one list of terms from another, the next run over
  /// the terms, and along the rest the lists are shared.
  Location factor;
  int64_t list_dims = 0;
  int64_t term_dims = 0;
  /// Takes what the launch's kernel does, and fails unless the other factor is finite.
  loop::Kernel check;
  /// Takes three more buffers: where each list starts and the last one ends, each term's
  /// coordinates, and each term's values of the frozen factor. The first two are int32.
  loop::Kernel kernel;
};

struct Launch {
  loop::Kernel kernel;
  Coverage coverage = Coverage::Whole;
  std::vector<BufferId> buffers;   // For each of the kernel's buffers.
  std::vector<Scalar> arguments;   // For each of its parameters.
  std::vector<CheckError> checks;  // For each of its checks.
  SymInt parallel_points;
  SymInt points;  // Of the parallel and serial axes together.
  StepLabel label;
  /// Whether it may run at the same time as the launch before it, and as any that that one joins.
  bool joins_previous = false;
  /// If set, the points are those of one block, and joined launches run in turn on each block.
  std::optional<Blocking> blocking;
  std::optional<SparseForm> sparse;
};

/// A Host primitive, or an operator that the back end has a library for.
struct Call {
  const Operator* op = nullptr;
  ArgumentList arguments;          // Its tensors are the graph's values.
  std::vector<Location> operands;  // Where those are, in the order of `for_each_tensor`.
  std::vector<Location> results;
  StepLabel label;
};

/// What is left of a copy between buffers in the same memory. It does nothing at run time.
struct ElidedCopy {
  BufferId from = no_buffer;
  BufferId to = no_buffer;
};

/// The end of a collective, whose Call has only started it.
struct Wait {
  size_t collective = 0;          // Counts the plan's collectives.
  std::vector<BufferId> buffers;  // Its operands and results, which it uses until here.
  StepLabel label;
};

using Step = std::variant<Launch, Call, ElidedCopy, Wait>;

struct Plan {
  Device device = Device::Cpu;
  TargetInfo target;
  std::vector<Scalar> symbols;
  size_t input_count = 0;  // The inputs are the first buffers.
  std::vector<size_t> written_inputs;
  std::vector<TensorType> outputs;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  SymInt arena_bytes;
  int64_t block_bytes = 0;
};

/// Appends a buffer in memory of its own, with the sizes and strides of `type`.
Location add_buffer(Plan& plan, const TensorType& type, BufferKind kind = BufferKind::Arena);

/// The buffers that a step needs filled, and those that it stores to. Each list has no repeats.
struct Accesses {
  SmallVector<BufferId, 8> reads;
  SmallVector<BufferId, 4> writes;
};

Accesses accesses_of(const Step& step);

/// Whether two steps store pieces of one buffer, and so may run at the same time.
bool are_pieces_of_one_buffer(const Step& a, const Step& b, const Plan& plan);

/// Null for a step that does nothing at run time.
const StepLabel* label_of(const Step& step);

std::string to_string(const Plan& plan);

/// Throws InternalError if a kernel is invalid, a step reads a buffer whose memory holds something
/// else, or live buffers overlap in the arena.
void verify(const Plan& plan);

}  // namespace taper::detail::schedule
