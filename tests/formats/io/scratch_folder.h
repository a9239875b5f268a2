#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <string>

namespace taper::test {

/// Gives each test an empty folder, and a path in it.
class ScratchFolder : public ::testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("taper tést " + std::to_string(getpid()));
  std::filesystem::path path_ = folder_ / "file.safetensors";
};

}  // namespace taper::test
