#pragma once

#include <functional>
#include <string>

#include "taper/compiler/aot/compile.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

namespace detail {
std::string explain_page(const std::function<void(Journal&)>& profile_run);
}

/// One HTML page, which needs nothing else, on the program that serves a call: its graphs, kernels,
/// saved values, guards, memory plan and times. See docs/debugging.md.
///
/// It compiles that program once more, and times it on copies of what it writes. So no tensor,
/// gradient or random state changes, and nor does `compiled`.
template <class Result, class... Parameters>
std::string explain(const Compiled<Result(Parameters...)>& compiled,
                    const std::decay_t<Parameters>&... arguments) {
  return detail::explain_page([&](detail::Journal& journal) {
    detail::CompiledAccess::profile_run(journal, compiled, arguments...);
  });
}

}  // namespace taper

TAPER_API_END
