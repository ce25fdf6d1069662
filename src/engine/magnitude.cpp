#include "engine/magnitude.h"

#include <ATen/core/Tensor.h>

#include <cmath>
#include <numeric>
#include <span>

#include "circuitsweep/checkpoint.h"

namespace circuitsweep {
namespace {

// Cuts a matrix's columns into `parts` equal groups, and appends each group's root mean square. ATen's sum is
// not used, because its bits vary with the number of threads.
void append_rms(const at::Tensor& weight, int parts, std::vector<double>& magnitudes) {
  const at::Tensor matrix = weight.to(at::kFloat).contiguous();
  const std::span values(matrix.const_data_ptr<float>(), matrix.numel());
  const auto width = static_cast<std::size_t>(matrix.size(1) / parts);
  std::vector<double> squares(parts);
  for (std::size_t run = 0; run < values.size() / width; ++run) {
    const auto part = values.subspan(run * width, width);
    squares[run % parts] += std::accumulate(part.begin(), part.end(), 0.0,
                                            [](double sum, double value) { return sum + value * value; });
  }
  for (const double sum : squares)
    magnitudes.push_back(std::sqrt(sum * parts / static_cast<double>(values.size())));
}

}  // namespace

std::vector<double> read_magnitudes(const std::filesystem::path& model_folder) {
  const Checkpoint checkpoint(model_folder);
  std::vector<double> magnitudes{1};
  for (int layer = 0; layer < checkpoint.architecture().layers; ++layer) {
    append_rms(checkpoint.weight(Parameter::Output, layer), checkpoint.architecture().heads, magnitudes);
    append_rms(checkpoint.weight(Parameter::Down, layer), 1, magnitudes);
  }
  return magnitudes;
}

}  // namespace circuitsweep
