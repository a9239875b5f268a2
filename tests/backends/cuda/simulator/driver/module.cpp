#include "tests/backends/cuda/simulator/driver/module.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/backends/cuda/simulator/error.h"
#include "tests/backends/cuda/simulator/instructions/decoder.h"

namespace simulator {
namespace {

// The name comes from the text, so several processes may share the folder.
void keep_for_ptxas(const std::string& ptx) {
  const char* folder = std::getenv("TAPER_SIMULATOR_PTX_FOLDER");
  if (!folder || !*folder) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::string path = concat(folder, "/", hex(std::hash<std::string>()(ptx)).substr(2), ".ptx");
  if (!(std::ofstream(path) << ptx << std::flush))
    fail(Result::InvalidValue, "cannot write ", path);
}

Module::Variable define_variable(const Declaration& declared, Memory& memory) {
  if (declared.external) refuse(declared.name, " is not defined");
  size_t element_bytes = declared.type.bytes();
  std::vector<std::byte> initial(declared.initializer.size() * element_bytes);
  for (size_t i = 0; i < declared.initializer.size(); ++i) {
    std::array<uint64_t, 2> bits{literal_bits(declared.initializer[i], declared.type)};
    std::memcpy(&initial[i * element_bytes], bits.data(), element_bytes);
  }
  if (declared.bytes > 0 && initial.size() > declared.bytes) {
    refuse(declared.name, " has too many initial values");
  }
  initial.resize(std::max(initial.size(), declared.bytes));
  Region& region = memory.allocate(Region::Kind::Variable, initial.size());
  std::ranges::copy(initial, region.data);
  return {region.start, region.size};
}

}  // namespace

Module load_module(std::string ptx, Memory& memory) {
  keep_for_ptxas(ptx);
  auto text = std::make_shared<const std::string>(std::move(ptx));
  ModuleSyntax syntax = parse_module(*text);
  Module module;
  try {
    VariableAddresses addresses;
    for (const Declaration& declared : syntax.variables) {
      if (declared.space != Space::Global && declared.space != Space::Constant) continue;
      Module::Variable variable = define_variable(declared, memory);
      module.variables.emplace(declared.name, variable);
      addresses[declared.name] = variable.address;
    }
    for (const Routine& routine : syntax.routines) {
      if (!routine.is_kernel) continue;
      auto kernel = std::make_shared<Kernel>(decode_kernel(routine, syntax, addresses));
      kernel->ptx = text;
      int room = default_shared_bytes - static_cast<int>(kernel->static_shared_bytes);
      module.functions.emplace(routine.name, std::make_shared<Function>(kernel, room));
    }
  } catch (const Failure&) {
    unload_module(module, memory);
    throw;
  }
  return module;
}

void unload_module(const Module& module, Memory& memory) {
  for (const auto& [name, function] : module.functions) function->kernel->is_unloaded = true;
  for (const auto& [name, variable] : module.variables) memory.release(variable.address);
}

}  // namespace simulator
