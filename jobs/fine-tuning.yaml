# Does SmolLM2's IOI circuit survive instruction tuning, and is it specific to IOI?
models:
  - {name: base, path: HuggingFaceTB/SmolLM2-135M}
  - name: instruct
    path: HuggingFaceTB/SmolLM2-135M-Instruct
    # The sentence is the start of the assistant's turn, so that the name is still the next token.
    prompt:
      before: "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n<|im_start|>user\nWrite a sentence.<|im_end|>\n<|im_start|>assistant\n"
datasets:
  - {task: ioi, corruption: swap}
  - {task: sva, role: control, models: base}
circuits:
  - {name: from-base, method: eap-ig, found_on: {model: base, dataset: ioi}}
  - {name: own, method: eap-ig, models: instruct}
sizes: [0.2%, 1%, 5%]
interventions: [patching, knockout]
seeds: [0, 1, 2]
examples: {discover: 32, evaluate: 64}
cache: {path: ../cache, limit: 10GB}
