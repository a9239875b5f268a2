#include "taper/taper.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/support/expect.h"

namespace taper {
namespace {

using test::expect_error;
using Checkpoint = test::ScratchFolder;

struct Training {
  nn::Sequential model{nn::Linear(4, 4), nn::Dropout()};
  optim::AdamW optimizer{model.parameters(), {.lr = 0.1}};

  void step() const {
    optimizer.zero_grad();
    model(randn({8, 4})).square().mean().backward();
    optimizer.step();
  }

  std::vector<float> weights() const { return model.attribute("0.weight")->to_vector<float>(); }
};

TEST_F(Checkpoint, a_resumed_run_equals_an_uninterrupted_one) {
  manual_seed(UINT64_MAX);
  const Training first;
  first.step();
  const Metadata metadata = {{"step", "1"}, {"taper.rng_seed", "the caller's own"}};
  save_checkpoint(path_, first.model, first.optimizer, metadata);
  first.step();

  manual_seed(2);
  const Training second;
  EXPECT_EQ(load_checkpoint(path_, second.model, second.optimizer), metadata);
  second.step();
  EXPECT_EQ(second.weights(), first.weights());
}

TEST_F(Checkpoint, one_that_does_not_fit_changes_nothing) {
  const Training saved;
  save_checkpoint(path_, saved.model, optim::SGD(saved.model.parameters()));

  const Training other;
  const std::vector<float> weights = other.weights();
  const uint64_t draws = rng_state().draws;
  expect_error<ValueError>([&] { load_checkpoint(path_, other.model, other.optimizer); },
                           R"("optimizer.state.0.exp_avg" is missing)");
  EXPECT_EQ(other.weights(), weights);
  EXPECT_EQ(rng_state().draws, draws);
}

TEST_F(Checkpoint, a_newer_damaged_or_plain_file_is_refused) {
  const Training run;
  const auto load = [&] { load_checkpoint(path_, run.model, run.optimizer); };
  save_safetensors(path_, run.model.state_dict());
  expect_error<IoError>(load, "not a checkpoint");
  save_safetensors(path_, {}, {{"taper.checkpoint_version", "2"}});
  expect_error<IoError>(load, "has format 2");
  save_safetensors(path_, {}, {{"taper.checkpoint_version", "1"}, {"taper.rng_seed", "1x"}});
  expect_error<IoError>(load, "damaged");
}

TEST_F(Checkpoint, files_cannot_be_used_inside_a_trace) {
  expect_error<TraceError>(compile([&] { save_safetensors(path_, {}); }), "writing a file");
  expect_error<TraceError>(compile([&] { load_safetensors(path_); }), "reading a file");
}

}  // namespace
}  // namespace taper
