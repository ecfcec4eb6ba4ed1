"""Has make build the extension, from the objects and kernels that the program is made of, and adds it to the wheel."""

import subprocess
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):
    """The extension keeps to the stable ABI of Python 3.10, so one wheel serves every later version."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Runs before the wheel is packed."""
        subprocess.run(["make", "extension", f"PYTHON={sys.executable}"], cwd=self.root, check=True)
        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"cp310-abi3-{platform}")
        build_data["force_include"]["build/extension/tilua"] = "tilua"
