"""Files that streamfim 0.1.0 wrote from docs/examples. They must always open, so they are never written again.

streamfim mine baskets.csv --min-support 10% -o itemsets.parquet
streamfim rules baskets.csv --min-support 10% --measure all -o rules.parquet --report report.json
streamfim train customers.csv --class-column churned -o model.parquet
streamfim predict model.parquet customers.csv -o predictions.csv
streamfim init orders.csv > job.yaml
"""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import streamfim
from tests.support import command, rules_of


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    for folder in (Path(__file__).parents[2] / "docs/examples", Path(__file__).parent / "format1"):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("name", "kind"), [("itemsets", "Itemsets"), ("rules", "Rules"), ("model", "Model")])
def test_a_result_opens_whole(name, kind):
    table, loaded = pq.read_table(f"{name}.parquet"), streamfim.load(f"{name}.parquet")
    assert type(loaded) is getattr(streamfim, kind)
    assert len(loaded) == len(table) > 0
    assert loaded.to_arrow().to_pylist() == table.to_pylist()
    assert loaded.about | {"format": 1} == json.loads(table.schema.metadata[b"streamfim"])


def test_the_same_jobs_still_say_the_same_of_their_results():
    for name, result in {
        "itemsets": streamfim.mine("baskets.csv", min_support="10%"),
        "rules": streamfim.rules("baskets.csv", min_support="10%", measure="all"),
        "model": streamfim.train("customers.csv", class_column="churned"),
    }.items():
        assert result.about.items() >= streamfim.load(f"{name}.parquet").about.items()


def test_the_itemsets_give_rules_and_the_rules_recommend():
    fresh = streamfim.rules("baskets.csv", min_support="10%")
    assert rules_of(streamfim.rules(itemsets="itemsets.parquet")) == rules_of(fresh)
    offers = streamfim.recommend("rules.parquet", "baskets.csv").to_arrow().to_pylist()
    assert offers == fresh.recommend("baskets.csv").to_arrow().to_pylist() != []


def test_the_model_predicts_as_it_did():
    assert streamfim.load("model.parquet").about["bins"] == {"months": [14, 29, 44]}
    streamfim.predict("model.parquet", "customers.csv", output="again.csv")
    assert Path("again.csv").read_text() == Path("predictions.csv").read_text()


def test_the_job_runs():
    expected = streamfim.rules("orders.csv", basket_column="order_id", item_column="product")
    assert rules_of(streamfim.run("job.yaml")) == rules_of(expected) == rules_of(streamfim.load("rules.parquet"))


def test_the_report_is_drawn_and_its_job_runs():
    report, released = json.loads(Path("report.json").read_text(encoding="utf-8")), pq.read_table("rules.parquet")
    command("report", "report.json", check=True)
    assert f"of {report['results']} rules" in Path("report.html").read_text(encoding="utf-8")
    Path("again.yaml").write_text(json.dumps(report["job"]))
    assert rules_of(streamfim.run("again.yaml")).keys() == {
        (frozenset(row["antecedent"]), frozenset(row["consequent"])) for row in released.to_pylist()
    }
