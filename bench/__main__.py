"""python -m bench [SUITE...] --data FOLDER"""

import contextlib
import tempfile
from pathlib import Path

import click

from bench import scale, speed
from bench.bench import HEADER, Bench

SUITES = {
    suite.__name__: suite
    for suite in (
        *(speed.huge, speed.pairs, speed.real, speed.start, speed.others, speed.spark),
        *(scale.resources, scale.stores, scale.shapes, scale.layouts, scale.rules, scale.cluster, scale.billion),
    )
}


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option(
    "--data", type=click.Path(exists=True, path_type=Path), envvar="STREAMFIM_TEST_DATA", help="The public data sets."
)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the generated inputs in this folder.")
@click.option("--seed", default=0, help="For the generated inputs.")
@click.option("--scale", "factor", default=1.0, help="Multiplies the sizes of the generated inputs.")
def main(suites: tuple[str, ...], data: Path | None, keep: Path | None, seed: int, factor: float) -> None:
    """Time streamfim beside its peers, check that the answers agree, and print Markdown tables."""
    with contextlib.nullcontext(keep) if keep else tempfile.TemporaryDirectory() as work:
        Path(work).mkdir(exist_ok=True)
        bench = Bench(Path(work), data, seed, factor)
        bench.warm_up()
        for name in suites or SUITES:
            print(f"\n## {name}\n\n{SUITES[name].__doc__}\n\n{HEADER}", flush=True)
            for row in SUITES[name](bench):
                print(row.markdown(), flush=True)


main()
