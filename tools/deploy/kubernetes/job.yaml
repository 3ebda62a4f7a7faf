# The job. Every path is on the volume that all pods share.
output_dir: /shared/run
task: classification
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: /shared/data/train.tsv
  eval: /shared/data/dev.tsv
  text: [sentence]
  label: label
train:
  global_batch_size: 256
optimizer:
  lr: 5.0e-5
cluster:
  servers: 2  # The least number of server pods. The job grows by each further one.
  replicas: 2
