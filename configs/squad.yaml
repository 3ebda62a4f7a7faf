# Fine-tunes BERT-base on the Stanford Question Answering Dataset 1.1 (Rajpurkar et al. 2016).
#
#   shoal fetch squad
output_dir: runs/squad
task: question_answering
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/squad/train-v1.1.json
  eval: data/squad/dev-v1.1.json
  max_length: 384
  doc_stride: 128
train:
  global_batch_size: 12
  epochs: 2
optimizer:
  lr: 3.0e-5
