#pragma once

// A generated kernel as data, and how to launch it. Nothing here needs LLVM or the driver.

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/base/small_vector.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail::cuda {

/// The one entry of each module.
inline constexpr const char* kernel_entry = "taper_kernel";

/// Lies in device memory, and starts as zeros. The first check to fail fills it, and until the host
/// clears it, kernels that store to a program's inputs store nothing.
struct FailureRecord {
  int64_t tag = 0;    // Of the kernel.
  int64_t check = 0;  // Counts through the checks of all its launches.
  std::array<int64_t, 2> values = {};
};

/// The words that each parameter block starts with.
enum HeaderWord : uint8_t {
  FailureWord,
  TagWord,
  ScratchWord,
  PassWord,
  PieceCountWord,
  HeaderWords
};

/// The driver takes 32,764 bytes.
inline constexpr size_t max_parameter_words = 4095;

/// A one-dimensional launch with no dynamic shared memory. Its only parameter is the whole array.
struct KernelLaunch {
  size_t module = 0;
  uint32_t blocks = 0;
  uint32_t threads = 0;
  SmallVector<Word, 32> parameters;
};

/// What one run of a kernel takes: nearly always one launch, and none if it has no points.
struct KernelRun {
  SmallVector<KernelLaunch, 1> launches;  // In order.
  int64_t scratch_bytes = 0;

  /// Completes the parameters. `tag` is not zero, and names the kernel in the failure record.
  /// `scratch` is aligned to 16 bytes, and may hold anything.
  void bind(uint64_t failure_record, int64_t tag, uint64_t scratch);
};

struct KernelImage {
  /// One word of a piece's record in the parameter block.
  struct Field {
    enum class Kind : uint16_t {
      Address,
      Number,
      // What a division by the number multiplies by, in 32 or 64 bits.
      NarrowMultiplier,
      WideMultiplier,
    };
    Kind kind = Kind::Number;
    uint16_t alignment = 1;  // That an address must have.
    uint32_t source = 0;     // Among the addresses or the numbers.
  };

  /// One way to run a piece. Each takes the first whose condition and alignments hold.
  struct Variant {
    uint32_t piece = 0;
    uint32_t module = 0;
    uint32_t body = 0;  // Within the module.
    uint32_t threads = 0;
    uint32_t passes = 1;
    uint32_t first_field = 0;
    uint32_t field_count = 0;
    // Among the numbers.
    uint32_t condition = 0;
    uint32_t blocks = 0;
    uint32_t scratch_bytes = 0;
  };

  /// PTX. Most runs use only the first, so load each when a launch first names it.
  std::vector<std::string> modules;
  std::vector<Variant> variants;  // By piece.
  std::vector<Field> fields;
  /// With several pieces, the words after the header. A directory of the pieces fills them from the
  /// front, and their records from the back. With one, this is zero and its record follows the
  /// header.
  uint32_t table_words = 0;
};

/// An entry of the directory is a piece's first block in 32 bits, then these in 16 bits each.
enum DirectoryBit : uint8_t { BodyBit = 32, RecordBit = 48 };

std::string to_bytes(const KernelImage& image);
/// Throws IoError if the bytes are not an image.
KernelImage parse_kernel_image(std::string_view bytes);

/// `numbers` are the values of the code's `sizes`. `addresses` are those of all the launches'
/// buffers in turn, with any value for a local one.
KernelRun configure(const KernelImage& image, std::span<const Word> numbers,
                    std::span<const uint64_t> addresses);

}  // namespace taper::detail::cuda
