#include "taper/formats/io/launcher.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "taper/core/base/fail.h"

namespace taper {

int64_t launched_processes() {
  // Inside a Slurm job, mpirun starts its daemons through srun, so its own count comes first.
  const char* variable = std::getenv("OMPI_COMM_WORLD_SIZE");
  // What is typed into the shell of `srun --pty` runs once.
  if (variable == nullptr && std::getenv("SLURM_PTY_PORT") != nullptr) return 0;
  if (variable == nullptr) variable = std::getenv("PMI_SIZE");
  // SLURM_NTASKS would be set for the script of sbatch too.
  if (variable == nullptr) variable = std::getenv("SLURM_STEP_NUM_TASKS");
  if (variable == nullptr) return 0;
  const std::string_view text = variable;
  int64_t count = 0;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return std::max<int64_t>(count, 0);
}

void refuse_duplicate_runs(int64_t ranks, std::string_view advice) {
  const int64_t processes = launched_processes();
  if (ranks > 1 || processes <= 1) return;
  detail::fail<ValueError>(
      "a launcher started {} processes, but each works alone, and would repeat the same run onto "
      "the same files.{}{}",
      processes, advice.empty() ? "" : " ", advice);
}

}  // namespace taper
