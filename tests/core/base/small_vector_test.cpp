#include "taper/core/base/small_vector.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>

namespace taper::detail {
namespace {

using testing::Each;
using testing::ElementsAre;

// Long enough to own memory, so that reading a dead element shows.
constexpr const char* word = "a word that is too long for the inline buffer";

TEST(SmallVector, keeps_its_elements_when_it_outgrows_the_inline_buffer) {
  SmallVector<int, 2> values{1};
  const int* inline_buffer = values.data();
  values.push_back(2);
  EXPECT_EQ(values.data(), inline_buffer);
  values.push_back(3);
  EXPECT_NE(values.data(), inline_buffer);
  EXPECT_THAT(values, ElementsAre(1, 2, 3));
}

TEST(SmallVector, inserts_erases_and_resizes) {
  SmallVector<int, 2> values{1, 3};
  EXPECT_EQ(*values.insert(values.begin() + 1, 2), 2);
  values.insert(values.end(), 4);
  EXPECT_EQ(*values.erase(values.begin()), 2);
  values.resize(5, 9);
  EXPECT_THAT(values, ElementsAre(2, 3, 4, 9, 9));
  values.resize(1);
  EXPECT_THAT(values, ElementsAre(2));
}

TEST(SmallVector, grows_by_one_of_its_own_elements) {
  SmallVector<std::string, 1> words{word};
  words.push_back(words.front());
  words.insert(words.begin(), words.back());
  words.resize(20, words.front());
  EXPECT_EQ(words.size(), 20);
  EXPECT_THAT(words, Each(word));
}

TEST(SmallVector, copies_and_moves_between_inline_and_allocated_storage) {
  using Owners = SmallVector<std::shared_ptr<int>, 2>;
  const auto shared = std::make_shared<int>();
  for (const size_t from : {0, 2, 5}) {
    for (const size_t to : {0, 2, 5}) {
      Owners source(from, shared);
      Owners target(to, shared);
      target = source;
      EXPECT_EQ(shared.use_count(), 1 + 2 * from);
      target = std::move(source);
      EXPECT_EQ(target.size(), from);
      EXPECT_EQ(shared.use_count(), 1 + from);
    }
  }
  EXPECT_EQ(shared.use_count(), 1);
}

TEST(SmallVector, survives_assignment_to_itself) {
  SmallVector<std::string, 1> words{word, word};
  const auto& alias = words;
  words = alias;
  EXPECT_THAT(words, ElementsAre(word, word));
}

TEST(SmallVector, compares_sizes_and_elements) {
  using Ints = SmallVector<int, 2>;
  EXPECT_EQ((Ints{1, 2, 3}), (Ints{1, 2, 3}));
  EXPECT_NE((Ints{1, 2}), (Ints{1, 2, 3}));
  EXPECT_NE((Ints{1, 2}), (Ints{1, 3}));
}

}  // namespace
}  // namespace taper::detail
