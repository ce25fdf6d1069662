#pragma once

#include <array>
#include <string>
#include <string_view>

namespace circuitsweep {

inline constexpr auto kCommandExamples = std::to_array<std::string_view>({
    "init my-job.yaml",
    "eval --model openai-community/gpt2 --dataset ioi --sizes 1%,5% --examples 64",
    "eval --model checkpoints/step-9000 --dataset pairs.csv --file circuit.json --examples all",
    "eval --model openai-community/gpt2 --dataset ioi --scores c_scores.pt --level node --sizes 70%",
    "run jobs/ioi-gpt2.yaml --ranks 2",
    "run job.yaml --out out/quick --set examples.evaluate=32 --set 'seeds=[0, 1]'",
    "plan job.yaml --ranks 8",
    "fetch job.yaml",
    "tokens job.yaml --rows 3",
    "submit job.yaml --nodes 2 --ntasks-per-node 4 --time 4:00:00",
    "submit job.yaml --gpus-per-node 4 --dry-run",
    "status out/job",
    "report out/job",
    "compare out/job out/again --tolerance 1e-5",
    "verify out/job --sample 0.1",
    "export out/job circuit=eap-ig size=1% seed=0 > circuit.json",
    "cache ls job.yaml",
    "cache prune cache --limit 10GB",
});

// The end of a command's --help.
inline std::string examples_of(const std::string& command) {
  std::string text = "Examples:";
  for (const std::string_view example : kCommandExamples) {
    if (example.starts_with(command + ' ')) text.append("\n  circuitsweep ").append(example);
  }
  return text;
}

}  // namespace circuitsweep
