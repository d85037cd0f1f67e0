"""Take docs/playground.png. It needs `chromium` on the PATH.

python benchmarks/screenshot.py
"""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from maskworld.server_process import ServerProcess
from maskworld_envs.household import Household

SOLUTION = Household().generate(7, difficulty=0.2).solution


def act(branch, action):
    with branch.page.expect_response("**/state"):
        branch.get_by_label("Action").fill(action)
        branch.get_by_label("Action").press("Enter")
    branch.page.wait_for_timeout(2000)


def main():
    server = ServerProcess()
    with sync_playwright() as playwright:
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(server.address.url)
        page.get_by_label("API key").fill(server.address.api_key)
        page.get_by_role("button", name="Connect").click()
        page.locator(".branch dd").first.wait_for()
        page.get_by_label("Temperature").fill("5")  # So that the model errs, and is repaired.
        with page.expect_response("**/state"):
            page.get_by_role("button", name="New episode").click()

        first, second = (page.locator(".branch").nth(number) for number in range(2))
        act(first, SOLUTION[0])
        first.get_by_role("button", name="Fork", exact=True).click()
        for action in SOLUTION[1:3]:
            act(first, action)
        second.locator(".steering summary").click()
        second.get_by_label("Style").select_option("verbose")
        second.locator(".steering summary").click()
        for action in ("take fork 1 from countertop 1", "go to cabinet 1"):
            act(second, action)
        first.get_by_label("Denoising pass").last.fill("1")
        page.screenshot(path=Path(__file__).parent.parent / "docs" / "playground.png")
    server.stop()


if __name__ == "__main__":
    main()
