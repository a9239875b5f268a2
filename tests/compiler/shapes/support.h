#pragma once

#include "taper/compiler/aot/compile.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/symbolic/validation.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::test {

/// Has Z3 prove the guards of every trace.
class Validated : public ::testing::Test {
 protected:
  const Dim n{"n"};
  const Dim m{"m"};

 private:
  detail::ScopedValue<bool> validation_{detail::validation_options().is_enabled, true};
};

}  // namespace taper::test
