"""Token ids against tokenizers, in the release that transformers pins and in the one that saves format 2.0."""

import functools
import json
import os
import random
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from architectures import DISTILGPT2, MINILM
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

TEXTS = [
    "",
    " ",
    "Héllo, wörld! Ça va? Ångström naïve İstanbul ǅ ΟΔΟΣ ß ẞ ﬁn e\u0301 a\u0323\u0307",
    "日本語のテキスト、中文文本。한국어 텍스트 𠀀𫠠 ｶﾀｶﾅ Ｆｕｌｌ",
    "👍🏽 👨‍👩‍👧‍👦 🇩🇪 ❤️ 🫠 1️⃣",
    "nul\0 bell\a esc\x1b del\x7f nel\x85 zero\u200bwidth soft\xadhyphen \ufeffbom \ufffd \ue000 \u180e \U000e0001",
    "tabs\tand\r\nbreaks\n\n  \n   spaces\u00a0\u2003\u3000\u2028 end  ",
    "It's they'RE I'll 3.14 1,000,000 ²³ ½ ٣٤ $5+6=11 a_b <tag> `q` ~x| «quoted» — dash…",
    "[CLS] a[SEP]b [MASK] [mask] <|endoftext|> x<|endoftext|>y  <mask> z <s></s> <|im_start|>",
    "مرحبا بالعالم שָׁלוֹם नमस्ते दुनिया สวัสดี",
    "x" * 100 + " " + "y" * 101 + " " + "ab" * 3000 + " " * 500 + "!" * 300,
]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


@functools.cache
def random_texts(count):
    """Pieces of those above, and any characters that Unicode 3.2 had and whose category is still the same."""
    draw = random.Random(0)
    letters = map(chr, range(0x30000))
    old = [c for c in letters if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) not in ("Cn", "Cs")]
    pieces = [piece for text in TEXTS[:-1] for piece in text.split(" ")] + [" "] * 60
    return ["".join(draw.choice(draw.choice([pieces, pieces, old])) for _ in range(12)) for _ in range(count)]


def run(command, texts, env=None):
    lines = "".join(json.dumps(text) + "\n" for text in texts)
    return subprocess.run(command, input=lines, capture_output=True, text=True, env=env)


def ids_from(command, texts, env=None):
    result = run(command, texts, env)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def by_pinned_release(path, texts, _folder):
    oracle = Tokenizer.from_file(str(path))
    oracle.no_padding()
    oracle.no_truncation()
    return path, [oracle.encode(text).ids for text in texts]


def by_newest_release(path, texts, folder):
    if "KINDLING_TOKENIZERS" not in os.environ:
        pytest.skip("scripts/test-oracles installs that release")
    saved = folder / "saved.json"
    command = [sys.executable, Path(__file__).with_name("newest_tokenizers.py"), path, saved]
    ids = ids_from(command, texts, {**os.environ, "PYTHONPATH": os.environ["KINDLING_TOKENIZERS"]})
    assert json.loads(saved.read_text())["version"] == "2.0"
    return saved, ids


@pytest.fixture(params=[by_pinned_release, by_newest_release])
def oracle(request):
    return request.param


@pytest.fixture
def assert_same_ids(oracle, binaries, tmp_path):
    def compare(path, count=3000):
        texts = TEXTS + random_texts(count)
        path, expected = oracle(path, texts, tmp_path)
        for text, ours, theirs in zip(texts, ids_from([binaries / "dump_tokens", path], texts), expected, strict=True):
            assert ours == theirs, ascii(text)

    return compare


@pytest.mark.parametrize(
    "name",
    [
        *[MINILM, DISTILGPT2, "google-bert/bert-base-cased", "FacebookAI/roberta-base"],
        *["google-t5/t5-small", "google/flan-t5-small", "FacebookAI/xlm-roberta-base"],
    ],
)
def test_published_tokenizers(name, assert_same_ids):
    assert_same_ids(hf_hub_download(name, "tokenizer.json"))


def like_llama_3():
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    words = r"(?i:'s|'t|'re|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    split = pre_tokenizers.Split(Regex(words), "isolated")
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    template = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer, trainers.BpeTrainer(special_tokens=["<s>"], initial_alphabet=pre_tokenizers.ByteLevel.alphabet())


def with_digits_and_few_bytes():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)])
    return tokenizer, trainers.BpeTrainer()


def with_a_space_in_front():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(True)
    return tokenizer, trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet())


def word_piece_from_parts():
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFKD(), normalizers.Lowercase(), normalizers.StripAccents()]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer, trainers.WordPieceTrainer(special_tokens=["[UNK]", "[CLS]", "[SEP]"])


def with_fallback(**parts):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    return tokenizer, trainers.BpeTrainer(special_tokens=["<unk>", "<s>", *BYTES], vocab_size=900, limit_alphabet=90)


