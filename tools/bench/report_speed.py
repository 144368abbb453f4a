"""`./dev bench report`: the size of Llama 3.1 70B's page, the host time to write it, and the time until it is usable."""

import re
import shutil
import statistics
import tempfile
from pathlib import Path

from compile_speed import LLAMA3_405B, compile_both_graphs
from compiles import Settings, verdict
from playwright.sync_api import sync_playwright

LLAMA3_70B: Settings = {
    **LLAMA3_405B,
    "hidden_size": 8192,
    "filter_size": 28672,
    "num_hidden_layers": 80,
    "num_heads": 64,
}
LOADS = 5
# Milliseconds until the frame after the one in which every chart is painted. The page polls itself, since
# Playwright's wait_for_function needs eval, which the page forbids, and wait_for_selector may be 0.5 s late.
USABLE = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!document.querySelector("main[aria-busy=false] #modules")) {
    if (performance.now() > 60000) throw new Error("the page did not show its table within a minute");
    await frame();
  }
  await frame();
  await frame();
  return performance.now();
}"""


def logged_seconds(log: str, before: str) -> float:
    times = re.findall(rf"([0-9.]+) (m?)s {before}", log)
    return sum(float(value) / (1000 if milli else 1) for value, milli in times)


def seconds_until_usable(page: bytes, chromium: str) -> list[float]:
    times = []
    with tempfile.NamedTemporaryFile(suffix=".html") as file, sync_playwright() as driver:
        Path(file.name).write_bytes(page)
        browser = driver.chromium.launch(executable_path=chromium)
        for _ in range(LOADS):
            tab = browser.new_page(viewport={"width": 1440, "height": 900})
            tab.goto(Path(file.name).as_uri())
            times.append(tab.evaluate(USABLE) / 1000)
            tab.close()
    return times


def main() -> int:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        raise SystemExit("this needs chromium on the PATH")
    met = []
    for tokens, micro_batch in [(8192, 8), (131072, 1)]:
        print(f"Llama 3.1 70B at {tokens:,} tokens, training and evaluation, in host time")
        compiled = compile_both_graphs({**LLAMA3_70B, "max_position_embeddings": tokens}, 8, micro_batch)
        placing, reporting = (
            logged_seconds(compiled.log, words) for words in ("of host time, and", "more for the report")
        )
        megabytes = len(compiled.page) / 1e6
        loads = seconds_until_usable(compiled.page, chromium)
        usable = statistics.median(loads)
        met += [
            verdict(f"  The page has {megabytes:.1f} MB; target 5", is_met=megabytes <= 5),
            verdict(
                f"  It is usable in {usable:.2f} s ({min(loads):.2f} to {max(loads):.2f}); target 2", is_met=usable <= 2
            ),
            verdict(
                f"  The report takes {reporting:.2f} s beside {placing:.1f} s of compile, {reporting / placing:.0%}; target 20%",
                is_met=0 < reporting <= placing / 5,
            ),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
