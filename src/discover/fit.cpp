// `fit` learns one ranking whose every prefix reproduces each example's metric (docs/methods.md).
//
// Each microbatch runs the prefix of a random size. Each example's gradient then predicts its error with any
// one member in and with it out, and the difference is that member's cost. A member near the end of the
// prefix rises if its cost is below its neighbours', and falls if it is above.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <ranges>

#include "discover/mask_methods.h"
#include "discover/mask_training.h"

namespace circuitsweep::discover {
namespace {

// A positive setting that changes by a constant factor at each step.
struct Geometric {
  double first;
  double last;

  double at(double progress) const { return first * std::pow(last / first, std::min(progress, 1.0)); }
};

// The first steps survey the whole graph for a ranking to start from, with every member equally live.
constexpr double kSurveyFraction = 0.015;
constexpr double kLeastSurveyWeight = 0.4;

// The range of the prefixes' sizes, in multiples of the square root of the number of members. It shrinks
// during the first part of the training. A few prefixes are larger, up to a fraction of all the members.
constexpr Geometric kSmallestPrefix{1, 0.3};
constexpr Geometric kLargestPrefix{20, 4};
constexpr double kShrinkingFraction = 0.4;
constexpr double kChanceOfLargePrefix = 0.08;
constexpr double kLargestFraction = 0.6;

// These two are distances between logarithms of ranks. The weights fall from 1 to 0 over the ramp, and
// members move in proportion to a bell of this width. Both are centred on the end of the prefix.
constexpr Geometric kRamp{3, 0.1};
constexpr Geometric kBell{0.6, 0.3};
// Members beyond this multiple of the prefix's size are left out, which is what makes steps cheap.
constexpr double kCandidates = 4.5;

constexpr double kFirstRate = 0.25;
constexpr double kLastRate = 0.01;

// Errors are in units of the mean gap between the full and the empty circuit. An example's loss is the size
// of its error, rounded off below this.
constexpr double kErrorRounding = 0.3;
double example_loss(double error) { return std::sqrt(error * error + kErrorRounding * kErrorRounding); }

// A running mean of the error is kept for each half octave of sizes, and half its square joins the loss.
constexpr int kSizeBins = 64;
constexpr double kBiasRate = 0.1;

double log_rank(double rank) { return std::log(3 + rank); }

// The members of one microbatch's run.
struct Prefix {
  MemberMask mask;
  std::vector<double> nearness;  // by listed member: to the end of the prefix
};

class Fit final : public MaskTraining {
 public:
  // The members' scores are followed by the mean gap, and then by each size bin's mean error.
  explicit Fit(const TrainingInputs& inputs) : MaskTraining(inputs, 1 + kSizeBins) {}

 private:
  std::size_t gap_index() const { return members().size(); }
  std::size_t bias_index(double size) const {
    return gap_index() + 1 + static_cast<std::size_t>(2 * std::log2(size));
  }

  int survey_steps() const { return std::max(1, static_cast<int>(kSurveyFraction * settings().steps)); }
  double progress() const {
    return static_cast<double>(step() - survey_steps()) / (settings().steps - survey_steps());
  }

  // A number in [0, 1). Those of successive microbatches cover that range more evenly than random ones would.
  double spread_draw(const Microbatch& microbatch) const {
    const double turn = static_cast<double>(step()) * microbatches() + microbatch.index;
    return std::fmod(random_stream(settings().seed, {}).uniform() + turn * std::numbers::phi, 1.0);
  }

  std::vector<std::uint32_t> best_members(std::size_t count) const {
    std::vector order(std::from_range, std::views::iota(0U, static_cast<std::uint32_t>(members().size())));
    const auto key = [&](std::uint32_t member) { return std::pair(-parameters()[member], member); };
    std::ranges::nth_element(order, order.begin() + static_cast<std::ptrdiff_t>(count) - 1, {}, key);
    order.resize(count);
    std::ranges::sort(order, {}, key);
    return order;
  }

  std::vector<double> gradient(const Microbatch& microbatch) const override {
    const std::vector<double> full =
        microbatch.engine.clean_metrics(microbatch.reference, {&settings().metric, 1}).front();
    return step() < survey_steps() ? survey(microbatch, full) : prefix_gradient(microbatch, full);
  }

