// Allocations, copies and memsets.

#include "tests/backends/cuda/simulator/driver/entry.h"

namespace simulator {
namespace {

enum class Side { Host, Device, Either };

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

// Returns null for pageable memory.
const Region* check_range(Context& context, uint64_t address, uint64_t bytes, Side side) {
  const Memory& memory = context.memory;
  const Region* region = memory.find(address, bytes);
  bool is_pageable = address != 0 && !memory.is_device_address(address) && !memory.find(address, 1);
  if (!region && (side == Side::Device || !is_pageable)) {
    fail(Result::InvalidValue, memory.explain(address, bytes));
  }
  if (side == Side::Host && region && !region->is_on_host()) {
    fail(Result::InvalidValue, hex(address), " is device memory, not the host's");
  }
  return region;
}

// A copy without a stream is synchronous. The rules are those of "API synchronization behavior" in
// the driver's manual.
Result copy_memory(uint64_t to, Side to_side, uint64_t from, Side from_side, size_t bytes,
                   std::optional<Stream*> handle = std::nullopt) {
  return enter_context([&](Context& context) {
    Stream& stream = context.stream(handle.value_or(nullptr));
    if (bytes == 0) return;
    const Region* target = check_range(context, to, bytes, to_side);
    const Region* source = check_range(context, from, bytes, from_side);
    bool to_host = !target || target->is_on_host(), from_host = !source || source->is_on_host();
    Copy copy{to, from, bytes};
    if (!source && !to_host && !stream.capture) {
      // The call returns once the bytes are staged, which may be before they reach the device.
      if (!handle) context.wait_for(context.catch_up(stream));
      const auto* start =
          reinterpret_cast<const std::byte*>(from);  // NOLINT(performance-no-int-to-ptr)
      copy.staged.assign(start, start + bytes);
    }
    if (!context.submit(stream, std::move(copy))) return;

    Counts& counts = context.control.counts;
    ++(to_host     ? counts.copies_to_host
       : from_host ? counts.copies_to_device
                   : counts.copies_on_device);
    bool waits =
        !target || (to_host && from_host) || (!handle && (to_host || (source && from_host)));
    if (waits) context.wait_for(stream.end());
  });
}

// Even the forms without a stream return before device memory is set.
Result fill_memory(uint64_t to, uint32_t value, int element_bytes, size_t count, Stream* stream) {
  return enter_context([&](Context& context) {
    if (count == 0) return;
    if (to % element_bytes != 0) fail(Result::InvalidValue, hex(to), " is misaligned");
    check_range(context, to, count * element_bytes, Side::Device);
    context.control.counts.memsets +=
        context.submit(context.stream(stream), Fill{to, count, value, element_bytes});
  });
}

// Freeing memory waits for all work, as that may still use it.
void free_region(Context& context, uint64_t address, Region::Kind kind, Result otherwise) {
  const Region* region = context.memory.find(address, 1);
  if (!region || region->start != address || region->kind != kind) {
    fail(otherwise, hex(address), " is not the start of such an allocation");
  }
  context.check_safe_beside_captures("freeing memory");
  context.wait_for_all();
  context.memory.release(address);
}

uint64_t free_device_bytes(Context& context) {
  return std::max<int64_t>(0,
                           context.control.settings.memory_bytes - context.memory.device_bytes());
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
SIMULATOR_ENTRY cuMemGetInfo_v2(size_t* free, size_t* total) {
  return enter_context([&](Context& context) {
    out(free) = free_device_bytes(context);
    out(total) = context.control.settings.memory_bytes;
  });
}

SIMULATOR_ENTRY cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  return enter_context([&](Context& context) {
    if (bytes == 0) fail(Result::InvalidValue, "an allocation must have a size");
    context.check_safe_beside_captures("cuMemAlloc");
    if (bytes > free_device_bytes(context)) {
      fail(Result::OutOfMemory, "the device has no room for ", bytes, " bytes");
    }
    out(address) = context.memory.allocate(Region::Kind::Device, bytes).start;
    ++context.control.counts.allocations;
  });
}

SIMULATOR_ENTRY cuMemFree_v2(uint64_t address) {
  return enter_context([&](Context& context) {
    if (address == 0) return;
    free_region(context, address, Region::Kind::Device, Result::InvalidValue);
    ++context.control.counts.frees;
  });
}

SIMULATOR_ENTRY cuMemGetAddressRange_v2(uint64_t* start, size_t* bytes, uint64_t address) {
  return enter_context([&](Context& context) {
    const Region* region = context.memory.find(address, 1);
    if (!region) fail(Result::NotFound, context.memory.explain(address, 1));
    if (start) *start = region->start;
    if (bytes) *bytes = region->size;
  });
}

SIMULATOR_ENTRY cuMemHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return enter_context([&](Context& context) {
    context.check_safe_beside_captures("cuMemHostAlloc");
    if (bytes >> 40 != 0) fail(Result::OutOfMemory, "the host has no room for ", bytes, " bytes");
    out(pointer) = bytes == 0 ? nullptr : context.memory.allocate(Region::Kind::Pinned, bytes).data;
    ++context.control.counts.pinned_allocations;
  });
}

SIMULATOR_ENTRY cuMemAllocHost_v2(void** pointer, size_t bytes) {
  return cuMemHostAlloc(pointer, bytes, 0);
}

SIMULATOR_ENTRY cuMemFreeHost(void* pointer) {
  return enter_context([&](Context& context) {
    if (pointer)
      free_region(context, address_of(pointer), Region::Kind::Pinned, Result::InvalidValue);
  });
}

SIMULATOR_ENTRY cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned /*flags*/) {
  return enter_context([&](Context& context) {
    if (!pointer || bytes == 0) fail(Result::InvalidValue, "the range is empty");
    context.check_safe_beside_captures("cuMemHostRegister");
    context.memory.register_host(pointer, bytes);
  });
}

