#include "taper/core/base/error.h"

#include <utility>

#include "taper/core/base/fail.h"

namespace taper {

Error::Error(std::string message) : message_(std::move(message)), text_(message_) {}

void Error::set_operator(std::string_view name) {
  if (name.empty()) message_.clear();
  if (!message_.empty()) text_ = fmt::format("{}: {}", name, message_);
}

void detail::broken_invariant(std::string_view expectation, std::source_location where) {
  fail<InternalError>("internal error at {}:{}: expected that {}. This is a bug in Taper.",
                      where.file_name(), where.line(), expectation);
}

}  // namespace taper
