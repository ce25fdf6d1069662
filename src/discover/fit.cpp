#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <ranges>

#include "discover/mask_methods.h"
#include "discover/mask_training.h"

namespace circuitsweep::discover {
namespace {

double knob(const char* name, double value) {
  const char* s = std::getenv(name);
  return s ? std::atof(s) : value;
}
double geo(double a, double b, double t) { return a * std::pow(b / a, std::clamp(t, 0.0, 1.0)); }

class Fit final : public MaskTraining {
 public:
  explicit Fit(const TrainingInputs& inputs) : MaskTraining(inputs, 1) {}

 private:
  int warm() const { return std::max(1, static_cast<int>(knob("WARM", 0.015) * settings().steps)); }
  double progress() const { return static_cast<double>(step() - warm()) / (settings().steps - warm()); }
  double stratum(int shard) const {
    return std::fmod(
        0.618033988749895 * (step() * shards() + shard) + random_stream(settings().seed, {}).uniform(), 1.0);
  }

  std::vector<double> gradient(const Shard& shard) const override {
    const std::size_t n = members().size();
    const Metric metric = settings().metric;
    const double sign = traits(metric).sign;
    std::vector<double> out(n + 1);
    const std::vector<double> full = shard.engine.clean_metrics(shard.reference, {&metric, 1})[0];
    const auto pairs = static_cast<double>(full.size());
    if (step() < warm()) {
      const auto empty = shard.engine.corrupted_metrics(shard.reference, {&metric, 1})[0];
      const MaskedRun run = members().run(
          shard.engine, shard.reference,
          members().whole_mask(std::vector<float>(n, std::lerp(knob("A0", 0.4), 1.0, stratum(shard.index)))),
          metric);
      for (std::size_t p = 0; p < full.size(); ++p) {
        out[n] += std::abs(full[p] - empty[p]) / pairs;
        for (std::size_t i = 0; i < n; ++i) out[i] += std::abs(run.gradients[p][i]) / pairs;
      }
      return out;
    }
    const double t = progress();
    const double root = std::sqrt(static_cast<double>(n));
    Random random = random_stream(settings().seed, {step(), shard.index});
    const double shrink = t / knob("SHRINK", 0.4);
    const double top = std::min(geo(knob("HI0", 20), knob("HI1", 4), shrink) * root, n / 2.0);
    const double bottom = std::min(geo(knob("LO0", 1), knob("LO1", 0.3), shrink) * root, top);
    double k = geo(bottom, top, stratum(shard.index));
    if (random.uniform() < knob("WIDE", 0.08)) k = geo(top, 0.6 * n, random.uniform());
    const auto count = std::clamp<std::size_t>(static_cast<std::size_t>(k), 1, n - 1);
    const double noise = geo(knob("N0", 0.15), knob("N1", 0.05), t);
    const double ramp = geo(knob("R0", 1), knob("R1", 0.1), t);
    const double temp = geo(knob("T0", 0.5), knob("T1", 0.25), t);
    std::vector<double> noisy(n);
    for (std::size_t i = 0; i < n; ++i) {
      const double u = std::lerp(1e-3, 1 - 1e-3, random.uniform());
      noisy[i] = parameters()[i] + noise * std::log(u / (1 - u));
    }
    std::vector<double> sorted = noisy;
    const std::size_t listed = std::min<std::size_t>(count * knob("CAND", 4), n - 1);
    std::ranges::nth_element(sorted, sorted.begin() + listed, std::greater());
    const double floor = sorted[listed];
    std::nth_element(sorted.begin(), sorted.begin() + count, sorted.begin() + listed + 1, std::greater());
    const double threshold = sorted[count];
    MemberMask mask;
    for (std::uint32_t i = 0; i < n; ++i) {
      if (noisy[i] < floor) continue;
      mask.members.push_back(i);
      mask.weights.push_back(std::clamp(0.5 + (noisy[i] - threshold) / ramp, 0.0, 1.0));
    }
    const MaskedRun run = members().run(shard.engine, shard.reference, mask, metric);
    const double scale = parameters()[n];
    const double delta = knob("DELTA", 0.3);
    const double reach = knob("REACH", 1);
    const auto loss = [&](double r) { return std::sqrt(r * r + delta * delta); };
    std::vector<double> cost(mask.members.size()), slope(cost.size());
    for (std::size_t p = 0; p < full.size(); ++p) {
      const double r = sign * (run.values[p] - full[p]) / scale;
      for (std::size_t j = 0; j < cost.size(); ++j) {
        const double g = reach * run.gradients[p][j] / scale;
        cost[j] += (loss(r + (1 - mask.weights[j]) * g) - loss(r - mask.weights[j] * g)) / pairs / reach;
      }
    }
    for (std::size_t j = 0; j < cost.size(); ++j) {
      const double m = 1 / (1 + std::exp(-(parameters()[mask.members[j]] - threshold) / temp));
      slope[j] = m * (1 - m);
    }
    const double mean = std::transform_reduce(slope.begin(), slope.end(), cost.begin(), 0.0) /
                        (1e-30 + std::reduce(slope.begin(), slope.end()));
    const double weight = std::pow(k / root, knob("KW", 0));
    for (std::size_t j = 0; j < cost.size(); ++j) out[mask.members[j]] = weight * slope[j] * (cost[j] - mean);
    return out;
  }

  void update(std::vector<double> gradient) override {
    std::vector<double>& values = adam().values;
    const std::size_t n = members().size();
    if (step() < warm()) {
      for (std::size_t i = 0; i <= n; ++i) values[i] += gradient[i] / warm();
    } else {
      adam().descend(gradient, {.number = step() - warm(),
                                .rate = std::lerp(knob("LR0", 0.05), knob("LR1", 0.003), progress())});
    }
    if (step() + 1 == warm() || (step() >= warm() && knob("RERANK", 0) > 0)) {
      std::vector order(std::from_range, std::views::iota(0UZ, n));
      std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return values[i]; });
      for (std::size_t r = 0; r < n; ++r) values[order[r]] = -knob("SPREAD", 1) * std::log(10.0 + r);
    }
  }
};

}  // namespace

std::unique_ptr<Training> make_fit(const TrainingInputs& inputs) { return std::make_unique<Fit>(inputs); }

}  // namespace circuitsweep::discover
