#include <unistd.h>

#include <fstream>

#include "tests/distributed/support.h"

namespace taper::test {
namespace {

namespace fs = std::filesystem;

/// A model after some steps, sharded over `shard_ranks` and split by layer over `layer_ranks`.
struct Trainer {
  Trainer(int64_t shard_ranks, int64_t layer_ranks, int64_t steps)
      : mesh({-1, shard_ranks, layer_ranks}, {"copies", "dp", "tp"}) {
    if (layer_ranks > 1) model.parallelize(mesh["tp"]);
    sharded = fully_shard(model, {.group = mesh["dp"]});
    optimizer.emplace(model.parameters());
    for (int64_t i = 0; i < steps; ++i) step(i);
  }

  void step(int64_t i) const {
    optimizer->zero_grad();
    (*sharded)(model, own_rows(batch_of_step(i), mesh["dp"])).backward();
    optimizer->step();
  }

  StateDict whole_state() const {
    StateDict state = model.state_dict();
    state.merge(optimizer->state_dict());
    for (auto& [name, x] : state) x = full_tensor(x).clone();
    return state;
  }

  DeviceMesh mesh;
  Model model = seeded_model();
  std::optional<FullySharded> sharded;
  std::optional<optim::AdamW> optimizer;
};

void expect_state(const Trainer& run, const StateDict& expected) {
  for (const auto& [name, x] : run.whole_state()) expect_close(x, expected.at(name), Tolerance{});
}

class ShardedCheckpoint : public ::testing::Test {
 protected:
  void TearDown() override {
    on_first_rank([&] { fs::remove_all(folder_); });
  }

  template <class Action>
  static void on_first_rank(const Action& action) {
    barrier();
    if (rank() == 0) action();
    barrier();
  }

  void save(const Trainer& run) const {
    save_sharded_checkpoint(folder_, run.model, *run.optimizer);
  }
  Metadata load(const Trainer& run) const {
    return load_sharded_checkpoint(folder_, run.model, *run.optimizer);
  }

  fs::path folder_ = fs::temp_directory_path() /
                     ("taper shärds " + std::to_string(broadcast(tensor({getpid()})).item<int>()));
};

TEST_F(ShardedCheckpoint, loads_under_any_other_placements) {
  std::vector<std::pair<int64_t, int64_t>> layouts = {{world_size(), 1}, {1, 1}, {1, world_size()}};
  if (world_size() == 4) layouts.insert(layouts.end(), {{2, 2}, {2, 1}});
  for (const auto& [shard_ranks, layer_ranks] : layouts) {
    const Trainer saved(shard_ranks, layer_ranks, 1);
    const StateDict expected = saved.whole_state();
    manual_seed(100 + rank());
    save_sharded_checkpoint(folder_, saved.model, *saved.optimizer, {{"step", "1"}});
    for (const auto& [other_shard_ranks, other_layer_ranks] : layouts) {
      const Trainer loaded(other_shard_ranks, other_layer_ranks, 0);
      EXPECT_EQ(load(loaded), (Metadata{{"step", "1"}}));
      EXPECT_EQ(rng_state().seed, 100 + rank());
      expect_state(loaded, expected);
    }
  }
}

TEST_F(ShardedCheckpoint, stores_each_element_once_and_removes_only_its_own_old_files) {
  const Trainer run(world_size(), 1, 1);
  save(run);
  on_first_rank([&] { std::ofstream(folder_ / "notes.txt") << "mine"; });
  save(run);
  int64_t stored = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (!entry.path().filename().string().starts_with("shard-")) continue;
    for (const auto& [name, x] : load_safetensors(entry.path()).tensors)
      stored += x.numel().value();
  }
  for (const auto& [name, x] : run.whole_state()) stored -= x.numel().value();
  EXPECT_EQ(stored, 0);
  EXPECT_TRUE(fs::exists(folder_ / "notes.txt"));
}

TEST_F(ShardedCheckpoint, a_save_that_fails_on_one_rank_fails_on_all_and_keeps_the_last) {
  const Trainer run(world_size(), 1, 1);
  const StateDict expected = run.whole_state();
  save(run);
  run.step(1);
  const std::string last = std::to_string(world_size() - 1);
  const fs::path elsewhere = folder_ / "notes.txt";
  on_first_rank([&] { std::ofstream(elsewhere) << "mine"; });
  expect_error<IoError>(
      [&] {
        save_sharded_checkpoint(rank() == world_size() - 1 ? elsewhere : folder_, run.model,
                                *run.optimizer);
      },
      "rank " + last + ": ");
  load(run);
  expect_state(run, expected);
}

TEST_F(ShardedCheckpoint, one_that_does_not_fit_or_is_damaged_changes_nothing) {
  const Trainer run(world_size(), 1, 0);
  const StateDict expected = run.whole_state();
  expect_error<IoError>([&] { load(run); }, "index.safetensors");

  const Model deeper = seeded_model(3);
  save_sharded_checkpoint(folder_, deeper, optim::AdamW(deeper.parameters()));
  expect_error<ValueError>([&] { load(run); }, "is of another model or optimizer");

  save(Trainer(world_size(), 1, 1));
  const fs::path path = folder_ / "index.safetensors";
  const Safetensors index = load_safetensors(path);
  const auto expect_refused = [&](const auto& damage, const std::string& reason) {
    Safetensors damaged = index;
    damage(damaged, damaged.tensors.at("pieces.model.embed.weight"));
    on_first_rank([&] { save_safetensors(path, damaged.tensors, damaged.metadata); });
    expect_error<IoError>([&] { load(run); }, reason);
  };
  expect_refused([](Safetensors&, Tensor& pieces) { pieces = pieces.slice(0, 1); }, "is missing");
  expect_refused([](Safetensors&, Tensor& pieces) { pieces = pieces * 2; }, "damaged");
  expect_refused([](Safetensors& all, Tensor&) { all.tensors.erase("rng"); }, "no table \"rng\"");
  expect_refused([](Safetensors& all, Tensor&) { all.metadata["taper.generation"] = "7"; },
                 "shard-7-0.safetensors");
  expect_refused(
      [](Safetensors& all, Tensor&) { all.metadata["taper.sharded_checkpoint_version"] = "2"; },
      "update Taper");
  expect_state(run, expected);
}

/// A sharded regression, whose last layer has fewer rows than there are ranks.
struct OneOutput {
  explicit OneOutput(int64_t steps) {
    for (int64_t i = 0; i < steps; ++i) {
      sharded(model, ones({4, 3})).sum().backward();
      optimizer.step();
    }
  }

