#include "fuzz/targets.h"

#include <algorithm>

#include "base/files.h"
#include "circuit/listing.h"
#include "circuit/select.h"
#include "model/config.h"
#include "model/safetensors.h"
#include "support/support.h"
#include "tokenizer/tokenizer.h"

namespace circuitsweep::testing {
namespace fs = std::filesystem;
namespace {

// The shape of the files in tests/circuit/fixtures.
constexpr ModelShape kModel{{.layers = 2, .heads = 3, .d_mlp = 12}, 8};

fs::path as_file(std::string_view bytes) {
  static const TemporaryFolder folder;
  return folder.write("input", bytes);
}

void parse_safetensors(std::string_view bytes) {
  for (const auto& [name, tensor] : read_safetensors_header(as_file(bytes))) {
    if (tensor.offset > bytes.size() || tensor.bytes > bytes.size() - tensor.offset)
      throw std::logic_error(name + " lies outside the file");
  }
}

void parse_config(std::string_view bytes) { read_config(as_file(bytes)); }

void parse_tokenizer(std::string_view bytes) {
  Tokenizer tokenizer(as_file(bytes));
  for (const Token token : tokenizer.encode("<s>Zoë's  1714\n\n 東京 gave it to")) tokenizer.text(token);
}

void parse_circuit(std::string_view bytes) {
  const fs::path file = as_file(bytes);
  for (const Level level : {Level::Edge, Level::Node, Level::Neuron})
    input_error([&] { top(rank(read_scores(file, kModel, level), level, Ranking::Greedy), 3); });
  read_circuit(file, kModel);
}

// An archive's checksums keep most changes from reaching the pickle in it.
void parse_pickle(std::string_view bytes) {
  static const std::vector<char> storage(1024, 1);
  pickle_listing(
      bytes, [](std::string_view) { return std::string_view(storage.data(), storage.size()); }, kModel);
}

std::vector<std::string> files_in(std::string_view folder, std::string_view ending) {
  std::vector<std::string> files;
  for (const fs::path& path : fs::recursive_directory_iterator(source_path(folder))) {
    if (path.string().ends_with(ending) && path.filename() != "expected.json")
      files.push_back(read_file(path, kMaxCircuitFileBytes));
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

std::vector<FuzzTarget> fuzz_targets() {
  std::vector<std::string> circuits = files_in("tests/circuit/fixtures", ".json");
  circuits.insert(
      circuits.end(),
      {R"({"nodes": ["a1.h0@end", "m0"]})", R"({"edges": ["m0->a1.h2<k>"]})",
       R"({"cfg": {"n_layers": 2, "n_heads": 3}, "nodes": {"m0": {"in_graph": true, "score": NaN}},)"
       R"( "edges": {"m0->a1.h1<q>": {"score": -2, "in_graph": true}}})"});
  std::vector<std::string> pickles;
  for (const std::string& archive : files_in("tests/circuit/fixtures", ".pt")) {
    circuits.push_back(archive);
    const std::size_t start = archive.find("\x80\x02");
    pickles.push_back(archive.substr(start, archive.find("PK", start) - start));
  }
  // This file is small, so that a change is likely to fall in its header.
  const std::string header =
      R"({"__metadata__":{"format":"pt"},"a":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]},)"
      R"("b":{"dtype":"BF16","shape":[2],"data_offsets":[8,12]}})";
  const std::string weights =
      static_cast<char>(header.size()) + std::string(7, '\0') + header + "0123456789ab";
  return {{"safetensors", parse_safetensors, {weights}},
          {"config", parse_config, files_in("tests/fixtures/tiny", "config.json")},
          {"tokenizer", parse_tokenizer, files_in("tests/tokenizer/fixtures", ".json")},
          {"circuit", parse_circuit, circuits},
          {"pickle", parse_pickle, pickles}};
}

}  // namespace circuitsweep::testing
