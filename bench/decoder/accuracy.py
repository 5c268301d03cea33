"""Perplexity, top-1 agreement, size and cycles of language models, on Python's own documentation.

usage: python -m bench.decoder.accuracy MODEL SCHEME...

The samples are every other topic. The figures are on their last 1,024 tokens, which do not calibrate.
"""

import sys
from pydoc_data.topics import topics

import npuc


def prose() -> list[str]:
    """Each topic's long paragraphs, without those that an earlier topic has too."""
    seen: set[str] = set()
    texts = []
    for name in sorted(topics):
        long = (" ".join(each.split()) for each in topics[name].split("\n\n") if len(each) > 120 and each[0] != " ")
        if new := [each for each in dict.fromkeys(long) if each not in seen]:
            seen.update(new)
            texts.append("\n".join(new))
    return texts


def main(model: str, *schemes: str) -> None:
    for scheme in schemes:
        print(npuc.decoder(model, prose()[::2], scheme=scheme, context=256, target="SM8650"))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
