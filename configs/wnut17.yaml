# Fine-tunes BERT-base on the emerging and rare entities of WNUT-17 (Derczynski et al. 2017).
#
#   shoal fetch wnut17
output_dir: runs/wnut17
task: token_classification
model:
  pretrained: google-bert/bert-base-cased
data:
  train: data/wnut17/wnut17train.conll
  eval: data/wnut17/emerging.dev.conll
  max_length: 256
train:
  global_batch_size: 32
  epochs: 3
optimizer:
  lr: 5.0e-5
