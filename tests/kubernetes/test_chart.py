"""What the chart renders for its values."""

from __future__ import annotations

import pytest
import yaml

from control_plane import Object
from processes import PROJECT, CommandError, run
from release import CHART, of_kind, render

_GATEWAY = {"enabled": True, "parentRefs": [{"name": "edge"}]}


def _server(values: Object) -> Object:
    [servers] = of_kind("StatefulSet", render(values))
    return dict(servers["spec"]["template"]["spec"]["containers"][0])


def _policy(values: Object) -> Object:
    policies = of_kind("NetworkPolicy", render(values))
    return next(dict(item["spec"]) for item in policies if item["metadata"]["name"] == "tensord")


def test_the_image_has_to_be_named() -> None:
    with pytest.raises(CommandError, match=r"set image\.repository"):
        run("helm", "template", CHART)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replica": 3}, "'replica' not allowed"),
        ({"auth": {"tokens": ["a-token-and-not-its-hash shop write"]}}, "/auth/tokens/0"),
        ({"resources": {"limits": None}}, "limits"),
        ({"resources": {"limits": {"memory": "4GB"}}}, "/resources/limits/memory"),
        ({"resources": {"limits": {"memory": 4096}}}, "unit missing"),
        ({"resources": {"requests": None}}, "number of threads"),
        ({"shutdown": {"gracePeriodSeconds": 10}}, "time to drain"),
        ({"tls": {"requireClientCertificate": True}}, "needs tls.secretName"),
        ({"tls": {"enabled": None}}, "missing property 'enabled'"),
        ({"tls": {"enabled": False, "secretName": "t"}}, "no effect without tls.enabled"),
        ({"tls": {"extraHosts": ["a.test"], "secretName": "t"}}, "extraHosts has no effect"),
        ({"tls": {"extraHosts": ["a.test,b.test"]}}, "/tls/extraHosts/0"),
        ({"front": {"haproxy": {"enabled": True}}}, "set front.haproxy.enabled=false"),
        ({"networkPolicy": {"frontCallers": [{"podSelector": {}}]}}, "to networkPolicy.callers"),
        ({"front": {"service": {"type": "NodePort"}}}, "add their addresses"),
        ({"front": {"gateway": {"enabled": True}}}, "must name a Gateway"),
        ({"front": {"gateway": _GATEWAY}, "tls": {"secretName": "t"}}, "caConfigMap"),
    ],
)
def test_bad_values_are_refused_by_name(values: Object, complaint: str) -> None:
    with pytest.raises(CommandError, match=complaint):
        render(values)


@pytest.mark.parametrize(
    ("limit", "percent", "mebibytes"),
    [
        ("4Gi", 75, 3072),
        ("1.5Gi", 50, 768),
        ("2G", 75, 1430),
        (2**33, 75, 6144),
        ("2Ti", 90, 1887436),
    ],
)
def test_the_memory_limit_is_a_share_of_the_pod_s(
    limit: str | int, percent: int, mebibytes: int
) -> None:
    server = _server({"resources": {"limits": {"memory": limit}}, "memoryPercent": percent})
    assert f"--memory_limit={mebibytes}MiB" in server["args"]


def test_the_server_has_one_memory_limit_and_a_third_more_fits_the_pod() -> None:
    server = _server({})
    assert server["resources"]["limits"]["memory"] == "4Gi"
    assert [flag for flag in server["args"] if "memory" in flag] == ["--memory_limit=3072MiB"]


def test_plaintext_tokens_are_allowed_only_where_tls_is_turned_off() -> None:
    assert "--allow_plaintext_tokens" not in _server({})["args"]
    assert "--allow_plaintext_tokens" in _server({"tls": {"enabled": False}})["args"]


def test_every_render_is_the_same() -> None:
    assert render({}) == render({})


def test_the_plain_manifests_hold_no_secret() -> None:
    manifests = yaml.safe_load_all((PROJECT / "deploy/kustomize/tensord.yaml").read_text())
    assert of_kind("Secret", list(manifests)) == []


def test_no_job_runs_if_the_tokens_and_the_certificate_are_given() -> None:
    objects = render({"auth": {"existingSecret": "a"}, "tls": {"secretName": "t"}})
    assert of_kind("Job", objects) == of_kind("Secret", objects) == []


def test_the_callers_services_drop_a_pod_that_is_terminating() -> None:
    services = {s["metadata"]["name"]: s["spec"] for s in of_kind("Service", render({}))}
    assert services.keys() == {"tensord", "tensord-front"}
    assert not any(spec.get("publishNotReadyAddresses") for spec in services.values())


def test_a_gateway_trusts_the_chart_s_own_authority() -> None:
    [policy] = of_kind("BackendTLSPolicy", render({"front": {"gateway": _GATEWAY}}))
    [authority] = policy["spec"]["validation"]["caCertificateRefs"]
    assert (authority["kind"], authority["name"]) == ("ConfigMap", "tensord-certificate")


def test_threads_follow_the_cpu_limit_where_there_is_one() -> None:
    env = {e["name"]: e for e in _server({"resources": {"limits": {"cpu": 8}}})["env"]}
    assert env["POD_CPUS"]["valueFrom"]["resourceFieldRef"] == {"resource": "limits.cpu"}


def test_values_that_are_reused_from_a_release_without_haproxy_change_nothing() -> None:
    front = {"haproxy": {"enabled": False, "replicas": 2}}
    assert render({"front": front, "networkPolicy": {"frontCallers": []}}) == render({})


def test_the_drain_fits_the_grace_period() -> None:
    server = _server({"shutdown": {"gracePeriodSeconds": 120, "delaySeconds": 15}})
    assert server["lifecycle"]["preStop"]["sleep"]["seconds"] == 15
    assert "--drain_timeout=100s" in server["args"]


def test_without_callers_only_the_servers_and_the_test_reach_the_servers() -> None:
    policy = _policy({"networkPolicy": {"callers": [], "scrapers": []}})
    [ingress], [_, egress] = policy["ingress"], policy["egress"]
    labels = [peer["podSelector"]["matchLabels"] for peer in ingress["from"]]
    assert [entry["app.kubernetes.io/component"] for entry in labels] == ["server", "test"]
    assert egress == {"ports": [{"port": 7070}], "to": [{"podSelector": policy["podSelector"]}]}


def test_a_load_balancer_admits_only_the_addresses_that_are_listed() -> None:
    exposed = {"front": {"service": {"type": "LoadBalancer"}}}
    office = {"ipBlock": {"cidr": "192.0.2.0/24"}}
    limited = _policy({**exposed, "networkPolicy": {"callers": [office]}})
    assert limited["ingress"][0]["from"][2:] == [office]


def test_a_gateway_has_one_route_to_the_plain_service() -> None:
    [route] = of_kind("GRPCRoute", render({"front": {"gateway": _GATEWAY}}))
    assert route["spec"]["rules"] == [{"backendRefs": [{"name": "tensord-front", "port": 7070}]}]
