#include "taper/formats/io/json.h"

#include "taper/core/base/printable.h"
#include "taper/formats/io/limits.h"

namespace taper::detail {

Json parse_json(std::string_view text) {
  // One byte of text can become a hundred bytes of document.
  uint64_t values = 0;
  uint64_t depth = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char mark = text[at];
    if (mark == '"') {
      is_in_string = !is_in_string;
    } else if (is_in_string) {
      if (mark == '\\') ++at;
    } else if (mark == '[' || mark == '{' || mark == ',') {
      limits::json_values.check(++values);
      if (mark != ',') limits::json_nesting.check(++depth);
    } else if ((mark == ']' || mark == '}') && depth > 0) {
      --depth;
    }
  }
  return Json::parse(text);
}

std::string reason_of(const Json::exception& error) {
  const std::string_view reason = error.what();
  return printable(reason.substr(reason.find("] ") + 2, 200));
}

}  // namespace taper::detail
