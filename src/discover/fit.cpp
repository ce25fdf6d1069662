// `fit` learns one ranking whose every prefix reproduces each example's metric (docs/methods.md).
//
// Each microbatch runs a soft prefix of a random size, chosen by scores to which noise has been added. The
// noise tries other members near the end of the prefix, and keeps the training from relying on weights
// between 0 and 1, which no circuit has.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>

#include "discover/mask_methods.h"
#include "discover/mask_training.h"
#include "discover/soft_top.h"

namespace circuitsweep::discover {
namespace {

// A positive setting that changes by a constant factor at each step.
struct Geometric {
  double first;
  double last;

  double at(double progress) const { return first * std::pow(last / first, std::min(progress, 1.0)); }
};

// What an example's loss gains from a member. Flip predicts the loss with the member in and with it out. So
// it keeps a strong member that the gradient would remove to cancel a small error, but it explores less.
enum class MemberCost { Gradient, Flip };

// How one part of the ranking is learned. Sizes are in multiples of the square root of the number of members.
struct FitSchedule {
  double settled;  // so many of the best members keep their places
  // The range of the prefixes' sizes, which reaches its last bounds after kShrinkingFraction of the part.
  Geometric smallest;
  Geometric largest;
  Geometric temperature;  // of the soft prefix, and the scale of its noise
  // A member's gradient is weighted by the sigmoid's slope at this higher temperature, and at its score
  // without the noise, so that members also move while they are outside the prefix or well inside it.
  Geometric slope_temperature;
  MemberCost cost;
  double first_rate;
  double last_rate;
};

// The head of the ranking needs large moves, which scramble the members that it rejects. So the tail is
// surveyed again afterwards, and then moved only enough to cancel its errors.
constexpr double kUnbounded = 1e6;
constexpr FitSchedule kHead{.settled = 0,
                            .smallest = {0.5, 0.35},
                            .largest = {14, 3.5},
                            .temperature = {0.6, 0.06},
                            .slope_temperature = {0.7, 0.25},
                            .cost = MemberCost::Gradient,
                            .first_rate = 0.35,
                            .last_rate = 0.005};
constexpr FitSchedule kTail{.settled = 3,
                            .smallest = {3.1, 3.1},  // so that a prefix ends among the unsettled members
                            .largest = {kUnbounded, kUnbounded},
                            .temperature = {0.06, 0.03},
                            .slope_temperature = {0.4, 0.4},
                            .cost = MemberCost::Flip,
                            .first_rate = 0.06,
                            .last_rate = 0.001};
constexpr double kHeadFraction = 0.9;  // of the training's steps
constexpr double kShrinkingFraction = 0.4;
constexpr double kLargestFraction = 0.6;  // of all the members, in any prefix
// The scores of the settled members are this far above the others, where they have no slope and do not move.
constexpr double kSettledMargin = 100;

// Adam's memory is short, because a member's gradient changes with the members around it.
constexpr double kMeanDecay = 0.8;
constexpr double kSquareDecay = 0.99;

// Each part starts with a survey of the whole graph, in which the unsettled members are equally live.
constexpr double kSurveyFraction = 0.015;  // of the training's steps
constexpr double kLeastSurveyWeight = 0.4;

// Members beyond this multiple of the prefix's size are left out, which is what makes steps cheap.
constexpr double kCandidates = 4.5;

// Errors are in units of the mean gap between the full and the empty circuit. An example's loss is the size
// of its error, rounded off below this.
constexpr double kErrorRounding = 0.15;
double example_loss(double error) { return std::sqrt(error * error + kErrorRounding * kErrorRounding); }

// `effect` is the gradient of the error with respect to the member's weight.
double member_cost(MemberCost cost, double error, double weight, double effect) {
  if (cost == MemberCost::Gradient) return effect * error / example_loss(error);
  const double without = error - weight * effect;
  return example_loss(without + effect) - example_loss(without);
}

// A running mean of the error is kept for each half octave of sizes, and its square joins the loss.
constexpr int kSizeBins = 64;
constexpr double kBiasRate = 0.1;

// The score with which a survey starts a member.
double score_at(std::size_t rank) { return -std::log(3 + static_cast<double>(rank)); }

double sigmoid_slope(double x) { return 0.5 / (1 + std::cosh(x)); }

// The steps of one schedule, and where the training is among them.
struct Part {
  FitSchedule schedule;
  int survey_steps;
  int descent_steps;
  int step;  // of the descent; negative during the survey

