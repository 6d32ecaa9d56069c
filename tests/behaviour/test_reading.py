"""Files of pairs, suites and formulas, as their makers and users save them."""

import json
import shutil

import pytest

from synprobe import SynprobeError
from synprobe.behaviour.formulas import parse_formula
from synprobe.behaviour.pair_files import read_pairs
from tests.support import served, written

PAIRS = [('Yes, "she" sleeps.', 'Yes, "she" sleep.'), ("Zoë runs; he sits.", "Zoë run; he sits.")]
ROWS = ['"Yes, ""she"" sleeps."|"Yes, ""she"" sleep."', '"Zoë runs; he sits."|"Zoë run; he sits."']


def table(header, delimiter, before="", after=""):
    rows = [before + row + after for row in ROWS]
    return "\n".join([*filter(None, [header]), *rows]).replace("|", delimiter) + "\n"


def read(path, **options):
    return read_pairs(path, charset="utf-8-sig", **options)


def sentences(pair_set):
    return [tuple(regions[1] for regions in item.sentences.values()) for item in pair_set.items]


BLIMP = [json.dumps({"sentence_good": g, "sentence_bad": b, "UID": "mine"}) for g, b in PAIRS]
FORMS = {
    "plain.csv": table("good|bad", ","),
    "no header.csv": table("", ","),
    "own header.csv": table("Sentence A|Sentence B", ","),
    "excel.csv": "\ufeffsep=;\r\n" + table("Grammatical|Ungrammatical|", ";", after="|\r"),
    "title.csv": "My pairs,,\n,,\n" + table("|good|bad", ",", before="|") + ",,\n",
    "excel.tsv": table("Good sentence|Bad sentence", "\t"),
    "unquoted.txt": "".join(f" {good}\t{bad} \n" for good, bad in PAIRS),
    "swapped.tsv": "bad\tgood\n" + "".join(f"{bad}\t{good}\n" for good, bad in PAIRS),
    "multiblimp.tsv": table("sen|wrong_sen|verb|phenomenon", "\t", after="|v|SV-#"),
    "blimp.jsonl": "\n\n".join(BLIMP),
    "array.json": f"[{','.join(BLIMP)}]",
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pairs(name, tmp_path):
    found = read(written(tmp_path, name, FORMS[name]))
    assert sentences(found) == PAIRS
    group = {"multiblimp.tsv": "SV-#", "blimp.jsonl": "mine", "array.json": "mine"}.get(name)
    assert {item.group for item in found.items} == {group or name.partition(".")[0]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "good,bad\nA b.,A c.\nYes, he is.,Yes he be.\n", r"a.csv:3: 3 cells"),
        ("a.csv", "good,bad\nA b.,\n", r"a.csv:2: a sentence with no words"),
        ("a.csv", 'good,bad\nA b.,A c.\n"A b.,A c.\n', r"a.csv:3: cannot read this row"),
        ("a.csv", "x,y,z\n1,2,3\n", "name them with --columns"),
        ("a.csv", "bad,group\nA b.,x\n", "name them with --columns"),
        ("a.csv", "good,bad\n", "holds no rows"),
        ("a.csv", "", "holds no rows"),
        ("a.csv", "good,bad\nZoë,Zoe\n".encode("latin-1"), "a.csv:2: .*--charset"),
        ("a.jsonl", BLIMP[0] + '\n{"sentence_good": "A."}', "a.jsonl:2: a pair needs"),
        ("a.jsonl", BLIMP[0] + "\n" + BLIMP[1][:30], "a.jsonl:2: not JSON"),
        ("a.json", "[" * 10**5, "nested too deeply"),
        ("a.json", '{"items": []}', "no SyntaxGym suite"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_line(name, content, message, tmp_path):
    with pytest.raises(SynprobeError, match=message):
        read(written(tmp_path, name, content))


def test_a_folder_keeps_its_languages_apart_and_counts_no_copy(tmp_path):
    for language in ("cym", "eng"):
        written(tmp_path, f"{language}/data.tsv", FORMS["multiblimp.tsv"].replace("Yes", language))
    assert [item.group for item in read(tmp_path).items][::2] == ["cym/data/SV-#", "eng/data/SV-#"]
    shutil.copytree(tmp_path / "eng", tmp_path / "eng2")
    with pytest.raises(SynprobeError, match="is a copy of"):
        read(tmp_path)


def test_columns_can_be_named(tmp_path):
    path = written(tmp_path, "a.csv", table("Kind|one|two", ",", before="x|"))
    found = read(path, columns=["two", "one", "kind"])
    assert sentences(found) == [pair[::-1] for pair in PAIRS] and found.items[0].group == "x"


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(1;%a%) < (2;%a%)", True),
        ("(1;%a%) < (1;%a%)", False),
        ("(1;%a%) = 1.0001", True),
        ("5 - (2;%a%) - (1;%a%) = 2", True),
        ("[5 - [(2;%a%) - (1;%a%)]]>3.5 & ((*;%b-c%) > -1)", True),
        ("1 < 2 | 1 > 2 & 1 > 2", True),
        ("[1 < 2 | 1 > 2] & 1 > 2", False),
    ],
)
def test_a_formula_means_what_it_says(formula, expected):
    assert parse_formula(formula).holds(lambda region: region.number or 0) is expected


@pytest.mark.parametrize(
    "formula",
    ["", "1 +", "1 + 2", "1 < 2 < 3", "[1 < 2", "1 < 2]", "1 & 2", "print(1) < 2", "[" * 999],
    ids=lambda formula: formula[:12],
)
def test_anything_else_is_no_formula(formula):
    with pytest.raises(ValueError, match=r"should stand|compares|joins|closed|out of place|limit"):
        parse_formula(formula)


def test_blimp_is_downloaded_once_by_name(tmp_path, monkeypatch):
    written(tmp_path, "tree/blimp-master/data/mine.jsonl", FORMS["blimp.jsonl"])
    written(tmp_path, "tree/blimp-master/raw_results/other.jsonl", "{}")
    archive = tmp_path / "host/alexwarstadt/blimp/archive/master"
    shutil.make_archive(archive, "zip", tmp_path / "tree")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SYNPROBE_TREEBANKS", str(tmp_path / "kept"))
    with served(tmp_path / "host") as host:
        monkeypatch.setenv("SYNPROBE_TREEBANK_HOST", host.url)
        assert sentences(read("blimp")) == sentences(read("blimp")) == PAIRS
        assert len(host.requests) == 1 and read("blimp").name == "blimp"
        with pytest.raises(SynprobeError, match="cannot get syntaxgym"):
            read("syntaxgym")
