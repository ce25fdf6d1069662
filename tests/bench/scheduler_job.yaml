# For scheduler_simulation, which sets the seeds. Its units are of three sizes.
models: openai-community/gpt2
datasets: ioi
circuits: eap-ig
interventions: [patching, mean-positional]
device: cpu
