#pragma once

#include <taper/core/tensor/device.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <variant>

namespace gpt {

enum class Parallel : uint8_t { None, Ddp, Fsdp };

struct Options {
  std::optional<std::filesystem::path> file;
  int64_t steps = 200;
  int64_t batch_size = 0;
  int64_t save_every = 100;
  double save_seconds = 30;
  int64_t sample_bytes = 200;
  uint64_t seed = 0;
  taper::Device device = taper::Device::Cpu;
  std::optional<int> threads;
  std::filesystem::path checkpoint;
  bool resume = false;
  bool bfloat16 = false;
  Parallel parallel = Parallel::None;
  /// A launcher's processes are meant to train each on its own.
  bool is_independent = false;
};

/// The options, or the exit status once help or a usage error has been printed.
std::variant<Options, int> parse_options(int argc, char** argv, Options defaults);

}  // namespace gpt
