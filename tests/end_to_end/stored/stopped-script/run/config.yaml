# The config that Shoal resolved for this run.
output_dir: "/tmp/shoal-0.2.0/stopped-script/run"
seed: 0
task: classification
model:
  type: external
  pretrained:
  revision:
  config: {}
  vocab:
  lowercase:
  dropout:
  freeze: []
  batch_norm_momentum: 0.1
data:
  train:
  eval:
  eval_fraction:
  text: []
  label: "label"
  label_separator: ","
  labels:
  id:
  format: auto
  delimiter:
  decimal:
  skip_lines:
  header:
  quoting:
  encoding:
  cache_dir:
  max_length: 128
  shuffle: true
  threshold: 0.5
  doc_stride: 128
  max_question_length: 64
  max_answer_length: 30
  allow_no_answer:
  no_answer_threshold: 0
  mask_probability: 0.15
  next_sentence: false
  image_size:
  center_fraction:
  interpolation:
  mean: []
  std: []
  crop: center
  min_crop_area: 0.08
  flip: false
  skip_broken_images: false
train:
  global_batch_size: 8
  micro_batch_size: 4
  epochs:
  max_steps: 60
  precision: fp32
  loss_scale: 1024
  loss_scale_growth_steps: 1000
  recompute_activations: false
  deterministic: true
  label_smoothing: 0
  eval_every_steps: 10
  best_metric: "held_out_loss"
  max_skipped_steps: 10
optimizer:
  type: adamw
  lr: 0.02
  betas: [0.9, 0.999]
  eps: 1.0e-08
  momentum: 0
  nesterov: false
  weight_decay: 0.01
  no_decay:
  groups: []
  bias_correction: true
  clip_norm: 1
  schedule: linear
  warmup_steps:
  warmup_ratio:
  power: 1
  lr_end: 1.0e-07
cluster:
  mode: sync
  max_staleness: 4
  scale_lr_by_staleness: false
  servers: 1
  workers: 1
  gpus_per_worker:
  replicas: 1
  device: cpu
  wire: fp32
  transport: auto
  connections:
  interface:
  security:
  max_lease_failures: 4
  worker_timeout_s: 10
  server_timeout_s: 30
  reconnect_timeout_s: 300
  wait_timeout_s: 86400
checkpoint:
  every_steps:
  every_seconds: 300
  keep: 3
trace:
  first_step: 5
  steps: 0
