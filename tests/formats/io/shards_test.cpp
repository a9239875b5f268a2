#include <fstream>

#include "taper/formats/io/safetensors.h"
#include "taper/ops/ops.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/support/expect.h"

namespace taper {
namespace {

class Shards : public test::ScratchFolder {
 protected:
  void SetUp() override {
    ScratchFolder::SetUp();
    save_safetensors(folder_ / "one", {{"a", tensor({1})}, {"b", tensor({2})}}, {{"format", "pt"}});
    save_safetensors(folder_ / "två 2", {{"c", tensor({3})}}, {{"format", "pt"}, {"part", "2"}});
  }

  Safetensors load(const std::string& text) const {
    std::ofstream(index_) << text;
    return load_safetensors(index_);
  }

  void expect_bad_map(const std::string& entries, const std::string& reason) const {
    test::expect_error<IoError>([&] { load(R"({"weight_map": {)" + entries + "}}"); }, reason);
  }

  std::filesystem::path index_ = folder_ / "model.safetensors.index.json";
};

TEST_F(Shards, load_as_one_file) {
  const Safetensors all = load(
      "\xEF\xBB\xBF{\"metadata\": {\"total_size\": 24},\r\n"
      R"("weight_map": {"c": "tv\u00e5 2", "a": "one", "b": "one"}})");
  ASSERT_EQ(all.tensors.size(), 3);
  test::expect_values(cat({all.tensors.at("a"), all.tensors.at("b"), all.tensors.at("c")}),
                      {1, 2, 3});
  EXPECT_EQ(all.metadata, (Metadata{{"format", "pt"}, {"part", "2"}}));
}

TEST_F(Shards, lie_beside_a_link_to_the_index_as_in_a_download_cache) {
  std::filesystem::create_directory(folder_ / "blobs");
  std::filesystem::create_symlink(folder_ / "blobs/5f3a", index_);
  test::expect_values(load(R"({"weight_map": {"c": "två 2"}})").tensors.at("c"), {3});
}

TEST_F(Shards, must_agree_with_their_index) {
  expect_bad_map(R"("a": "three")", "three: No such file");
  expect_bad_map(R"("c": "one")", "one lacks \"c\"");
  std::filesystem::copy_file(folder_ / "one", folder_ / "same");
  expect_bad_map(R"("a": "one", "b": "same")", "and in another shard");
}

TEST_F(Shards, an_index_names_only_its_neighbours) {
  expect_bad_map(R"("a": "../one")", "is not a file beside it");
  expect_bad_map(R"("a": ")" + (folder_ / "one").string() + '"', "is not a file beside it");
  expect_bad_map(R"("a": "..")", "it is a folder");
}

TEST_F(Shards, other_json_is_refused) {
  expect_bad_map(R"("a": 1)", "not a valid index");
  expect_bad_map(R"("a": )" + std::string(1000, '['), "levels of nesting");
  test::expect_error<IoError>([&] { load(R"({"model_type": "gpt2"})"); }, "'weight_map' not found");
}

}  // namespace
}  // namespace taper
