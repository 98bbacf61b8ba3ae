"""Every pair of options of every command works together, or is refused for a reason that is listed here.

The same baskets are written in the form that the input options describe, so an input option that went unheeded
would give other rows. The rows are compared with brute force, which heeds the other options.
"""

import csv
import itertools
import json
import math
from fractions import Fraction

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfim
from streamfim.config.commands import BASKET_OPTIONS, COMMANDS, options_of
from tests import oracle
from tests.support import itemsets_of, parse_baskets, rules_of

COLUMN_OF = {"tea": "drink", "milk": "drink", "jam": "spread", "oat": "grain"}
ROWS = parse_baskets(
    "tea jam oat x*5; tea jam x*4; tea y*2; milk oat y*6; milk jam oat y*3; jam x*2; tea oat x; milk x"
)
SAMPLES = {
    "layout": [{"layout": "table"}, {"layout": "onehot"}],
    "basket_column": [{"basket_column": "order", "item_column": "item"}],
    "item_column": [{"item_column": "item"}],
    "ignore_column": [{"ignore_column": "junk"}],
    "separator": [{"separator": "^"}],
    "encoding": [{"encoding": "utf-16"}],
    "quoting": [{"quoting": "none"}],
    "sheet": [{"sheet": "shop"}],
    "skip_rows": [{"skip_rows": 2}],
    "no_header": [{"no_header": True}],
    "header": [{"header": True}],
    "missing": [{"missing": "none"}],
    "fold_case": [{"fold_case": True}],
    "item_map": [{"item_map": "map.csv"}],
    "min_support": [{"min_support": 0.2}],
    "min_count": [{"min_count": 4}],
    "top": [{"top": 1}],
    "kind": [{"kind": "maximal"}],
    "min_length": [{"min_length": 3}],
    "max_length": [{"max_length": 2}],
    "include": [{"include": "jam"}],
    "exclude": [{"exclude": "oat"}],
    "max_results": [{"max_results": 2}],
    "itemsets": [{"itemsets": "itemsets.parquet"}],
    "min_confidence": [{"min_confidence": 0.7}],
    "min_lift": [{"min_lift": 1.3}],
    "min_interest": [{"min_interest": 0.2}],
    "max_p_value": [{"max_p_value": 0.2}],
    "correction": [{"correction": "none", "max_p_value": 0.2}],
    "max_consequent": [{"max_consequent": 1}],
    "antecedent": [{"antecedent": "tea"}],
    "consequent": [{"consequent": "jam"}],
    "non_redundant": [{"non_redundant": True}],
    "measure": [{"measure": "jaccard"}],
    "class_column": [{"class_column": "class"}],
    "per_class_support": [{"per_class_support": True, "class_column": "class", "min_support": 0.2}],
    "bins": [{"bins": 2, "layout": "table"}],
    "memory": [{"memory": "800MiB"}],
    "threads": [{"threads": 2}],
    "store": [{"store": "pcy"}],
    "algorithm": [{"algorithm": "apriori"}],
    "work_dir": [{"work_dir": "."}],
    "resume": [{"resume": True, "work_dir": "."}],
    "output": [{"output": "out.jsonl"}],
    "format": [{"format": "jsonl", "output": "out"}],
    "sort": [{"sort": "count"}],
    "report": [{"report": "run.json"}],
}
LEFT_OUT = {
    "quiet": "only the command line prints, and it does so after the same job",
    "cluster": "it needs a scheduler, and has tests of its own",
}


def is_refused(command, options):
    def has(*names):
        return all(name in options for name in names)

    is_parquet = has("item_column") and not has("basket_column")
    return any(
        [
            has("min_support", "min_count"),
            has("header", "no_header"),
            has("min_length", "max_length"),
            has("layout", "item_column"),
            has("bins") and options["layout"] != "table",
            has("class_column", "consequent"),  # The consequent is then a class.
            has("itemsets") and any(map(has, [*BASKET_OPTIONS, "fold_case"])),
            is_parquet and any(map(has, ["separator", "quoting", "header", "encoding", "skip_rows", "sheet"])),
            has("sheet") and any(map(has, ["separator", "quoting", "encoding"])),
        ]
    )


