#include <gmock/gmock.h>

#include <atomic>
#include <fstream>
#include <ranges>
#include <thread>

#include "base/files.h"
#include "base/hash.h"
#include "base/random.h"
#include "store/bulk.h"
#include "store/cache.h"
#include "store/hdf5.h"
#include "store/lru.h"
#include "store/record.h"
#include "support/support.h"

namespace circuitsweep {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

void overwrite(const fs::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string flipped(std::string bytes, std::size_t bit) {
  bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << (bit % 8)));
  return bytes;
}

TEST(Records, ReadAsWrittenOrNotAtAll) {
  const testing::TemporaryFolder folder;
  const fs::path path = folder.path() / "record";
  const StoredRecord record{{"a b", ""}, {-1, '\n', std::int64_t{1} << 62}};
  EXPECT_EQ(read_record(path), std::nullopt);
  write_record(path, record);
  EXPECT_EQ(read_record(path), record);

  ::testing::internal::CaptureStderr();
  const std::string bytes = read_file(path, 1000);
  EXPECT_EQ(read_record(folder.write("renamed", bytes)), std::nullopt);
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    overwrite(path, bytes.substr(0, length));
    EXPECT_EQ(read_record(path), std::nullopt) << length;
  }
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    overwrite(path, flipped(bytes, bit));
    EXPECT_EQ(read_record(path).value_or(record), record) << bit;
  }
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("damaged"));
}

TEST(Records, OfALaterFormatAreRefused) {
  const testing::TemporaryFolder folder;
  const std::string checksum = Hasher().add("later").add(99).add(std::vector<std::int64_t>()).hex();
  const fs::path path = folder.write("later", "circuitsweep-record 99 " + checksum + " 0 0\n");
  EXPECT_THAT(testing::input_error([&] { read_record(path); }), ::testing::HasSubstr("format 99"));
}

TEST(Lru, DropsTheLeastRecentlyUsedAndKeepsTheNewest) {
  Lru<int> held(10);
  held.insert("a", 1, 4);
  held.insert("b", 2, 4);
  EXPECT_EQ(*held.find("a"), 1);
  held.insert("c", 3, 4);
  EXPECT_EQ(held.find("b"), nullptr);
  EXPECT_NE(held.find("a"), nullptr);
  held.insert("huge", 4, 100);
  EXPECT_EQ(held.find("a"), nullptr);
  EXPECT_EQ(*held.find("huge"), 4);
}

TEST(Lru, TakesATupleAsItsKey) {
  Lru<char, std::pair<int, int>> held(10);
  held.insert({1, 23}, 'a', 1);
  held.insert({12, 3}, 'b', 1);
  EXPECT_EQ(*held.find({1, 23}), 'a');
  EXPECT_FALSE(held.contains({1, 3}));
}

TEST(Background, FinishesPostedWritesBeforeItIsDestroyed) {
  int done = 0;
  {
    Background writer(0);
    for (int i = 0; i < 1000; ++i) writer.post(0, [&] { ++done; });
  }
  EXPECT_EQ(done, 1000);
}

TEST(Background, RunsInOrderUntilAFailure) {
  std::vector<int> done;
  Background writer(10);
  for (const int step : {1, 2, 3}) writer.post(6, [&done, step] { done.push_back(step); });
  writer.post(0, [] { throw std::runtime_error("disk full"); });
  writer.post(0, [&] { done.push_back(4); });
  writer.wait();
  EXPECT_THAT(done, ElementsAre(1, 2, 3));
  EXPECT_EQ(writer.failure(), "disk full");
}

// One array of `size` floats that are all `value`.
template <class Value = float>
ActivationArrays<Value> activations(float value, std::size_t size = 100'000) {
  const auto values = std::make_shared<std::vector<float>>(size, value);
  return {{{"layer0/z", {size / 10, 10}, *values}}, {{0, 1, 2}, {0, 3}}, {{0, 1, 4}, {0, 5}}, values};
}

std::string key(int number) { return Hasher().add(number).hex(); }

bool holds(const ActivationCache& cache, int number, std::size_t size = 100'000) {
  const BlankActivations blank = activations(-1, size);
  if (!cache.read(key(number), blank)) return false;
  EXPECT_EQ(std::ranges::count(blank.arrays[0].values, static_cast<float>(number)), size);
  return true;
}

void put(ActivationCache& cache, int number, std::size_t size = 100'000) {
  cache.write(key(number), "model", activations<const float>(static_cast<float>(number), size));
  cache.wait();
}

TEST(Bulk, MovesTheSameBytesFromAlignedAndUnalignedMemory) {
  constexpr std::size_t kBytes = 5'000'001;  // two tiles and a tail
  std::vector<std::byte> memory(2 * kBytes + 2 * kBulkAlignment);
  const auto pages = std::span(memory).subspan(
      kBulkAlignment - reinterpret_cast<std::uintptr_t>(memory.data()) % kBulkAlignment);
  const std::array extents{Extent{kBulkAlignment, pages.first(kBytes)},
                           Extent{kBulkAlignment, pages.subspan(kBytes, kBytes)}};
  const testing::TemporaryFolder folder;
  for (const std::size_t from : {0, 1}) {
    std::ranges::generate(memory, [next = from]() mutable { return static_cast<std::byte>(++next % 251); });
    const std::filesystem::path file = folder.write("bulk", "");
    const std::string hash = write_bulk(file, std::span(extents).subspan(from, 1));
    EXPECT_EQ(read_bulk(file, std::span(extents).subspan(1 - from, 1)), hash);
    EXPECT_TRUE(std::ranges::equal(extents[0].memory, extents[1].memory));
  }
}

