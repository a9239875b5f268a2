#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/job.h"
#include "taper/formats/io/file.h"

namespace cli {

void explain(const Options& options) {
  const std::filesystem::path path = options.out.value_or("report.html");
  check_destination(path, options);
  const Status status;
  const Job job(options, status);
  const std::string page = taper::explain(job.compiled(), job.inputs());
  taper::detail::AtomicFile file(path);
  file.write(page.data(), page.size());
  file.commit();
  status.clear();
  fmt::print("wrote {}\n", path.string());
}

}  // namespace cli
