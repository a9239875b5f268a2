#pragma once

// Training on several processes, under mpirun or Slurm. Link `taper::distributed`, and see
// docs/distributed.md.

#include "taper/distributed/checkpoint.h"
#include "taper/distributed/collectives.h"
#include "taper/distributed/data_parallel.h"
#include "taper/distributed/dtensor.h"
#include "taper/distributed/fully_shard.h"
#include "taper/distributed/group.h"
#include "taper/distributed/mesh.h"
#include "taper/distributed/tensor_parallel.h"
