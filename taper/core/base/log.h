#pragma once

// What TAPER_LOG asks for. Only compiling and fallbacks log, so an ordinary call never reads it.

#include <cstdint>
#include <string_view>

namespace taper::detail {

enum class LogTopic : uint8_t { Graphs, Guards, Recompiles, Kernels, Fallbacks };

/// Whether TAPER_LOG names the topic now. Complains once of each name that it does not know.
bool is_logged(LogTopic topic);

/// Writes one entry to stderr, in one piece: a heading, then the lines of `body`, indented.
void write_log(LogTopic topic, std::string_view heading, std::string_view body = {});

}  // namespace taper::detail
