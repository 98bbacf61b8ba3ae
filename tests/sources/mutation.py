"""Seeded damage to valid inputs."""

import os
import random

USUAL_EXAMPLES = 100


def mutants(originals, per_example, pieces):
    """Each original is its bytes and the positions to damage. STREAMFIM_TEST_EXAMPLES gives more, from a new seed."""
    examples = os.environ.get("STREAMFIM_TEST_EXAMPLES")
    seed = random.randrange(1 << 32) if examples else 0
    print(f"seed {seed}")
    rng = random.Random(seed)
    for _ in range(int(per_example * int(examples or USUAL_EXAMPLES))):
        content, positions = rng.choice(originals)
        content = bytearray(content)
        for position in rng.choices(positions, k=rng.randint(1, 3)):
            piece = rng.choice(
                [bytes([content[position] ^ 1 << rng.randrange(8)]), rng.randbytes(1), rng.choice(pieces)]
            )
            content[position : position + len(piece)] = piece
        yield bytes(content), rng
