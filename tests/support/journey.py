"""A user's session in a Python that has Cellwall as Jupyter's own. That Python runs this file as a program."""

import base64
import sys
from pathlib import Path

from cellwall import Sandbox
from support.kernels import Kernels

_ANALYSIS = """
import sys, zoneinfo, matplotlib.pyplot as plt, numpy as np, pandas as pd
frame = pd.read_csv("sales.csv")
frame.plot(title="Température"); plt.show()
frame.to_csv("copy.csv", index=False)
zoneinfo.ZoneInfo("Europe/Paris")
sys.version, int(np.linalg.det(np.eye(3) * 2).round() + frame.total.sum())
"""


def main(folder):
    (folder / "sales.csv").write_text("total\n10\n24\n")
    with Kernels(folder) as kernels:
        kernel = kernels.start()
        result = kernel.ok(_ANALYSIS)
        assert (result.value, result.stderr, result.artifacts) == ((sys.version, 42), "", ["copy.csv"])
        assert base64.b64decode(result.of("display_data")[0]["data"]["image/png"]).startswith(b"\x89PNG")
        assert kernel.ok("!bash -c 'echo quiet'").stdout == "quiet\r\n"
        kernel.ok("%checkpoint loaded")
        kernel.ok("del frame")
        kernel.ok("%restore loaded")
        kernel.ok("%hibernate")
        assert kernel.state == "hibernated"
        assert kernel.value("int(frame.total.sum())") == 34
        process = kernel.manager.provisioner.process
        kernel.shut_down()
        assert process.wait(60) == 0
    with Sandbox.create() as sandbox:
        factor = 7

        def times(number: int) -> int:
            return number * factor

        assert sandbox.call(times, 6) == 42
    print("complete")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
