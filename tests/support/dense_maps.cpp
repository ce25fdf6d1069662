// The dense check's patching maps.

#include "base/partners.h"
#include "support/dense_metrics.h"

namespace circuitsweep::testing {
namespace dense {
namespace {

Site site_of(Map map) {
  switch (map) {
    case Map::Residual:
      return Site::Stream;
    case Map::Attention:
      return Site::Attention;
    case Map::Mlp:
      return Site::Mlp;
    case Map::Heads:
    case Map::HeadsByPosition:
      return Site::Z;
    case Map::Queries:
      return Site::QueryInput;
    case Map::Keys:
      return Site::KeyInput;
    case Map::Values:
      return Site::ValueInput;
  }
  std::unreachable();
}

bool holds_positions(Site site) {
  return site == Site::Stream || site == Site::QueryInput || site == Site::KeyInput ||
         site == Site::ValueInput;
}

// By site and layer: the clean run's values at the partners of the corrupted prompt's tokens. Learned
// positions are the corrupted prompt's own.
std::map<std::pair<Site, int>, Tensor> clean_values(const Transformer& net, const Prompts& prompts) {
  const Tensor embedding = net.embed(prompts.tokens(Side::Clean));
  const Tensor partners = prompts.partners(Side::Corrupted);
  const Tensor to_own_positions =
      net.positions(partners.size(0)).sub(net.positions(embedding.size(0)).index_select(0, partners));
  std::map<std::pair<Site, int>, Tensor> values;
  net.run_hooked(embedding, [&](Site site, int layer, const Tensor& value) {
    const Tensor at_partners = value.index_select(1, partners);
    values[{site, layer}] = holds_positions(site) ? at_partners.add(to_own_positions) : at_partners;
    return value;
  });
  return values;
}

Span patched_tokens(const Slice& slice, const Prompts& prompts) {
  constexpr Span kNone{.count = 0};
  if (!traits(slice.map).by_position)
    return {.count = static_cast<int>(prompts.tokens(Side::Corrupted).size())};
  if (const auto* name = std::get_if<std::string>(&slice.position)) {
    const int written = prompts.pair->written_length(Side::Corrupted);
    const Span answer{.first = written,
                      .count = static_cast<int>(prompts.tokens(Side::Corrupted).size()) - written};
    return named_span(*prompts.pair, *name, Side::Corrupted)
        .value_or(*name == kAnswerPosition ? answer : kNone);
  }
  const int token = prompts.pair->written_length(Side::Corrupted) + std::get<int>(slice.position);
  return token < 0 ? kNone : Span{.first = token};
}

Hook patch(const Slice& slice, Span tokens, const Tensor& clean) {
  return [=](Site site, int layer, const Tensor& value) {
    if (site != site_of(slice.map) || layer != slice.layer) return value;
    const auto part = [&](const Tensor& whole) {
      return whole[traits(slice.map).by_head ? slice.head : 0].narrow(0, tokens.first, tokens.count);
    };
    Tensor patched = value.clone();
    part(patched).copy_(part(clean));
    return patched;
  };
}

}  // namespace
}  // namespace dense

std::vector<DenseValues> DenseModel::patch_slices(std::span<const Pair> pairs, std::span<const Slice> slices,
                                                  std::span<const Metric> metrics) const {
  using namespace dense;
  const OneThread one_thread;
  const Transformer& net = state_->net;
  return tabulate(net, pairs, metrics, slices.size(), [&](const Prompts& prompts) {
    const auto clean = clean_values(net, prompts);
    const Tensor embedding = net.embed(prompts.tokens(Side::Corrupted));
    std::vector<Tensor> logits;
    for (const Slice& slice : slices) {
      const Tensor& values = clean.at({site_of(slice.map), slice.layer});
      logits.push_back(net.run_hooked(embedding, patch(slice, patched_tokens(slice, prompts), values)));
    }
    return logits;
  });
}

}  // namespace circuitsweep::testing
