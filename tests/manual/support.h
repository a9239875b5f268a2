#pragma once

// What the manual's samples take for granted. docs/testing.md says how samples are tested.
//
// They stand outside namespace taper, so that they find names as a user's code does.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "taper/taper.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/manual/page.h"
#include "tests/support/expect.h"

namespace manual {

using namespace taper;
using test::expect_close;
using test::expect_error;
using test::expect_values;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The `model` of the samples. It predicts each of eight tokens from the one before.
struct Bigrams : nn::Module {
  nn::Child<nn::Embedding> logits = register_module("logits", nn::Embedding(8, 8));

  Tensor operator()(const Tensor& tokens) const { return logits(tokens.flatten()); }
  Tensor loss(const Tensor& tokens, const Tensor& targets) const {
    return cross_entropy((*this)(tokens), targets.flatten());
  }
};

/// Gives the samples a model to train, and an empty working folder for their files.
class Page : public test::ScratchFolder {
 protected:
  void SetUp() override {
    ScratchFolder::SetUp();
    std::filesystem::current_path(folder_);
  }

  void TearDown() override {
    std::filesystem::current_path(first_folder_);
    ScratchFolder::TearDown();
  }

  float present_loss() const { return model.loss(tokens, targets).item<float>(); }

  const Bigrams model;
  const optim::SGD optimizer{model.parameters(), {.lr = 1}};
  const Tensor tokens = arange(8).view({2, 4});
  const Tensor targets = (tokens + 1) % 8;
  const float first_loss = present_loss();

 private:
  std::filesystem::path first_folder_ = std::filesystem::current_path();
};

}  // namespace manual
