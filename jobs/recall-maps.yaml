# At which layers and tokens do GPT-2 and SmolLM2 hold a country's capital?
models: [openai-community/gpt2, HuggingFaceTB/SmolLM2-135M]
datasets: capitals
circuits: []
maps: [residual, attention, mlp]
examples: {evaluate: 24}
