#include "taper/backends/cpu/loader/elf_linker.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "taper/backends/cpu/loader/code_memory.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"

namespace taper::detail::cpu {
namespace {

[[noreturn]] void refuse_object(std::string_view reason) {
  fail<ValueError>("cannot load a kernel's machine code: {}", reason);
}

std::string_view part_of_object(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) refuse_object("it is cut short");
  return bytes.substr(offset, size);
}

/// Copies, since the bytes need not be aligned.
template <class T>
std::vector<T> table_in(std::string_view bytes) {
  std::vector<T> table(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(table.data()), table.size() * sizeof(T));
  return table;
}

template <class T>
const T& entry_in(const std::vector<T>& table, size_t index) {
  if (index >= table.size()) refuse_object("it refers to a section or symbol that it lacks");
  return table[index];
}

class ElfLinker {
 public:
  ElfLinker(std::string_view object, const SymbolResolver& resolve)
      : object_(object), resolve_(resolve) {
    const auto header = table_in<Elf64_Ehdr>(part_of_object(object, 0, sizeof(Elf64_Ehdr))).front();
    if (!object.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_type != ET_REL || header.e_machine != EM_X86_64)
      refuse_object("it is not a relocatable ELF object for x86-64");
    sections_ = table_in<Elf64_Shdr>(
        part_of_object(object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
  }

  LinkedObject run() {
    for (const Elf64_Shdr& section : sections_) section_offsets_.push_back(place_section(section));
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_SYMTAB) place_symbols(section);
    }
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_RELA) relocate(section);
    }
    if (!entry_) refuse_object("it defines no function");
    return {std::move(image_), *entry_};
  }

 private:
  /// In the image. Nothing for what is not loaded.
  using Offset = std::optional<size_t>;

  std::string_view contents_of(const Elf64_Shdr& section) const {
    return part_of_object(object_, section.sh_offset, section.sh_size);
  }

  size_t append(std::string_view bytes, size_t alignment) {
    while (image_.size() % alignment != 0) image_ += '\0';
    image_ += bytes;
    return image_.size() - bytes.size();
  }

  Offset place_section(const Elf64_Shdr& section) {
    if ((section.sh_flags & SHF_ALLOC) == 0) return std::nullopt;
    if (section.sh_type != SHT_PROGBITS || (section.sh_flags & SHF_WRITE) != 0 ||
        section.sh_addralign > code_alignment)
      refuse_object("it has a section that is neither code nor constants");
    return append(contents_of(section), std::max<size_t>(section.sh_addralign, 1));
  }

  // A call reaches only 2 GiB, so it goes to a jump through the address that follows that jump.
  size_t place_stub(std::string_view name) {
    const void* address = resolve_(name);
    if (address == nullptr)
      refuse_object(fmt::format("it calls {}, which this library lacks", printable(name)));
    std::string stub("\xff\x25\x02\0\0\0\xcc\xcc", 8);  // jmp *2(%rip), and padding.
    stub.append(reinterpret_cast<const char*>(&address), sizeof(address));
    return append(stub, stub.size());
  }

  void place_symbols(const Elf64_Shdr& table) {
    const std::string_view names = contents_of(entry_in(sections_, table.sh_link));
    for (const Elf64_Sym& symbol : table_in<Elf64_Sym>(contents_of(table))) {
      Offset& offset = symbol_offsets_.emplace_back();
      if (symbol.st_shndx == SHN_UNDEF && symbol.st_name != 0) {
        const std::string_view rest = names.substr(std::min<size_t>(symbol.st_name, names.size()));
        offset = place_stub(rest.substr(0, rest.find('\0')));
      } else if (symbol.st_shndx < sections_.size() && section_offsets_[symbol.st_shndx]) {
        offset = *section_offsets_[symbol.st_shndx] + symbol.st_value;
        if (symbol.st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC)) entry_ = offset;
      }
    }
  }

  void relocate(const Elf64_Shdr& table) {
    const Offset section = entry_in(section_offsets_, table.sh_info);
    if (!section) return;
    for (const Elf64_Rela& relocation : table_in<Elf64_Rela>(contents_of(table))) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      const Offset symbol = entry_in(symbol_offsets_, ELF64_R_SYM(relocation.r_info));
      if (!symbol || (type != R_X86_64_PC32 && type != R_X86_64_PLT32))
        refuse_object(fmt::format("it has a relocation of type {}", type));
      const size_t place = *section + relocation.r_offset;
      const auto distance = static_cast<int32_t>(*symbol + relocation.r_addend - place);
      part_of_object(image_, place, sizeof(distance));
      std::memcpy(&image_[place], &distance, sizeof(distance));
    }
  }

  std::string_view object_;
  const SymbolResolver& resolve_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Offset> section_offsets_;
  std::vector<Offset> symbol_offsets_;
  std::string image_;
  Offset entry_;
};

}  // namespace

LinkedObject link_object(std::string_view object, const SymbolResolver& resolve) {
  return ElfLinker(object, resolve).run();
}

}  // namespace taper::detail::cpu