  double progress() const { return static_cast<double>(step) / descent_steps; }
};

// The members of one microbatch's run.
struct Prefix {
  MemberMask mask;
  std::vector<double> slopes;  // by listed member: of its weight against its score, up to a common factor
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

  Part part() const {
    const int steps = settings().steps;
    const auto head_steps = static_cast<int>(std::ceil(kHeadFraction * steps));
    const bool in_head = step() < head_steps;
    const int count = in_head ? head_steps : steps - head_steps;
    const int survey_steps = std::max(1, static_cast<int>(kSurveyFraction * steps));
    return {.schedule = in_head ? kHead : kTail,
            .survey_steps = survey_steps,
            .descent_steps = count - survey_steps,
            .step = step() - (in_head ? 0 : head_steps) - survey_steps};
  }

  double size_at(double multiple) const {
    const auto all = static_cast<double>(members().size());
    return std::min(multiple * std::sqrt(all), kLargestFraction * all);
  }
  std::size_t settled() const { return static_cast<std::size_t>(size_at(part().schedule.settled)); }

  // A number in [0, 1). Those of successive microbatches cover that range more evenly than random ones would.
  double spread_draw(const Microbatch& microbatch) const {
    const auto turn = static_cast<double>(microbatch.turn);
    return std::fmod(random_stream(settings().seed, {}).uniform() + turn * std::numbers::phi, 1.0);
  }

  auto by_score() const {
    return [this](std::uint32_t member) { return std::pair(-parameters()[member], member); };
  }

  // In ascending order of their numbers, as a mask lists them.
  std::vector<std::uint32_t> best_members(std::size_t count) const {
    std::vector best = members().all();
    std::ranges::nth_element(best, best.begin() + static_cast<std::ptrdiff_t>(count), {}, by_score());
    best.resize(count);
    std::ranges::sort(best);
    return best;
  }

  std::vector<double> gradient(const Microbatch& microbatch) const override {
    const std::vector<double> full =
        microbatch.engine.clean_metrics(microbatch.reference, {&settings().metric, 1}).front();
    return part().step < 0 ? survey(microbatch, full) : prefix_gradient(microbatch, full);
  }

  // Gives the mean size of each member's gradient, and the mean gap.
  std::vector<double> survey(const Microbatch& microbatch, const std::vector<double>& full) const {
    const auto weight = static_cast<float>(std::lerp(kLeastSurveyWeight, 1, spread_draw(microbatch)));
    MemberMask mask = members().whole_mask(std::vector(members().size(), weight));
    for (const std::uint32_t member : best_members(settled())) mask.weights[member] = 1;
    const MaskedRun run = members().run(microbatch.engine, microbatch.reference, mask, settings().metric);
    const std::vector<double> empty =
        members().empty_values(microbatch.engine, microbatch.reference, settings().metric);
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
    const Part now = part();
    const double shrunk = now.progress() / kShrinkingFraction;
    const Geometric sizes{size_at(now.schedule.smallest.at(shrunk)),
                          size_at(now.schedule.largest.at(shrunk))};
    return std::max(sizes.at(spread_draw(microbatch)), 1.0);
  }

