output_dir: run
model: {type: external}
train:
  global_batch_size: 8
  micro_batch_size: 4
  max_steps: 60
  deterministic: true
  eval_every_steps: 10
  best_metric: held_out_loss
optimizer: {lr: 0.02}
cluster: {device: cpu}
