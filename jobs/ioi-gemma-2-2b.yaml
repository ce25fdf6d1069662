# The MIB curve for indirect object identification on google/gemma-2-2b.
# The model is gated: accept its licence on huggingface.co and set HF_TOKEN.
# `circuitsweep plan` says how much memory and time it takes here.
models: google/gemma-2-2b
dtype: bfloat16
datasets: ioi
circuits: eap-ig
sizes: mib
interventions: patching
seeds: [0, 1, 2]
examples: {discover: 100, evaluate: 256}
cache: {path: ../cache, limit: 50GB}
