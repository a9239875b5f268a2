#pragma once

#include <random>
#include <string>

namespace taper::test {

/// Changes a number, a word or an item of a list, and keeps the brackets balanced. Most changes of
/// single bytes would only make JSON or a graph's text malformed.
std::string mutate_text(std::string text, std::minstd_rand& random);

}  // namespace taper::test
