# Which method finds the better circuits, and do its circuits agree between seeds?
models: [openai-community/gpt2, HuggingFaceTB/SmolLM2-135M]
datasets: [{task: ioi, corruption: swap}, greater-than, sva]
circuits: [eap-ig, eap, magnitude, random]
sizes: [0.2%, 1%, 5%, 20%]
seeds: [0, 1, 2, 3, 4]
examples: {discover: 24, evaluate: 48}
cache: {path: ../cache, limit: 10GB}
