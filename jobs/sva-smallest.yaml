# The smallest circuit in GPT-2 that reaches the 93% that Lazo et al. report for subject-verb agreement.
models: openai-community/gpt2
datasets: sva
circuits: eap-ig
levels: [edge, node]
sizes: smallest
threshold: 0.93
examples: {discover: 128, evaluate: 256}
cache: {path: ../cache, limit: 10GB}
