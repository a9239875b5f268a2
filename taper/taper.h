#pragma once

// Everything that users call. The headers that it reaches are the public ones.

#include "taper/autograd/grad.h"
#include "taper/autograd/gradcheck.h"
#include "taper/compile/compile.h"
#include "taper/cpu/threads.h"
#include "taper/io/checkpoint.h"
#include "taper/io/safetensors.h"
#include "taper/nn/containers.h"
#include "taper/nn/layers.h"
#include "taper/nn/module.h"
#include "taper/nn/self_attention.h"
#include "taper/ops/ops.h"
#include "taper/optim/adamw.h"
#include "taper/optim/clip_grad.h"
#include "taper/optim/lr_schedule.h"
#include "taper/optim/sgd.h"
#include "taper/tensor/allocator.h"
#include "taper/tensor/generator.h"
#include "taper/tensor/grad_mode.h"
#include "taper/tensor/tensor.h"
