output_dir: run
model: {type: external}
seed: 3
data: {shuffle: false}
train: {global_batch_size: 4, micro_batch_size: 2, epochs: 1, deterministic: true}
optimizer: {lr: 0.125, schedule: constant, clip_norm: 0}
tables: {optimizer: sparse_adam}
checkpoint: {every_steps: 5}
cluster: {device: cpu}
