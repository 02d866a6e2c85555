"""What hotwords find, and what they cost. Usage: hotwords.py [SET...] [--model base]"""

import argparse
import re
import time
from collections import Counter

import peers
from speech_set import Recording, error_rate, print_table, recordings

import whisper_ane

# A hundred names, of which many sound like ordinary words.
UNRELATED = """
Wright Knight Reed Hugh Wood Waite Daye Goode Hart Browne Greene Mann Howe Knott Carr Payne Yu
Okonkwo Reykjavik Szymanski Nakamura Guadalajara Oppenheimer Bergstrom Zanzibar Kubernetes Priya
Raghavan Dmitri Volkov Siobhan Gallagher Mateo Fernandez Aisha Rahman Lars Eriksson Chen Wei
Fatima Hassan Giulia Romano Kwame Mensah Olga Petrova Hiroshi Tanaka Noah Liam Emma Olivia Sophia
Lucas Mason Ethan Harper Logan Carter Owen Wyatt Nora Hazel Ruby Stella Miller Davis Wilson Moore
Taylor Anderson Thomas Jackson Martin Lee Walker Hall Allen Young King Scott Green Baker Adams
Nelson Hill Campbell Mitchell Roberts Turner Phillips Parker Evans Edwards Collins Stewart Morris
Rogers
""".split()  # noqa: SIM905


def words_in(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W\d]+", text.lower()))


def rare_words(model: whisper_ane.Model, item: Recording) -> list[str]:
    """Those that take three tokens or more, however they are capitalised."""
    encode = model.tokenizer.encode_phrase
    words = (word for word in item.text.lower().split() if word.isalpha())
    return sorted({w.title() for w in words if min(len(encode(w)), len(encode(w.title()))) >= 3})


def main(model: whisper_ane.Model, items: list[Recording]) -> None:
    rare = [rare_words(model, item) for item in items]
    lists: dict[str, list[list[str]]] = {
        "none": [[]] * len(items),
        "each file's rare words": rare,
        f"{len(UNRELATED)} unrelated names": [UNRELATED] * len(items),
    }
    rows = []
    plain: list[str] = []
    for label, listed in lists.items():
        began = time.process_time()
        texts = [
            model.transcribe(item.path, language=item.language, hotwords=words).text
            for item, words in zip(items, listed, strict=True)
        ]
        seconds, plain = time.process_time() - began, plain or texts
        found = wanted = false = 0
        for item, text, before, words, own in zip(items, texts, plain, listed, rare, strict=True):
            truth, heard, anyway = map(words_in, (item.text, text, before))
            found += sum(min(truth[word], heard[word]) for word in map(str.lower, own))
            wanted += sum(truth[word] for word in map(str.lower, own))
            false += sum(max(0, heard[w] - max(truth[w], anyway[w])) for w in map(str.lower, words))
        errors = error_rate(items, texts)
        rows.append([label, f"{found} of {wanted}", false, f"{errors:.2f}", f"{seconds:.0f}"])
    print_table(["Hotwords", "Rare words found", "False insertions", "Errors", "CPU seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["long", "calls"])
    parser.add_argument("--model", default="base")
    given = parser.parse_args()
    main(whisper_ane.load_model(given.model, threads=peers.THREADS), recordings(*given.sets))
