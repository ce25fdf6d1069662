# How much of GPT-2's indirect object identification do a few hundred edges explain?
models: openai-community/gpt2
datasets: ioi
circuits: [eap-ig, random]
sizes: [0.5%, 1%, 2%, 5%]
interventions: [patching, restore, mean-positional]
seeds: [0, 1, 2]
examples: {discover: 32, evaluate: 64}
cache: {path: ../cache, limit: 10GB}