class Input:
    """The baskets, written as the options say. `options` then has columns and items as the file spells them."""

    def __init__(self, command, options):
        # On so few rows, starting threads would take most of the time.
        self.options, has = {"threads": 1} | options, options.__contains__
        self.layout = "long" if has("basket_column") else options.get("layout", "baskets")
        self.has_class = has("class_column") or command == "predict"
        is_parquet = has("item_column") and not has("basket_column")
        if self.has_class and self.layout == "baskets" and not is_parquet:
            self.layout = "table"
        self.names = ["junk"] * has("ignore_column") + ["class"] * self.has_class + ["size"] * has("bins")
        self.names += {"long": ["order", "item"], "table": ["drink", "spread", "grain"], "onehot": list(COLUMN_OF)}.get(
            self.layout, ["item"]
        )
        self.is_numbered = has("no_header") and not is_parquet
        rows = [cells for number, row in enumerate(ROWS) for cells in self._cells(number, row)]
        self.path = "in.parquet" if is_parquet else "in.xlsx" if has("sheet") else "in.csv"
        if is_parquet:
            pq.write_table(pa.Table.from_pylist([dict(zip(self.names, row, strict=True)) for row in rows]), self.path)
        elif has("sheet"):
            self._write_workbook(self._with_top(rows))
        else:
            self._write_text(self._with_top(rows))
        with open("map.csv", "w", encoding=options.get("encoding", "utf-8")) as file:  # noqa: PTH123
            file.write(f"{self.spelt('tea').replace('tea', 'chai')},{self.spelt('tea')}\n")
        for name in options.keys() & {"basket_column", "item_column", "ignore_column", "class_column"}:
            self.options[name] = self.column(options[name])
        for name in options.keys() & {"include", "exclude", "antecedent", "consequent"}:
            self.options[name] = self.spelt(options[name])

    def column(self, name):
        return str(self.names.index(name) + 1) if self.is_numbered else name

    def spelt(self, item):
        if self.layout == "table":
            return f"{self.column(COLUMN_OF.get(item, 'class'))}={item}"
        return self.column(item) if self.layout == "onehot" and item in COLUMN_OF else item

    @property
    def baskets(self):
        """With their classes, if the job has any."""
        baskets = [[self.spelt(item) for item in row[: None if self.has_class else -1]] for row in ROWS]
        for number, basket in enumerate(baskets if "bins" in self.options else ()):
            basket.append(f"{self.column('size')}=" + ("[-inf, 12)" if number < 12 else "[12, inf)"))
        return baskets

    def _disguised(self, item):
        item = "chai" if item == "tea" and "item_map" in self.options else item
        return item.upper() if "fold_case" in self.options else item

    def _cells(self, number, row):
        *items, label = row
        blank = self.options.get("missing", "")
        shared = {"junk": f"j{number % 2}", "class": label, "size": number, "order": number}
        written = [*map(self._disguised, items), *([blank] if blank else [])]
        own = {
            "baskets": [{"item": written}],
            "long": [{"item": item} for item in written],
            "table": [{COLUMN_OF[item]: self._disguised(item) for item in items}],
            "onehot": [{item: 1 if item in items else blank or 0 for item in COLUMN_OF}],
        }[self.layout]
        return [[(shared | cells).get(name, blank) for name in self.names] for cells in own]

    def _with_top(self, rows):
        is_named = self.layout != "baskets" or {"header", "ignore_column"} & self.options.keys()
        header = [self._disguised(name) if name in COLUMN_OF else name for name in self.names]
        if self.layout == "baskets":
            rows = [[*row[:-1], *row[-1]] for row in rows]
            self.options["layout"] = "baskets"
        skipped = [["tea", "jam"]] * self.options.get("skip_rows", 0)
        return skipped + [header] * bool(is_named and not self.is_numbered) + rows

    def _write_text(self, rows):
        with open(self.path, "w", encoding=self.options.get("encoding", "utf-8"), newline="") as file:  # noqa: PTH123
            writer = csv.writer(file, delimiter=self.options.get("separator", ","))
            writer.writerows(rows)

    def _write_workbook(self, rows):
        book = openpyxl.Workbook()
        book.active.append(["another", "sheet"])
        sheet = book.create_sheet(self.options["sheet"])
        for row in rows:
            sheet.append(row)
        book.save(self.path)


