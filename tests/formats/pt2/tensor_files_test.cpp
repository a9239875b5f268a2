// What `load_tensors` makes of files that no writer of today produces. The tests in
// tests/formats/exported read real ones.

#include "taper/taper.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/formats/pt2/files.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using namespace std::string_literals;

class TensorFile : public ScratchFolder {
 protected:
  StateDict load(const std::string& bytes) const {
    write_bytes(path_, bytes);
    return load_tensors(path_);
  }

  void expect_refused(const std::string& bytes, const std::string& reason) const {
    expect_error<IoError>([&] { load(bytes); }, reason);
  }

  static std::string header(const std::string& type, const std::string& sizes) {
    return "{'descr': '" + type + "', 'fortran_order': False, 'shape': (" + sizes + "), }";
  }
};

TEST_F(TensorFile, AnArraysHeaderMayHaveAnyOrderAndLength) {
  const std::string file =
      npy_file(R"({"shape":(2L,1L),"fortran_order":True,"descr":">i2"})", "\1\0\0\2"s);
  const Tensor array = load(file).at("");
  EXPECT_EQ(array.sizes(), (Shape{2, 1}));
  expect_values(array, {256, 2});
  EXPECT_EQ(load(zipped({{"a.b.npy", file}, {"__MACOSX/._a.b.npy", "?"}})).size(), 1);
}

TEST_F(TensorFile, ADamagedArrayIsRefused) {
  const std::string whole = npy_file(header("<i2", "2,"), "abcd");
  for (size_t size = 6; size < whole.size(); ++size)
    expect_refused(whole.substr(0, size), "it is truncated");
  expect_refused(whole + whole, "bytes follow its array");
  expect_refused(std::string(whole).replace(6, 1, "\4"), "format version 4");
  expect_refused(npy_file(header("<i2", "-1,"), ""), "expected a size");
  expect_refused(npy_file(header("<i2", "0, 4294967296, 4294967296"), ""), "overflow");
  expect_refused(npy_file(header("<i2", repeated("1,", 65)), "ab"), "limit of 64 dimensions");
  expect_refused(npy_file(header("|b1", ""), "\2"), "not all 0 or 1");
  expect_refused(npy_file(header("<", ""), "ab"), "unsupported dtype");
  expect_refused(npy_file("{'descr': '<f4'}", ""), "lacks a key");
}

TEST_F(TensorFile, AnOrderedDictOfPython2IsAListOfPairs) {
  const StateDict tensors =
      load(torch_file("ccollections\nOrderedDict\n]](U\1w" + pickled_vector(0, 2, 1) + "ea\x85R"));
  expect_values(tensors.at("w"), {1, 2});
}

TEST_F(TensorFile, AnObjectsTensorsAreNamedByAttributeOrPosition) {
  const std::string first = pickled_vector(0, 1, 1);
  const std::string second = pickled_vector(1, 1, 1);
  const StateDict tensors = load(torch_file("}(U\4paircm\nPair\n" + first + second +
                                            "\x86\x81U\3boxcm\nBox\n)\x81}U\1w" + second + "sbu"));
  ASSERT_EQ(tensors.size(), 3);
  expect_values(cat({tensors.at("pair.0"), tensors.at("pair.1"), tensors.at("box.w")}), {1, 2, 2});
}

TEST_F(TensorFile, ASafetensorsHeaderOfAnyLengthIsNoOtherFormat) {
  for (const uint64_t length : {0x80, 0x4b50}) {  // As a pickle and an archive start.
    std::string text = R"({"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})";
    text.resize(length, ' ');
    expect_values(
        load(std::string(reinterpret_cast<const char*>(&length), 8) + text + "\7").at("a"), {7});
  }
}

}  // namespace
}  // namespace taper::test
