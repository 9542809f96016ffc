"""Load data once, then try three models side by side, each in a fork of the same interpreter."""

import asyncio

from cellwall import AsyncSandbox

SETUP = """
import numpy as np
x = np.linspace(-2, 2, 200)
y = x**3 - x + np.random.default_rng(0).normal(0, 0.1, x.size)
"""
ATTEMPT = """
fit = np.polyfit(x[::2], y[::2], {degree})
float(np.abs(np.polyval(fit, x[1::2]) - y[1::2]).mean())
"""


async def attempt(fork: AsyncSandbox, degree: int) -> tuple[float, int]:
    async with fork:
        run = await fork.run_code(ATTEMPT.format(degree=degree))
    run.raise_for_error()
    print(f"Degree {degree}: mean error {run.text}")
    return float(run.text or "inf"), degree


async def main() -> None:
    async with await AsyncSandbox.create(memory="1GiB") as sandbox:
        (await sandbox.run_code(SETUP)).raise_for_error()
        forks = await sandbox.fork(3)
    scores = await asyncio.gather(*(attempt(fork, degree) for degree, fork in enumerate(forks, 1)))
    print(f"Best: degree {min(scores)[1]}")


if __name__ == "__main__":
    asyncio.run(main())
