#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <map>
#include <stdexcept>
#include <system_error>

#include "base/files.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "base/named.h"
#include "base/random.h"
#include "base/text.h"
#include "support/support.h"

namespace circuitsweep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using testing::input_error;
using testing::TemporaryFolder;

TEST(Files, ReadsBackEveryByteUpToTheLimit) {
  const TemporaryFolder folder;
  const auto path = folder.path() / "bytes";
  const std::string bytes = std::string("a\0\r\n\xff", 5) + std::string(200'000, 'x');
  write_file(path, bytes);
  EXPECT_EQ(read_file(path, bytes.size()), bytes);
  EXPECT_THAT(input_error([&] { read_file(path, bytes.size() - 1); }), HasSubstr("limit of 200004 bytes"));
}

TEST(Files, NamesWhatCannotBeReadOrWritten) {
  const TemporaryFolder folder;
  EXPECT_THAT(input_error([&] { read_file(folder.path() / "absent", 9); }),
              HasSubstr("absent: No such file"));
  EXPECT_THAT(input_error([&] { read_file(folder.path(), 1 << 20); }), HasSubstr("Is a directory"));
  EXPECT_THROW(write_file(folder.path() / "absent" / "file", "x"), std::system_error);
}

TEST(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const TemporaryFolder folder;
  const auto path = folder.write("result", "old");
  const auto fail_midway = [](const std::filesystem::path& temporary) {
    std::ofstream(temporary) << "half";
    throw std::runtime_error("disk full");
  };
  EXPECT_THROW(publish_file(path, fail_midway), std::runtime_error);
  EXPECT_EQ(read_file(path, 9), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Hasher, IsXxh3AndKeepsValuesApart) {
  EXPECT_EQ(Hasher().hex(), "99aa06d3014798d86001c324468d497f");  // xxHash's value for no input
  EXPECT_EQ(Hasher().seed(), 0x6001c324468d497f);
  EXPECT_NE(Hasher().add("ab").add("c").hex(), Hasher().add("a").add("bc").hex());
  EXPECT_NE(Hasher().add(std::vector{1, 2}).add(std::vector{3}).hex(),
            Hasher().add(std::vector{1}).add(std::vector{2, 3}).hex());
}

TEST(Hasher, HashesAFileByItsContent) {
  const TemporaryFolder folder;
  const std::string start(3'000'000, 'x');
  const auto hash = [&](const char* name, const char* end) {
    return Hasher().add_file(folder.write(name, start + end)).hex();
  };
  EXPECT_EQ(hash("a", "1"), hash("b", "1"));
  EXPECT_NE(hash("a", "1"), hash("a", "2"));
}

TEST(Json, LimitsNestingButNotBracketsInText) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(nested(kMaxJsonDepth), "a.json").is_array());
  EXPECT_THAT(input_error([&] { parse_json(nested(kMaxJsonDepth + 1), "a.json"); }),
              HasSubstr("a.json: nested"));
  EXPECT_EQ(parse_json(R"("\")" + nested(99) + '"', "a.json"), '"' + nested(99));
  EXPECT_THAT(input_error([] { parse_json("{\n,}", "a.json"); }),
              AllOf(HasSubstr("a.json"), HasSubstr("line 2")));
}

TEST(Random, IsSplitMix64) {
  Random random(1234567);
  EXPECT_EQ(random.next(), 6457827717110365317U);
  EXPECT_EQ(random.next(), 3203168211198807973U);
}

TEST(Random, ShufflesIntoEveryOrderEquallyOften) {
  Random random(1);
  std::map<std::vector<int>, int> seen;
  for (int trial = 0; trial < 6000; ++trial) {
    std::vector<int> items{0, 1, 2};
    random.shuffle(items);
    ++seen[items];
  }
  EXPECT_EQ(seen.size(), 6U);
  for (const auto& [order, count] : seen) EXPECT_NEAR(count, 1000, 100);
}

