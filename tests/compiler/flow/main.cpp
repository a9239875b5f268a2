#include <gtest/gtest.h>

#include "taper/core/symbolic/validation.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  // Z3 proves the guards and checks of every trace on this thread.
  taper::detail::validation_options().is_enabled = true;
  return RUN_ALL_TESTS();
}
