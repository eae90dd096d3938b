"""Adds the packaged programs to the wheel, which then suits any Python on one platform."""

import os

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Programs(BuildHookInterface):
    def initialize(self, version, build_data):
        build_data["force_include"][os.environ["TENSORD_WHEEL_FILES"]] = "tensord_server"
        build_data["tag"] = f"py3-none-{os.environ['TENSORD_WHEEL_PLATFORM']}"
        build_data["pure_python"] = False