  Prefix draw_prefix(const Microbatch& microbatch, double size) const {
    const Part now = part();
    const double temperature = now.schedule.temperature.at(now.progress());
    std::vector listed =
        best_members(std::min(static_cast<std::size_t>(kCandidates * size), members().size()));
    Random random = random_stream(settings().seed, {step(), microbatch.index});
    const std::vector scores(std::from_range, listed | std::views::transform([&](std::uint32_t member) {
                                                return parameters()[member];
                                              }));
    std::vector noisy_scores = scores;
    for (double& score : noisy_scores) score += temperature * draw_logistic(random);
    SoftTop top(noisy_scores, size, temperature);

    const double slope_temperature = now.schedule.slope_temperature.at(now.progress());
    const auto slope_at = [&](double score) {
      return sigmoid_slope((score - top.threshold) / slope_temperature);
    };
    return {.mask = {.members = std::move(listed), .weights = std::move(top.weights)},
            .slopes = {std::from_range, scores | std::views::transform(slope_at)}};
  }

  std::vector<double> prefix_gradient(const Microbatch& microbatch, const std::vector<double>& full) const {
    const double size = draw_size(microbatch);
    const auto [mask, slopes] = draw_prefix(microbatch, size);
    const MaskedRun run = members().run(microbatch.engine, microbatch.reference, mask, settings().metric);
    const double gap = parameters()[gap_index()] > 0 ? parameters()[gap_index()] : 1;
    const MemberCost kind = part().schedule.cost;
    const double bias = parameters()[bias_index(size)];
    const auto pairs = static_cast<double>(full.size());

    std::vector<double> gradient(parameters().size());
    std::vector<double> costs(mask.members.size());
    for (std::size_t pair = 0; pair < full.size(); ++pair) {
      const double error = traits(settings().metric).sign * (run.values[pair] - full[pair]) / gap;
      gradient[bias_index(size)] += (error - bias) / pairs;
      for (const auto [cost, weight, d_metric] : std::views::zip(costs, mask.weights, run.gradients[pair])) {
        const double effect = d_metric / gap;
        cost += (member_cost(kind, error, weight, effect) + 2 * bias * effect) / pairs;
      }
    }
    centre_gradients(costs, slopes);
    for (const auto [member, slope, cost] : std::views::zip(mask.members, slopes, costs))
      gradient[member] = slope * cost;
    return gradient;
  }

  void update(std::vector<double> gradient) override {
    const Part now = part();
    if (now.step < 0) {
      // Adam's running means are not in use yet, so they hold the survey's sums.
      if (now.step == -now.survey_steps) adam().forget();
      for (const auto [sum, mean] : std::views::zip(adam().means, gradient)) sum += mean / now.survey_steps;
      if (now.step == -1) adopt_survey();
      return;
    }
    const double rate = std::lerp(now.schedule.first_rate, now.schedule.last_rate, now.progress());
    adam().descend(
        std::span(gradient).first(members().size()),
        {.number = now.step, .rate = rate, .mean_decay = kMeanDecay, .square_decay = kSquareDecay});
    for (std::size_t bin = gap_index() + 1; bin < gradient.size(); ++bin)
      adam().values[bin] += kBiasRate * gradient[bin];
  }

  // Ranks the unsettled members by the survey, and starts the size bins afresh.
  void adopt_survey() {
    std::vector order = members().all();
    const std::size_t kept = settled();
    std::ranges::partial_sort(order, order.begin() + static_cast<std::ptrdiff_t>(kept), {}, by_score());
    std::ranges::sort(order | std::views::drop(kept), {}, [&](std::uint32_t member) {
      return std::pair(-adam().means[member], by_score()(member));
    });
    std::vector<double>& values = adam().values;
    std::ranges::fill(values, 0);
    for (std::size_t rank = 0; rank < order.size(); ++rank)
      values[order[rank]] = (rank < kept ? kSettledMargin : 0) + score_at(rank);
    values[gap_index()] = adam().means[gap_index()];
    adam().forget();
  }
};

}  // namespace

std::unique_ptr<Training> make_fit(const TrainingInputs& inputs) { return std::make_unique<Fit>(inputs); }

}  // namespace circuitsweep::discover
