#include "tests/manual/page.h"

#include <fstream>
#include <sstream>
#include <stdexcept>

namespace manual {

std::string shown_in(const std::string& page, const std::string& start) {
  const std::string text = file_text(DOCS_FOLDER "/" + page);
  const std::string opening = "```text\n";
  const size_t block = text.find(opening + start);
  if (block == std::string::npos) throw std::runtime_error(page + " shows no " + start);
  const size_t first = block + opening.size();
  return text.substr(first, text.find("\n```", first) - first);
}

std::string file_text(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

}  // namespace manual
