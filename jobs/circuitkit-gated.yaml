# The other rows of CircuitKit's Pillar 1 table: 0.71 for Llama-1B on MMLU, and 0.76 for Gemma-2B on IOI.
# Both models are gated: accept their licences on huggingface.co and set HF_TOKEN.
# Put at least 200 questions in MMLU's format in mmlu.csv beside this file.
models:
  - {name: llama, path: meta-llama/Llama-3.2-1B}
  - {name: gemma, path: google/gemma-2-2b}
dtype: bfloat16
datasets:
  - {task: mmlu, path: mmlu.csv, models: llama}
  - {task: ioi, models: gemma}
circuits: eap-ig
levels: node
sizes: [10%, 20%, 30%, 50%, 70%]
seeds: [0, 1, 2]
examples: {discover: 64, evaluate: 128}
criterion: score_vs_corrupt
cache: {path: ../cache, limit: 50GB}
