#pragma once

#include <cstddef>
#include <cstdint>

namespace taper::detail {

class Interceptor;

/// The places where a call can be intercepted, like PyTorch's dispatch keys, in the order in which
/// it passes them. After the last comes the device, or only the shape rule if the tensors are fake.
enum class Slot : uint8_t { Override, Autocast, Autograd, Subclass, Functionalize, Trace, Device };

inline constexpr size_t slot_count = static_cast<size_t>(Slot::Device);

}  // namespace taper::detail
