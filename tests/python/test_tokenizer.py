"""Token ids against Hugging Face's tokenizers."""

import json
import random
import subprocess
import unicodedata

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


def random_texts(count):
    """Pieces of those above, and any characters that Unicode 3.2 had and whose category is still the same."""
    draw = random.Random(0)
    letters = map(chr, range(0x30000))
    old = [c for c in letters if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) not in ("Cn", "Cs")]
    pieces = [piece for text in TEXTS[:-1] for piece in text.split(" ")] + [" "] * 60
    return ["".join(draw.choice(draw.choice([pieces, pieces, old])) for _ in range(12)) for _ in range(count)]


def run(binaries, path, texts):
    lines = "".join(json.dumps(text) + "\n" for text in texts)
    return subprocess.run([binaries / "dump_tokens", path], input=lines, capture_output=True, text=True)


def assert_same_ids(binaries, path):
    oracle = Tokenizer.from_file(str(path))
    oracle.no_padding()
    oracle.no_truncation()
    texts = TEXTS + random_texts(3000)
    result = run(binaries, path, texts)
    assert result.returncode == 0, result.stderr
    for text, line in zip(texts, result.stdout.splitlines(), strict=True):
        assert json.loads(line) == oracle.encode(text).ids, ascii(text)


@pytest.mark.parametrize(
    "name",
    [MINILM, DISTILGPT2, "google-bert/bert-base-cased", "FacebookAI/roberta-base"],
)
def test_published_tokenizers(name, binaries):
    assert_same_ids(binaries, hf_hub_download(name, "tokenizer.json"))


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
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(True)])
    return tokenizer, trainers.BpeTrainer()


def word_piece_from_parts():
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFKD(), normalizers.Lowercase(), normalizers.StripAccents()]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer, trainers.WordPieceTrainer(special_tokens=["[UNK]", "[CLS]", "[SEP]"])


@pytest.mark.parametrize("make", [like_llama_3, with_digits_and_few_bytes, word_piece_from_parts])
def test_other_components(make, binaries, tmp_path):
    tokenizer, trainer = make()
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.add_tokens([AddedToken("and", single_word=True), AddedToken("<tag>", lstrip=True, rstrip=True), "Héllo"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(binaries, tmp_path / "tokenizer.json")


def test_sentencepiece_is_refused_by_name(binaries):
    result = run(binaries, hf_hub_download("google-t5/t5-small", "tokenizer.json"), [])
    assert result.returncode == 1
    assert "Unigram is not supported" in result.stderr
