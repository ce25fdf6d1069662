# The GPT-2 rows of CircuitKit's Pillar 1 table: 0.83 on IOI and 0.79 on SVA.
# It states no size. Its default keeps 70% of the nodes.
models: openai-community/gpt2
datasets: [ioi, sva]
circuits: eap-ig
levels: node
sizes: [10%, 20%, 30%, 50%, 70%]
seeds: [0, 1, 2]
examples: {discover: 64, evaluate: 128}
criterion: score_vs_corrupt
cache: {path: ../cache, limit: 10GB}
