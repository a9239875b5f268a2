#include "taper/backends/cpu/loader/machine_code.h"

#include <xxhash.h>

#include <algorithm>
#include <unordered_map>

#include "taper/backends/cpu/codegen/math_library.h"
#include "taper/backends/cpu/loader/code_memory.h"
#include "taper/backends/cpu/loader/elf_linker.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"
#include "taper/core/base/printable.h"
#include "taper/core/tensor/device.h"

namespace taper::detail::cpu {
namespace {

using SharedCode = std::shared_ptr<const MachineCode>;

// The kernels that are alive in the process, by header.
class LiveKernels {
 public:
  static LiveKernels& instance() {
    static LiveKernels kernels;
    return kernels;
  }

  SharedCode find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = table_.find(key);
    return found != table_.end() ? found->second.lock() : nullptr;
  }

  // Returns another thread's code instead, if that came first.
  SharedCode insert(const std::string& key, const SharedCode& code) {
    const std::scoped_lock lock(mutex_);
    if (table_.size() >= next_sweep_) {
      std::erase_if(table_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * (table_.size() + 1);
    }
    std::weak_ptr<const MachineCode>& entry = table_[key];
    if (SharedCode earlier = entry.lock()) return earlier;
    entry = code;
    return code;
  }

 private:
  Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const MachineCode>> table_;
  size_t next_sweep_ = 0;
};

void check_instruction_set(std::string_view name) {
  if (std::ranges::count(usable_isas(), name, &Isa::name) != 0) return;
  fail<DeviceError>("a kernel was compiled for {}, but this CPU, or TAPER_CPU, allows only {}",
                    printable(name), selected_isa().name);
}

}  // namespace

std::string object_header(const Isa& isa, std::string_view source) {
  const XXH128_hash_t digest = XXH3_128bits(source.data(), source.size());
  return fmt::format("{} {:016x}{:016x}\n", isa.name, digest.high64, digest.low64);
}

SharedCode find_loaded(const std::string& header) { return LiveKernels::instance().find(header); }

SharedCode load_object(const std::string& object) {
  const std::string header = object.substr(0, object.find('\n') + 1);
  check_instruction_set(header.substr(0, header.find(' ')));
  if (SharedCode live = find_loaded(header)) return live;
  const LinkedObject linked =
      link_object(std::string_view(object).substr(header.size()), external_function);
  std::shared_ptr<const std::byte> memory = map_code(linked.bytes);
  const auto entry =
      reinterpret_cast<KernelEntry>(const_cast<std::byte*>(memory.get()) + linked.entry);
  return LiveKernels::instance().insert(
      header, std::make_shared<const MachineCode>(entry, std::move(memory), object));
}

}  // namespace taper::detail::cpu
