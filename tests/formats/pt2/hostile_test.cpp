#include <random>

#include "taper/taper.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/formats/pt2/files.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using namespace std::string_literals;

class HostileFile : public ScratchFolder {
 protected:
  StateDict unpickle(const std::string& instructions) const {
    write_bytes(path_, torch_file(instructions));
    return load_torch_tensors(path_);
  }

  void expect_refused(const std::string& bytes, const std::string& cause) const {
    write_bytes(path_, bytes);
    expect_error<IoError>([&] { load_exported(path_); }, cause);
  }
};

TEST_F(HostileFile, ChangedBytesGiveAModelOrAnError) {
  const std::string whole = zipped(cubic_model(false));
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  int run = 0;
  for (size_t at = 0; at < whole.size(); at += 1 + (random() % 4)) {
    std::string changed = whole;
    changed[at] = random() % 2 == 0 ? static_cast<char>(random()) : whole[random() % whole.size()];
    write_bytes(path_, changed);
    try {
      const ExportedModule model = load_exported(path_);
      model(model.order_inputs(model.sample_inputs()));
      ++run;
    } catch (const InternalError& error) {
      ADD_FAILURE() << "byte " << at << ": " << error.what();
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
  EXPECT_GT(run, 50);
}

TEST_F(HostileFile, EveryTruncationIsRefused) {
  const std::string whole = zipped(cubic_model(false));
  for (size_t size = 2; size < whole.size(); size += 37) {
    expect_refused(whole.substr(0, size), "it is truncated");
  }
}

TEST_F(HostileFile, AWeightStaysInItsStorage) {
  const std::string config = "m/data/weights/model_weights_config.json";
  for (const char* size : {"2", "-1", "9223372036854775807"}) {
    expect_refused(edited_model("1}]", size + "}]"s, config), "does not fit the 8 bytes");
  }
}

TEST_F(HostileFile, APickledTensorStaysInItsStorage) {
  expect_values(unpickle("}U\1w" + pickled_vector(1, 3, 0) + "s").at("w"), {2, 2, 2});
  for (const std::string& vector :
       {pickled_vector(1, 2, 1), pickled_vector(-1, 1, 1), pickled_vector(1, 2, -1)}) {
    expect_error<IoError>([&] { unpickle(vector); }, "does not fit");
  }
}

TEST_F(HostileFile, APickleCannotCallOrLoop) {
  EXPECT_TRUE(unpickle("cbuiltins\neval\nU\0011\x85R").empty());
  // A list that holds itself and a tensor.
  const std::string vector = pickled_vector(0, 2, 1);
  const StateDict tensors = unpickle("]q\1h\1a" + vector + "a");
  ASSERT_EQ(tensors.size(), 1);
  expect_values(tensors.at("1"), {1, 2});
  // Each pair holds the one before it twice.
  EXPECT_TRUE(unpickle("N" + repeated("2\x86", 100)).empty());
  expect_error<IoError>([&] { unpickle(vector + repeated("2\x86", 2000)); }, "without end");
  // Each call copies the same long list of arguments.
  expect_error<IoError>(
      [&] { unpickle("(" + repeated("N", 5000) + "tq\1" + repeated("Nh\1R0", 1000)); },
      "4000000 instructions");
  EXPECT_TRUE(unpickle("N" + repeated("\x85", 5000)).empty());
}

}  // namespace
}  // namespace taper::test
