// The samples of docs/distributed.md.

#include <unistd.h>

#include "tests/distributed/support.h"

namespace taper::test {
namespace {

class Guide : public ::testing::Test {
 protected:
  const Model model = seeded_model();
  const Tensor batch = batch_of_step(0);
  const Tensor expected_loss = model(batch);
  const Tensor expected_gradient = grad(expected_loss, model.temperature);
};

TEST_F(Guide, replicated_models) {
  const DistributedDataParallel parallel(model);
  const optim::AdamW optimizer(model.parameters());
  const auto step = compile([&](const Tensor& rows) {
    optimizer.zero_grad();
    const Tensor loss = model(rows);
    loss.backward();
    optimizer.step();
    return all_reduce(loss.detach(), ReduceOp::Mean);
  });
  const Tensor loss = step(batch.chunk(world_size())[rank()]);
  expect_close(loss, expected_loss);
  expect_close(model.temperature->grad(), expected_gradient);
}

TEST_F(Guide, sharded_models_and_checkpoints) {
  const Tensor rows = own_rows(batch);
  const FullySharded sharded = fully_shard(model, {.dtype = DType::BFloat16});
  const optim::AdamW optimizer(model.parameters());  // Afterwards, so that its state is sharded.
  sharded(model, rows).backward();
  optimizer.step();
  EXPECT_EQ(placements_of(optimizer.state_dict().at("state.1.exp_avg")), Placements{Shard{0}});
  expect_error<ValueError>([&] { save_safetensors("whole.safetensors", model.state_dict()); },
                           "Save its full_tensor");

  namespace fs = std::filesystem;
  const fs::path before = fs::current_path();
  const fs::path folder =
      fs::temp_directory_path() /
      ("taper guide " + std::to_string(broadcast(tensor({getpid()})).item<int>()));
  fs::create_directory(folder);
  fs::current_path(folder);
  save_sharded_checkpoint("run", model, optimizer, {{"step", "100"}});
  const Metadata metadata = load_sharded_checkpoint("run", model, optimizer);
  EXPECT_EQ(metadata.at("step"), "100");
  fs::current_path(before);
  if (rank() == 0) fs::remove_all(folder);
}

TEST_F(Guide, tensor_parallelism) {
  if (world_size() % 2 != 0) GTEST_SKIP();
  const DeviceMesh mesh({-1, 2}, {"dp", "tp"});
  for (const auto& block : *model.blocks) {
    block->up = ColumnParallelLinear(*block->up, mesh["tp"]);
    block->down = RowParallelLinear(*block->down, mesh["tp"]);
  }
  const FullySharded sharded = fully_shard(model, {.group = mesh["dp"]});
  sharded(model, batch.chunk(mesh["dp"].size())[mesh["dp"].rank()]).backward();
  expect_close(full_tensor(model.temperature->grad()), expected_gradient);
}

TEST_F(Guide, collectives) {
  const int64_t waits = traffic().waits;
  const Tensor total = all_reduce(ones({4}));  // Returns at once.
  const Tensor square = total.view({2, 2});    // Still pending.
  const Tensor doubled = square * 2;           // Waits.
  EXPECT_EQ(traffic().waits, waits + 1);
  expect_close(doubled, full({2, 2}, 2 * world_size(), DType::Float32));
}

TEST_F(Guide, distributed_tensors) {
  const Tensor x = distribute_tensor(ones({5, 3}), Group::world(), {Shard{0}});
  const Tensor gram = matmul(x.t(), x);    // Partial: nothing has been sent.
  const Tensor whole = full_tensor(gram);  // 3 by 3 fives, on every rank.
  EXPECT_EQ(placements_of(gram), Placements{Partial()});
  expect_close(whole, full({3, 3}, 5.0));
}

TEST_F(Guide, the_unit_that_is_kept_is_gathered_once) {
  const nn::Sequential layers(nn::Linear(12, 24), nn::Linear(24, 12));
  const int64_t kept = int64_t{4} * 13 * 24;
  const int64_t all = kept + (int64_t{4} * 25 * 12);
  const FullySharded sharded = fully_shard(layers, {.units = {{"1"}}});
  const Traffic sent = traffic_of([&] { sharded(layers, ones({12})).sum().backward(); });
  EXPECT_EQ(sent.bytes_sent, ((3 * all) - kept) / world_size() * (world_size() - 1));
}

}  // namespace
}  // namespace taper::test
