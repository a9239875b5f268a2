#include "taper/core/symbolic/validation.h"

#include <cstdlib>

#include "taper/core/base/fail.h"
#include "taper/core/base/module.h"
#include "taper/core/base/process_end.h"

namespace taper::detail {
namespace {

bool is_validation_requested() {
  const char* value = std::getenv("TAPER_VALIDATE_SHAPES");
  return value != nullptr && std::string_view(value) == "1";
}

auto open_validator() {
  return reinterpret_cast<decltype(&taper_validate_with_z3)>(
      module_symbol("libtaper_z3.so", "taper_validate_with_z3", "TAPER_VALIDATE_SHAPES=1"));
}

}  // namespace

ValidationOptions& validation_options() {
  static const bool is_enabled = is_validation_requested();
  thread_local ValidationOptions options{.is_enabled = is_enabled};
  return options;
}

void validate_events(std::span<const ShapeEvent> events, std::span<const SymBool> guards,
                     const ValidationOptions& options) {
  if (events.empty()) return;
  static const auto validate = open_validator();
  watch_for_process_end();
  if (is_process_ending()) {
    fmt::print(stderr, "taper: the process is ending, so a trace's guards stay unproved.\n");
    return;
  }
  validate(events, guards, options);
}

}  // namespace taper::detail
