# Every method but `exact`, on MIB's variant of IOI. docs/methods.md has the results.
models: openai-community/gpt2
datasets: {task: ioi, corruption: swap}
circuits:
  - fit
  - mattr
  # The published batch is 32, which takes ten times as long.
  - {method: edge-pruning, batch: 3, sizes: 1%}
  - {method: acdc, tau: 0.02}
  - eap-ig
  - eap-ig-activations
  - eap
  - relp
  - gim
  - magnitude
  - random
rankings: [absolute, signed]
sizes: mib