def like_llama_2():
    return with_fallback(normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]))


def like_mistral():
    return with_fallback(pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme="first", split=False))


def like_gemma():
    return with_fallback(pre_tokenizer=pre_tokenizers.Split(" ", "merged_with_previous"))


def with_unknown_letters():
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    return tokenizer, trainers.BpeTrainer(special_tokens=["<unk>"], limit_alphabet=90)


def like_deberta():
    tokenizer = Tokenizer(models.Unigram())
    spaces = normalizers.Replace(Regex(r"\s{2,}|[\n\r\t]"), " ")
    tokenizer.normalizer = normalizers.Sequence([normalizers.Nmt(), spaces, normalizers.Strip()])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return tokenizer, trainers.UnigramTrainer(special_tokens=["<unk>"], unk_token="<unk>", vocab_size=400)


def test_a_unigram_that_falls_back_to_bytes(assert_same_ids, tmp_path):
    pieces = [(piece, -1.0 - i / 7) for i, piece in enumerate(["<unk>", "▁", "a", "b", "ab", "▁a", "é", *BYTES])]
    tokenizer = Tokenizer(models.Unigram(pieces, 0, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    tokenizer.save(str(tmp_path / "a.json"))
    assert_same_ids(tmp_path / "a.json", 300)


@pytest.mark.parametrize(
    "make",
    [
        *[like_llama_3, with_digits_and_few_bytes, with_a_space_in_front, word_piece_from_parts],
        *[like_llama_2, like_mistral, like_gemma, with_unknown_letters, like_deberta],
    ],
)
def test_other_components(make, assert_same_ids, tmp_path):
    tokenizer, trainer = make()
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.add_tokens([AddedToken("and", single_word=True), AddedToken("<tag>", lstrip=True, rstrip=True), "Héllo"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(tmp_path / "tokenizer.json")


def showing_its_cuts(path, pre_tokenizer):
    """Each character is a token, and has another id at the start of a word."""
    letters = sorted(set("".join(TEXTS)))
    tokens = ["[UNK]", *letters, *("##" + letter for letter in letters)]
    model = models.WordPiece(
        {token: i for i, token in enumerate(tokens)}, unk_token="[UNK]", max_input_chars_per_word=200
    )
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.save(str(path))
    return path


@pytest.mark.parametrize(
    "pattern",
    [
        r" ?[^(\s|[.,!?…。，、।۔،])]+",  # BLOOM's
        r"\p{N}{1,2}+|\p{L}{2}+|\s++",
        r"\p{Han}+|[\p{L}\p{M}&&[^\p{Han}a-f]]+|[^\S&&[^\t]]",
        r"\w+|[\W\d]",
        r"\d{1,2}(?=(?:\d{2})*\b)|\B\p{Ll}",
        r"^\s+|\s+$|\s^|'(?i:[sdmt]|ll|re)|\u00e9|\x41|\v",
        r"\d*|(?=\p{Lu})",
    ],
)
def test_patterns_that_pcre2_would_read_otherwise(pattern, assert_same_ids, tmp_path):
    assert_same_ids(showing_its_cuts(tmp_path / "a.json", pre_tokenizers.Split(Regex(pattern), "isolated")), 300)


@pytest.mark.parametrize("oracle", [by_newest_release])
def test_the_syntax_of_fancy_regex(assert_same_ids, tmp_path):
    file = json.loads(showing_its_cuts(tmp_path / "a.json", None).read_text())
    regex = {"pattern": r"^.|\p{N}{1,2}+|\w+|\s$", "syntax": "fancy_regex"}
    file |= {"version": "2.0", "pre_tokenizer": {"type": "Split", "pattern": {"Regex": regex}}}
    file["model"]["max_input_chars_per_word"] = None
    (tmp_path / "a.json").write_text(json.dumps(file))
    assert_same_ids(tmp_path / "a.json", 300)


@pytest.mark.parametrize("oracle", [by_pinned_release])
def test_a_space_in_front_of_each_piece(assert_same_ids, tmp_path):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(True)])
    tokenizer.train_from_iterator(TEXTS, trainers.BpeTrainer())
    tokenizer.save(str(tmp_path / "a.json"))
    assert_same_ids(tmp_path / "a.json", 300)


def test_added_tokens_are_numbered_by_their_order(assert_same_ids, tmp_path):
    file = json.loads(showing_its_cuts(tmp_path / "a.json", pre_tokenizers.Whitespace()).read_text())
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    file["added_tokens"] = [{"id": 900 - i, "content": text, **flags} for i, text in enumerate(["<tag>", "a", "[SEP]"])]
    (tmp_path / "a.json").write_text(json.dumps(file))
    assert_same_ids(tmp_path / "a.json", 30)
