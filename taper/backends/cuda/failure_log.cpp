#include "taper/backends/cuda/failure_log.h"

#include <cstring>

#include "taper/core/base/fail.h"
#include "taper/core/base/per_thread.h"

namespace taper::detail::cuda {

FailureLog::FailureLog(StreamHandle stream) : stream_(stream) {
  check(driver().mem_alloc(&record_, sizeof(FailureRecord)), "allocate memory");
  check(driver().mem_host_alloc(&pinned_copy_, sizeof(FailureRecord), 0), "allocate pinned memory");
  check(driver().memset(record_, 0, sizeof(FailureRecord), stream_), "clear memory");
}

int64_t FailureLog::tag_for(const std::vector<CheckError>& checks) {
  std::string key;
  for (const auto& [fault, message] : checks)
    key += fmt::format("{} {} {}", static_cast<int>(fault), message.size(), message);
  const auto [found, is_new] = tags_.try_emplace(std::move(key), std::ssize(checks_by_tag_));
  if (is_new) checks_by_tag_.push_back(checks);
  return found->second;
}

void FailureLog::note_work(bool has_checks) {
  if (has_checks && open_ == nullptr) open_ = std::make_shared<Outcome>();
  if (open_ == nullptr) return;
  std::shared_ptr<const Outcome>& own = per_thread<ThreadState>().unreported;
  if (own != open_ && (own == nullptr || !own->has_value())) own = open_;
}

void FailureLog::fetch() {
  if (open_ == nullptr) return;
  check(driver().memcpy_to_host(pinned_copy_, record_, sizeof(FailureRecord), stream_),
        "copy from the GPU");
}

void FailureLog::report(int64_t running_tag) {
  Outcome failure;
  if (open_ != nullptr) {
    FailureRecord record;
    std::memcpy(&record, pinned_copy_, sizeof(record));
    if (record.tag != 0) {
      check(driver().memset(record_, 0, sizeof(record), stream_), "clear memory");
      *open_ = failure = record;
    }
    open_.reset();
  }
  const std::shared_ptr<const Outcome> own = std::move(per_thread<ThreadState>().unreported);
  if (own != nullptr && own->has_value()) failure = *own;
  if (!failure) return;

  const auto [tag, position, values] = *failure;
  ensure(tag > 0 && tag < std::ssize(checks_by_tag_) && position >= 0 &&
             position < std::ssize(checks_by_tag_[tag]),
         "a failure on the GPU names a known check");
  try {
    checks_by_tag_[tag][position].raise(values[0], values[1]);
  } catch (Error& error) {
    if (tag != running_tag) error.set_operator({});
    throw;
  }
}

}  // namespace taper::detail::cuda
