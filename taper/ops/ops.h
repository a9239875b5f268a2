#pragma once

// Every operator.

#include "taper/ops/activation.h"
#include "taper/ops/attention.h"
#include "taper/ops/binary.h"
#include "taper/ops/copy.h"
#include "taper/ops/creation.h"
#include "taper/ops/indexing.h"
#include "taper/ops/infix.h"
#include "taper/ops/logic.h"
#include "taper/ops/loss.h"
#include "taper/ops/matmul.h"
#include "taper/ops/mutation.h"
#include "taper/ops/normalization.h"
#include "taper/ops/random.h"
#include "taper/ops/rearrange.h"
#include "taper/ops/reduction.h"
#include "taper/ops/scan.h"
#include "taper/ops/statistics.h"
#include "taper/ops/ternary.h"
#include "taper/ops/unary.h"
#include "taper/ops/views.h"
