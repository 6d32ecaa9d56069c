"""Tiny models with real architectures and tokenizer types, built without the network."""

import string
from collections import Counter

import torch
import transformers
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from synprobe.syntax.sample import sample_treebank

CORPUS = [" ".join(sentence.words) for sentence in sample_treebank().splits["train"]]
COMMON = [word for word, _ in Counter(" ".join(CORPUS).split()).most_common(60) if len(word) > 1]
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "我们喜欢猫Ġ"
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


def _with_bytes(pieces):
    return ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]


def _bos_first(tokenizer):
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return wrapped(tokenizer, unk_token="<unk>", bos_token="<s>", eos_token="</s>")


def llm_jp_like():
    """Unigram with byte fallback. Its normaliser puts a ▁ first, which has an empty span."""
    pieces = _with_bytes(["▁", "们喜", *(f"▁{word}" for word in COMMON), *CHARACTERS])
    tokenizer = Tokenizer(models.Unigram([(p, -5.0) for p in pieces], unk_id=0, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Replace(Regex("(?<!\\n)^"), "▁"), normalizers.Replace(" ", "▁")]
    )
    return _bos_first(tokenizer)


def gemma_like():
    """BPE with byte fallback and no pre-tokenizer: spaces are ▁ inside the pieces."""
    merges = [("t", "h"), ("th", "e"), ("▁", "the"), ("▁", "▁"), ("们", "喜")]
    pieces = _with_bytes(["▁", *CHARACTERS, *map("".join, merges)])
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    return _bos_first(tokenizer)


def t5_like():
    tokenizer = sentence_piece()
    template = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 2)])
    tokenizer.backend_tokenizer.post_processor = template
    return tokenizer


OTHER_KINDS = {
    "llm-jp": (llm_jp_like, "llama", {"intermediate_size": 64}),
    "gemma": (
        gemma_like,
        "gemma3_text",
        {"intermediate_size": 64, "head_dim": 16, "num_key_value_heads": 1, "sliding_window": 8},
    ),
    "deberta-1": (word_piece, "deberta", {"intermediate_size": 64}),
    "t5": (t5_like, "t5", {"d_ff": 64, "d_kv": 16}),
    "canine": (
        transformers.CanineTokenizer,
        "canine",
        {"intermediate_size": 64, "num_hash_buckets": 256},
    ),
}
KINDS = {
    "bert": (word_piece, "bert", {"intermediate_size": 64}),
    "xlmr": (sentence_piece, "xlm-roberta", {"intermediate_size": 64}),
    "gpt2": (byte_level, "gpt2", {"bos_token_id": 0, "eos_token_id": 0}),
    "llama": (byte_level, "llama", {"intermediate_size": 64}),
    # Its convolutions read the padding, mask or no mask.
    "convbert": (word_piece, "convbert", {"intermediate_size": 64, "embedding_size": 32}),
}
_MLP = {"intermediate_size": 64}
_GROUPED = _MLP | {"num_key_value_heads": 1}
# What users bring today. Each is held to a plain forward pass, loaded and streamed.
ARCHITECTURES = {
    "albert": (word_piece, "albert", _MLP | {"embedding_size": 16}),
    "electra": (word_piece, "electra", _MLP | {"embedding_size": 16}),
    "deberta": (
        word_piece,
        "deberta-v2",
        _MLP | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8},
    ),
    "modernbert": (word_piece, "modernbert", _MLP | {"pad_token_id": 0, "local_attention": 4}),
    "xlm": (word_piece, "xlm", {"pad_index": 0}),
    "byt5": (transformers.ByT5Tokenizer, "t5", {"d_ff": 64, "d_kv": 16}),
    "pythia": (byte_level, "gpt_neox", _MLP),
    "falcon": (byte_level, "falcon", {}),
    "mixtral": (byte_level, "mixtral", _GROUPED | {"num_local_experts": 4}),
    "qwen-moe": (
        byte_level,
        "qwen2_moe",
        _GROUPED
        | {"num_experts": 4, "num_experts_per_tok": 2}
        | {"moe_intermediate_size": 16, "shared_expert_intermediate_size": 16},
    ),
    "mamba": (byte_level, "mamba", {"state_size": 4}),
    "falcon-mamba": (byte_level, "falcon_mamba", {"state_size": 4}),
    "mamba2": (
        byte_level,
        "mamba2",
        {"state_size": 4, "num_heads": 4, "head_dim": 16, "n_groups": 1, "chunk_size": 8},
    ),
    "rwkv": (byte_level, "rwkv", {"rescale_every": 2}),
}


def build(kind, folder, *, edit=None, tokenizer=None, dtype=torch.float32, config=(), **saving):
    make_tokenizer, model_type, settings = (KINDS | OTHER_KINDS | ARCHITECTURES)[kind]
    tokenizer = tokenizer or make_tokenizer()
    config = transformers.AutoConfig.for_model(
        model_type,
        max_position_embeddings=256 if kind == "canine" else POSITIONS,
        initializer_range=0.1,
        **SIZE | {"vocab_size": len(tokenizer)} | settings | dict(config),
    )
    torch.manual_seed(1234)
    model = transformers.AutoModel.from_config(config)
    if edit:
        with torch.no_grad():
            edit(model)
    model.to(dtype).save_pretrained(folder, **saving)
    tokenizer.save_pretrained(folder)
    return folder


def slow_word_piece(folder, **options):
    """A Japanese BERT's, but for its dictionary of words."""
    vocabulary = word_piece().get_vocab()
    pieces = [*sorted(vocabulary, key=vocabulary.get), "[MASK]", "喜欢", "##喜欢"]
    (folder / "vocab.txt").write_text("\n".join(pieces))
    return transformers.BertJapaneseTokenizer(str(folder / "vocab.txt"), **options)


def phobert_like(folder):
    pieces = [*CHARACTERS, *(f"{character}@@" for character in CHARACTERS), "th@@", "the"]
    (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
    (folder / "bpe.codes").write_text("t h 9\nth e</w> 8\n")
    return transformers.PhobertTokenizer(str(folder / "vocab.txt"), str(folder / "bpe.codes"))