def least_count(options, baskets):
    return options.get("min_count") or math.ceil(Fraction(str(options.get("min_support", 0.01))) * baskets)


def all_counts(given):
    return oracle.itemsets([set(basket) - {given.options.get("exclude")} for basket in given.baskets], 1)


def is_within_limits(items, options):
    has_included = "include" not in options or options["include"] in items
    return has_included and options.get("min_length", 1) <= len(items) <= options.get("max_length", 9)


def best(scores, top):
    bound = min(sorted(scores.values(), reverse=True)[:top], default=0)
    return {key for key, score in scores.items() if score >= bound}


def expected_itemsets(given):
    options = given.options
    counts = {items: count for items, count in all_counts(given).items() if count >= least_count(options, len(ROWS))}
    if "kind" in options:
        counts = {items: count for items, count in counts.items() if not any(items < other for other in counts)}
    counts = {items: count for items, count in counts.items() if is_within_limits(items, options)}
    return {items: counts[items] for items in best(counts, options.get("top"))}


def p_value(both, left, right, total):
    ways = sum(math.comb(left, at) * math.comb(total - left, right - at) for at in range(both, min(left, right) + 1))
    return ways / math.comb(total, right)


def expected_rules(given, tests):
    """`tests` is the number of rules that the result says it has tested."""
    options, counts, total = given.options, all_counts(given), len(ROWS)
    classes, rules, lifts = {given.spelt(label) for label in "xy" if given.has_class}, {}, {}

    def least(name, default):
        return Fraction(str(options.get(name, default)))

    for items, count in counts.items():
        for size in range(1, min(len(items), options.get("max_consequent", 9) + 1)):
            for right in map(frozenset, itertools.combinations(items, size)):
                left = items - right
                confidence, share = Fraction(count, counts[left]), Fraction(counts[right], total)
                smaller = [other for other in counts if other < left]
                if all(
                    [
                        count >= least_count(options, counts[right] if "per_class_support" in options else total),
                        is_within_limits(items, options),
                        right <= classes or not given.has_class,
                        confidence >= least("min_confidence", 0.5),
                        confidence / share >= least("min_lift", 0),
                        confidence - share >= least("min_interest", -1),
                        "max_p_value" not in options
                        or tests * p_value(count, counts[left], counts[right], total) <= options["max_p_value"],
                        "antecedent" not in options or options["antecedent"] in left,
                        "consequent" not in options or options["consequent"] in right,
                        "non_redundant" not in options
                        or all(confidence > Fraction(counts[one | right], counts[one]) for one in smaller),
                    ]
                ):
                    rules[left, right], lifts[left, right] = (count, counts[left], counts[right]), confidence / share
    return {rule: rules[rule] for rule in best(lifts, options.get("top"))}


def check_mine(given):
    result = streamfim.mine(given.path, **given.options)
    assert itemsets_of(result) == expected_itemsets(given)
    return result


def check_plan(given):
    plan = streamfim.plan(given.path, **given.options)
    assert plan.min_count == least_count(given.options, len(ROWS))
    assert [rung["itemsets"] for rung in plan.ladder if rung["min_count"] == plan.min_count] == [
        len(expected_itemsets(given))
    ]
    return plan


def check_rules(given):
    if "itemsets" in given.options:
        streamfim.mine(given.baskets, output="itemsets.parquet", threads=1)
        options = {name: value for name, value in given.options.items() if (name, value) != ("layout", "baskets")}
        result = streamfim.rules(**options)
    else:
        result = streamfim.rules(given.path, **given.options)
    assert rules_of(result) == expected_rules(given, result.about["tests"])
    assert ("jaccard" in result.schema.names) == ("measure" in given.options)
    assert result.about["tests"] == 1 or "correction" not in given.options
    return result


