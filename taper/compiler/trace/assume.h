#pragma once

// How state that is not a tensor, such as a module's training flag, takes part in tracing.

#include <functional>
#include <string>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/tensor/watchable.h"

TAPER_API_BEGIN

namespace taper::detail {

bool is_tracing();

/// Makes the program being traced valid only while `holds` returns true. `holds` runs before each
/// call, on any thread, and may outlive the state, so it owns what it reads. A second assumption
/// with the same `key` (the state's address) is dropped. Call this only if `is_tracing()`.
void assume(const void* key, std::string description, std::function<bool()> holds);

/// The same, and only until the owner of `object` is replaced or destroyed. `holds` may be empty.
/// Outside a trace this does nothing.
void assume(const Watchable& object, std::string_view description,
            std::function<bool()> holds = {});

/// Throws TraceError inside a trace, for a change that a compiled call could not repeat.
/// `action` is a phrase such as "switching a module between training and evaluation".
void refuse_while_tracing(std::string_view action);

}  // namespace taper::detail

TAPER_API_END
