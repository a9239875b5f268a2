#include "taper/backends/cuda/codegen/kernel_image.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

constexpr int64_t max_grid = std::numeric_limits<int32_t>::max();

template <class Array>
void append_array(std::string& bytes, const Array& array) {
  static_assert(std::has_unique_object_representations_v<typename Array::value_type>);
  const uint64_t size = array.size() * sizeof(typename Array::value_type);
  bytes.append(reinterpret_cast<const char*>(&size), sizeof(size));
  bytes.append(reinterpret_cast<const char*>(array.data()), size);
}

void require_intact(bool holds) {
  if (!holds) fail<IoError>("a GPU kernel's bytes are damaged.");
}

template <class Array>
Array take_array(std::string_view& bytes) {
  constexpr size_t item = sizeof(typename Array::value_type);
  uint64_t size = 0;
  require_intact(bytes.size() >= sizeof(size));
  std::memcpy(&size, bytes.data(), sizeof(size));
  bytes.remove_prefix(sizeof(size));
  require_intact(size <= bytes.size() && size % item == 0);
  Array array(size / item, typename Array::value_type{});
  bytes.copy(reinterpret_cast<char*>(array.data()), size);
  bytes.remove_prefix(size);
  return array;
}

// Granlund and Montgomery: n / divisor is (high(n * multiplier) + n) >> ceil(log2(divisor)).
Word multiplier_for(Word number, int bits) {
  using Wide = unsigned __int128;
  const auto divisor = static_cast<uint64_t>(std::max<Word>(number, 1));
  return static_cast<Word>(((Wide{std::bit_ceil(divisor) - divisor} << bits) / divisor) + 1);
}

class RunBuilder {
 public:
  RunBuilder(const KernelImage& image, std::span<const Word> numbers,
             std::span<const uint64_t> addresses)
      : image_(image), numbers_(numbers), addresses_(addresses) {}

  KernelRun build() {
    uint32_t piece = 0;
    for (const Variant& variant : image_.variants) {
      if (variant.piece != piece || !applies(variant)) continue;
      ++piece;
      if (number(variant.blocks) == 0) continue;
      run_.scratch_bytes = std::max(run_.scratch_bytes, number(variant.scratch_bytes));
      image_.table_words == 0 ? add_whole(variant) : add_piece(variant);
    }
    ensure(piece == image_.variants.back().piece + 1, "each piece has a variant for any sizes");
    return std::move(run_);
  }

 private:
  using Field = KernelImage::Field;
  using Variant = KernelImage::Variant;

  Word number(uint32_t position) const {
    ensure(position < numbers_.size(), "a kernel is given each of its numbers");
    return numbers_[position];
  }

  uint64_t address(uint32_t position) const {
    ensure(position < addresses_.size(), "a kernel is given each of its buffers");
    return addresses_[position];
  }

  std::span<const Field> fields_of(const Variant& variant) const {
    return std::span(image_.fields).subspan(variant.first_field, variant.field_count);
  }

  bool applies(const Variant& variant) const {
    return number(variant.condition) != 0 &&
           std::ranges::all_of(fields_of(variant), [&](const Field& field) {
             return field.alignment <= 1 || (address(field.source) & (field.alignment - 1)) == 0;
           });
  }

  Word value_of(const Field& field) const {
    if (field.kind == Field::Kind::Address) return static_cast<Word>(address(field.source));
    if (field.kind == Field::Kind::Number) return number(field.source);
    return multiplier_for(number(field.source),
                          field.kind == Field::Kind::WideMultiplier ? 64 : 32);
  }

  KernelLaunch& add_launch(const Variant& variant, size_t words) {
    KernelLaunch& launch = run_.launches.emplace_back();
    launch.module = variant.module;
    launch.threads = variant.threads;
    launch.parameters.resize(HeaderWords + words);
    return launch;
  }

  void write_record(const Variant& variant, KernelLaunch& launch, size_t place) const {
    for (const Field& field : fields_of(variant)) launch.parameters[place++] = value_of(field);
  }

  void add_whole(const Variant& variant) {
    for (uint32_t pass = 0; pass < variant.passes; ++pass) {
      KernelLaunch& launch = add_launch(variant, variant.field_count);
      launch.blocks = static_cast<uint32_t>(number(variant.blocks));
      launch.parameters[PassWord] = pass;
      write_record(variant, launch, HeaderWords);
    }
  }

  void add_piece(const Variant& variant) {
    const Word blocks = number(variant.blocks);
    if (free_words_ <= variant.field_count || run_.launches.back().blocks + blocks > max_grid) {
      free_words_ = image_.table_words;
      add_launch(variant, free_words_);
    }
    KernelLaunch& launch = run_.launches.back();
    const size_t entry = HeaderWords + launch.parameters[PieceCountWord]++;
    const size_t record = entry + free_words_ - variant.field_count;
    free_words_ -= 1 + variant.field_count;
    launch.parameters[entry] =
        (static_cast<Word>(record) << RecordBit) | (Word{variant.body} << BodyBit) | launch.blocks;
    launch.blocks += static_cast<uint32_t>(blocks);
    write_record(variant, launch, record);
  }

  const KernelImage& image_;
  std::span<const Word> numbers_;
  std::span<const uint64_t> addresses_;
  KernelRun run_;
  size_t free_words_ = 0;  // In the last launch's table.
};

}  // namespace

void KernelRun::bind(uint64_t failure_record, int64_t tag, uint64_t scratch) {
  for (KernelLaunch& launch : launches) {
    launch.parameters[FailureWord] = static_cast<Word>(failure_record);
    launch.parameters[TagWord] = tag;
    launch.parameters[ScratchWord] = static_cast<Word>(scratch);
  }
}

std::string to_bytes(const KernelImage& image) {
  std::string bytes;
  append_array(bytes, std::array{image.table_words});
  append_array(bytes, image.variants);
  append_array(bytes, image.fields);
  for (const std::string& module : image.modules) append_array(bytes, module);
  return bytes;
}

KernelImage parse_kernel_image(std::string_view bytes) {
  const auto table = take_array<std::vector<uint32_t>>(bytes);
  require_intact(table.size() == 1 && table[0] <= max_parameter_words - HeaderWords);
  KernelImage image{.table_words = table[0]};
  image.variants = take_array<std::vector<KernelImage::Variant>>(bytes);
  image.fields = take_array<std::vector<KernelImage::Field>>(bytes);
  while (!bytes.empty()) image.modules.push_back(take_array<std::string>(bytes));
  require_intact(!image.variants.empty());
  for (const KernelImage::Variant& variant : image.variants) {
    require_intact(variant.module < image.modules.size() &&
                   uint64_t{variant.first_field} + variant.field_count <= image.fields.size() &&
                   (image.table_words == 0 || variant.field_count < image.table_words));
  }
  return image;
}

KernelRun configure(const KernelImage& image, std::span<const Word> numbers,
                    std::span<const uint64_t> addresses) {
  return RunBuilder(image, numbers, addresses).build();
}

}  // namespace taper::detail::cuda
