// Steps on Taper's own compiler, whose buffers are tensors on the CPU.

#include "taper/backends/lazy/engine.h"
#include "taper/compiler/aot/pipeline.h"

namespace taper::detail::lazy {
namespace {

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(Tensor tensor) : tensor_(std::move(tensor)) {}

  Tensor download() const override { return tensor_; }

 private:
  Tensor tensor_;
};

class OwnEngine final : public Engine {
 public:
  std::string name() const override { return "Taper"; }
  bool supports(const Operator& /*op*/) const override { return true; }
  bool follows_strides() const override { return true; }

  std::shared_ptr<Buffer> upload(const Tensor& dense) override {
    return std::make_shared<HostBuffer>(dense);
  }

  CompiledStep compile(const Graph& graph) override {
    // No input counts as a weight, as the next step may bring other buffers.
    const auto program = std::make_shared<const runtime::SegmentedProgram>(
        Pipeline({.label = "a lazy step"}, {}).compile(graph, ShapeEnv(), Direction::Forward, {}));
    std::vector<size_t> written;
    for (const Graph::Write& write : graph.writes) written.push_back(write.input);
    return {[program, written](const Buffers& inputs, std::span<const Word> symbols) {
      Tensors tensors;
      for (const auto& input : inputs) tensors.push_back(input->download());
      Words words(symbols.begin(), symbols.end());
      Buffers results;
      for (const Tensor& output : program->run(tensors, words))
        results.push_back(std::make_shared<HostBuffer>(output));
      for (const size_t input : written) results.push_back(inputs[input]);
      return results;
    }};
  }
};

}  // namespace

std::shared_ptr<Engine> make_own_engine() { return std::make_shared<OwnEngine>(); }

}  // namespace taper::detail::lazy
