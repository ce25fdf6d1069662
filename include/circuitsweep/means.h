#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "circuitsweep/architecture.h"
#include "circuitsweep/pair.h"

namespace circuitsweep {

struct MeanOptions {
  bool positional = false;
  bool over_corrupted = false;
  bool align_end = false;  // positions count back from the last token; BOS stays at position 0
  bool neurons = false;    // the neurons are averaged too, which neuron-level circuits and scores need
};

// Which tokens of a population of pairs are averaged together. Each set of such tokens is a bin: a group of
// pairs or, if the means are positional, one position of a group.
class MeanBins {
 public:
  MeanBins(std::span<const Pair> population, MeanOptions options);  // throws InputError if it is empty

  const MeanOptions& options() const { return options_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  // The bin of a token of the pair's prompt on `side`, or of an answer that continues it. A position that no
  // prompt of the population reaches has the bin of the nearest one that some prompt does. Throws InputError
  // if the population has no pair of the group.
  int bin(const Pair& pair, int position, Side side = Side::Clean) const;
  Side averaged_side() const { return options_.over_corrupted ? Side::Corrupted : Side::Clean; }
  std::int64_t tokens(int bin) const { return tokens_[bin]; }

 private:
  struct Group {
    int first;  // bin
    int count;
  };
  int offset(const Pair& pair, int position, Side side) const;

  MeanOptions options_;
  std::map<std::string, Group> groups_;
  std::vector<std::int64_t> tokens_;
};

// The number of values in a bin: the token embedding, then each layer's z and MLP output, and then any
// neurons.
std::size_t mean_width(const Architecture& model, const MeanOptions& options = {});

// Means are whole multiples of this step, so that their sum over blocks does not depend on its order.
inline constexpr double kMeanQuantum = 0x1p-32;

// One block's partial sum of the means, already divided by the bins' token counts.
struct PartialMeans {
  std::vector<std::int32_t> bins;
  std::vector<std::int64_t> values;  // [bins, mean_width]
};

struct Means {
  MeanBins bins;
  std::vector<std::int64_t> values;  // [bins.size(), mean_width]: the sum of every block's partial sum

  Means(MeanBins layout, const Architecture& model);  // zeros
  void add(const PartialMeans& partial);  // throws InputError if it is of other bins or another model
};

}  // namespace circuitsweep
