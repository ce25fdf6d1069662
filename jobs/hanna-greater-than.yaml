# Hanna et al. (2023): 9 heads and 8 MLPs keep 89.5% of GPT-2's probability difference on greater-than.
models: openai-community/gpt2
datasets: greater-than
circuits: {name: hanna, file: circuits/hanna.json, minimality: true}
interventions: [patching, knockout]
random_circuits: 19
examples: {evaluate: 256}
criterion: ratio
cache: {path: ../cache, limit: 10GB}
