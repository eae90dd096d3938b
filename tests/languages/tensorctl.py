"""Lets tensorctl stand in for a runner, for the commands that write integers."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from reference import integers, tensor_of
from runner import CallError, environment

from tensord.v1.tensor_pb2 import Tensor


class Tensorctl:
    """Takes commands as a Runner does, and starts tensorctl for each."""

    def __init__(self, folder: Path, **settings: object) -> None:
        self._file = folder / "tensor.npy"
        self._settings = settings

    def __call__(self, *words: object) -> Tensor | str:
        match words:
            case ["open", name]:
                self._settings["session"] = name
            case ["upload", name, tensor]:
                np.save(self._file, integers(tensor))
                return str(self._run("put", name, self._file)["version"])
            case ["append", name, rows]:
                reply = self._run("eval", f"{name} = append({name}, {integers(rows)})")
                return str(reply["stored"][0]["version"])
            case ["delete", name]:
                self._run("rm", name)
            case ["increment", name, 1, ""]:
                self._run("eval", f"{name} += 1")
            case ["define", name, signature, source]:
                self._run("define", f"{name}({signature})", source)
            case ["eval", source]:
                return tensor_of(self._run("eval", source)["results"][-1]["values"])
            case ["call", name, x]:
                return tensor_of(
                    self._run("call", name, f"x={integers(x)}")["results"][0]["values"]
                )
            case _:
                raise ValueError(words)
        return ""

    def _run(self, *arguments: object) -> dict:
        command = [Path(os.environ["TENSORD_BINARY"]).with_name("tensorctl"), "--json", *arguments]
        ended = subprocess.run(command, env=environment(**self._settings), capture_output=True)
        if ended.returncode:
            error = json.loads(ended.stderr.splitlines()[-1])["error"]
            raise CallError(error["code"], error["reason"], error["message"])
        return json.loads(ended.stdout)