  StateDict whole_state() const {
    StateDict state;
    for (const auto& [name, x] : model.state_dict()) state["model." + name] = x;
    for (const auto& [name, x] : optimizer.state_dict()) state["optimizer." + name] = x;
    for (auto& [name, x] : state) x = full_tensor(x).clone();
    return state;
  }

  void expect_state(const StateDict& expected) const {
    for (const auto& [name, x] : whole_state()) expect_close(x, expected.at(name), Tolerance{});
  }

  nn::Sequential model{nn::Linear(3, 5), nn::Linear(5, 1)};
  FullySharded sharded = fully_shard(model);
  optim::AdamW optimizer{model.parameters()};
};

TEST_F(ShardedCheckpoint, a_layer_may_have_one_output) {
  const OneOutput saved(1);
  save_sharded_checkpoint(folder_, saved.model, saved.optimizer);
  const OneOutput loaded(0);
  load_sharded_checkpoint(folder_, loaded.model, loaded.optimizer);
  loaded.expect_state(saved.whole_state());
  const OneOutput copied(0);
  copied.model.load_state_dict(saved.model.state_dict());
  copied.optimizer.load_state_dict(saved.optimizer.state_dict());
  copied.expect_state(saved.whole_state());
}

// Files that users have: from two ranks, with a tensor of one row as one piece and no empty one.
TEST_F(ShardedCheckpoint, a_single_row_may_be_stored_as_a_replica) {
  const StateDict expected = OneOutput(1).whole_state();
  StateDict index = {{"rng", tensor({0, 4, 0, 4}).view({2, 2})}};
  std::array<StateDict, 2> shards;
  for (const auto& [name, x] : expected) {
    const Tensors pieces = x.dim() > 0 ? x.chunk(2) : Tensors{x};
    std::vector<int64_t> sizes;
    for (const SymInt& size : x.sizes()) sizes.push_back(size.value());
    std::vector<int64_t> rows;
    for (int64_t writer = 0; writer < std::ssize(pieces); ++writer) {
      shards.at(writer)[name] = pieces[writer];
      rows.push_back(writer);
      for (int64_t d = 0; d < x.dim(); ++d) rows.push_back(d == 0 ? 3 * writer : 0);
      for (const SymInt& size : pieces[writer].sizes()) rows.push_back(size.value());
    }
    index["sizes." + name] = tensor(sizes);
    index["pieces." + name] = tensor(rows).view({std::ssize(pieces), -1});
  }
  expect_values(index.at("pieces.model.0.weight").flatten(), {0, 0, 0, 3, 3, 1, 3, 0, 2, 3});
  expect_values(index.at("pieces.model.1.weight").flatten(), {0, 0, 0, 1, 5});
  on_first_rank([&] {
    fs::create_directory(folder_);
    save_safetensors(folder_ / "shard-1-0.safetensors", shards[0]);
    save_safetensors(folder_ / "shard-1-1.safetensors", shards[1]);
    save_safetensors(folder_ / "index.safetensors", index,
                     {{"taper.generation", "1"}, {"taper.sharded_checkpoint_version", "1"}});
  });
  const OneOutput loaded(0);
  load_sharded_checkpoint(folder_, loaded.model, loaded.optimizer);
  loaded.expect_state(expected);
}

TEST_F(ShardedCheckpoint, each_rank_gets_its_own_buffers_back) {
  nn::Module model;
  model.register_parameter("weight", ones({2}));
  const Tensor statistics = *model.register_buffer("statistics", full({2}, rank()));
  const optim::SGD optimizer(model.parameters());
  save_sharded_checkpoint(folder_, model, optimizer);
  statistics.fill_(-1);
  load_sharded_checkpoint(folder_, model, optimizer);
  expect_close(statistics, full({2}, rank()));
}

}  // namespace
}  // namespace taper::test
