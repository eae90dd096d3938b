"""Replacing every pod."""

from __future__ import annotations

from load import under_load
from processes import PATIENCE
from release import Release


def test_a_rolling_restart_under_load_loses_and_doubles_no_write(main: Release) -> None:
    old = main.servers()
    names = [main.create_on(pod) for pod in old]
    with under_load(main, names):
        main.kubectl("rollout", "restart", "statefulset/tensord")
        main.kubectl("rollout", "status", "statefulset/tensord", f"--timeout={PATIENCE}s")

    main.await_pods(3)
    main.await_forwarding()
    # Nobody asked for these sessions to be durable.
    for name in names:
        assert main.tensorctl(main.inside, "eval", f"--session={name}", "sum(x)") == "6\n"
    assert [pod.exit_statuses[-1] for pod in old.values()] == [0, 0, 0]
    assert all(pod.address != old[name].address for name, pod in main.servers().items())
