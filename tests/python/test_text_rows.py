"""The ids and labels of each text task, against those that transformers makes."""

import functools
import json
import random
import subprocess

import pandas as pd
import pytest
import transformers
from architectures import DISTILGPT2, MINILM, SMOLLM

LABEL, NUMBER, TAGS, ANSWER, DECODER_ANSWER, CHAT = range(1, 7)
T5, XLM_R, ROBERTA = "google-t5/t5-small", "FacebookAI/xlm-roberta-base", "FacebookAI/roberta-base"
WORDS = [
    "Ça",
    "va",
    "naïve",
    "Ångström",
    "日本語",
    "中文",
    "한국어",
    "👍🏽",
    "🇩🇪",
    "it's",
    "3.14",
    "unbelievably",
    "ﬁn",
    "a",
]
load = functools.cache(transformers.AutoTokenizer.from_pretrained)


def texts(count, seed=0, most=12):
    draw = random.Random(seed)
    return [" ".join(draw.choices(WORDS, k=draw.randint(1, most))) for _ in range(count)]


def turns(*contents, system=None):
    said = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(contents)]
    return [{"role": "system", "content": system}] * (system is not None) + said


CHATS = [turns(*texts(2 + 2 * (i % 3), seed=i), system="Sé breve. " if i % 2 else None) for i in range(6)]
CHATS.append(turns("  spaces \n", "\nand breaks\n\n", "Yes?", "Yes", "Unanswered"))


@pytest.fixture
def rows(tmp_path, binaries):
    def read(table, tokenizer, task, max_length, *columns, suffix=".jsonl", fails=False):
        tokenizer.save_pretrained(tmp_path)
        path, frame = tmp_path / f"rows{suffix}", pd.DataFrame(table)
        frame.to_parquet(path) if suffix == ".parquet" else frame.to_json(path, orient="records", lines=True)
        command = [binaries / "dump_text", path, tmp_path, str(task), str(max_length), *columns]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == fails, done.stderr
        return done.stderr if fails else json.loads(done.stdout) | {"warnings": done.stderr}

    return read


def padded(lists, length, value=-100):
    return [(each + [value] * length)[:length] for each in lists]


def unpadded(ours, name="input"):
    return [row[: int(sum(mask))] for row, mask in zip(ours[name], ours["attention_mask"], strict=True)]


@pytest.mark.parametrize("name", [MINILM, ROBERTA, XLM_R])
@pytest.mark.parametrize("length", [23, 24])
def test_pairs(name, length, rows):
    table = {"a": texts(200), "b": texts(200, seed=1), "y": [i % 2 for i in range(200)]}
    ours = rows(table, load(name), LABEL, length, "a", "y", "b")
    settings = {"truncation": True, "max_length": length, "padding": "max_length", "return_token_type_ids": True}
    theirs = load(name)(table["a"], table["b"], **settings)
    assert ours["input"] == theirs["input_ids"]
    assert ours["attention_mask"] == theirs["attention_mask"]
    assert ours["token_type_ids"] == theirs["token_type_ids"]


@pytest.mark.parametrize(("name", "suffix"), [(MINILM, ".jsonl"), (ROBERTA, ".parquet"), (XLM_R, ".jsonl")])
def test_tags_go_to_the_first_piece_of_each_word(name, suffix, rows):
    words = [["x", "\u200b", *text.split()] for text in texts(50)]
    tags = [[("B-X", "I-X", "O")[(i + len(word)) % 3] for i, word in enumerate(each)] for each in words]
    ours = rows({"words": words, "tags": tags}, load(name), TAGS, 20, "words", "tags", suffix=suffix)
    theirs = load(name)(words, is_split_into_words=True, truncation=True, max_length=20, padding="max_length")
    assert ours["input"] == theirs["input_ids"]
    for i, labels in enumerate(ours["target"]):
        numbers = theirs.word_ids(i)
        firsts = [None if word == before else word for before, word in zip([None, *numbers], numbers, strict=False)]
        assert labels == [-100 if word is None else ours["classes"].index(tags[i][word]) for word in firsts]


