// Steps on the user's back end, cut into pieces around the operators that fall back to the CPU.

#include <algorithm>

#include "taper/backends/lazy/engine.h"
#include "taper/backends/stablehlo/module.h"
#include "taper/compiler/aot/user_graph.h"
#include "taper/compiler/fx/state.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/graph/recording.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/view/copy.h"

namespace taper::detail::lazy {
namespace {

using UserBackend = taper::lazy::Backend;

std::shared_ptr<Buffer> upload_to(UserBackend& backend, const Tensor& dense) {
  std::shared_ptr<Buffer> buffer = backend.upload(dense);
  if (buffer == nullptr) fail<DeviceError>("the back end {:?} uploaded nothing", backend.name());
  return buffer;
}

class PiecewiseStep {
 public:
  PiecewiseStep(const Graph& graph, std::shared_ptr<UserBackend> backend)
      : backend_(std::move(backend)) {
    for (size_t i = 0; i < graph.symbols.size(); ++i) symbols_.emplace(graph.symbols[i], i);
    for (const Tensor& input : graph.inputs) add_slot(input);
    ValueMap<size_t> last_reader;
    for (size_t i = 0; i < graph.nodes.size(); ++i)
      for_each_tensor(graph.nodes[i].arguments,
                      [&](const Tensor& x) { last_reader[key_of(x)] = i; });
    for (const Tensor& root : roots_of(graph)) last_reader[key_of(root)] = graph.nodes.size();

    Graph piece;
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      if (backend_->supports(graph.nodes[i].op->schema)) {
        piece.nodes.push_back(graph.nodes[i]);
        continue;
      }
      for (const Node& node : piece.nodes) {
        std::ranges::copy_if(node.results, std::back_inserter(piece.outputs),
                             [&](const Tensor& x) { return last_reader[key_of(x)] >= i; });
      }
      if (!piece.nodes.empty()) add_program(std::exchange(piece, {}));
      add_fallback(graph.nodes[i]);
    }
    // Only the last piece takes donations, so a failure before it has changed nothing.
    piece.outputs = graph.outputs;
    for (const auto& [input, value] : graph.writes) {
      piece.writes.push_back({piece.inputs.size(), value});
      piece.inputs.push_back(graph.inputs[input]);
    }
    add_program(std::move(piece));
  }

  int64_t fallbacks() const { return fallbacks_; }

  Buffers run(Buffers slots, std::span<const Word> symbols) const {
    Buffers results;
    for (const Piece& piece : pieces_) {
      slots.insert(slots.end(), results.begin(), results.end());
      Buffers operands;
      for (const size_t slot : piece.operands) operands.push_back(slots[slot]);
      results = piece.run(std::move(operands), symbols);
    }
    return results;
  }

 private:
  struct Piece {
    std::vector<size_t> operands;
    std::function<Buffers(Buffers operands, std::span<const Word> symbols)> run;
  };

  void add_slot(const Tensor& value) { slots_[key_of(value)] = slot_count_++; }

  Scalar value_of(const Scalar& symbol, std::span<const Word> symbols) const {
    return {symbol.dtype(), SymValue(symbols[symbols_.at(symbol)])};
  }

  /// Adds the inputs and symbols that `piece` reads but lacks.
  static void close(Graph& piece) {
    ValueSet known;
    for (const Tensor& input : piece.inputs) known.insert(key_of(input));
    const auto need = [&](const Tensor& value) {
      if (known.insert(key_of(value)).second) piece.inputs.push_back(value);
    };
    for (const Node& node : piece.nodes) {
      for_each_tensor(node.arguments, need);
      for (const Tensor& result : node.results) known.insert(key_of(result));
    }
    std::ranges::for_each(roots_of(piece), need);
    piece.symbols = free_symbols(piece);
  }

