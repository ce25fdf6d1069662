# MIB's circuit track, GPT-2 on IOI. It reports CPR under `signed` ranking and CMD under `absolute`.
models: openai-community/gpt2
datasets: {task: ioi, corruption: swap}
circuits: [eap-ig, eap, random]
rankings: [signed, absolute]
sizes: mib
examples: {discover: 200, evaluate: 200}
cache: {path: ../cache, limit: 10GB}
