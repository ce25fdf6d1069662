#include "page/neuron_figures.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "base/text.h"
#include "circuit/names.h"
#include "circuit/variants.h"
#include "page/numbers.h"
#include "page/svg.h"

namespace circuitsweep::page {
namespace {

using Neurons = std::vector<std::uint32_t>;

constexpr std::size_t kNamedNeurons = 20;
constexpr double kDepth = 0.85;  // of the bars' shades

// A line of a bar chart, whose two parts grow from zero in opposite directions.
struct Bar {
  std::string label;
  double helping = 0;
  double opposing = 0;
  std::string note;  // to the right of the bar
};

std::string bar_chart(const SweepRow& cell, const std::vector<Bar>& bars, std::string_view measure) {
  const double pitch = std::clamp(400.0 / static_cast<double>(bars.size()), 11.0, 18.0);
  const double bottom = kBelowTitles + pitch * static_cast<double>(bars.size());
  Axis axis{.low = 0, .high = 0, .from = 72, .to = 290};
  for (const Bar& bar : bars) {
    axis.low = std::min(axis.low, -bar.opposing);
    axis.high = std::max(axis.high, bar.helping);
  }
  if (axis.high == axis.low) axis.high = 1;
  Svg svg(circuit_title(cell), cell_subtitle(cell));
  for (const auto [index, bar] : std::views::enumerate(bars)) {
    const double y = kBelowTitles + pitch * static_cast<double>(index);
    svg.text({axis.from - 6, y + pitch / 2}, bar.label, {.anchor = "end", .size = 10});
    svg.box({axis(0), y + 1}, {axis(bar.helping) - axis(0), pitch - 2}, {.fill = shade(kDepth)});
    svg.box({axis(-bar.opposing), y + 1}, {axis(0) - axis(-bar.opposing), pitch - 2},
            {.fill = shade(-kDepth)});
    svg.text({axis(bar.helping) + 4, y + pitch / 2}, bar.note,
             {.anchor = "start", .fill = kFaint, .size = 9});
  }
  svg.line({{axis(0), kBelowTitles}, {axis(0), bottom}}, {.stroke = kInk});
  svg.text({(axis.from + axis.to) / 2, bottom + 13}, measure);
  return svg.finish({axis.to + 12, bottom + 24});
}

// A training's scores only order the neurons, and say nothing of their effect.
bool has_effects(const StoredCircuit& stored) { return !stored.scores.neurons.empty() && !stored.trained; }

Figure layer_figure(const SweepRow& cell, const StoredCircuit& stored, const Neurons& neurons) {
  const Graph& graph = stored.circuit.graph();
  std::vector<Bar> bars(graph.layers);
  for (const std::uint32_t neuron : neurons) {
    Bar& bar = bars[neuron / graph.d_mlp];
    ++(has_effects(stored) && stored.scores.neurons[neuron] < 0 ? bar.opposing : bar.helping);
  }
  for (const auto [layer, bar] : std::views::enumerate(bars)) {
    bar.label = node_name(graph, graph.mlp(static_cast<int>(layer)));
    bar.note = count_text(bar.helping) + (bar.opposing > 0 ? " and " + count_text(bar.opposing) : "");
  }
  std::ranges::reverse(bars);
  std::string caption = std::format("The circuit's {}, by layer. Each MLP has {}.",
                                    counted(neurons.size(), "neuron"), count_text(graph.d_mlp));
  if (has_effects(stored)) {
    caption += " Blue helps the task, and red works against it.";
  } else if (!neurons.empty()) {
    const auto name = [&](std::uint32_t neuron) { return neuron_name(graph, neuron); };
    caption +=
        std::format(" {} {}{}.", stored.trained ? "Best first, it holds" : "It holds",
                    join(neurons | std::views::take(kNamedNeurons) | std::views::transform(name), ", "),
                    neurons.size() > kNamedNeurons ? ", and others" : "");
  }
  return {cell_subtitle(cell) + " " + circuit_title(cell) + " layers", bar_chart(cell, bars, "neurons"),
          caption};
}

Figure strongest_figure(const SweepRow& cell, const StoredCircuit& stored, const Neurons& neurons) {
  std::vector<Bar> bars;
  for (const std::uint32_t neuron : neurons | std::views::take(kNamedNeurons)) {
    const double score = stored.scores.neurons[neuron];
    bars.push_back({.label = neuron_name(stored.circuit.graph(), neuron),
                    .helping = std::max(score, 0.0),
                    .opposing = std::max(-score, 0.0),
                    .note = brief(score)});
  }
  return {cell_subtitle(cell) + " " + circuit_title(cell) + " neurons", bar_chart(cell, bars, "attribution"),
          std::format("The strongest {} of the {}.", bars.size(), counted(neurons.size(), "neuron"))};
}

}  // namespace

std::vector<Figure> neuron_figures(const SweepRow& cell, const StoredCircuit& stored) {
  Neurons neurons = members_of(stored.circuit);  // strongest first, if they have scores
  if (const std::vector<double>& scores = stored.scores.neurons; !scores.empty())
    std::ranges::stable_sort(neurons, {}, [&](std::uint32_t neuron) { return -std::abs(scores[neuron]); });
  std::vector figures{layer_figure(cell, stored, neurons)};
  if (has_effects(stored) && !neurons.empty()) figures.push_back(strongest_figure(cell, stored, neurons));
  return figures;
}

}  // namespace circuitsweep::page
