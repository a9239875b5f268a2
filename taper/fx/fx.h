#pragma once

// The graph toolkit. See docs/graphs.md.

#include "taper/fx/graph.h"
#include "taper/fx/interpreter.h"
#include "taper/fx/operators.h"
#include "taper/fx/passes.h"
#include "taper/fx/trace.h"