def check_train(given):
    model = streamfim.train(given.path, **given.options)
    candidates = expected_rules(given, model.about["tests"])
    assert rules_of(model).items() <= candidates.items()
    assert f"kept {len(model)} of {len(candidates)}." in model.summary
    return model


def by_basket(result, column):
    found = [[] for _ in ROWS]
    for place, row in enumerate(result.to_arrow().to_pylist()):
        is_key = isinstance(row.get("basket"), str)
        found[int(row.get("basket", place + 1)) - (not is_key)].append(row[column])
    return found


def check_recommend(given):
    rules = streamfim.rules(given.baskets, min_confidence=0.1, threads=1)
    result, expected = streamfim.recommend(rules, given.path, **given.options), []
    confidences = {rule: count / left for rule, (count, left, _) in rules_of(rules).items()}
    for basket in map(set, given.baskets):
        scores = {}
        for (left, right), confidence in confidences.items():
            for item in right - basket if left <= basket else ():
                scores[item] = max(confidence, scores.get(item, 0))
        expected.append(sorted(scores.values(), reverse=True)[: given.options.get("top")])
    assert by_basket(result, "score") == expected
    return result


def check_predict(given):
    reading = {name: value for name, value in given.options.items() if options_of("predict")[name].section == "input"}
    model = streamfim.train(given.path, class_column=given.column("class"), threads=1, **reading)
    result, rules = streamfim.predict(model, given.path, **given.options), list(rules_of(model))
    first = [next((min(right) for left, right in rules if left <= set(basket)), None) for basket in given.baskets]
    assert by_basket(result, "prediction") == [[label[-1] if label else model.default_class] for label in first]
    return result


def check_delivery(result, options, folder):
    """The options of how to run and of the output, which leave the rows as they are."""
    if options.keys() & {"memory", "threads", "store", "algorithm", "work_dir", "resume", "report"}:
        report = getattr(result, "report", result)
        assert report.job["run"].items() >= {name: options[name] for name in report.job["run"].keys() & options}.items()
        assert (report.budget_bytes == 800 << 20) == ("memory" in options)
    if "report" in options:
        assert json.loads((folder / "run.json").read_text())["baskets"] == len(ROWS)
    if "output" in options:
        lines = (folder / options["output"]).read_text().splitlines()
        assert [list(json.loads(line)) for line in lines] == [result.schema.names] * len(result)
    if "sort" in options:
        counts = result.to_arrow()["count"].to_pylist()
        assert counts == sorted(counts, reverse=True)
    for name in ("run.json", "out.jsonl", "out"):
        (folder / name).unlink(missing_ok=True)


def pairs_of(command):
    names = [name for name, option in options_of(command).items() if not option.is_argument and name not in LEFT_OUT]
    needed = SAMPLES["class_column"][0] if command == "train" else {}
    for first, second in itertools.combinations(names, 2):
        for one, other in itertools.product(SAMPLES[first], SAMPLES[second]):
            yield needed | other | one


@pytest.mark.parametrize("command", COMMANDS)
def test_every_pair(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check, failures = globals()[f"check_{command}"], []
    for options in {repr(sorted(options.items())): options for options in pairs_of(command)}.values():
        try:
            check_pair(command, check, options, tmp_path)
        except (AssertionError, streamfim.InputError, pytest.fail.Exception) as error:
            failures.append(f"{options}: {str(error)[:150]!r}")
    assert not failures, "\n".join(failures)


def check_pair(command, check, options, folder):
    if is_refused(command, options):
        with pytest.raises(streamfim.InputError):
            check(Input(command, options))
        return
    given = Input(command, options)
    if "max_results" in options and command != "plan":
        limit = given.options.pop("max_results")
        unlimited = check(given)
        given.options["max_results"] = limit
        if len(expected_rules(given, unlimited.about["tests"]) if command == "train" else unlimited) > limit:
            with pytest.raises(streamfim.LimitError, match="--max-results"):
                check(given)
            return
    check_delivery(check(given), options, folder)
