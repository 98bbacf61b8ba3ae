"""Seeded damage to files. STREAMFIM_TEST_EXAMPLES sets how many copies each test tries, from a fresh seed."""

import os
import random

EXAMPLES = os.environ.get("STREAMFIM_TEST_EXAMPLES")


def mutants(data, usual_count, words=(b"\0", b"\xff\xff\xff\x7f"), within=None):
    """Copies with bits flipped and bytes changed, cut, repeated or put in; `within` the first so many bytes."""
    seed = random.randrange(1 << 32) if EXAMPLES else 0
    print("mutation seed:", seed)
    rng = random.Random(seed)
    for _ in range(int(EXAMPLES or usual_count)):
        copy = bytearray(data)
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            at, span = rng.randrange(min(len(copy), within or len(copy)) or 1), rng.randint(1, 12)
            match rng.randrange(8):
                case 0:
                    copy[at : at + 1] = rng.randbytes(1)
                case 1:
                    del copy[at : at + span]
                case 2:
                    copy[at:at] = copy[at : at + span]
                case 3:
                    copy[at : at + rng.randrange(3)] = rng.choice(words)
                case 4 if rng.random() < 0.3:
                    del copy[at:]
                case _ if copy:
                    copy[at] ^= 1 << rng.randrange(8)
        yield bytes(copy)
