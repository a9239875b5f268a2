// Finds the source lines in messages.

#include <llvm/DebugInfo/Symbolize/Symbolize.h>

#include "taper/core/base/symbolizer.h"

namespace taper::detail {
namespace {

std::vector<SourceLine> symbolize_with_llvm(const char* binary, uint64_t address) {
  using llvm::symbolize::LLVMSymbolizer;
  static LLVMSymbolizer symbolizer([] {
    LLVMSymbolizer::Options options;
    options.PathStyle = llvm::DILineInfoSpecifier::FileLineInfoKind::RelativeFilePath;
    options.PrintFunctions = llvm::DINameKind::None;
    return options;
  }());
  const llvm::DIInliningInfo calls =
      llvm::expectedToOptional(symbolizer.symbolizeInlinedCode(binary, {.Address = address}))
          .value_or(llvm::DIInliningInfo());
  std::vector<SourceLine> lines;
  for (unsigned i = 0; i < calls.getNumberOfFrames(); ++i)
    lines.push_back({calls.getFrame(i).FileName, calls.getFrame(i).Line});
  return lines;
}

// When the library is loaded, so that users call no `init()`.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
[[maybe_unused]] const bool has_symbolizer = (install_symbolizer(symbolize_with_llvm), true);

}  // namespace
}  // namespace taper::detail
