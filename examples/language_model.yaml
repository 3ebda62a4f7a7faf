# shoal train examples/language_model.yaml -- python examples/language_model.py TEXT_FILE
output_dir: runs/language_model
model:
  type: external
train:
  global_batch_size: 8
  micro_batch_size: 4
  max_steps: 60
  eval_every_steps: 20
  best_metric: perplexity
  best_is: lower
optimizer:
  lr: 5.0e-5
  warmup_steps: 6
