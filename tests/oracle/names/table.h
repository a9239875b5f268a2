#pragma once

// Rows of C++ code that test_names.py repeats in PyTorch. Most rows have just one text, which the
// script translates: braces to tuples or keyword arguments, and enumerators to PyTorch's values.

#include <taper/taper.h>

#include <string>

namespace oracle {

using namespace taper;

/// The tensors that a row gives.
struct Results {
  Results(const Tensor& one) : tensors{one} {}
  Results(Tensors several) : tensors(std::move(several)) {}
  /// A struct of two members, which may nest.
  template <class Pair>
    requires std::is_aggregate_v<Pair>
  Results(const Pair& pair) {
    const auto& [first, second] = pair;
    tensors = Results(first).tensors;
    for (const Tensor& x : Results(second).tensors) tensors.push_back(x);
  }

  Tensors tensors;
};

class Table {
 public:
  /// Gives `x` a name in Python. Later rows also compare its gradient, if it requires one.
  Tensor input(const std::string& name, const Tensor& x);
  /// The same for normal float64 values, which require a gradient if `learns`.
  Tensor input(const std::string& name, const Shape& sizes, bool learns = false);

  void same(const std::string& python, const Results& results);
  /// The elements need only have the same distribution.
  void alike(const std::string& python, const Tensor& draws);

  // The steps of LAYER.
  bool wants_sample() const;
  void sample(const nn::Module& fresh);
  void prepare(const nn::Module& module);
  void record(const std::string& mode, const Results& results, const nn::Module& module);
  void finish(const std::string& python, const std::string& call, const nn::Module& module);

  void save(const std::string& path) const;

 private:
  void put(const std::string& name, const Tensor& x);
  void put_results(const std::string& prefix, const Results& results, nn::Named<Tensor> leaves);

  StateDict tensors_;
  Metadata rows_;
  StateDict leaves_;
  std::map<std::string, Tensors> samples_;
  int sample_count_ = 0;
};

void function_rows(Table& table);
void layer_rows(Table& table);
void optimizer_rows(Table& table);

}  // namespace oracle

#define SAME(...) table.same(#__VA_ARGS__, __VA_ARGS__)
#define ALIKE(...) table.alike(#__VA_ARGS__, __VA_ARGS__)

/// Compares a layer's starting values; and for a clone `m` of it, the results and gradients of
/// `call` in both modes, and the state that it ends with.
#define LAYER_AS(python, layer, python_call, call)  \
  while (table.wants_sample()) table.sample(layer); \
  {                                                 \
    const auto m = nn::clone(layer);                \
    table.prepare(m);                               \
    table.record("train", call, m);                 \
    m.eval();                                       \
    table.record("eval", call, m);                  \
    table.finish(python, python_call, m);           \
  }
#define LAYER(layer, call) LAYER_AS(#layer, layer, #call, call)
