# Fine-tunes BERT-base on the Recognising Textual Entailment challenges 1, 2, 3 and 5,
# as GLUE has them.
#
#   shoal fetch rte
output_dir: runs/rte
task: classification
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/rte/train.tsv
  eval: data/rte/dev.tsv
  text: [sentence1, sentence2]
  label: label
  labels: [entailment, not_entailment]
  quoting: none
  max_length: 128
train:
  global_batch_size: 32
  epochs: 3
optimizer:
  lr: 2.0e-5
