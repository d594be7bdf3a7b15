"""A real Prometheus scrapes a lab under the traffic generator, and answers what the dashboards ask."""

import json
import math
import re
import shutil
import subprocess
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
import yaml

from meshgate.cli.cluster import on_free_ports
from meshgate.cli.topologies import SHAPES, topology
from meshgate.server.gauges import GAUGES
from tests.compose.services import REPO, command_of, process, run_setup, services_of, start_nodes
from tests.nodes import eventually

pytestmark = pytest.mark.monitoring

LAB = topology("chain")
CONFIGS = REPO / "compose/prometheus"
DASHBOARDS = {file.stem: json.loads(file.read_text()) for file in REPO.glob("compose/grafana/dashboards/*.json")}
RULES = [rule for group in yaml.safe_load((CONFIGS / "alerts.yml").read_text())["groups"] for rule in group["rules"]]


def queries_of(dashboard):
    return [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]


def filled(query, values):
    return re.sub(r"\$(\w+)", lambda variable: values[variable[1]], query)


def choices(ask, variables, values):
    """Every way to set the variables, with each one's options asked of Prometheus as Grafana asks for them."""
    if not variables:
        return [values]
    variable, *rest = variables
    series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(variable["query"]["query"], values)).groups()
    options = ask(f"label/{label}/values", **{"match[]": series})
    assert options, series
    if variable.get("includeAll"):
        options.append(f"({'|'.join(options)})")
    return [one for option in options for one in choices(ask, rest, values | {variable["name"]: option})]


def numbers(ask, query):
    return [float(series["value"][1]) for series in ask("query", query=query)["result"]]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Prometheus's API. Of the committed config, only the addresses and the tokens' folder are changed."""
    root, services = tmp_path_factory.mktemp("lab"), services_of(LAB.name)
    members = on_free_ports(root, [*LAB.nodes, "prometheus"])
    server = members.pop("prometheus")
    run_setup(LAB.name, root)
    config = shutil.copytree(CONFIGS, root / "etc") / f"{LAB.name}.yml"
    text = config.read_text().replace("/nodes", str(root))
    config.write_text(re.sub(r"(\w+):8701", lambda target: members[target[1]].listen, text))
    flags = [
        flag.replace("/tmp", str(root)).replace("/etc/prometheus", str(config.parent))
        for flag in services["prometheus"]["command"]
    ]

    def ask(path, **parameters):
        with closing(HTTPConnection(server.listen, timeout=10)) as connection:
            connection.request("GET", f"/api/v1/{path}?{urlencode(parameters)}")
            reply = connection.getresponse()
            assert reply.status == 200, (parameters, reply.read())
            return json.load(reply)["data"]

    def all_scraped():
        assert numbers(ask, "up") == [1] * len(members)

    with ExitStack() as stack:
        env = start_nodes(stack, LAB.name, root, members)
        stack.enter_context(process(command_of(services["traffic"], root), env=env))
        stack.enter_context(process(["prometheus", *flags, f"--web.listen-address={server.listen}"]))
        patiently(all_scraped)
        yield ask


def patiently(check):
    def unhurried():
        time.sleep(0.5)  # the nodes need the processor more
        check()

    eventually(unhurried, 60)


def test_each_alert_fires_and_stays_quiet_when_it_should():
    subprocess.run(["promtool", "test", "rules", CONFIGS / "alerts.test.yml"], check=True)
    tests = yaml.safe_load((CONFIGS / "alerts.test.yml").read_text())["tests"]
    shown = {(case["alertname"], "exp_alerts" in case) for test in tests for case in test["alert_rule_test"]}
    assert shown == {(rule["alert"], fires) for rule in RULES for fires in (True, False)}


def test_every_labs_scrape_config_is_valid():
    files = [CONFIGS / f"{name}.yml" for name in SHAPES]
    subprocess.run(["promtool", "check", "config", "--syntax-only", *files], check=True)


@pytest.mark.parametrize(("name", "ways"), [("mesh", len(LAB.nodes) + 1), ("peer", 2 * len(LAB.links))])
def test_every_query_gets_data_for_every_choice_of_variables(ask, name, ways):
    variables = [one for one in DASHBOARDS[name]["templating"]["list"] if one["type"] == "query"]

    def check():
        settings = choices(ask, variables, {"__rate_interval": "20s"})  # Grafana's least: four scrape intervals
        assert len(settings) == ways
        for query in (filled(query, values) for values in settings for query in queries_of(DASHBOARDS[name])):
            assert any(map(math.isfinite, numbers(ask, query))), query

    patiently(check)


def test_every_metric_and_label_value_that_is_named_exists(ask):
    queries = [rule["expr"] for rule in RULES] + [query for one in DASHBOARDS.values() for query in queries_of(one)]
    selectors = re.findall(r"(meshgate_\w+)(?:\{(.*?)\})?", "\n".join(queries))
    wanted = {name for name, _ in selectors} | {
        f'{name}{{{label}="{value}"}}'
        for name, matchers in selectors
        for label, values in re.findall(r'(\w+)=~?"([\w|]+)"', matchers)
        for value in values.split("|")
    }

    # A lab has no follower and no store, so these have no series here. The replicas' tests read real ones.
    wanted -= {f"meshgate_{name}" for name in GAUGES if name.startswith(("replica_", "state_"))}

    def check():
        assert [series for series in wanted if not numbers(ask, series)] == []

    patiently(check)


def test_the_traffic_is_mostly_good_and_raises_no_alert(ask):
    def check():
        for series in ("meshgate_policy_denials_total", 'meshgate_refusals_total{reason="token"}'):
            assert sum(numbers(ask, series)) > 0, series
        good, every = (sum(numbers(ask, f"meshgate_calls_total{which}")) for which in ('{outcome="ok"}', ""))
        assert good > 0.8 * every
        assert sum(numbers(ask, 'meshgate_calls_total{tool="federated_note_html", outcome="ok"}')) > 0
        # Asked directly, since an alert would not have waited out its `for` yet.
        assert [rule["alert"] for rule in RULES if numbers(ask, rule["expr"])] == []

    patiently(check)
    loaded = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    assert [(rule["name"], rule["health"]) for rule in loaded] == [(rule["alert"], "ok") for rule in RULES]
