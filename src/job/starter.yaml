# yaml-language-server: $schema=job.schema.json
# Every axis takes one value or a list, and the sweep is their product. Paths are relative to this file.

models:
  - openai-community/gpt2                 # a hub id, ID@REVISION, or a folder
  # - {name: mine, path: checkpoints/step-9000, dtype: bfloat16}

datasets:
  - ioi                                   # also greater-than, sva, capitals, addition and induction
  # A CSV, JSON Lines or Parquet file with the columns clean, corrupted, correct and incorrect:
  # - {name: towns, path: towns.csv, metrics: [logit_diff, accuracy]}

circuits:
  - eap-ig                                # also fit, mattr, edge-pruning, acdc, eap, eap-ig-activations, relp, gim, exact, magnitude
  - random
  # Another tool's scores, to rank, and a fixed circuit such as {"nodes": ["a9.h9", "m0"]}:
  # - {name: theirs, scores: importances.pt, models: openai-community/gpt2}
  # - {name: by-hand, file: circuit.json, models: openai-community/gpt2}

levels: edge                              # edge, node, neuron
rankings: absolute                        # absolute, signed, greedy
sizes: [1%, 5%]                           # counts or percentages; `mib` is ten sizes from 0.1% to 100%
interventions: [patching]                 # also mean-positional, zero, restore, knockout and others
seeds: [0]                                # each draws its own rows
examples: {discover: 32, evaluate: 64}    # disjoint draws; `all` uses every row for both

# maps: [residual, heads]                 # patching maps; with `circuits: []`, nothing else is computed
# threshold: 0.70                         # the score that a verdict tests
# device: auto                            # cpu, cuda
# cache: {path: cache, limit: 10GB}       # keeps activations for later jobs
