#include <circuitsweep/model.h>

#include <cmath>
#include <cstdio>
#include <print>

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::println(stderr, "usage: score_circuit MODEL DATASET CIRCUIT_FILE");
    return 2;
  }
  circuitsweep::Model model(argv[1]);
  const auto pairs = model.read_pairs(argv[2]);
  const auto circuit = model.read_circuit(argv[3]);
  for (const auto& [name, intervention] : circuitsweep::kInterventions) {
    const auto result = model.score(circuit, pairs, intervention);
    std::println("{:<24}  raw {:9.5f}  score {:9.5f}", name, result.raw, result.score.value_or(NAN));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
