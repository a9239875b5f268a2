#pragma once

#include <optional>
#include <vector>

#include "taper/backends/cuda/codegen/kernel_image.h"
#include "taper/compiler/schedule/plan.h"
#include "tests/backends/cpu/kernel_trial.h"

namespace taper::detail::cuda {

using cpu::Array;
using cpu::array_of;
using cpu::isa_names;
using cpu::KernelTrial;
using cpu::small_numbers;
using loop::Expr;
using loop::Lanes;
using loop::Op;
using loop::Reduction;

/// If set, what the generator takes each integer parameter to be, instead of its value.
std::optional<int64_t>& misleading_hint();

/// One kernel, made of trials that store pieces of their buffer 0 if there are several.
class GpuTrial {
 public:
  explicit GpuTrial(std::span<const KernelTrial* const> trials);
  explicit GpuTrial(const KernelTrial& trial) : GpuTrial(std::array{&trial}) {}

  struct Conditions {
    /// Whether each buffer starts one element after a multiple of 16 bytes.
    bool is_misaligned = false;
    /// Whether an earlier kernel has failed.
    bool has_failed = false;
  };

  /// The buffers are the first trial's, then the others' own.
  KernelTrial::Outcome run(const Conditions& conditions);

  /// Drops the variants up to the one that the last run used. Returns false if that leaves none.
  bool drop_used_variant();

  const KernelImage& image() const { return image_; }
  const KernelRun& last_run() const { return last_run_; }

 private:
  void add_launch(const KernelTrial& trial);

  schedule::Plan plan_;
  std::vector<Word> symbols_;
  std::vector<Array> contents_;  // For each of the plan's buffers.
  KernelImage image_;
  std::vector<Word> numbers_;
  std::vector<schedule::BufferId> buffers_;
  KernelRun last_run_;
};

}  // namespace taper::detail::cuda
