#pragma once

#include <taper/taper.h>

namespace oracle {

/// The result and the gradients of each call that test_spatial.py describes.
taper::StateDict call_spatial_operators(const taper::Safetensors& input);

/// The state of a convolutional network after some compiled steps, and its result after `eval()`.
taper::StateDict train_conv_net(const taper::Safetensors& input);

}  // namespace oracle