  void add_program(Graph piece) {
    close(piece);
    const taper::lazy::Program program{UserGraph(piece).graph(), stablehlo::donations_of(piece)};
    taper::lazy::Executable executable = backend_->compile(program);
    if (!executable) fail<DeviceError>("the back end {:?} compiled nothing", backend_->name());

    Piece& added = pieces_.emplace_back();
    for (const Tensor& input : piece.inputs) added.operands.push_back(slots_.at(key_of(input)));
    for (const Tensor& output : piece.outputs) add_slot(output);
    added.run = [this, executable = std::move(executable), read = piece.symbols,
                 count = roots_of(piece).size()](Buffers operands, std::span<const Word> symbols) {
      for (const Scalar& symbol : read) {
        const Tensor number = full({}, value_of(symbol, symbols), symbol.dtype());
        operands.push_back(upload_to(*backend_, number));
      }
      Buffers results = executable(operands);
      if (results.size() != count || std::ranges::count(results, nullptr) != 0) {
        fail<DeviceError>("the back end {:?} did not give a buffer for each of {} outputs",
                          backend_->name(), count);
      }
      return results;
    };
  }

  void add_fallback(const Node& node) {
    ++fallbacks_;
    Piece& added = pieces_.emplace_back();
    for_each_tensor(node.arguments,
                    [&](const Tensor& x) { added.operands.push_back(slots_.at(key_of(x))); });
    for (const Tensor& result : node.results) add_slot(result);
    added.run = [this, node](const Buffers& operands, std::span<const Word> symbols) {
      auto next = operands.begin();
      ArgumentList arguments = map_tensors(
          node.arguments, [&](const Tensor& x) { return download_as(**next++, type_of(x)); });
      for (Argument& argument : arguments) {
        auto* number = argument.get_if<Scalar>();
        if (number != nullptr && !number->is_constant()) *number = value_of(*number, symbols);
      }
      Buffers results;
      for (const Tensor& result : dispatch(*node.op, arguments))
        results.push_back(upload_to(*backend_, result));
      return results;
    };
  }

  std::shared_ptr<UserBackend> backend_;
  SymbolMap<size_t> symbols_;
  /// The inputs take the first slots of a run, and each piece's results the next.
  ValueMap<size_t> slots_;
  size_t slot_count_ = 0;
  std::vector<Piece> pieces_;
  int64_t fallbacks_ = 0;
};

class UserEngine final : public Engine {
 public:
  explicit UserEngine(std::shared_ptr<UserBackend> backend) : backend_(std::move(backend)) {}

  std::string name() const override { return backend_->name(); }
  bool supports(const Operator& op) const override { return backend_->supports(op.schema); }
  bool follows_strides() const override { return false; }

  std::shared_ptr<Buffer> upload(const Tensor& dense) override {
    return upload_to(*backend_, dense);
  }

  CompiledStep compile(const Graph& graph) override {
    const auto step = std::make_shared<const PiecewiseStep>(graph, backend_);
    return {std::bind_front(&PiecewiseStep::run, step), step->fallbacks()};
  }

 private:
  std::shared_ptr<UserBackend> backend_;
};

}  // namespace

std::shared_ptr<Engine> make_user_engine(std::shared_ptr<UserBackend> backend) {
  return std::make_shared<UserEngine>(std::move(backend));
}

Tensor download_as(const Buffer& buffer, const TensorType& type) {
  const Tensor tensor = buffer.download();
  if (!tensor.defined() || is_fake(tensor) || tensor.device() != Device::Cpu ||
      tensor.dtype() != type.dtype || tensor.sizes() != type.sizes) {
    fail<DeviceError>("a back end's buffer gave {} in place of {}{} on the CPU",
                      tensor.defined() ? to_string(type_of(tensor)) : "an undefined tensor",
                      type.dtype, type.sizes);
  }
  return identical(type_of(tensor), type) ? tensor : convert(tensor, type.dtype, type.strides);
}

}  // namespace taper::detail::lazy

std::string taper::lazy::to_stablehlo(const Program& program) {
  return detail::stablehlo::print_module(*detail::ir_of(program.graph), program.donations);
}
