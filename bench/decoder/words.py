"""How many of the float model's words a quantized Whisper gives, on speech that did not calibrate it.

usage: python -m bench.decoder.words MODEL SCHEME CALIBRATION.wav TEST.wav...

The first 30 seconds of the first file calibrate, as three clips. The rest of it is a test too.
"""

import sys
from difflib import SequenceMatcher

import npuc
import numpy as np
from npuc._drivers.run_decoder import read_wav

WINDOW = 30 * 16000


def main(name: str, scheme: str, first: str, *others: str) -> npuc.Decoder:
    import transformers

    speech = read_wav(first)
    made = npuc.decoder(name, np.array_split(speech[:WINDOW], 3), scheme=scheme, context=256, target="SM8650")
    print(made, flush=True)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    processor = transformers.WhisperProcessor.from_pretrained(name)
    for clip in filter(len, [speech[WINDOW : 2 * WINDOW], *(read_wav(each)[:WINDOW] for each in others)]):
        features = processor(clip, sampling_rate=16000, return_tensors="pt").input_features
        expected = processor.decode(model.generate(features)[0], skip_special_tokens=True).split()
        found = made.generate(clip).split()
        same = sum(run.size for run in SequenceMatcher(None, expected, found, autojunk=False).get_matching_blocks())
        print(f"{same} of {len(expected)} words, among {len(found)}", flush=True)
    return made


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 3 else sys.exit(__doc__)
