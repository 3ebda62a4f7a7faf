# Continues from the export of bert-base-phase1.yaml on long samples, with a new optimizer state
# and a new warm-up.
output_dir: runs/bert-base-phase2
task: pretraining
model:
  pretrained: runs/bert-base-phase1/model
data:
  train: data/corpus
  max_length: 512
  next_sentence: true
train:
  global_batch_size: 32768
  max_steps: 1563
optimizer:
  type: lamb
  lr: 4.0e-3
  warmup_ratio: 0.128
  eps: 1.0e-6
  weight_decay: 0.01
  schedule: polynomial
  power: 0.5
  lr_end: 0
