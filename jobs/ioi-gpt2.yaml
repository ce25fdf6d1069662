# How much of GPT-2's indirect object identification does a small share of its 32,491 edges explain?
models: openai-community/gpt2
datasets: ioi
circuits: [eap-ig, random]
sizes: [1%, 2%, 5%, 10%]
interventions: [patching, restore, mean-positional]
seeds: [0, 1, 2]
examples: {discover: 32, evaluate: 64}
cache: {path: ../cache, limit: 10GB}
