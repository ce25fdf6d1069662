// Usage: tokenize TOKENIZER_JSON < texts
// Reads one JSON string a line, and prints each one's ids. reference.py drives it.

#include <chrono>
#include <exception>
#include <iostream>
#include <print>
#include <string>
#include <vector>

#include "base/json.h"
#include "tokenizer/tokenizer.h"

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: tokenize TOKENIZER_JSON < texts");
  std::vector<std::string> texts;
  for (std::string line; std::getline(std::cin, line);)
    texts.push_back(circuitsweep::parse_json(line, "stdin"));
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  const auto start = Clock::now();
  circuitsweep::Tokenizer tokenizer(argv[1]);
  const auto loaded = Clock::now();
  std::vector<std::vector<circuitsweep::Token>> ids;
  ids.reserve(texts.size());
  for (const std::string& text : texts) ids.push_back(tokenizer.encode(text));
  std::print(stderr, "load {:.3f} s, encode {:.3f} s", Seconds(loaded - start).count(),
             Seconds(Clock::now() - loaded).count());
  for (const auto& row : ids) std::print("{}\n", row);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
