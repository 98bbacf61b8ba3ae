"""Refusing a search that would give too many itemsets before its work is done, and finding a way out."""

import dataclasses
import math
from fractions import Fraction

from streamfim.dataset.dataset import Shard
from streamfim.dataset.item_dictionary import ItemDictionary
from streamfim.errors import LimitError
from streamfim.mining.database import ALL, MAXIMAL, ConditionalDatabase, Goal
from streamfim.mining.reporter import Wanted
from streamfim.options.options import Options
from streamfim.runtime.context import Context
from streamfim.runtime.profile import Pass
from streamfim.scheduler.level_wise import MOST_UNREPORTED, too_many_to_list
from streamfim.scheduler.plan import Step
from streamfim.scheduler.sampling import ROUND_SUPPORTS, Sample, can_estimate, share_that_fits
from streamfim.scheduler.task import Task

_SAMPLE_BASKETS = 8192
_TALL = 16 * _SAMPLE_BASKETS
"""From this many baskets on, searching a sample first costs little beside the search itself."""
_LONG_BASKET = 12
"""Baskets with fewer frequent items than this, on average, seldom explode."""
_DEVIATIONS = 8
"""An itemset that is this far above the threshold in the sample is frequent, but for a chance of 1 in 10^14."""
ADVISED_SUPPORTS = sorted({*ROUND_SUPPORTS, *(Fraction(tenths, 10) for tenths in range(1, 10))}, reverse=True)
_MOST_ADVISED = 1_000_000
_LONGEST_ADVISED = 64
_SPARE_FOR_CHANCE = 4


def trial_steps(task: Task, is_level_wise: bool) -> list[Step]:
    """A step that searches a sample, if the baskets are long and the plan would be slow to notice an explosion."""
    database, wanted, baskets = task.database, task.wanted, task.database.prefix.support
    lists_all = is_level_wise and wanted.goal.kind != ALL
    if lists_all:
        wanted = Wanted(Goal(wanted.goal.min_count, max_length=wanted.goal.max_length + 1), MOST_UNREPORTED)
    is_slow = is_level_wise or baskets >= _TALL
    could_explode = database.entries >= _LONG_BASKET * baskets and _most_itemsets(database, wanted.goal) > wanted.most
    # A sample's frequent or closed itemsets are so in the whole, but its maximal ones need not be.
    if not (is_slow and could_explode) or task.wanted.top or wanted.goal.kind == MAXIMAL:
        return []
    share = min(1, _SAMPLE_BASKETS / baskets)
    expected = share * wanted.goal.min_count
    raised = expected if share == 1 else expected + _DEVIATIONS * (math.sqrt(expected) + _DEVIATIONS / 3)
    in_sample = dataclasses.replace(wanted, goal=wanted.goal._replace(min_count=math.ceil(raised)))

    def try_sample(record: Pass) -> None:
        if any(
            task.executor.gather(_has_too_many, task.dataset.shard, database, task.dataset.dictionary, share, in_sample)
        ):
            raise too_many_to_list() if lists_all else wanted.refusal()

    why = f"{share:.2%} of the baskets show whether there would be too many itemsets."
    return [Step("try a sample", try_sample, why=why)] if raised <= share * baskets else []


def refusal(options: Options, task: Task, baskets: int, for_rules: bool) -> LimitError:
    """Names a support and a length at which the job would stay within its limit."""
    goal, most, sure = task.wanted.goal, min(task.wanted.most, options.max_results), []
    if task.executor.is_local and not task.are_baskets_gone and not options.per_class_support:
        with task.executor.recording("estimate itemsets"):
            # N itemsets, with all their subsets among them, give fewer than N^log2(3) rules.
            support = _workable_support(task, baskets, int(most ** (1 / math.log2(3))) if for_rules else most)
        sure += [threshold_option(options, support, baskets)] if support else []
    for length in reversed(range(max(options.min_length, 1 + for_rules), min(goal.max_length, _LONGEST_ADVISED))):
        if _most_itemsets(task.database, goal._replace(max_length=length)) * (2**length if for_rules else 1) <= most:
            sure.append(f"--max-length {length}")
            break
    others = ["try --kind closed or --kind maximal"] if goal.kind == ALL and not for_rules else []
    return LimitError(f"{task.wanted.refusal()} {way_out(sure, others)}")


def threshold_option(options: Options, support: Fraction, baskets: int) -> str:
    """In the form that the job has already."""
    return (
        f"--min-count {math.ceil(support * baskets)}"
        if options.min_count
        else f"--min-support {float(100 * support):g}%"
    )


def way_out(sure: list[str], others: list[str]) -> str:
    """From options that are known to work, and what else might help."""
    start = f"Use {' or '.join(sure)}. You could also" if sure else "Raise the support. You could also"
    return f"{start} {', or '.join([*others, 'raise --max-results'])}."


def _has_too_many(
    context: Context,
    shard: Shard,
    database: ConditionalDatabase,
    dictionary: ItemDictionary,
    share: float,
    wanted: Wanted,
) -> bool:
    """On a cluster, what is frequent on one worker alone is frequent."""
    return Sample(context, shard, database, dictionary, share).count_itemsets(wanted.goal, wanted.most) is None


def _most_itemsets(database: ConditionalDatabase, goal: Goal) -> int:
    """As if every combination of the frequent items were frequent. For long ones it only has to be huge."""
    return sum(math.comb(database.leading, size) for size in range(min(database.room(goal), _LONGEST_ADVISED) + 1))


def _workable_support(task: Task, baskets: int, most: int) -> Fraction | None:
    """The lowest round support at which a sample shows some itemsets, and at most `most`."""
    context, goal, workable = task.executor.context, task.wanted.goal, None
    share = share_that_fits(context, task.database.entries)
    sample = Sample(context, task.dataset.shard, task.database, task.dataset.dictionary, share)
    most = min(_MOST_ADVISED, most if share == 1 else most // _SPARE_FOR_CHANCE)
    for support in ADVISED_SUPPORTS:
        count = math.ceil(support * baskets)
        if count <= goal.min_count or not can_estimate(share, count):
            break
        itemsets = sample.estimate_itemsets(goal._replace(min_count=count), most)
        if itemsets is None:
            break
        workable = support if itemsets else workable
    return workable