  // Gives the mean size of each member's gradient, and the mean gap.
  std::vector<double> survey(const Microbatch& microbatch, const std::vector<double>& full) const {
    const auto weight = static_cast<float>(std::lerp(kLeastSurveyWeight, 1, spread_draw(microbatch)));
    const MaskedRun run =
        members().run(microbatch.engine, microbatch.reference,
                      members().whole_mask(std::vector(members().size(), weight)), settings().metric);
    const std::vector<double> empty =
        microbatch.engine.corrupted_metrics(microbatch.reference, {&settings().metric, 1}).front();
    const auto pairs = static_cast<double>(full.size());
    std::vector<double> means(parameters().size());
    for (std::size_t pair = 0; pair < full.size(); ++pair) {
      means[gap_index()] += std::abs(full[pair] - empty[pair]) / pairs;
      for (const auto [mean, gradient] : std::views::zip(means, run.gradients[pair]))
        mean += std::abs(gradient) / pairs;
    }
    return means;
  }

  double draw_size(const Microbatch& microbatch) const {
    const auto all = static_cast<double>(members().size());
    const double shrunk = progress() / kShrinkingFraction;
    const double largest = std::min(kLargestPrefix.at(shrunk) * std::sqrt(all), kLargestFraction * all);
    const double smallest = std::min(kSmallestPrefix.at(shrunk) * std::sqrt(all), largest);
    Random random = random_stream(settings().seed, {step(), microbatch.index});
    const double size = random.uniform() < kChanceOfLargePrefix
                            ? Geometric{largest, kLargestFraction * all}.at(random.uniform())
                            : Geometric{smallest, largest}.at(spread_draw(microbatch));
    return std::max(size, 1.0);
  }

  Prefix prefix_of(double size) const {
    const std::size_t listed = std::min(static_cast<std::size_t>(kCandidates * size), members().size());
    std::vector<std::pair<std::uint32_t, double>> ranked;  // a member and its rank
    for (const auto [rank, member] : std::views::enumerate(best_members(listed)))
      ranked.emplace_back(member, rank);
    std::ranges::sort(ranked);
    const double ramp = kRamp.at(progress());
    const double bell = kBell.at(progress());
    Prefix prefix;
    for (const auto [member, rank] : ranked) {
      const double depth = log_rank(size - 0.5) - log_rank(rank);  // positive within the prefix
      prefix.mask.members.push_back(member);
      prefix.mask.weights.push_back(static_cast<float>(std::clamp(0.5 + depth / ramp, 0.0, 1.0)));
      prefix.nearness.push_back(0.5 / (1 + std::cosh(depth / bell)));
    }
    return prefix;
  }

  std::vector<double> prefix_gradient(const Microbatch& microbatch, const std::vector<double>& full) const {
    const double size = draw_size(microbatch);
    const auto [mask, nearness] = prefix_of(size);
    const MaskedRun run = members().run(microbatch.engine, microbatch.reference, mask, settings().metric);
    const double gap = parameters()[gap_index()] > 0 ? parameters()[gap_index()] : 1;
    const double bias = parameters()[bias_index(size)];
    const auto pairs = static_cast<double>(full.size());

    std::vector<double> gradient(parameters().size());
    std::vector<double> costs(mask.members.size());
    for (std::size_t pair = 0; pair < full.size(); ++pair) {
      const double error = traits(settings().metric).sign * (run.values[pair] - full[pair]) / gap;
      gradient[bias_index(size)] += (error - bias) / pairs;
      for (const auto [cost, weight, slope] : std::views::zip(costs, mask.weights, run.gradients[pair])) {
        const double effect = slope / gap;
        const double without = error - weight * effect;
        cost += (example_loss(without + effect) - example_loss(without) + bias * effect) / pairs;
      }
    }
    const double usual_cost = std::transform_reduce(nearness.begin(), nearness.end(), costs.begin(), 0.0) /
                              std::reduce(nearness.begin(), nearness.end());
    for (const auto [member, near, cost] : std::views::zip(mask.members, nearness, costs))
      gradient[member] = near * (cost - usual_cost);
    return gradient;
  }

  void update(std::vector<double> gradient) override {
    std::vector<double>& values = adam().values;
    if (step() >= survey_steps()) {
      adam().descend(
          std::span(gradient).first(members().size()),
          {.number = step() - survey_steps(), .rate = std::lerp(kFirstRate, kLastRate, progress())});
      for (std::size_t bin = gap_index() + 1; bin < values.size(); ++bin)
        values[bin] += kBiasRate * gradient[bin];
      return;
    }
    for (const auto [value, mean] : std::views::zip(values, gradient)) value += mean / survey_steps();
    if (step() + 1 < survey_steps()) return;
    for (const auto [rank, member] : std::views::enumerate(best_members(members().size())))
      values[member] = -log_rank(static_cast<double>(rank));
  }
};

}  // namespace

std::unique_ptr<Training> make_fit(const TrainingInputs& inputs) { return std::make_unique<Fit>(inputs); }

}  // namespace circuitsweep::discover
