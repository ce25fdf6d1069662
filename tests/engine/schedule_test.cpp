// Schedules of small circuits, each worked out from the rules in schedule.h and sums.h.

#include "engine/schedule.h"

#include <gtest/gtest.h>

#include <format>
#include <ranges>

#include "support/tiny.h"

namespace circuitsweep::testing {
namespace {

using namespace engine;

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

// One line for each operation, in the order of a pass. "s3" is slot 3, and "c0" is column 0 of the scales.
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

// Slot 0 is the input's difference, and slot 1 is the running total.
const Architecture kTwoLayers{.layers = 2, .heads = 1, .kv_heads = 1};
const Graph kGraph = Graph::of(kTwoLayers);

// input -> m0 -> a1.h0's v -> logits, with a dead end and a node that has no live input.
Circuit chain() {
  return with_edges(Circuit::empty(kGraph), {{Graph::kInput, kGraph.mlp_input(0)},
                                             {kGraph.mlp(0), kGraph.head_input(1, 0, Port::V)},
                                             {kGraph.head(1, 0), kGraph.logits()},
                                             {Graph::kInput, kGraph.head_input(0, 0, Port::Q)},
                                             {kGraph.mlp(1), kGraph.logits()}});
}

TEST(Schedule, ComputesOnlyWhatCanDifferAndMatter) {
  EXPECT_EQ(to_string(compile(kTwoLayers, chain(), {})),
            "in0 = +s0\n"
            "s2 = m0(in0)\n"
            "in0 = +s2\n"
            "s2 = a1.h0(base, base, in0) (last token)\n"
            "in0 = +s2 (last token)\n"
            "logits(in0)\n");
}

TEST(Schedule, UnderAnAblationANodeWithoutLiveInputsDiffersToo) {
  EXPECT_EQ(to_string(compile(kTwoLayers, chain(), {.fill = Fill::Zero})),
            "in0 = +s0\n"
            "s2 = m0(in0)\n"
            "in0 = +s2\n"
            "s2 = a1.h0(base, base, in0) (last token)\n"
            "in0 = (last token)\n"
            "s3 = m1(in0) (last token)\n"
            "in0 = +s2 +s3 (last token)\n"
            "logits(in0)\n");
}

TEST(Schedule, TakesUnpatchedNodesFromTheReferenceAndKeepsARunningTotal) {
  const Circuit circuit =
      with_edges(Circuit::full(kGraph), {{Graph::kInput, kGraph.head_input(1, 0, Port::V)}}, false);
  EXPECT_EQ(to_string(compile(kTwoLayers, circuit, {})),
            "s2 = a0.h0(reference)\n"
            "s3 = m0(reference)\n"
            "total = +s0 +s2 +s3\n"
            "in0 = +s1\n"
            "in1 = +s2 +s3\n"
            "s3 = a1.h0(in0, in0, in1) (last token)\n"
            "in0 = +s3 +s1 (last token)\n"
            "s2 = m1(in0) (last token)\n"
            "in0 = +s3 +s2 +s1 (last token)\n"
            "logits(in0)\n");
}

// Slot 1 is the layer's sum of heads here, and slot 2 is the running total.
TEST(Schedule, ScalesASubsetOfHeadsBehindAPostNorm) {
  const Architecture model{.layers = 1, .heads = 2, .kv_heads = 2, .post_norms = true};
  const Graph graph = Graph::of(model);
  const Circuit circuit = with_edges(Circuit::empty(graph), {{Graph::kInput, graph.head_input(0, 1, Port::Q)},
                                                             {graph.head(0, 1), graph.logits()}});
  EXPECT_EQ(to_string(compile(model, circuit, {})),
            "in0 = +s0 (last token)\n"
            "s3 = a0.h1(in0, base, base) (last token)\n"
            "scales c0, c1 = +s3 (last token)\n"
            "in0 = +s3*c0 +s1*c1 (last token)\n"
            "logits(in0)\n");
}

TEST(Schedule, AKnockoutStartsAtItsDestination) {
  EXPECT_EQ(to_string(compile(kTwoLayers, {.source = kGraph.head(0, 0), .destination = kGraph.mlp_input(1)})),
            "s2 = a0.h0(reference) (last token)\n"
            "in0 = +s2 (last token)\n"
            "s2 = m1(in0) (last token)\n"
            "in0 = +s2 (last token)\n"
            "logits(in0)\n");
}

TEST(Schedule, TheEmptyAndFullCircuitsNeedNoPass) {
  EXPECT_EQ(to_string(compile(kTwoLayers, Circuit::empty(kGraph), {})), "logits of the base run\n");
  EXPECT_EQ(to_string(compile(kTwoLayers, Circuit::full(kGraph), {})), "logits of the changed run\n");
}

}  // namespace
}  // namespace circuitsweep::testing
