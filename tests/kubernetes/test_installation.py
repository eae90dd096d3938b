"""From an empty namespace to a first call, in each way that docs/kubernetes.md describes."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
import yaml

import tensord as td
from control_plane import ControlPlane
from processes import PROJECT, CommandError, eventually
from release import Release, documented, new_name, new_token, of_kind, render

NewRelease = Callable[[str], Release]


def test_the_namespace_really_enforces_the_restricted_profile(main: Release) -> None:
    with pytest.raises(CommandError, match='violates PodSecurity "restricted'):
        main.kubectl("run", "unrestricted", "--image=tensord", "--dry-run=server")


def test_helm_test_computes_and_leaves_nothing(main: Release) -> None:
    assert "Phase:          Succeeded" in main.helm("test", "tensord")
    assert main.owners("helm-test") == []


def test_helm_test_fails_on_a_wrong_product(main: Release) -> None:
    [pod] = of_kind("Pod", render({}))
    check = pod["spec"]["initContainers"][1]["args"]
    session = f"--session={new_name()}"
    main.tensorctl(main.inside, session, "eval", "square = [[7.0, 10.0], [15.0, 23.0]]")

    with pytest.raises(CommandError, match="index"):
        main.tensorctl(main.inside, session, *check)


def test_the_settings_of_the_first_call_work(
    main: Release, api: ControlPlane, tmp_path: Path
) -> None:
    settings = documented("set-context").replace("--namespace=tensord", "--namespace=main")
    call = f"$TENSORCTL_BINARY --address={main.inside} eval 'x = arange(5)' 'sum(x)'"
    own_context = 'cp "$KUBECONFIG" config && export KUBECONFIG=config'
    script = f"cd {tmp_path}\n{own_context}\n{settings}{call}"
    assert api.run("bash", "-euo", "pipefail", "-c", script).endswith("\n10\n")


def test_a_server_takes_its_size_from_the_pod(main: Release) -> None:
    with main.stub(main.address_of("tensord-1")) as stub:
        info = stub.call("GetServerInfo")
    assert (info.server, info.address) == ("tensord-1", main.address_of("tensord-1"))
    assert (info.threads, info.limits["memory_limit"]) == (1, 1536 << 20)


def test_the_disruption_budget_lets_one_server_go_at_a_time(main: Release) -> None:
    query = "--output=jsonpath={.status.disruptionsAllowed}/{.status.expectedPods}"
    eventually(lambda: main.kubectl("get", "poddisruptionbudget", "tensord", query) == "1/3")


def test_the_service_account_changes_only_leases_and_only_in_its_namespace(
    main: Release, api: ControlPlane
) -> None:
    def granted(namespace: str) -> list[str]:
        flags = (f"--namespace={namespace}", "--as=system:serviceaccount:main:tensord")
        rows = api.run("kubectl", "auth", "can-i", "--list", "--no-headers", *flags).splitlines()
        # Every user may read some URLs, and ask about itself.
        return sorted(" ".join(r.split()) for r in rows if not r.startswith((" ", "selfsubject")))

    assert granted("main") == [
        "leases.coordination.k8s.io [] [] [get list create update delete]",
        "pods [] [] [get]",
        "statefulsets.apps [] [tensord] [get]",
    ]
    assert granted("default") == []


def test_a_caller_needs_a_token(main: Release) -> None:
    for address in (main.inside, main.outside):
        with pytest.raises(PermissionError):
            main.connect(address, None, token="a guess")


def test_an_upgrade_adds_a_token_without_a_restart_and_keeps_the_others(main: Release) -> None:
    made, pods = new_token("shop", "write"), main.servers()
    restarts = len(pods["tensord-0"].exit_statuses)
    secrets = {name: main.secret(name) for name in ("tensord-tokens", "tensord-certificate")}
    main.upgrade({"auth": {"tokens": [made["entry"]]}})
    pods["tensord-0"].volumes.refresh()

    def tenant() -> str:
        with main.connect(main.address_of("tensord-0"), None, token=made["token"]) as session:
            return session.info().tenant

    assert eventually(tenant, despite=(PermissionError,)) == "shop"
    assert {name: main.secret(name) for name in secrets} == secrets
    assert main.servers() == pods
    assert len(pods["tensord-0"].exit_statuses) == restarts


def test_it_works_without_tls_and_volumes(
    new_release: NewRelease, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("TENSORD_ALLOW_PLAINTEXT_TOKENS", "1")
    release = new_release("plain")
    release.create_namespace()
    off = {"enabled": False}
    release.install({"replicas": 2, "tls": off, "persistence": off})
    name = release.create_on("tensord-1")

    with release.connect(release.address_of("tensord-0"), name) as session:
        assert np.asarray(session["x"] * 2).tolist() == [2, 4, 6]
    assert "Succeeded" in release.helm("test", "tensord")
    with pytest.raises(td.Error) as refusal:
        release.create_on("tensord-0", durable=True)
    assert refusal.value.reason == "NOT_DURABLE"
    release.upgrade({"replicas": 0})


def test_client_certificates_can_stand_in_for_tokens(new_release: NewRelease) -> None:
    release = new_release("mutual")
    release.create_namespace()
    tls = {"secretName": release.create_certificate(), "requireClientCertificate": True}
    release.install({"replicas": 2, "auth": {"enabled": False}, "tls": tls})

    assert "Succeeded" in release.helm("test", "tensord")
    with pytest.raises(ConnectionError):
        release.connect(release.inside, None, timeout=1)
    release.present_certificate()
    name = release.create_on("tensord-1")
    other = release.address_of("tensord-0")
    assert release.tensorctl(other, f"--session={name}", "eval", "sum(x)") == "6\n"
    release.upgrade({"replicas": 0})


def test_the_api_server_accepts_the_other_options(main: Release, api: ControlPlane) -> None:
    values = {
        "fullnameOverride": "n" * 46,
        "image": {"pullSecrets": ["registry"]},
        "persistence": {"storageClass": "fast"},
        "shutdown": {"delaySeconds": 0},
        "front": {"gateway": {"enabled": True, "parentRefs": [{"name": "edge"}]}},
        "monitoring": {"dashboard": {"enabled": True}},
        "podLabels": {"team": "search"},
        "podAnnotations": {"note": "a: b"},
        "nodeSelector": {"size": "large"},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "podDisruptionBudget": {"maxUnavailable": "25%"},
    }
    built_in = [item for item in render(values) if "gateway" not in item["apiVersion"]]
    flags = ("--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
    created = api.run("kubectl", "create", *flags, stdin=yaml.safe_dump_all(built_in))
    assert len(created.splitlines()) == len(built_in)


def test_the_plain_manifests_install_with_the_overlay_in_the_docs(
    new_release: NewRelease, api: ControlPlane, tmp_path: Path
) -> None:
    overlay = documented("secretGenerator")
    made = new_token("default", "admin")
    (tmp_path / "kustomization.yaml").write_text(overlay.replace("REGISTRY/", ""))
    (tmp_path / "tokens").write_text(made["entry"])
    shutil.copytree(PROJECT / "deploy/kustomize", tmp_path / "deploy/kustomize")

    api.run("kubectl", "apply", "--kustomize", tmp_path)
    release = new_release("tensord")
    release.token = made["token"]
    release.await_pods(3)
    release.fetch_authority()
    assert release.tensorctl(release.inside, "eval", "sum(arange(5))") == "10\n"
    release.kubectl("scale", "statefulset/tensord", "--replicas=0")