@pytest.mark.parametrize("name", [DISTILGPT2, SMOLLM])
def test_only_the_answer_counts_and_a_row_without_it_is_named(name, rows):
    tokenizer, table = load(name), {"q": texts(60), "a": texts(60, seed=1)}
    ours = rows(table, tokenizer, ANSWER, 32, "q", "a")
    prompts = tokenizer(table["q"])["input_ids"]
    answers = [[*ids, tokenizer.eos_token_id] for ids in tokenizer(table["a"], add_special_tokens=False)["input_ids"]]
    kept = [(prompt, answer) for prompt, answer in zip(prompts, answers, strict=True) if len(prompt) < 32]
    assert unpadded(ours) == [(prompt + answer)[:32] for prompt, answer in kept]
    assert ours["labels"] == padded([[-100] * len(prompt) + answer for prompt, answer in kept], 32)
    assert ours["target"] == [[*row[1:], -100] for row in ours["labels"]]
    first = next(i for i, prompt in enumerate(prompts) if len(prompt) >= 32)
    assert f"left out {60 - len(kept)} rows whose answer lies beyond max_length" in ours["warnings"]
    assert f"the first is line {first + 1}\n" in ours["warnings"]
    assert "only 1 row whose" in rows({"q": ["a b c"], "a": ["d"]}, tokenizer, ANSWER, 2, "q", "a", fails=True)


def test_the_answer_of_an_encoder_decoder(rows):
    table = {"q": texts(60), "a": texts(60, seed=1)}
    ours = rows(table, load(T5), DECODER_ANSWER, 24, "q", "a")
    theirs = load(T5)(table["q"], text_target=table["a"], truncation=True, max_length=24)
    assert unpadded(ours) == theirs["input_ids"]
    assert ours["target"] == padded(theirs["labels"], 24)


def with_template(template):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    tokenizer.chat_template = template
    return tokenizer


# "«" and "»" stand around the assistant's turns.
TEMPLATES = {
    "blocks": """{{- bos_token }}
{%- set ns = namespace(system='', turns=0) %}
{%- if messages[0]['role'] == 'system' %}
    {%- set ns.system = messages[0].content | trim %}
    {%- set messages = messages[1:] %}
{%- elif strftime_now is defined %}
    {%- set ns.system = "It is " ~ strftime_now("%Y") + '.' %}
{%- endif %}
{# The header of a turn. #}
{% macro header(role, end='\\n') -%}
    <|im_start|>{{ role | capitalize }}{{ end }}
{%- endmacro %}
{{ header('system', end=': ') ~ ns.system }}
{% for message in messages if message.role in ('user', 'assistant') %}
    {% if (message.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Alternate!') }}{% endif %}
    {% set ns.turns = ns.turns + 1 %}
    {% if message.role is not equalto 'assistant' %}
{{ header(message.role) }}{{ message.content.strip() | tojson }} {{ ns.turns }}{{ eos_token }}
        {% continue %}
    {% endif %}
{{ header('assistant') }}«{{ message.get('content', '').split('</think>')[-1].lstrip('\\n') }}{{ eos_token }}
»{% endfor %}
{%- if add_generation_prompt and not tools %}{{ header('assistant') }}{% endif %}
""",
    # It also moves the system's words to the last question.
    "marks_the_end": "{% for m in messages if m.role != 'system' %}{% if m.role == 'assistant' %}"
    "«{{ m.content | trim }}<|im_end|>{{ '.' if loop.last }}»{% else %}<|im_start|>"
    "{{ messages[0].content if loop.last and messages[0].role == 'system' }}{{ m.content }}<|endoftext|>{% endif %}"
    "{% endfor %}",
}


