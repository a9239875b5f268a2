#include "taper/formats/io/safetensors.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "taper/formats/io/file.h"
#include "taper/ops/ops.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/support/expect.h"

namespace taper {
namespace {

namespace fs = std::filesystem;
using test::expect_error;
using test::expect_values;

class SafetensorsFile : public test::ScratchFolder {
 protected:
  void write_bytes(const std::string& bytes) { std::ofstream(path_, std::ios::binary) << bytes; }

  void write_file(const std::string& header, const std::string& data) {
    const uint64_t length = header.size();
    write_bytes(std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data);
  }

  void expect_unreadable(const std::string& reason) {
    expect_error<IoError>([&] { load_safetensors(path_); }, reason);
  }

  void expect_refused(const std::string& header, size_t data_bytes, const std::string& reason) {
    SCOPED_TRACE(header);
    write_file(header, std::string(data_bytes, '\2'));
    expect_unreadable(reason);
  }

  ptrdiff_t file_count() { return std::distance(fs::directory_iterator(folder_), {}); }
};

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + offsets + "]}";
}

std::string object(const std::string& entries) { return '{' + entries + '}'; }

TEST_F(SafetensorsFile, every_dtype_and_layout_comes_back_with_the_metadata) {
  StateDict tensors = {{"scalar", scalar_tensor(2.5)},
                       {"empty", zeros({3, 0})},
                       {"transposed", arange(6).view({2, 3}).t()},
                       {"offset", arange(6).slice(0, 4)},
                       {"expanded", ones({1}).expand({4})},
                       {"with history", ones({2}).requires_grad_() * 2}};
  for (const DType dtype : all_dtypes) tensors[to_string(dtype)] = tensor({0, 1, 100}, dtype);
  const Metadata metadata = {{"note", "naïve \"quotes\"\n"}, {"", ""}};
  save_safetensors(path_, tensors, metadata);

  const Safetensors loaded = load_safetensors(path_);
  EXPECT_EQ(loaded.metadata, metadata);
  ASSERT_EQ(loaded.tensors.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) test::expect_close(loaded.tensors.at(name), tensor);
  EXPECT_EQ(file_count(), 1);
}

TEST_F(SafetensorsFile, a_tensor_that_is_read_in_several_pieces_comes_back) {
  const Tensor numbers = arange(100'001);
  save_safetensors(path_, {{"first", arange(3)}, {"numbers", numbers}});
  EXPECT_EQ(load_safetensors(path_).tensors.at("numbers").to_vector<int64_t>(),
            numbers.to_vector<int64_t>());
}

TEST_F(SafetensorsFile, entries_may_come_in_any_order_and_unaligned) {
  write_file(object(entry("b", "I16", "", "1,3") + R"(,"__metadata__":null,)" +
                    entry("a", "U8", "1", "0,1")) +
                 "  ",
             "\7\1\2");
  const Safetensors loaded = load_safetensors(path_);
  expect_values(loaded.tensors.at("a"), {7});
  expect_values(loaded.tensors.at("b"), {513});
}

TEST_F(SafetensorsFile, unknown_fields_of_a_tensor_are_skipped) {
  write_file(R"({"a":{"note":"any","dtype":"U8","more":[{"shape":[-1.5],"dtype":null},[true]],)"
             R"("shape":[],"":{"a":{}},"data_offsets":[0,1],"size":1}})",
             "\7");
  expect_values(load_safetensors(path_).tensors.at("a"), {7});
  expect_refused(R"({"a":{"more":)" + std::string(513, '['), 0, "512 levels");
}

TEST_F(SafetensorsFile, other_kinds_of_file_are_named) {
  expect_unreadable("No such file");
  expect_error<IoError>([&] { load_safetensors(folder_); }, "is a folder");
  write_bytes("");
  expect_unreadable("only 0 bytes");
  write_bytes("version 1 of a large file's pointer");
  expect_unreadable("git lfs pull");
  write_bytes("PK\3\4 and more");
  expect_unreadable("torch.save");
  write_bytes("any other text");
  expect_unreadable("the limit is 100000000");
}

TEST_F(SafetensorsFile, a_file_cut_at_any_byte_is_refused) {
  save_safetensors(path_, {{"a", ones({2})}});
  for (uintmax_t size = fs::file_size(path_); size-- > 0;) {
    fs::resize_file(path_, size);
    expect_unreadable(size < 8 ? "has only" : "truncated");
  }
}

TEST_F(SafetensorsFile, a_malformed_header_is_refused) {
  expect_refused("", 0, "not valid JSON");
  expect_refused("{} x", 0, "not valid JSON");
  expect_refused("{\"\xFF\":{}}", 0, "not valid JSON");
  expect_refused("[]", 0, "a list instead of an object");
  expect_refused(R"({"a":1})", 0, "a number instead of an object");
  expect_refused(R"({"a":{"dtype":"U8"}})", 0, "needs a dtype, a shape and two data_offsets");
  expect_refused(R"({"a":{"shape":[[1]]}})", 0, R"(a list under "shape")");
  expect_refused(R"({"a":{"shape":[],"shape":[]}})", 0, "a second list");
  expect_refused(R"({"__metadata__":{"step":1}})", 0, R"(a number under "step")");
  expect_refused(object(entry("a", "U8", "", "0,1") + ',' + entry("a", "U8", "", "1,2")), 2,
                 "appears twice");
}

TEST_F(SafetensorsFile, an_inconsistent_tensor_is_refused) {
  std::string many_sizes = "1";
  for (int dim = 0; dim < 64; ++dim) many_sizes += ",1";
  expect_refused(object(entry("a", "U8", many_sizes, "0,1")), 1, "limit of 64 dimensions");
  expect_refused(object(entry("a", "F4", "", "0,8")), 8, R"(unsupported dtype "F4")");
  expect_refused(object(entry("a", "U8", "-1", "0,1")), 1, "negative");
  expect_refused(object(entry("a", "U8", "1.5", "0,1")), 1, "not a 64-bit integer");
  expect_refused(object(entry("a", "U8", "0,4294967296,4294967296", "0,0")), 0, "overflow");
  expect_refused(object(entry("a", "F32", "2", "0,4")), 4, "needs 8 bytes");
  expect_refused(object(entry("a", "U8", "1000000000000", "0,1000000000000")), 1, "truncated");
  expect_refused(object(entry("a", "U8", "1", "1,2")), 2, "a gap");
  expect_refused(object(entry("a", "U8", "1", "0,1")), 2, "but 2 follow");
  expect_refused(object(entry("a", "U8", "2", "0,2") + ',' + entry("b", "U8", "2", "1,3")), 3,
                 "an overlap");
  expect_refused(object(entry("a", "BOOL", "1", "0,1")), 1, "not all 0 or 1");
}

TEST_F(SafetensorsFile, what_the_format_cannot_hold_is_not_written) {
  expect_error<ValueError>([&] { save_safetensors(path_, {{"a", {}}}); }, "undefined");
  expect_error<ValueError>([&] { save_safetensors(path_, {{"__metadata__", ones({})}}); },
                           "reserves");
  expect_error<ValueError>([&] { save_safetensors(path_, {}, {{"a", "\xFF"}}); }, "UTF-8");
  EXPECT_EQ(file_count(), 0);
}

TEST_F(SafetensorsFile, only_a_regular_file_is_replaced) {
  expect_error<IoError>([&] { save_safetensors(folder_, {}); }, "is a folder");
  expect_error<IoError>([&] { save_safetensors(folder_ / "absent" / "a", {}); }, "No such file");
  ASSERT_EQ(mkfifo(path_.c_str(), S_IRUSR | S_IWUSR), 0);
  expect_error<IoError>([&] { save_safetensors(path_, {}); }, "not a regular file");
  expect_unreadable("not a regular file");
}

TEST_F(SafetensorsFile, replacing_keeps_links_and_permissions) {
  save_safetensors(path_, {});
  fs::permissions(path_, fs::perms::owner_all);
  fs::create_symlink(path_, folder_ / "link");
  save_safetensors(folder_ / "link", {{"a", ones({})}});
  EXPECT_EQ(load_safetensors(path_).tensors.size(), 1);
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_all);
}

TEST_F(SafetensorsFile, a_read_only_file_is_kept) {
  save_safetensors(path_, {{"a", ones({})}});
  fs::create_symlink(path_, folder_ / "link");
  detail::AtomicFile begun(path_);
  fs::permissions(path_, fs::perms::owner_read);
  expect_error<IoError>([&] { begun.commit(); }, "read-only");
  for (const fs::path& path : {path_, folder_ / "link"})
    expect_error<IoError>([&] { save_safetensors(path, {}); }, "read-only");
  EXPECT_EQ(load_safetensors(path_).tensors.size(), 1);
}

TEST_F(SafetensorsFile, a_link_to_a_file_that_does_not_exist_yet_is_followed) {
  fs::create_symlink(path_.filename(), folder_ / "link");
  save_safetensors(folder_ / "link", {});
  EXPECT_TRUE(fs::is_symlink(folder_ / "link"));
  EXPECT_TRUE(fs::is_regular_file(path_));
  fs::create_symlink("circle", folder_ / "circle");
  expect_error<IoError>([&] { save_safetensors(folder_ / "circle", {}); }, "symbolic links");
}

TEST_F(SafetensorsFile, a_hard_link_keeps_the_old_contents) {
  save_safetensors(path_, {{"a", ones({})}});
  fs::create_hard_link(path_, folder_ / "backup");
  save_safetensors(path_, {});
  EXPECT_EQ(load_safetensors(folder_ / "backup").tensors.size(), 1);
}

TEST_F(SafetensorsFile, replacing_keeps_the_owner) {
  save_safetensors(path_, {});
  if (chown(path_.c_str(), 12345, 54321) != 0) GTEST_SKIP() << "only root can give a file away";
  save_safetensors(path_, {});
  struct stat info = {};
  ASSERT_EQ(stat(path_.c_str(), &info), 0);
  EXPECT_EQ(info.st_uid, 12345);
  EXPECT_EQ(info.st_gid, 54321);
}

TEST_F(SafetensorsFile, running_out_of_space_throws_and_keeps_the_old_file) {
  save_safetensors(path_, {{"a", ones({1})}});
  // The smaller one fails only when it is flushed.
  const Tensors too_large = {zeros({100}), zeros({100'000})};

  rlimit original{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit small{.rlim_cur = 256, .rlim_max = original.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  for (const Tensor& tensor : too_large) {
    expect_error<IoError>([&] { save_safetensors(path_, {{"a", tensor}}); }, "File too large");
  }
  setrlimit(RLIMIT_FSIZE, &original);
  std::signal(SIGXFSZ, handler);

  expect_values(load_safetensors(path_).tensors.at("a"), {1});
  EXPECT_EQ(file_count(), 1);
}

}  // namespace
}  // namespace taper
