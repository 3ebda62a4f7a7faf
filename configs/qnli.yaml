# Fine-tunes BERT-base on GLUE's Question Natural Language Inference, which is made from SQuAD
# (Rajpurkar et al. 2016).
#
#   shoal fetch qnli
output_dir: runs/qnli
task: classification
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/qnli/train.tsv
  eval: data/qnli/dev.tsv
  text: [question, sentence]
  label: label
  labels: [entailment, not_entailment]
  quoting: none
  max_length: 128
train:
  global_batch_size: 32
  epochs: 3
optimizer:
  lr: 2.0e-5