TEST(Text, SuggestsQuotesAndAbbreviates) {
  constexpr std::array<std::string_view, 3> kWords{"seeds", "sizes", "models"};
  EXPECT_EQ(nearest_word("size", kWords), "sizes");
  EXPECT_EQ(nearest_word("modles", kWords), "models");
  EXPECT_EQ(quote("a\n\"b\""), R"("a\n\"b\"")");
  EXPECT_LT(quote(std::string(10'000, 'x')).size(), 100U);
  EXPECT_EQ(format_bytes(1'500'000'000), "1.5 GB");
}

TEST(Text, QuotesAnyBytesAsOnePrintableLine) {
  for (int byte = 0; byte < 256; ++byte) {
    // The cut at 80 bytes falls inside the last character.
    const std::string quoted = quote(static_cast<char>(byte) + std::string(78, 'x') + "é");
    EXPECT_TRUE(std::ranges::all_of(quoted, [](char c) { return c >= ' ' && c <= '~'; })) << quoted;
  }
}

TEST(Text, JoinsAnyRange) {
  EXPECT_EQ(join(std::vector<int>(), ", "), "");
  EXPECT_EQ(join(std::array{"a"}, ", "), "a");
  EXPECT_EQ(join(std::array{"", "{}", ""}, "-"), "-{}-");
  EXPECT_EQ(join(std::views::iota(8, 11), ", "), "8, 9, 10");
}

// The expected texts are Python's repr, without the ".0" that it gives to whole numbers.
TEST(Text, LaysNumbersOutAsPythonDoes) {
  for (const char* text :
       {"0", "-0", "0.1", "-2.5", "100000", "0.0001", "9.999e-05", "1e-05", "0.30000000000000004",
        "9999999999999998", "1e+16", "-1.5e+300", "5e-324", "-0.00012345678901234567", "inf", "nan"}) {
    EXPECT_EQ(shortest_text(std::strtod(text, nullptr)), text);
  }
}

TEST(Text, ShortestTextReadsBackAsTheSameBits) {
  Random random(7);
  for (int trial = 0; trial < 20'000; ++trial) {
    // Random bits seldom fall in the range that is written without an exponent.
    const double value = trial % 2 == 0 ? std::bit_cast<double>(random.next())
                                        : (random.uniform() - 0.5) * std::pow(10, 24 * random.uniform() - 6);
    if (std::isnan(value)) continue;
    const std::string text = shortest_text(value);
    ASSERT_EQ(std::bit_cast<std::uint64_t>(std::strtod(text.c_str(), nullptr)),
              std::bit_cast<std::uint64_t>(value))
        << text;
  }
}

TEST(Text, WithOriginPrefixesOnlyInputErrors) {
  EXPECT_EQ(with_origin("a.csv", [] { return 3; }), 3);
  EXPECT_EQ(input_error([] { with_origin("a.csv", [] { throw InputError("no rows"); }); }), "a.csv: no rows");
  EXPECT_THROW(with_origin("a.csv", [] { throw NumericError("NaN"); }), NumericError);
}

TEST(Named, LooksUpNamesAndValues) {
  constexpr auto kNumbers = std::to_array<Named<int>>({{"one", 1}, {"two", 2}});
  EXPECT_EQ(name_in(kNumbers, 2), "two");
  EXPECT_THROW(name_in(kNumbers, 3), std::logic_error);
  EXPECT_EQ(value_in(kNumbers, "one"), 1);
  for (const char* name : {"", "One", "on", "three"})
    EXPECT_EQ(value_in(kNumbers, name), std::nullopt) << name;
}

TEST(Text, TrimsReplacesAndReadsOnlyWholeNumbers) {
  EXPECT_EQ(trim(" \ta b\r\n"), "a b");
  EXPECT_EQ(trim(" "), "");
  EXPECT_EQ(lower_case("AZ-É"), "az-É");
  EXPECT_EQ(replace_all("aaa", "aa", "a"), "aa");
  EXPECT_EQ(parse_number<double>("-1.5"), -1.5);
  for (const char* text : {"", " 1", "1x", "-1", "256"})
    EXPECT_FALSE(parse_number<std::uint8_t>(text)) << text;
}

}  // namespace
}  // namespace circuitsweep
