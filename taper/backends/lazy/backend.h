#pragma once

// What runs the lazy device's steps, in place of Taper's compiler. See docs/lazy.md.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "taper/backends/stablehlo/export.h"
#include "taper/compiler/fx/graph.h"
#include "taper/core/base/export.h"
#include "taper/core/tensor/schema.h"

TAPER_API_BEGIN

namespace taper::lazy {

/// The elements of a tensor, wherever a back end keeps them.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  /// The elements on the CPU, with any strides. The device copies what it keeps.
  virtual Tensor download() const = 0;
};

using Buffers = std::vector<std::shared_ptr<Buffer>>;

/// A step, or the part of one between operators that the back end lacks.
struct Program {
  /// A pure function with static shapes, without views. The numbers that may change between runs
  /// are its last inputs, and come as buffers without dimensions.
  fx::Graph graph;
  std::vector<Donation> donations;
};

/// Takes a buffer per input, and gives one per output. Those are new, except that a donated input
/// may be overwritten and returned. If it throws, its inputs must be as they were.
using Executable = std::function<Buffers(const Buffers& inputs)>;

/// The device calls a back end from one thread at a time. The back end cannot use lazy tensors.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// What messages call it.
  virtual std::string name() const = 0;
  /// Any other primitive runs on the CPU, and any other composite becomes its parts. A view comes
  /// as a copy: `aten::permute_copy` for `permute`.
  virtual bool supports(const Schema& op) const = 0;

  /// Takes a dense tensor on the CPU that nothing else refers to.
  virtual std::shared_ptr<Buffer> upload(const Tensor& tensor) = 0;
  /// Called once for each structure of a step.
  virtual Executable compile(const Program& program) = 0;
};

/// The text of a StableHLO module with the program's inputs, outputs and donations, for a back end
/// that hands it to XLA. Throws ValueError, naming the operator, for one that has no such form.
std::string to_stablehlo(const Program& program);

}  // namespace taper::lazy

TAPER_API_END
