#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace indicators {
class ProgressBar;
}

namespace cli {

/// One line on the terminal that says what is going on, and is gone at the end of the scope. If
/// stderr is no terminal, it prints nothing.
class Status {
 public:
  Status();
  Status(const Status&) = delete;
  Status& operator=(const Status&) = delete;
  ~Status();

  bool is_visible() const { return bar_ != nullptr; }

  void show(std::string_view text) const;
  void show(std::string_view text, int64_t done, int64_t total) const;
  /// Makes room for other output.
  void clear() const;

 private:
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace cli
