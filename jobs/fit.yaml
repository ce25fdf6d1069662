# Does `fit` reproduce each example as well as `eap-ig` does with three times the edges?
# docs/methods.md has the results.
models: [openai-community/gpt2, HuggingFaceTB/SmolLM2-135M]
datasets: [ioi, {name: ioi-swap, task: ioi, corruption: swap}, greater-than, sva]
circuits: [fit, eap-ig]
sizes: [0.33%, 1%]
examples: {discover: 256, evaluate: 256}
