#pragma once

// The graph toolkit. See docs/graphs.md.

#include "taper/compiler/fx/graph.h"
#include "taper/compiler/fx/interpreter.h"
#include "taper/compiler/fx/operators.h"
#include "taper/compiler/fx/passes.h"
#include "taper/compiler/fx/trace.h"
