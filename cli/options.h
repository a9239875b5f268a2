#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "taper/core/tensor/device.h"

namespace cli {

enum class Command : uint8_t { Run, Bench, Train, Explain, Export };

struct TrainOptions {
  std::filesystem::path data;
  std::string optimizer = "adamw";
  double lr = 1e-3;
  double momentum = 0;
  std::optional<double> weight_decay;
  double clip = 0;
  int64_t warmup = 0;
  std::optional<int64_t> batch_size;
  std::optional<int64_t> steps;
  int64_t epochs = 1;
  int64_t save_every = 500;
  double save_seconds = 30;
  bool resume = false;
  std::string parallel;
};

struct Options {
  Command command = Command::Run;
  std::filesystem::path model;
  std::optional<std::filesystem::path> weights;
  std::optional<std::string> weights_prefix;
  std::optional<std::filesystem::path> inputs;
  std::optional<std::filesystem::path> out;
  std::filesystem::path stablehlo;
  bool grads = false;
  std::vector<std::string> wrt;
  taper::Device device = taper::Device::Cpu;
  std::optional<int> threads;
  uint64_t seed = 0;
  double seconds = 3;
  bool json = false;
  TrainOptions train;
};

/// The options, or an exit status if it has printed the help, the version or a usage error.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace cli
