#pragma once

#include <vector>

#include "taper/cpu/frame.h"
#include "taper/cpu/library.h"

namespace taper::detail::cpu {

/// Runs one call of a plan: a library, or a Host primitive. A collective is only started.
class CallStep {
 public:
  CallStep(const schedule::Call& call, FrameLayout& layout);

  void run(Frame& frame) const;

 private:
  struct Place {
    size_t address = 0;
    size_t offset = 0;
    FrameType type;
  };

  /// An argument with symbolic numbers, and the slot of each.
  struct RunTimeArgument {
    size_t position = 0;
    SmallVector<size_t, 5> slots;
  };

  static std::vector<Place> places_of(const std::vector<schedule::Location>& locations,
                                      FrameLayout& layout);
  static RawTensors tensors_at(const std::vector<Place>& places, const Frame& frame);
  ArgumentList evaluate_arguments(const Frame& frame) const;
  void run_on(Frame& frame, Arguments arguments) const;

  const Operator* op_;
  const Library* library_;
  ArgumentList arguments_;
  std::vector<RunTimeArgument> run_time_arguments_;
  std::vector<Place> operands_;
  std::vector<Place> results_;
};

struct WaitStep {
  size_t collective = 0;

  void run(const Frame& frame) const { frame.collectives[collective]->wait(); }
};

}  // namespace taper::detail::cpu
