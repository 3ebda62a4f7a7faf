"""What each cluster.security costs: the exchange of exchange.py over TCP in fp32, against `none`.

"$(tools/environment)/bin/python" tools/benchmarks/security.py
"""

from functools import partial

from exchange import Exchange
from support import alternate, command_line, print_table

CHOICES = ["none", "token", "encrypted"]

if __name__ == "__main__":
    parser = command_line(__doc__, parameters=20_000_000, warm_up=4, steps=6, repeats=5)
    options = parser.parse_args()
    run = partial(Exchange(options).on_one_machine, transport="tcp", wire="fp32")
    runs = alternate(options.repeats, {choice: partial(run, security=choice) for choice in CHOICES})
    print_table("Seconds of a step", runs, "step_seconds")
    print_table("Steps a second", runs, "steps_per_second", over=["none"])
