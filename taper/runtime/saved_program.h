#pragma once

// A Program outside the process that compiled it. Its bytes hold machine code, and are to be
// trusted like a shared library: the checksum finds damage, not malice.

#include <map>

#include "taper/runtime/program.h"

namespace taper::detail::runtime {

using NamedTensors = std::map<std::string, Tensor>;

struct SavedProgram {
  std::string bytes;
  /// The tensors that it captures, in order. The bytes have only their names.
  Tensors captured;
};

/// A captured tensor is called as in `names`, which may hold an alias of it; else by its path in a
/// module; else "captured.POSITION". Whatever else the trace read, such as a module's mode, stays
/// as it was. Throws ValueError, naming the part, for a program that needs its process.
SavedProgram save_program(const Program& program, const Environment& environment,
                          const NamedTensors& names);

/// Threads may call it at once, after its captured tensors are bound.
class LoadedProgram {
 public:
  /// Throws IoError for bytes that are damaged, are of another version, or name an operator that
  /// this process lacks, and DeviceError for code that this machine cannot run.
  explicit LoadedProgram(std::string_view bytes);

  const std::vector<std::string>& captured_names() const { return captured_names_; }

  // These throw ValueError unless there is a tensor for each of those. Other names are ignored.
  void bind(const Tensors& captured);
  void bind(const NamedTensors& captured);

  /// Throws ValueError, naming the guard, for a call that does not fit.
  FlatValues call(const FlatValues& arguments) const;

 private:
  void check_counts(const FlatValues& arguments) const;

  Program program_;
  std::vector<std::string> captured_names_;
  size_t tensor_argument_count_ = 0;
  Environment environment_;
};

}  // namespace taper::detail::runtime
