#include "cli/status.h"

#include <unistd.h>

#include <indicators/progress_bar.hpp>
#include <iostream>

namespace cli {

namespace option = indicators::option;

Status::Status() {
  if (isatty(STDERR_FILENO) == 0) return;
  bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth{24}, option::Stream{std::cerr});
}

Status::~Status() { clear(); }

void Status::show(std::string_view text) const {
  clear();
  if (bar_) std::cerr << text << "..." << std::flush;
}

void Status::show(std::string_view text, int64_t done, int64_t total) const {
  if (!bar_) return;
  std::cerr << '\r';
  bar_->set_option(option::PostfixText{std::string(text)});
  // A full bar would end its line, and stay.
  bar_->set_progress(std::min<int64_t>(99, 100 * done / total));
}

void Status::clear() const {
  if (bar_) std::cerr << "\r\033[K" << std::flush;
}

}  // namespace cli
