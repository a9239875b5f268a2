// Every rank of a job runs the same tests, which are written for any number of ranks.

#include <gtest/gtest.h>

#include "tests/distributed/support.h"

int main(int argc, char** argv) {
  taper::set_num_threads(1);
  GTEST_FLAG_SET(brief, taper::distributed::rank() != 0);
  GTEST_FLAG_SET(color, "no");  // mpirun shows each rank a terminal.
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
