#pragma once

#include <list>
#include <vector>

#include "taper/backends/lazy/engine.h"
#include "taper/backends/lazy/step.h"

namespace taper::detail::lazy {

/// The programs of the latest steps, by their structure.
///
/// Numbers are not part of the structure. Those that are data, such as a learning rate or a random
/// key, are inputs of the program. Those that choose elements, such as the start of a slice, are
/// compiled in until they have changed once.
class StepCache {
 public:
  struct Found {
    const CompiledStep& program;
    std::vector<Word> symbols;
    bool is_new = false;
  };

  /// The result is valid until the next call.
  Found find_or_compile(const Step& step, Engine& engine);

 private:
  struct Entry {
    std::vector<int64_t> structure;
    /// The numbers of the step that was compiled, and which of them are inputs.
    std::vector<Word> numbers;
    std::vector<bool> is_input;
    CompiledStep program;
  };

  /// The latest first.
  std::list<Entry> entries_;
};

}  // namespace taper::detail::lazy
