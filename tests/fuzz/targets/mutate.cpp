#include "tests/fuzz/targets/mutate.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>
#include <vector>

namespace taper::test {
namespace {

struct Piece {
  size_t begin;
  size_t length;
};
using Pieces = std::vector<Piece>;

constexpr std::array small_numbers = {"-9", "-3", "-2", "-1", "0", "0", "1",  "1",  "2",
                                      "3",  "4",  "5",  "6",  "7", "8", "12", "17", "65"};
constexpr std::array extreme_numbers = {"2147483647",
                                        "2147483648",
                                        "4294967297",
                                        "-4294967297",
                                        "2305843009213693953",
                                        "4611686018427387904",
                                        "9223372036854775807",
                                        "-9223372036854775807",
                                        "-9223372036854775808",
                                        "0.5",
                                        "1e308"};
constexpr std::array keywords = {"true",  "false", "None",     "bool",    "uint8",
                                 "int32", "int64", "bfloat16", "float32", "float64"};

template <class List>
auto any_of(const List& list, std::minstd_rand& random) {
  return list[random() % list.size()];
}

bool is_digit(char letter) { return std::isdigit(static_cast<unsigned char>(letter)) != 0; }

/// The numbers, and the other words.
std::pair<Pieces, Pieces> words_of(std::string_view text) {
  const auto is_in_word = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_.%-").find(letter) != std::string_view::npos;
  };
  std::pair<Pieces, Pieces> found;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = ++end) {
    while (end < text.size() && is_in_word(text[end])) ++end;
    if (end == begin) continue;
    const bool is_number = is_digit(text[begin]) || text[begin] == '-';
    (is_number ? found.first : found.second).push_back({begin, end - begin});
  }
  return found;
}

/// The items between the commas of each pair of brackets, in the order in which those close.
std::vector<Pieces> lists_of(std::string_view text) {
  std::vector<Pieces> closed;
  std::vector<Pieces> open;
  for (size_t at = 0; at < text.size(); ++at) {
    const char mark = text[at];
    const bool closes = mark == ')' || mark == ']' || mark == '}';
    if (mark == '(' || mark == '[' || mark == '{') {
      open.push_back({{at + 1, 0}});
    } else if (!open.empty() && (closes || mark == ',')) {
      open.back().back().length = at - open.back().back().begin;
      if (closes) {
        if (mark == ']' || open.back().size() > 1) closed.push_back(std::move(open.back()));
        open.pop_back();
      } else {
        open.back().push_back({at + 1, 0});
      }
    }
  }
  return closed;
}

void resize_list(std::string& text, const Pieces& items, size_t choice) {
  const size_t position = choice / 2 % items.size();
  const auto [begin, length] = items[position];
  if (choice % 2 == 0) {
    text.insert(begin, text.substr(begin, length) + ',');
  } else {
    text.erase(position > 0 ? begin - 1 : begin, items.size() > 1 ? length + 1 : length);
  }
}

void change_list(std::string& text, std::minstd_rand& random) {
  const std::vector<Pieces> lists = lists_of(text);
  if (lists.empty()) return;
  const size_t which = random() % lists.size();
  if (random() % 4 == 0) {
    const Piece from = any_of(any_of(lists, random), random);
    const Piece to = any_of(lists[which], random);
    text.replace(to.begin, to.length, text.substr(from.begin, from.length));
    return;
  }
  // Neighbours such as sizes and strides must often keep equal lengths.
  const size_t choice = random();
  const bool has_twin =
      which + 1 < lists.size() && lists[which + 1][0].begin > lists[which].back().begin;
  if (has_twin && random() % 2 == 0) resize_list(text, lists[which + 1], choice);
  resize_list(text, lists[which], choice);
}

}  // namespace

std::string mutate_text(std::string text, std::minstd_rand& random) {
  const auto [numbers, words] = words_of(text);
  const auto replace_one = [&](const Pieces& pieces, const std::string& other) {
    const auto [begin, length] = any_of(pieces, random);
    text.replace(begin, length, other);
  };
  const auto choice = random() % 10;
  if (choice < 5 && !numbers.empty()) {
    replace_one(numbers,
                choice < 3 ? any_of(small_numbers, random) : any_of(extreme_numbers, random));
  } else if (choice < 7 && !words.empty()) {
    const auto [begin, length] = any_of(words, random);
    replace_one(words, choice == 5 ? text.substr(begin, length) : any_of(keywords, random));
  } else {
    change_list(text, random);
  }
  return text;
}

}  // namespace taper::test
