#include <format>
#include <ranges>

#include "engine/schedule.h"

namespace circuitsweep::engine {
namespace {

std::string line(const std::string& text, Need need) {
  return text + (need == Need::LastToken ? " (last token)\n" : "\n");
}

std::string sum_line(std::string name, const SlotSum& sum) {
  name += " =";
  for (const kernels::MixTerm& term : sum.terms) {
    name += std::format(" {}s{}", term.sign < 0 ? '-' : '+', term.slot);
    if (term.scale != kernels::MixTerm::kUnscaled) name += std::format("*c{}", term.scale);
  }
  return line(name, sum.need);
}

std::string input_lines(const Inputs& inputs, const std::optional<DenseSums>& dense = {}) {
  std::string text = inputs.new_total ? sum_line("total", *inputs.new_total) : "";
  if (dense) text += std::format("s{}... = product of {} slots\n", dense->out, dense->slots);
  for (const auto [index, sum] : std::views::enumerate(inputs.sums))
    text += sum_line(std::format("in{}", index), sum);
  return text;
}

std::string node_line(const NodeWork& node, const std::string& name, const std::string& arguments) {
  return line(std::format("s{} = {}({})", node.slot, name, node.from_reference ? "reference" : arguments),
              node.need);
}

}  // namespace

std::string to_string(const Schedule& schedule) {
  switch (schedule.outcome) {
    case Schedule::Outcome::BaseRun:
      return "logits of the base run\n";
    case Schedule::Outcome::ChangedRun:
      return "logits of the changed run\n";
    case Schedule::Outcome::Computed:
      break;
  }
  std::string text;
  for (const auto [index, layer] : std::views::enumerate(schedule.layers)) {
    text += input_lines(layer.attention, layer.dense);
    for (const HeadWork& head : layer.heads) {
      const auto port = [&](int which) {
        const int projection = head.projections[which];
        return projection == HeadWork::kFromBase ? "base"
                                                 : std::format("in{}", layer.projections[projection].input);
      };
      text += node_line(head.node, std::format("a{}.h{}", index, head.head),
                        std::format("{}, {}, {}", port(0), port(1), port(2)));
    }
    for (const HeadSubset& subset : layer.subsets)
      text +=
          sum_line(std::format("scales c{}, c{}", subset.first_scale, subset.first_scale + 1), subset.heads);
    text += input_lines(layer.mlp_input);
    if (layer.mlp) text += node_line(*layer.mlp, std::format("m{}", index), "in0");
  }
  return text + input_lines(schedule.logits) + "logits(in0)\n";
}

}  // namespace circuitsweep::engine
