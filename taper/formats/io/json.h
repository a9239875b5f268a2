#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace taper::detail {

using Json = nlohmann::json;

/// Throws IoError, before it allocates, for a text over the limits, and a JSON exception for a
/// malformed one.
Json parse_json(std::string_view text);

/// An exception's message without the library's own code for it.
std::string reason_of(const Json::exception& error);

}  // namespace taper::detail
