"""Measures what the client adds to a job: a start, a finish with a result of 1 KiB, and one send.

Usage: python bench.py, with LASTHOP_URL naming a service, or a closed port for the time it is down.
"""

import statistics
import time

import lasthop

JOBS = 20_000
JOBS_A_SECOND = 1000
RESULT = "x" * 1024


def one_job() -> None:
    with lasthop.job("bench", origin_surface="slack", origin_thread="C42/1700.1") as job:
        job.finish(result=RESULT)
        with job.send("slack", "C42/1700.1") as send:
            send.delivered(message_id="1800.1")


def main() -> None:
    micros, began, cpu = [], time.monotonic(), time.process_time()
    for number in range(JOBS):
        time.sleep(max(began + number / JOBS_A_SECOND - time.monotonic(), 0))
        before = time.perf_counter()
        one_job()
        micros.append((time.perf_counter() - before) * 1e6)
    lasthop.flush(60)
    cpu = (time.process_time() - cpu) / JOBS * 1e6
    cuts = statistics.quantiles(micros, n=100)
    print(
        f"µs a job in the application's thread: median {cuts[49]:.0f}, "
        f"mean {statistics.mean(micros):.0f}, p99 {cuts[98]:.0f}. CPU of all threads: {cpu:.0f}"
    )


if __name__ == "__main__":
    main()
