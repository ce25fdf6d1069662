#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "support/support.h"
#include "support/tiny.h"

namespace circuitsweep::testing {

using Words = std::vector<std::string>;
using CsvRow = std::map<std::string, std::string>;  // by column

inline constexpr Graph kGraph{3, 4, false};  // the tiny GPT-2's

inline double mean(const std::vector<double>& values) {
  return std::ranges::fold_left(values, 0.0, std::plus()) / static_cast<double>(values.size());
}

struct Outcome {
  int code = 0;  // 128 + the signal, if a signal ended it
  std::string out;
  std::string err;
  double peak_bytes = 0;  // of resident memory
};

inline void PrintTo(const Outcome& outcome, std::ostream* stream) {
  *stream << "exit " << outcome.code << '\n' << outcome.out << outcome.err;
}

// NOLINTNEXTLINE(readability-identifier-naming): named as GoogleMock names its matchers
MATCHER_P2(Exits, code, text, "") { return arg.code == code && (arg.out + arg.err).contains(text); }

// Runs the built program in a new folder, which has copies of two tiny models (gpt2, llama) and pairs.jsonl.
class Program : public ::testing::Test {
 protected:
  Program();

  struct Process {
    pid_t id = 0;
    std::string log;  // the name of its two output files, less the extension
  };
  // `environment` holds NAME=VALUE.
  Process start(const Words& arguments, const Words& environment = {});
  Outcome finish(const Process& process) const;
  Outcome call(const Words& arguments, const Words& environment = {}) {
    return finish(start(arguments, environment));
  }
  Outcome run(const std::string& out, const Words& more = {}, const Words& environment = {});  // job.yaml

  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }
  void write(const std::string& name, const std::string& text) const { folder_.write(name, text); }
  void write_pairs(const std::string& name, std::span<const Pair> pairs) const;
  void spoil_weights(const std::string& model) const;  // so that the model gives NaN
  std::string read(const std::string& name) const;
  std::vector<CsvRow> rows(const std::string& name) const;
  std::string tables(const std::string& out) const;  // the bytes of all its CSV files
  std::vector<std::filesystem::path> files(const std::string& folder) const;  // at any depth, sorted

  const std::vector<Pair>& pairs() const { return pairs_; }

 private:
  TemporaryFolder folder_;
  std::vector<Pair> pairs_ = random_pairs({.count = 300});
  int calls_ = 0;
};

}  // namespace circuitsweep::testing