TEST(Cache, WritesPlainHdf5) {
  const testing::TemporaryFolder folder;
  ActivationCache cache(folder.path() / "new", 1 << 30, 1);
  EXPECT_FALSE(holds(cache, 1));
  put(cache, 1);
  EXPECT_TRUE(holds(cache, 1));
  const Hdf5File file(cache.path(key(1)), Hdf5File::Mode::Read);
  std::vector<std::int32_t> rows(6);
  file.read<std::int32_t>("corrupted_rows", rows);
  EXPECT_THAT(rows, ElementsAre(0, 1, 4, 0, 5, -1));
  std::vector<float> values(2'500'010);  // several tiles and an unaligned tail
  HostActivations large = activations<const float>(0, values.size());
  large.arrays[0].values = values;
  std::ranges::generate(values, [next = 0.0F]() mutable { return ++next; });
  cache.write(key(2), "model", large);
  cache.wait();
  const BlankActivations blank = activations(0, values.size());
  EXPECT_TRUE(cache.read(key(2), blank));
  EXPECT_TRUE(std::ranges::equal(blank.arrays[0].values, values));
  std::vector<float> through_library(values.size());
  Hdf5File(cache.path(key(2)), Hdf5File::Mode::Read).read<float>("layer0/z", through_library);
  EXPECT_TRUE(std::ranges::equal(through_library, values));
  EXPECT_EQ(file.attribute("format"), "1");
}

TEST(Cache, NeverServesADamagedFile) {
  const testing::TemporaryFolder folder;
  ActivationCache cache(folder.path(), 1 << 30, 1);
  put(cache, 1, 100);
  const fs::path path = cache.path(key(1));
  const std::string bytes = read_file(path, 1 << 20);
  ::testing::internal::CaptureStderr();
  Random random(0);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    overwrite(path, trial % 10 == 0 ? bytes.substr(0, random.below(bytes.size()))
                                    : flipped(bytes, random.below(8 * bytes.size())));
    refused += holds(cache, 1, 100) ? 0 : 1;
  }
  ::testing::internal::GetCapturedStderr();
  EXPECT_GT(refused, 50);
  put(cache, 1, 100);
  EXPECT_TRUE(holds(cache, 1, 100));
}

TEST(Cache, StaysInItsLimitByDroppingTheLeastRecentlyUsed) {
  const testing::TemporaryFolder folder;
  const fs::path other = folder.write("notes.h5", std::string(100, 'x'));
  ActivationCache cache(folder.path(), 1'000'000, 1);  // two files
  for (const int number : {1, 2}) {
    put(cache, number);
    fs::last_write_time(cache.path(key(number)),
                        fs::file_time_type::clock::now() - std::chrono::minutes(10 - number));
  }
  EXPECT_TRUE(holds(cache, 1));
  put(cache, 3);
  put(cache, 4, 1'000'000);  // too large to keep
  EXPECT_THAT((std::vector{holds(cache, 1), holds(cache, 2), holds(cache, 3), holds(cache, 4)}),
              ElementsAre(true, false, true, false));
  EXPECT_TRUE(prune_cache(folder.path(), 0).empty());
  EXPECT_TRUE(fs::exists(other));
}

TEST(Cache, ThatIsSmallerThanAJobKeepsServingItsFirstBlocks) {
  const testing::TemporaryFolder folder;
  const auto hits_of_job = [&](int first) {
    const auto blocks = std::views::iota(first, first + 5);
    ActivationCache cache(folder.path(), 1'000'000, 1,  // two files
                          {std::from_range, blocks | std::views::transform(key)});
    int hits = 0;
    for (const int block : blocks) {
      if (holds(cache, block)) {
        ++hits;
      } else {
        put(cache, block);
      }
    }
    EXPECT_LE(total_bytes(list_cache(folder.path())), 1'000'000);
    return hits;
  };
  EXPECT_THAT((std::vector{hits_of_job(0), hits_of_job(0), hits_of_job(0), hits_of_job(5), hits_of_job(5)}),
              ElementsAre(0, 2, 2, 0, 2));
}

TEST(Cache, ThatTwoRanksOverfillReturnsToItsLimit) {
  const testing::TemporaryFolder folder;
  constexpr std::uint64_t kLimit = 4'500'000;  // about ten files
  const std::set keys(std::from_range, std::views::iota(0, 20) | std::views::transform(key));
  ActivationCache slow(folder.path(), kLimit, 2, keys);
  ActivationCache fast(folder.path(), kLimit, 2, keys);
  put(slow, 0);  // It now counts on half of the room.
  for (int block = 1; block < 20; ++block) put(block < 12 ? fast : slow, block);
  EXPECT_LE(total_bytes(list_cache(folder.path())), kLimit);
  EXPECT_GE(list_cache(folder.path()).size(), 9);
}

TEST(Cache, IsSharedByConcurrentUsers) {
  const testing::TemporaryFolder folder;
  std::atomic<int> hits = 0;
  const auto use = [&] {
    ActivationCache cache(folder.path(), 2'000'000, 1);
    for (int step = 0; step < 40; ++step) {
      put(cache, step % 7);
      hits += holds(cache, step % 7) ? 1 : 0;
    }
  };
  std::jthread other(use);
  use();
  other.join();
  EXPECT_GT(hits, 0);
}

TEST(Cache, ThatCannotBeWrittenIsNotFatal) {
  const testing::TemporaryFolder folder;
  ActivationCache cache(folder.write("file", "") / "cache", 1 << 30, 1);
  put(cache, 1);
  put(cache, 2);
  EXPECT_FALSE(holds(cache, 1));
}

}  // namespace
}  // namespace circuitsweep
