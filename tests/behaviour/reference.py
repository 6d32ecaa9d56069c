"""Tiny language models, and their probabilities computed plainly: one text at a time, whole."""

import math
from functools import cache

import torch
import transformers

from tests import tiny_models

MASKED = ("bert", "xlmr", "albert", "modernbert", "convbert")


def build_language_model(kind, folder, seed=1234, **settings):
    every = tiny_models.KINDS | tiny_models.OTHER_KINDS | tiny_models.ARCHITECTURES
    make_tokenizer, model_type, usual = every[kind]
    tokenizer = make_tokenizer()
    if kind in MASKED:
        tokenizer.add_special_tokens({"mask_token": "[MASK]"})
    config = transformers.AutoConfig.for_model(
        model_type,
        max_position_embeddings=tiny_models.POSITIONS,
        initializer_range=0.2,
        **tiny_models.SIZE | {"vocab_size": len(tokenizer)} | usual | settings,
    )
    if kind == "gemma":
        config.final_logit_softcapping = 2.0
    torch.manual_seed(seed)
    model = _auto(kind in MASKED).from_config(config)
    if (bias := model.get_output_embeddings().bias) is not None:
        torch.nn.init.normal_(bias)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def _auto(masked):
    return transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM


@cache
def loaded(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return _auto(tokenizer.mask_token).from_pretrained(folder).eval(), tokenizer


@torch.no_grad()
def log2_rows(model, ids):
    return model(torch.tensor([ids])).logits[0].double().log_softmax(-1) / math.log(2)


def token_bits(folder, text):
    model, tokenizer = loaded(folder)
    if tokenizer.mask_token is None:
        ids = tokenizer(text, add_special_tokens=False)["input_ids"]
        rows = log2_rows(model, [tokenizer.bos_token_id, *ids])
        return [-rows[place, id_].item() for place, id_ in enumerate(ids)]
    encoded = tokenizer(text)
    ids, words, bits = encoded["input_ids"], encoded.word_ids(), []
    for place in range(1, len(ids) - 1):
        hidden = [n >= place and word == words[place] for n, word in enumerate(words)]
        masked = [tokenizer.mask_token_id if h else i for i, h in zip(ids, hidden, strict=True)]
        bits.append(-log2_rows(model, masked)[place, ids[place]].item())
    return bits


def prefix_bits(folder, words, *, corrected):
    """Of a text's beginning with these words; if `corrected`, with these whole words."""
    model, tokenizer = loaded(folder)
    text = " ".join(words)
    bits = sum(token_bits(folder, text))
    if not corrected:
        return bits
    ids = tokenizer(text, add_special_tokens=False)["input_ids"]
    rows = 2 ** log2_rows(model, [tokenizer.bos_token_id, *ids])
    pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    marker = "▁" if "▁" in pieces else "Ġ"
    spaced = torch.tensor([piece[0] == marker for piece in pieces])
    ending = spaced | (torch.arange(len(pieces)) == tokenizer.eos_token_id)
    starting = ending if spaced[ids[0]] else ~spaced
    return bits - math.log2(rows[-1][ending].sum() / rows[0][starting].sum())


def word_bits(folder, words, *, corrected=True):
    totals = [prefix_bits(folder, words[:n], corrected=corrected) for n in range(1, len(words) + 1)]
    return [after - before for before, after in zip([0, *totals], totals, strict=False)]