SIMULATOR_ENTRY cuMemHostUnregister(void* pointer) {
  return enter_context([&](Context& context) {
    free_region(context, address_of(pointer), Region::Kind::Registered,
                Result::HostMemoryNotRegistered);
  });
}

SIMULATOR_ENTRY cuMemHostGetDevicePointer_v2(uint64_t* address, void* pointer, unsigned /*flags*/) {
  return enter_context([&](Context& context) {
    if (!check_range(context, address_of(pointer), 1, Side::Host)) {
      fail(Result::InvalidValue, "the memory is not pinned");
    }
    out(address) = address_of(pointer);
  });
}

SIMULATOR_ENTRY cuMemcpy(uint64_t to, uint64_t from, size_t bytes) {
  return copy_memory(to, Side::Either, from, Side::Either, bytes);
}

SIMULATOR_ENTRY cuMemcpyAsync(uint64_t to, uint64_t from, size_t bytes, Stream* stream) {
  return copy_memory(to, Side::Either, from, Side::Either, bytes, stream);
}

SIMULATOR_ENTRY cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t bytes) {
  return copy_memory(to, Side::Device, address_of(from), Side::Host, bytes);
}

SIMULATOR_ENTRY cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, Stream* stream) {
  return copy_memory(to, Side::Device, address_of(from), Side::Host, bytes, stream);
}

SIMULATOR_ENTRY cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes) {
  return copy_memory(address_of(to), Side::Host, from, Side::Device, bytes);
}

SIMULATOR_ENTRY cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, Stream* stream) {
  return copy_memory(address_of(to), Side::Host, from, Side::Device, bytes, stream);
}

SIMULATOR_ENTRY cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes) {
  return copy_memory(to, Side::Device, from, Side::Device, bytes);
}

SIMULATOR_ENTRY cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Stream* stream) {
  return copy_memory(to, Side::Device, from, Side::Device, bytes, stream);
}

SIMULATOR_ENTRY cuMemsetD8_v2(uint64_t to, uint8_t value, size_t count) {
  return fill_memory(to, value, sizeof value, count, nullptr);
}

SIMULATOR_ENTRY cuMemsetD8Async(uint64_t to, uint8_t value, size_t count, Stream* stream) {
  return fill_memory(to, value, sizeof value, count, stream);
}

SIMULATOR_ENTRY cuMemsetD16_v2(uint64_t to, uint16_t value, size_t count) {
  return fill_memory(to, value, sizeof value, count, nullptr);
}

SIMULATOR_ENTRY cuMemsetD16Async(uint64_t to, uint16_t value, size_t count, Stream* stream) {
  return fill_memory(to, value, sizeof value, count, stream);
}

SIMULATOR_ENTRY cuMemsetD32_v2(uint64_t to, uint32_t value, size_t count) {
  return fill_memory(to, value, sizeof value, count, nullptr);
}

SIMULATOR_ENTRY cuMemsetD32Async(uint64_t to, uint32_t value, size_t count, Stream* stream) {
  return fill_memory(to, value, sizeof value, count, stream);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace simulator
