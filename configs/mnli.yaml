# Fine-tunes BERT-base on Multi-Genre Natural Language Inference (Williams, Nangia and Bowman 2018),
# as GLUE has it. data.eval=data/mnli/dev_mismatched.tsv scores the genres that training lacks.
#
#   shoal fetch mnli
output_dir: runs/mnli
task: classification
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/mnli/train.tsv
  eval: data/mnli/dev_matched.tsv
  text: [sentence1, sentence2]
  label: gold_label
  labels: [entailment, neutral, contradiction]
  quoting: none
  max_length: 128
train:
  global_batch_size: 32
  epochs: 3
optimizer:
  lr: 2.0e-5
