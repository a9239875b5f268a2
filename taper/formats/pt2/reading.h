#pragma once

#include <filesystem>
#include <string_view>

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/ops/creation/creation.h"

namespace taper::detail::pt2 {

/// Runs `read`, and says which file any error is about.
template <class Read>
auto reading(std::string_view what, const std::filesystem::path& path, const Read& read) {
  refuse_while_tracing("reading a file");
  const DefaultDevice on_cpu(Device::Cpu);
  try {
    return read();
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("cannot read ")) throw;
    fail<IoError>("cannot load {}{}: {}", what, path.string(), error.what());
  }
}

}  // namespace taper::detail::pt2