@pytest.mark.parametrize("is_marked", [False, True])
@pytest.mark.parametrize("name", TEMPLATES)
def test_chats_have_the_templates_ids_and_labels(name, is_marked, rows):
    marked = TEMPLATES[name].replace("«", "{% generation %}").replace("»", "{%+ endgeneration +%}")
    template = marked if is_marked else TEMPLATES[name].replace("«", "").replace("»", "")
    ours = rows({"messages": CHATS}, with_template(template), CHAT, 512, "messages")
    theirs = with_template(marked).apply_chat_template(CHATS, return_dict=True, return_assistant_tokens_mask=True)
    assert unpadded(ours) == theirs["input_ids"]
    assert [[int(label >= 0) for label in row] for row in unpadded(ours, "labels")] == theirs["assistant_masks"]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_chats_of_a_published_model(suffix, rows):
    tokenizer, chats = load(SMOLLM), CHATS[:-1]
    ours = rows({"messages": [*chats, turns("No answer")]}, tokenizer, CHAT, 512, "messages", suffix=suffix)
    assert "left out 1 row with no answer" in ours["warnings"]

    def ids_of(chat, **settings):
        return tokenizer.apply_chat_template(chat, return_dict=True, **settings)["input_ids"]

    assert unpadded(ours) == [ids_of(chat) for chat in chats]
    for chat, labels in zip(chats, unpadded(ours, "labels"), strict=True):
        expected = []
        for i in (i for i, message in enumerate(chat) if message["role"] == "assistant"):
            begin = len(ids_of(chat[:i], add_generation_prompt=True))
            expected += [-100] * (begin - len(expected)) + ids_of(chat[: i + 1])[begin:]
        assert labels == expected


EXPRESSIONS = """
    -7 // 2; -7 % 3; 2 + 3 * 4 - 1; 'ab' * 2; 1 == true; none; nothing; 1.5; 'é中x'[1:][::-1]; [1, 2, 3][-1]; 'a' 'b';
    [3, 4, 5][:-1] | join('+'); 'é中' | length; ' a\\u00a0' | trim; 'xxaxx'.rstrip('x'); 'a,b,c'.split(',', 1) | last;
    'aXa'.replace('a', 'b', 1); 'ab'.endswith(('x', 'b')); nothing | default('d'); '' | default('d', true); 0 or 'x';
    {'b': [1, none], 'a': 'é"'} | tojson; {'a': [1], 'b': {} } | tojson(indent=2); 'é' | tojson(ensure_ascii=true);
    {'b': 1, 'A': 2} | dictsort | map('first') | join; range(5, 0, -2) | list | join; 'a' not in ['b']; 'a' if 0;
    messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | first; messages.0.role | upper;
    messages[0] is mapping; 'a' is iterable; nothing is sequence; true is number; 3 is odd; not 1 is none; 'b' > 'a';
    1 < 2 < 2; '12' | int + 1
"""


def test_expressions_mean_what_they_do_to_jinja(rows):
    printed = "".join(f"{{{{ {each} }}}}|" for each in EXPRESSIONS.split(";"))
    tokenizer = with_template(printed + "{% generation %} Done{% endgeneration %}")
    [ours] = unpadded(rows({"messages": CHATS[:1]}, tokenizer, CHAT, 1024, "messages"))
    assert tokenizer.decode([int(each) for each in ours]) == tokenizer.apply_chat_template(CHATS[0], tokenize=False)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ messages | wordwrap }}", 'cannot reproduce the filter "wordwrap"'),
        ("\n{% include 'other' %}", 'line 2: Kindling cannot reproduce the tag "include"'),
        ("{{ messages }}", "cannot reproduce how Python prints an array"),
        ("{{ raise_exception('No chats!') }}", 'line 1: the chat template: it refuses the chat: "No chats!"'),
        ("{{ messages | length }} messages", "does not show where the assistant's turn is"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nested more than"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "a million steps"),
        (None, "has no chat template"),
    ],
)
def test_a_template_that_cannot_be_reproduced_is_refused(template, cause, rows):
    assert cause in rows({"messages": CHATS}, with_template(template), CHAT, 512, "messages", fails=True)
