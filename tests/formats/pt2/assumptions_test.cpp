// What a file records about its inputs and its own age.

#include "taper/taper.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/formats/pt2/files.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

class Assumptions : public ScratchFolder {
 protected:
  ExportedModule load(const std::string& bytes) const {
    write_bytes(path_, bytes);
    return load_exported(path_);
  }

  ExportedModule guarded_by(const std::string& guard) const {
    return load(edited_model("L['x'].size()[0] != 7", guard));
  }
};

TEST_F(Assumptions, AGuardThatCannotBeCheckedIsRefused) {
  for (const char* guard : {"f(L['x'].size()[0]) > 1", "L['y'].size()[0] > 1", "L['x'] > 1",
                            "G['x'].size()[0] > 1", "L['flat_args'][1].size()[0] > 1", "n > 1"}) {
    expect_error<IoError>([&] { guarded_by(guard); }, "which Taper cannot check");
  }
  expect_error<IoError>([&] { load(edited_model("Symbol('n', positive=True)", "F(Symbol('n'))")); },
                        "which Taper cannot check");
  for (const char* guard :
       {"L['x'].size()[1] > 1", "9 % (L['x'].size()[0] - 3) == 0", "L['x'].size()[0] ** 99 > 1"}) {
    expect_error<ShapeError>([&] { guarded_by(guard)(ones({3})); }, "cannot be checked");
  }
}

TEST_F(Assumptions, CompiledCallsKeepAGuardOfAnyFunction) {
  const ExportedModule model =
      guarded_by("L['flat_args'][0].size()[0] & 1 == 0 and abs(L['x'].size()[0] - 4) / 2 < 1.5");
  const auto energy =
      compile([&](const Tensor& x) { return model(x)[0]; }, {.dynamic = Dynamic::Always});
  expect_values(energy(ones({4})), {8});
  expect_values(energy(ones({6})), {12});
  EXPECT_EQ(energy.compile_count(), 1);
  expect_error<ShapeError>([&] { energy(ones({5})); }, "where x.size(0) is 5");
  expect_error<ShapeError>([&] { energy(ones({8})); }, "which fails");
}

TEST_F(Assumptions, StridesAreChecked) {
  const Tensor spaced = ones({3, 2}).select(1, 0);
  const ExportedModule even = guarded_by("L['x'].stride()[0] % 2 == 0");
  expect_values(even(spaced)[0], {6});
  expect_error<ShapeError>([&] { even(ones({3})); }, "where x.stride(0) is 1");
  const ExportedModule gapped = guarded_by("L['x'].stride()[0] != 1");
  expect_values(gapped(spaced)[0], {6});
  expect_error<ShapeError>([&] { gapped(ones({3})); }, "Lay them out like the example");
}

TEST_F(Assumptions, ALeastSizeHoldsUnlessItIsTheUsualTwo) {
  const ExportedModule model = load(edited_model("\"min_val\":2", "\"min_val\":1"));
  expect_error<ShapeError>([&] { model(ones({0})); }, "assuming n >= 1");
  expect_values(load(zipped(cubic_model(false)))(ones({0}))[0], {0});
}

TEST_F(Assumptions, AnOldFileIsCalledOld) {
  const std::string graph = "serialized_exported_program.json";
  for (const ZipEntries& entries : std::vector<ZipEntries>{
           {{graph, R"({"schema_version": 2})"}},
           {{graph, R"({"schema_version": {"major": 7, "minor": 3}})"}},
           {{graph, R"({"bound": Infinity})"}, {"version", "5.1"}},
           {{graph, R"({"schema_version": {"major": 8, "minor": 2}})"}, {"version", "8.2"}}}) {
    expect_error<IoError>([&] { load(zipped(entries)); }, "old schema version");
  }
  expect_error<IoError>([&] { load(zipped({{graph, "{"}, {"version", "8.7"}})); }, "damaged");
}

}  // namespace
}  // namespace taper::test
