#pragma once

// A back end as the lazy device sees it: Taper's compiler, or the user's with the CPU behind it.

#include <span>

#include "taper/backends/lazy/backend.h"
#include "taper/compiler/graph/graph.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail::lazy {

using taper::lazy::Buffer;
using taper::lazy::Buffers;

struct CompiledStep {
  /// Gives a buffer for each output of the graph, and then one for each write.
  std::function<Buffers(const Buffers& inputs, std::span<const Word> symbols)> run;
  /// How many of its operators run on the CPU for want of another way.
  int64_t fallbacks = 0;
};

class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual std::string name() const = 0;
  virtual bool supports(const Operator& op) const = 0;
  /// Whether it reads tensors through their strides. If not, it gets copies in place of views, and
  /// row-major buffers.
  virtual bool follows_strides() const = 0;

  virtual std::shared_ptr<Buffer> upload(const Tensor& dense) = 0;
  virtual CompiledStep compile(const Graph& graph) = 0;

  /// The type of the buffer for a storage whose elements lie as in `layout`.
  TensorType buffer_type(const TensorType& layout) const {
    return follows_strides() ? layout : contiguous_type(layout.dtype, layout.sizes);
  }
};

std::shared_ptr<Engine> make_own_engine();
std::shared_ptr<Engine> make_user_engine(std::shared_ptr<taper::lazy::Backend> backend);

/// The elements of a buffer on the CPU, in the dense layout `type`. They may be the buffer's own.
/// Throws DeviceError if it has another dtype or other sizes.
Tensor download_as(const Buffer& buffer, const TensorType& type);

}  // namespace taper::detail::lazy
