"""The tables against real tokenizers, on text that no fit has seen."""

import json
import statistics
import zlib
from pathlib import Path

import pytest
import tokguard
from peers import encoding

ROOT = Path(__file__).parents[2]
MODELS = [("gpt-4o", "o200k_base"), ("gpt-4", "cl100k_base")]
STORY = {
    "en": "The night train leaves from platform two. If you miss it, the next one is at six in the "
    "morning, and the waiting room closes at midnight, so bring a warm coat and something to read.",
    "de": "Der Nachtzug fährt von Gleis zwei ab. Wenn du ihn verpasst, kommt der nächste um sechs "
    "Uhr morgens, und der Warteraum schließt um Mitternacht. Nimm also einen warmen Mantel mit.",
    "es": "El tren nocturno sale del andén dos. Si lo pierdes, el siguiente pasa a las seis de la "
    "mañana y la sala de espera cierra a medianoche, así que lleva un abrigo y algo para leer.",
    "ru": "Ночной поезд отправляется со второй платформы. Если вы опоздаете, следующий будет "
    "только в шесть утра, а зал ожидания закрывается в полночь, так что возьмите тёплое пальто.",
    "zh": "夜班火车从二号站台出发。如果你错过了，下一班要等到早上六点，而候车室在午夜关门，"
    "所以请带上一件暖和的外套和一本可以读的书。",
    "ja": "夜行列車は二番線から出発します。乗り遅れると次は朝の六時で、待合室は真夜中に閉まるので、"
    "暖かいコートと何か読むものを持ってきてください。",
    "hi": "रात की ट्रेन दूसरे प्लेटफ़ॉर्म से जाती है। अगर वह छूट गई तो अगली सुबह छह बजे आएगी, "
    "और प्रतीक्षालय आधी रात को बंद हो जाता है, इसलिए गरम कोट साथ लाना।",
}


def error(text, model, name):
    truth = len(encoding(name).encode_ordinary(text))
    return abs(tokguard.count(text, model, method="fast") - truth) / max(truth, 100)


@pytest.mark.parametrize(("model", "name"), MODELS)
@pytest.mark.parametrize("pattern", ["src/**/*.rs", "python/**/*.py", "docs/*.md"])
def test_this_projects_own_files(model, name, pattern):
    errors = [error(path.read_text("utf-8"), model, name) for path in ROOT.glob(pattern)]
    assert len(errors) >= 5
    assert statistics.median(errors) < 0.04


@pytest.mark.parametrize(("model", "name"), MODELS)
@pytest.mark.parametrize("language", STORY)
def test_prose(model, name, language):
    assert error(STORY[language], model, name) < 0.07


@pytest.mark.parametrize(("model", "name"), MODELS)
@pytest.mark.parametrize("layout", [{"indent": 2}, {"separators": (",", ":")}, {}])
def test_json(model, name, layout):
    rows = [
        {"id": 7919 * i, "price": round(i * 1.37, 2), "status": "shipped", "notes": [text]}
        for i, text in enumerate(STORY.values())
    ]
    assert error(json.dumps(rows, **layout), model, name) < 0.07


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        (STORY["ru"], 44),
        (STORY["hi"], 66),
        (json.dumps([{"id": i, "tags": ["new"], "open": True} for i in range(20)], indent=2), 693),
        ("".join(map(chr, range(0x1F600, 0x1F640))), 125),
    ],
    ids=["ru", "hi", "json", "emoji"],
)
def test_qwen_3_5_where_its_vocabulary_differs_from_earlier_models(text, truth):
    """The true counts are those of the vocabulary in `tools/text/teachers.py`."""
    assert tokguard.count(text, "qwen3.5-27b", method="fast") == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize(("model", "digits_per_token"), [("gpt-4o", 3), ("qwen3-32b", 1)])
def test_long_numbers_follow_the_familys_grouping(model, digits_per_token):
    found = tokguard.count("3141592653" * 300, model, method="fast")
    assert found == pytest.approx(3000 / digits_per_token, rel=0.05)


@pytest.mark.parametrize("word", ["assistant", "description", "properties", "parameters"])
def test_a_long_common_word_is_one_token(word):
    assert tokguard.count(word, "gpt-4o", method="fast") == 1


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-4-8"])
@pytest.mark.parametrize(
    "layout",
    ["{line}", "{number:6}\t{line}", "{number:6}→{line}", "+{line}", "a.rs:{number}:{line}"],
)
def test_claude_on_source_as_agents_see_it(model, layout):
    errors = []
    for path in [*ROOT.glob("src/count/**/*.rs"), *ROOT.glob("python/tokguard/*.py")]:
        lines = enumerate(path.read_text("utf-8").splitlines(keepends=True), 1)
        text = "".join(layout.format(number=number, line=line) for number, line in lines)
        fast, exact = (tokguard.count(text, model, method=method) for method in ("fast", "exact"))
        errors.append(abs(fast - exact) / max(exact, 100))
    assert statistics.median(errors) < 0.04


def test_claudes_newer_tokenizer_costs_more_on_english():
    gpt, older, newer = (
        tokguard.count(STORY["en"] * 20, model, method="fast")
        for model in ("gpt-4o", "claude-sonnet-4-5", "claude-opus-4-7")
    )
    assert gpt < older < newer < 1.6 * gpt


def test_one_wide_character_changes_the_count_only_around_itself():
    text = STORY["en"] * 30
    plain, accented = (tokguard.count(text + end, "gpt-4o", method="fast") for end in (" a", " à"))
    assert abs(plain - accented) <= 1


def test_the_tables_stay_under_two_megabytes_compressed():
    sizes = [len(zlib.compress(path.read_bytes())) for path in ROOT.glob("data/text/*.bin")]
    assert len(sizes) == 13
    assert sum(sizes) < 2_000_000
