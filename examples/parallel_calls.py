"""Share a function's work among sandboxes. Only JSON comes back from them."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from cellwall import Sandbox

LIMIT, WORKERS = 100_000, 2


def is_prime(number: int) -> bool:
    return number > 1 and all(number % each for each in range(2, math.isqrt(number) + 1))


def count_primes(share: int) -> int:
    return sum(map(is_prime, range(share * LIMIT // WORKERS, (share + 1) * LIMIT // WORKERS)))


def main() -> None:
    with ExitStack() as stack, ThreadPoolExecutor(WORKERS) as pool:
        sandboxes = [stack.enter_context(each) for each in Sandbox.create_many(WORKERS, memory="1GiB")]
        counts = [pool.submit(each.call, count_primes, share) for share, each in enumerate(sandboxes)]
        print(f"{sum(count.result() for count in counts)} primes below {LIMIT}")


if __name__ == "__main__":
    main()
