# Fine-tunes BERT-base on the Corpus of Linguistic Acceptability (Warstadt, Singh and Bowman 2018),
# as GLUE has it.
#
#   shoal fetch cola
output_dir: runs/cola
task: classification
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/cola/train.tsv
  eval: data/cola/dev.tsv
  text: [3]
  label: 1
  labels: [unacceptable, acceptable]
  quoting: none
  max_length: 128
train:
  global_batch_size: 32
  epochs: 3
optimizer:
  lr: 2.0e-5
