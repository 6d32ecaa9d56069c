"""Tiny models with real architectures and tokenizer types, built without the network."""

import string
from collections import Counter

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from synprobe.syntax.sample import sample_treebank

CORPUS = [" ".join(sentence.words) for sentence in sample_treebank().splits["train"]]
COMMON = [word for word, _ in Counter(" ".join(CORPUS).split()).most_common(60) if len(word) > 1]
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "我们喜欢猫"
SIZE = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
POSITIONS = 48


def wrapped(tokenizer, **special):
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


def word_piece():
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *COMMON, *CHARACTERS]
    pieces += [f"##{character}" for character in CHARACTERS]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return wrapped(
        tokenizer, pad_token="[PAD]", unk_token="[UNK]", cls_token="[CLS]", sep_token="[SEP]"
    )


def sentence_piece():
    """Like XLM-R's: special tokens are in the vocabulary, and rare words start with a bare ▁."""
    pieces = [(piece, 0.0) for piece in ("<s>", "<pad>", "</s>", "<unk>")]
    pieces += [(piece, -5.0) for piece in ("▁", "们喜", *(f"▁{w}" for w in COMMON), *CHARACTERS)]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=3))
    tokenizer.normalizer = normalizers.Replace("\u200b", "")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return wrapped(
        tokenizer, bos_token="<s>", pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    )


def byte_level():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=420,
        special_tokens=["<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return wrapped(tokenizer, bos_token="<|end|>", eos_token="<|end|>", unk_token="<|end|>")


KINDS = {
    "bert": (word_piece, "bert", {"intermediate_size": 64}),
    "xlmr": (sentence_piece, "xlm-roberta", {"intermediate_size": 64}),
    "gpt2": (byte_level, "gpt2", {"bos_token_id": 0, "eos_token_id": 0}),
    "llama": (byte_level, "llama", {"intermediate_size": 64}),
    # Its convolutions read the padding, mask or no mask.
    "convbert": (word_piece, "convbert", {"intermediate_size": 64, "embedding_size": 32}),
}


def build(kind, folder, *, edit=None, tokenizer=None, dtype=torch.float32, **saving):
    make_tokenizer, model_type, settings = KINDS[kind]
    tokenizer = tokenizer or make_tokenizer()
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=len(tokenizer),
        max_position_embeddings=POSITIONS,
        initializer_range=0.1,
        **SIZE,
        **settings,
    )
    torch.manual_seed(1234)
    model = transformers.AutoModel.from_config(config)
    if edit:
        with torch.no_grad():
            edit(model)
    model.to(dtype).save_pretrained(folder, **saving)
    tokenizer.save_pretrained(folder)
    return folder
