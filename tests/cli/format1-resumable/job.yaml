models: gpt2
datasets: {name: pairs, path: pairs.jsonl}
circuits: eap-ig
sizes: 50%
examples: all
device: cpu
