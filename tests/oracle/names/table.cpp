// `oracle_names FAMILY OUTPUT` writes a family's rows. Row N has its text in the metadata, and its
// tensors under "N.".

#include "tests/oracle/names/table.h"

#include <iostream>

namespace oracle {

Tensor Table::input(const std::string& name, const Tensor& x) {
  if (!tensors_.emplace("input." + name, x.detach().clone()).second) {
    throw std::logic_error("two inputs are named " + name);
  }
  if (x.requires_grad()) leaves_[name] = x;
  return x;
}

Tensor Table::input(const std::string& name, const Shape& sizes, bool learns) {
  return input(name, randn(sizes, DType::Float64).requires_grad_(learns));
}

void Table::put(const std::string& name, const Tensor& x) {
  tensors_[std::to_string(rows_.size()) + '.' + name] = x.detach().clone();
}

void Table::put_results(const std::string& prefix, const Results& results,
                        nn::Named<Tensor> leaves) {
  Tensors terms;
  int count = 0;
  for (const Tensor& x : results.tensors) {
    if (!x.defined()) continue;
    put(prefix + std::to_string(count++), x);
    if (x.requires_grad()) terms.push_back(x.flatten().sin().sum());
  }
  if (terms.empty()) return;
  leaves.insert(leaves.end(), leaves_.begin(), leaves_.end());
  stack(terms).sum().backward();
  const std::string gradients = prefix + "grad.";
  for (const auto& [name, leaf] : leaves) {
    if (leaf.grad().defined()) put(gradients + name, leaf.grad());
    leaf.set_grad({});
  }
}

void Table::same(const std::string& python, const Results& results) {
  put_results("", results, {});
  rows_.emplace(std::to_string(rows_.size()), "same\n" + python);
}

void Table::alike(const std::string& python, const Tensor& draws) {
  put("0", draws);
  rows_.emplace(std::to_string(rows_.size()), "alike\n" + python);
}

bool Table::wants_sample() const { return sample_count_ < 24; }

void Table::sample(const nn::Module& fresh) {
  for (const auto& [name, x] : fresh.state_dict()) samples_[name].push_back(x);
  ++sample_count_;
}

void Table::prepare(const nn::Module& module) {
  for (const auto& [name, all] : std::exchange(samples_, {})) put("samples." + name, stack(all));
  sample_count_ = 0;
  module.to(DType::Float64);
  // A weight of ones or a bias of zeros would hide being left out.
  for (const Tensor& x : module.parameters()) x.detach().add_(randn_like(x), 0.2);
  for (const auto& [name, x] : module.state_dict()) put("before." + name, x);
}

void Table::record(const std::string& mode, const Results& results, const nn::Module& module) {
  put_results(mode + '.', results, module.named_parameters());
}

void Table::finish(const std::string& python, const std::string& call, const nn::Module& module) {
  for (const auto& [name, x] : module.state_dict()) put("after." + name, x);
  std::string order;
  for (const auto& [name, x] : module.named_parameters()) order += name + ' ';
  rows_.emplace(std::to_string(rows_.size()), "layer\n" + python + '\n' + call + '\n' + order);
}

void Table::save(const std::string& path) const {
  Metadata metadata = rows_;
  std::string& names = metadata["leaves"];
  for (const auto& [name, x] : leaves_) names += name + ' ';
  save_safetensors(path, tensors_, metadata);
}

}  // namespace oracle

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(oracle::Table&)> families = {
      {"functions", oracle::function_rows},
      {"layers", oracle::layer_rows},
      {"optimizers", oracle::optimizer_rows}};
  const std::vector<std::string> args(argv + 1, argv + argc);
  taper::manual_seed(0);
  oracle::Table table;
  families.at(args.at(0))(table);
  table.save(args.at(1));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
