// Each limit of docs/limits.md that a file can pass.

#include <fstream>

#include "taper/taper.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/formats/pt2/files.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

class Limits : public ScratchFolder {
 protected:
  void expect_over(const std::string& bytes, const std::string& limit) const {
    write_bytes(path_, bytes);
    expect_error<IoError>([&] { load_exported(path_); }, "over the limit of " + limit);
  }

  void expect_pickle_over(const std::string& instructions, const std::string& limit) const {
    write_bytes(path_, torch_file(instructions));
    expect_error<IoError>([&] { load_torch_tensors(path_); }, "over the limit of " + limit);
  }

  const std::string number_ = R"({"as_int":3})";
};

TEST_F(Limits, TheSizeOfAFile) {
  write_bytes(path_, "");
  std::filesystem::resize_file(path_, (uint64_t{1} << 40) + 1);  // It is all a hole.
  const std::string reason = "over the limit of 1099511627776 bytes in a file";
  expect_error<IoError>([&] { load_exported(path_); }, reason);
  expect_error<IoError>([&] { load_safetensors(path_); }, reason);
}

TEST_F(Limits, TheSizeOfAGraphOrOfTheListOfEntries) {
  std::string bytes = zipped(cubic_model(false));
  const size_t record = bytes.rfind("PK\1\2", bytes.rfind("m/models/model.json"));
  bytes[record + 10] = 8;  // Deflated,
  bytes[record + 27] = 8;  // to over 128 MiB.
  expect_over(bytes, "134217728 bytes");

  constexpr uint32_t list_bytes = (128 << 20) + 1;
  write_bytes(path_, "PK");
  std::filesystem::resize_file(path_, list_bytes);
  std::ofstream(path_, std::ios::app)
      << zipped({}).replace(12, 4, reinterpret_cast<const char*>(&list_bytes), 4);
  expect_error<IoError>([&] { load_exported(path_); }, "over the limit of 134217728 bytes");
}

TEST_F(Limits, WhatAnArchiveUnpacksTo) {
  std::string bytes = zipped(cubic_model(false));
  const size_t record = bytes.rfind("PK\1\2", bytes.rfind("m/data/weights/w"));
  bytes[record + 10] = 8;     // Deflated,
  bytes[record + 27] = 0x7f;  // to two gigabytes.
  write_bytes(path_, bytes);
  expect_error<IoError>([&] { load_exported(path_); }, "unpacks to over 32 times");
}

TEST_F(Limits, Nesting) {
  const auto nested = [&](int depth) {
    return edited_model(number_,
                        repeated(R"({"as_sym_int":)", depth) + number_ + repeated("}", depth));
  };
  write_bytes(path_, nested(31));
  expect_values(load_exported(path_)(ones({2}))[0], {4});
  expect_over(nested(32), "32 levels");
  expect_over(nested(20'000), "512 levels");

  const std::string leaf = R"({\"type\":null})";
  const std::string opening = R"({\"type\":\"list\",\"context\":null,\"children_spec\":[)";
  expect_over(edited_model(leaf, repeated(opening, 33) + leaf + repeated("]}", 33)), "32 levels");
  expect_over(edited_model(leaf, repeated("[", 20'000)), "512 levels");
}

TEST_F(Limits, BracketsInAStringDoNotNest) {
  write_bytes(path_, edited_model("code", "\\\"" + repeated("[", 600)));
  expect_values(load_exported(path_)(ones({2}))[0], {4});
}

TEST_F(Limits, NodesAndValues) {
  const std::string nodes = R"("nodes":[)";
  expect_over(edited_model(nodes, nodes + repeated("0,", 1'000'000)), "1000000 nodes");
  expect_over(edited_model(nodes, nodes + repeated(repeated("0,", 1000), 10'000)),
              "10000000 values");
  expect_pickle_over(repeated(repeated("\x80\2", 1000), 4000), "4000000 instructions");
  expect_error<ValueError>([] { fx::parse(std::string(1'000'001, '\n')); }, "1000000 lines");
}

TEST_F(Limits, Rank) {
  const std::string sizes = R"("sizes":[)";
  const std::string more = sizes + repeated(R"({"as_int":1},)", 64);
  expect_over(edited_model(sizes, more), "64 dimensions");
  expect_over(edited_model(sizes, more, "m/data/weights/model_weights_config.json"),
              "64 dimensions");
  std::string vector = pickled_vector(0, 1, 1);
  vector.replace(vector.find("\x8a\1\1\x85"), 4, '(' + repeated("K\1", 65) + 't');
  expect_pickle_over(vector, "64 dimensions");
  expect_error<ValueError>([] { fx::parse("input %x: int8[" + repeated("1, ", 64) + "1]"); },
                           "limit of 64");
}

TEST_F(Limits, Names) {
  const std::string name(1001, 'x');
  expect_over(edited_model(R"(["x"])", "[\"" + name + "\"]"), "1000 bytes");
  expect_over(zipped(model_of({{name, ones({1})}}, {}, {name})), "1000 bytes");
}

}  // namespace
}  // namespace taper::test
