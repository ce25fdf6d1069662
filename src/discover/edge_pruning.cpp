// Edge Pruning (Bhaskar et al.): hard-concrete gates that minimise `kl`, while Lagrange multipliers hold
// their mean to a falling target.
//
// The parameters are each member's log α, then each source's, and then the two multipliers. An edge is as
// live as the product of its own gate and its source's. At node level the sources' gates are not used.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <ranges>

#include "discover/mask_methods.h"
#include "discover/mask_training.h"

namespace circuitsweep::discover {
namespace {

struct Gate {
  double value = 1;
  double slope = 0;  // with respect to log α
};

Gate draw_gate(double log_alpha, Random& random) {
  constexpr double kTemperature = 2.0 / 3;
  constexpr double kOverhang = 0.1;  // the concrete variable is stretched this far past 0 and 1
  constexpr double kStretch = 1 + 2 * kOverhang;
  const double concrete = 1 / (1 + std::exp(-(draw_logistic(random) + log_alpha) / kTemperature));
  const double stretched = kStretch * concrete - kOverhang;
  if (stretched <= 0 || stretched >= 1) return {.value = std::clamp(stretched, 0.0, 1.0)};
  return {.value = stretched, .slope = kStretch * concrete * (1 - concrete) / kTemperature};
}

// The logarithm of the sigmoid.
double log_openness(double log_alpha) {
  return std::min(log_alpha, 0.0) - std::log1p(std::exp(-std::abs(log_alpha)));
}

class EdgePruning final : public MaskTraining {
 public:
  explicit EdgePruning(const TrainingInputs& inputs)
      : MaskTraining(inputs, Graph::of(inputs.model).sources() + kMultipliers) {
    constexpr double kStart = 10;
    constexpr double kSpread = 0.01;
    Random random = random_stream(settings().seed, {});
    for (double& log_alpha : adam().values | std::views::take(gates())) {
      const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
      log_alpha = kStart + kSpread * radius * std::cos(2 * std::numbers::pi * random.uniform());
    }
  }

 private:
  static constexpr std::size_t kMultipliers = 2;

  std::size_t gates() const { return parameters().size() - kMultipliers; }
  std::size_t source_gate(std::size_t member) const { return members().size() + members().source(member); }
  bool has_source_gates() const { return settings().level == Level::Edge; }

  // The published schedules are for 3,000 steps, and keep their proportions for other numbers.
  double published_step() const { return 3000.0 * step() / settings().steps; }
  // A shorter run must still bring log α down from its start to where a gate has a slope, so its decay is
  // this many times as strong. The gates keep their rate, since a higher one lets single draws decide them.
  double haste() const { return std::max(3000.0 / settings().steps, 1.0); }
  // The stronger decay narrows the parameters' range, and this factor gives the multipliers theirs back. A
  // member pays λ / members, so with few members that range is not needed, and larger steps would overshoot.
  double multiplier_scale() const {
    constexpr double kMembersPerUnit = 1000;
    return std::clamp(static_cast<double>(members().size()) / kMembersPerUnit, 1.0, haste());
  }
  double rate() const { return 0.8 * std::min(published_step() / 200, (3000 - published_step()) / 2800); }
  double target_sparsity() const {
    return std::min(published_step() / 2500, 1.0) *
           (1 - static_cast<double>(settings().members) / static_cast<double>(members().size()));
  }

  std::vector<double> gradient(const Microbatch& microbatch) const override {
    Random random = random_stream(settings().seed, {step()});  // one draw serves the whole batch
    std::vector<Gate> drawn(gates());
    for (std::size_t gate = 0; gate < (has_source_gates() ? gates() : members().size()); ++gate)
      drawn[gate] = draw_gate(parameters()[gate], random);

    // A closed gate has no slope, so its edge needs no gradient.
    MemberMask mask;
    for (std::uint32_t member = 0; member < members().size(); ++member) {
      const double weight = drawn[member].value * drawn[source_gate(member)].value;
      if (weight == 0) continue;
      mask.members.push_back(member);
      mask.weights.push_back(static_cast<float>(weight));
    }
    const MaskedRun run = members().run(microbatch.engine, microbatch.reference, mask, Metric::Kl);

    std::vector<double> gradient(parameters().size());
    const std::vector<double> sums = summed_gradients(run);  // of -kl
    for (const auto [member, sum] : std::views::zip(mask.members, sums)) {
      const double at_weight = -sum / static_cast<double>(run.values.size());
      const std::size_t source = source_gate(member);
      gradient[member] = at_weight * drawn[member].slope * drawn[source].value;
      gradient[source] += at_weight * drawn[member].value * drawn[source].slope;
    }
    add_penalty(std::span(drawn).first(members().size()), gradient);
    return gradient;
  }

  // The penalty is λ₁ · excess + λ₂ · excess², where the excess is the sparsity less its target.
  void add_penalty(std::span<const Gate> drawn, std::vector<double>& gradient) const {
    const auto count = static_cast<double>(drawn.size());
    const double open = std::ranges::fold_left(drawn | std::views::transform(&Gate::value), 0.0, std::plus());
    const double excess = 1 - open / count - target_sparsity();
    const double at_sparsity =
        multiplier_scale() * (parameters()[gates()] + 2 * parameters()[gates() + 1] * excess);
    for (const auto [sum, gate] : std::views::zip(gradient, drawn)) sum -= at_sparsity * gate.slope / count;
    gradient[gates()] = -excess;  // the multipliers ascend
    gradient[gates() + 1] = -excess * excess;
  }

  // The published runs leave the gradient's clipping and AdamW's decay at their libraries' defaults.
  void update(std::vector<double> gradient) override {
    const double norm =
        std::sqrt(std::transform_reduce(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
    for (double& value : gradient) value /= std::max(norm, 1.0);
    adam().descend(gradient, {.number = step(), .rate = rate(), .weight_decay = 0.01 * haste()});
  }

  // A member ranks by the product of the sigmoids of its own log α and its source's.
  std::vector<double> member_values() const override {
    std::vector<double> values(std::from_range, parameters() | std::views::take(members().size()));
    for (const auto [member, value] : std::views::enumerate(values))
      value =
          log_openness(value) + (has_source_gates() ? log_openness(parameters()[source_gate(member)]) : 0);
    return values;
  }
};

}  // namespace

std::unique_ptr<Training> make_edge_pruning(const TrainingInputs& inputs) {
  return std::make_unique<EdgePruning>(inputs);
}

}  // namespace circuitsweep::discover
