#include "taper/backends/cpu/codegen/kernel_compiler.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <unordered_map>

#include "taper/backends/cpu/codegen/codegen.h"
#include "taper/backends/cpu/codegen/disk_cache.h"
#include "taper/backends/cpu/codegen/jit.h"
#include "taper/backends/cpu/parallel.h"
#include "taper/core/base/float_environment.h"
#include "taper/core/base/mutex.h"

namespace taper::detail::cpu {
namespace {

using Code = std::shared_ptr<const MachineCode>;

std::atomic<int64_t> compiled_count = 0;
std::atomic<int64_t> loaded_count = 0;

// One distinct routine of a call.
struct Job {
  const Routine* routine = nullptr;
  std::string object;
  std::exception_ptr error;
};
using Jobs = std::unordered_map<std::string, Job>;

std::string find_or_compile(const std::string& key, const Routine& routine, const Isa& isa,
                            const DiskCache& disk) {
  if (std::optional<std::string> object = disk.find(key)) {
    ++loaded_count;
    return std::move(*object);
  }
  std::string object = compile_object(routine, isa);
  ++compiled_count;
  disk.insert(key, object);
  return object;
}

void run_jobs(std::vector<Jobs::value_type*> jobs, const Isa& isa) {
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
      job.object += find_or_compile(key, *job.routine, isa, disk);
    } catch (...) {
      job.error = std::current_exception();
    }
  });
}

std::vector<std::string> compile_objects(std::span<const Routine> routines) {
  const Isa& isa = selected_isa();
  const std::string target = describe_target(isa) + "\n";
  Jobs jobs;
  std::vector<const Job*> job_of_routine;
  std::vector<Jobs::value_type*> missing;
  for (const Routine& routine : routines) {
    const auto [entry, is_new] = jobs.try_emplace(target + routine.text, Job{&routine});
    Job& job = entry->second;
    job_of_routine.push_back(&job);
    if (!is_new) continue;
    job.object = object_header(isa, entry->first);
    if (const Code live = find_loaded(job.object)) {
      job.object = live->object;
    } else {
      missing.push_back(&*entry);
    }
  }
  if (!missing.empty()) run_jobs(std::move(missing), isa);

  std::vector<std::string> objects;
  for (const Job* job : job_of_routine) {
    if (job->error) std::rethrow_exception(job->error);
    objects.push_back(job->object);
  }
  return objects;
}

std::vector<Code> load_all(const std::vector<std::string>& objects) {
  std::vector<Code> codes;
  for (const std::string& object : objects) codes.push_back(load_object(object));
  return codes;
}

}  // namespace

std::vector<std::string> compile_kernel_objects(std::span<const loop::Kernel> kernels) {
  std::vector<Routine> routines;
  for (const loop::Kernel& kernel : kernels) {
    routines.push_back({to_string(kernel), [&kernel](llvm::Function& function, const Isa& isa) {
                          verify(kernel);
                          emit_kernel(function, kernel, isa);
                        }});
  }
  return compile_objects(routines);
}

std::vector<Code> compile_routines(std::span<const Routine> routines) {
  return load_all(compile_objects(routines));
}

std::vector<Code> compile_kernels(std::span<const loop::Kernel> kernels) {
  return load_all(compile_kernel_objects(kernels));
}

KernelCounters kernel_counters() { return {compiled_count, loaded_count}; }

}  // namespace taper::detail::cpu
