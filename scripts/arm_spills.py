"""Lists the NEON kernels' innermost product loops, and the vector spills in each.

NEON cannot be timed under an emulator, so this reads what clang makes of it for an M1.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from speech_set import print_table

SOURCE = Path(__file__).parents[1] / "whisper_ane/kernels/c/isa_neon.c"
FLAGS = ["-target", "aarch64-macos", "-mcpu=apple_m1", "-O3", "-g0", "-ffp-contract=off", "-S"]


def product_loops(assembly: str) -> Iterator[tuple[str, str]]:
    """Each function's name with a loop that has dot products, and no such loop inside it."""
    lines, function, last_end = assembly.splitlines(), "", 0
    labels: dict[str, int] = {}
    for index, line in enumerate(lines):
        if label := re.match(r"(\w+):", line):
            labels[label[1]] = index
            function = label[1][1:] if line.startswith("_") else function
        elif (jump := re.match(r"\s+(?:b\.\w+|cbn?z|tbn?z)\s.*?(LBB\w+)", line)) and labels.get(
            jump[1], 0
        ) > last_end:
            body = "\n".join(lines[labels[jump[1]] : index])
            if "sdot" in body:
                last_end = index
                yield function, body


def main() -> None:
    with tempfile.NamedTemporaryFile(suffix=".s") as out:
        subprocess.run(
            [sys.executable, "-m", "ziglang", "cc", *FLAGS, SOURCE, "-o", out.name],
            check=True,
            capture_output=True,
        )
        assembly = Path(out.name).read_text()
    found = defaultdict(list)
    for function, body in product_loops(assembly):
        spills = len(re.findall(r"\bq\d+,.*Folded (?:Spill|Reload)", body))
        found[function].append(f"{body.count('sdot')}/{spills}")
    print_table(
        ["Function", "Each loop's dot products/spills"],
        [[k, " ".join(v)] for k, v in found.items()],
    )


if __name__ == "__main__":
    main()
