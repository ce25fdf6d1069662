# Wang et al. (2022): 26 heads, each at one position, keep 87% of GPT-2's logit difference on IOI.
# Everything else takes its mean over the ABC prompts of the same template.
models: openai-community/gpt2
datasets:
  - {task: ioi, mean_over: corrupted}
  - {name: ioi-no-bos, task: ioi, mean_over: corrupted, bos: false}
circuits: {name: wang, file: circuits/wang.json}
interventions: mean-positional
random_circuits: 19
examples: {evaluate: 224}
criterion: ratio
cache: {path: ../cache, limit: 10GB}
