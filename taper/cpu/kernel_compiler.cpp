#include "taper/cpu/kernel_compiler.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <unordered_map>

#include "taper/base/mutex.h"
#include "taper/base/float_environment.h"
#include "taper/cpu/codegen.h"
#include "taper/cpu/disk_cache.h"
#include "taper/cpu/jit.h"
#include "taper/cpu/parallel.h"

namespace taper::detail::cpu {
namespace {

using Code = std::shared_ptr<const MachineCode>;

std::atomic<int64_t> compiled_count = 0;
std::atomic<int64_t> loaded_count = 0;

// The kernels that are alive in the process, by key.
class LiveKernels {
 public:
  static LiveKernels& instance() {
    static auto* kernels = new LiveKernels;  // Leaked, so that it works during exit.
    return *kernels;
  }

  Code find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = table_.find(key);
    return found != table_.end() ? found->second.lock() : nullptr;
  }

  // Returns another thread's code instead, if that came first.
  Code insert(const std::string& key, const Code& code) {
    const std::scoped_lock lock(mutex_);
    if (table_.size() >= next_sweep_) {
      std::erase_if(table_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * (table_.size() + 1);
    }
    std::weak_ptr<const MachineCode>& entry = table_[key];
    if (Code earlier = entry.lock()) return earlier;
    entry = code;
    return code;
  }

 private:
  Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const MachineCode>> table_;
  size_t next_sweep_ = 0;
};

// One distinct routine of a call.
struct Job {
  const Routine* routine = nullptr;
  Code code;
  std::exception_ptr error;
};
using Jobs = std::unordered_map<std::string, Job>;

Code load_or_compile(const std::string& key, const Routine& routine, Isa isa,
                     const DiskCache& disk) {
  if (const std::optional<std::string> object = disk.find(key)) {
    ++loaded_count;
    return load_object(*object);
  }
  const std::string object = compile_object(routine, isa);
  ++compiled_count;
  Code code = load_object(object);
  disk.insert(key, object);
  return code;
}

void run_jobs(std::vector<Jobs::value_type*> jobs, Isa isa) {
  // Starting with the longest keeps the threads busy until the end.
  std::ranges::sort(jobs, std::greater(), [](const auto* job) { return job->first.size(); });
  const ForkBlocker no_fork;
  const DiskCache disk(DiskCache::default_root());
  const DefaultFloatEnvironment environment;  // LLVM folds constants with the C library.
  const int threads = omp_get_num_procs();
  std::atomic<size_t> next = 0;
  for_each_task(threads, std::ssize(jobs), [&](int64_t, int) {
    auto& [key, job] = *jobs[next++];
    try {
      job.code = LiveKernels::instance().insert(key, load_or_compile(key, *job.routine, isa, disk));
    } catch (...) {
      job.error = std::current_exception();
    }
  });
}

}  // namespace

std::vector<Code> compile_routines(std::span<const Routine> routines) {
  const Isa isa = selected_isa();
  const std::string target = describe_target(isa) + "\n";
  Jobs jobs;
  std::vector<const Job*> job_of_routine;
  std::vector<Jobs::value_type*> missing;
  for (const Routine& routine : routines) {
    const auto [entry, is_new] = jobs.try_emplace(target + routine.text, Job{&routine});
    job_of_routine.push_back(&entry->second);
    if (is_new) entry->second.code = LiveKernels::instance().find(entry->first);
    if (is_new && entry->second.code == nullptr) missing.push_back(&*entry);
  }
  if (!missing.empty()) run_jobs(std::move(missing), isa);

  std::vector<Code> codes;
  for (const Job* job : job_of_routine) {
    if (job->error) std::rethrow_exception(job->error);
    codes.push_back(job->code);
  }
  return codes;
}

std::vector<Code> compile_kernels(std::span<const loop::Kernel> kernels) {
  std::vector<Routine> routines;
  for (const loop::Kernel& kernel : kernels) {
    routines.push_back({to_string(kernel), [&kernel](llvm::Function& function, Isa isa) {
                          verify(kernel);
                          emit_kernel(function, kernel, isa);
                        }});
  }
  return compile_routines(routines);
}

KernelCounters kernel_counters() { return {compiled_count, loaded_count}; }

}  // namespace taper::detail::cpu
