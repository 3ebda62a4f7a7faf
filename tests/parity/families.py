"""Tiny members of the encoder family: width 32, two layers, and a tokenizer of the right kind."""

from dataclasses import dataclass, field

from transformers import AutoConfig, BertTokenizer

from tests.parity.tiny_tokenizers import tiny_tokenizer

# The sites of models/encoder/bert_layer.h.
EMBEDDINGS, HEAD, POOLER_INPUT = 0, 1, 0xFFFF
PROBABILITIES, ATTENTION_OUTPUT, FEED_FORWARD_OUTPUT, SITES_PER_LAYER = 2, 3, 4, 3
LAYERS = 2


@dataclass
class Family:
    model_type: str
    tokenizer_kind: str
    fields: dict  # Those of config.json, but for the rates of dropout.
    rates: dict  # They all differ, so that one in another's place shows.
    layer_sites: tuple = (PROBABILITIES, ATTENTION_OUTPUT, FEED_FORWARD_OUTPUT)
    # The head's sites, by the end of its class's name.
    head_sites: dict = field(default_factory=lambda: {"Classification": [HEAD]})
    first_position: int = 0

    def tokenizer(self, vocabulary, add_prefix_space):
        if self.tokenizer_kind == "wordpiece":
            return BertTokenizer(vocab={token: i for i, token in enumerate(vocabulary)})
        words = " ".join(token for token in vocabulary if token.isalnum())
        settings = {"add_prefix_space": True} if add_prefix_space else {}
        return tiny_tokenizer(self.tokenizer_kind, [words] * 2, size=500, **settings)

    def config(self, tokenizer, positions, dropout, **head):
        return AutoConfig.for_model(
            self.model_type,
            vocab_size=len(tokenizer),
            max_position_embeddings=self.first_position + positions,
            **self.fields,
            **(self.rates if dropout else dict.fromkeys(self.rates, 0)),
            **head,
        )

    def dropout_sites(self, model):
        """Shoal's site for each use of dropout in a forward pass of `model`, in order."""
        name = type(model).__name__
        head = next((sites for end, sites in self.head_sites.items() if name.endswith(end)), [])
        layers = [site + SITES_PER_LAYER * i for i in range(LAYERS) for site in self.layer_sites]
        return [EMBEDDINGS, *layers, *head]


SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 2,
    "intermediate_size": 72,
}
RATES = {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.2}


def roberta(model_type, tokenizer_kind, fields, rates):
    return Family(
        model_type,
        tokenizer_kind,
        SIZES | {"layer_norm_eps": 1e-5} | fields,
        RATES | rates,
        head_sites={"SequenceClassification": [POOLER_INPUT, HEAD], "TokenClassification": [HEAD]},
        first_position=2,
    )


BERT = Family("bert", "wordpiece", SIZES, RATES)
# As multilingual MiniLM, this takes the first token of every sample for its pad token.
BERT_WITH_UNIGRAM = Family("bert", "unigram", SIZES | {"pad_token_id": 0}, RATES)
FAMILIES = {
    "roberta": roberta("roberta", "bpe", {"type_vocab_size": 1}, {"classifier_dropout": 0.3}),
    # The masked LM's head keeps the exact GELU, and no token has the second type.
    "xlm-roberta": roberta("xlm-roberta", "unigram", {"hidden_act": "tanh"}, {}),
    "distilbert": Family(
        "distilbert",
        "wordpiece",
        {"dim": 32, "n_layers": LAYERS, "n_heads": 2, "hidden_dim": 72},
        {"dropout": 0.1, "attention_dropout": 0.2, "seq_classif_dropout": 0.3, "qa_dropout": 0.15},
        layer_sites=(PROBABILITIES, FEED_FORWARD_OUTPUT),
        head_sites={"Classification": [HEAD], "QuestionAnswering": [HEAD]},
    ),
}
