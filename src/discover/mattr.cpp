// Matryoshka attribution (Arora et al.): one score for each member, trained so that the soft top k of them
// maximises the metric for a random k.

#include <ranges>

#include "discover/mask_methods.h"
#include "discover/mask_training.h"
#include "discover/soft_top.h"

namespace circuitsweep::discover {
namespace {

constexpr double kMattrTemperature = 0.5;

class Mattr final : public MaskTraining {
 public:
  explicit Mattr(const TrainingInputs& inputs) : MaskTraining(inputs, /*extra_parameters=*/0) {}

 private:
  std::vector<double> gradient(const Microbatch& microbatch) const override {
    const double count =
        1 + random_stream(settings().seed, {step()}).uniform() * static_cast<double>(members().size() - 1);
    const MemberMask mask = members().whole_mask(SoftTop(parameters(), count, kMattrTemperature).weights);
    const MaskedRun run = members().run(microbatch.engine, microbatch.reference, mask, settings().metric);

    std::vector<double> gradients = summed_gradients(run);
    const std::vector slopes(std::from_range,
                             mask.weights | std::views::transform([](double m) { return m * (1 - m); }));
    centre_gradients(gradients, slopes);
    const double scale = -1 / (kMattrTemperature * static_cast<double>(run.values.size()));
    for (const auto [gradient, slope] : std::views::zip(gradients, slopes)) gradient *= scale * slope;
    return gradients;
  }

  void update(std::vector<double> gradient) override {
    adam().descend(gradient, {.number = step(), .rate = settings().rate});
  }
};

}  // namespace

std::unique_ptr<Training> make_mattr(const TrainingInputs& inputs) { return std::make_unique<Mattr>(inputs); }

}  // namespace circuitsweep::discover
