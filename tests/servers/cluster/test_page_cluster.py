import shutil

from playwright.sync_api import expect, sync_playwright
from workers import TOKENS, task

OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def test_the_page_starts_a_task_on_one_worker_and_approves_it_on_the_other(cluster, tmp_path):
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*OFFLINE, "--no-proxy-server"]
        )
        page, faults = browser.new_page(locale="en-US"), []
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.goto(f"{cluster.urls[0]}/#token={TOKENS['al']}")
        page.fill("#message", task(["pay", {"to": "moe"}])["input"]["messages"][0]["content"])
        page.click("#send")
        expect(page.locator(".card")).to_contain_text("moe")
        expect(page.locator("#threads [aria-current] .badge.waiting")).to_be_visible()
        page.screenshot(path=tmp_path / "waiting.png")

        (hold := cluster.folder / "hold-moe").touch()
        page.goto(f"{page.url.replace(cluster.urls[0], cluster.urls[1])}&token={TOKENS['al']}")
        page.get_by_role("button", name="Approve", exact=True).click()
        expect(page.locator("#stop")).to_be_visible()
        expect(page.locator("#threads [aria-current] .badge.running")).to_be_visible()
        page.reload()
        expect(page.locator("#stop")).to_be_visible()
        hold.unlink()
        expect(page.locator("#transcript")).to_contain_text("Done.")
        expect(page.locator("#stop")).to_be_hidden()
        expect(page.locator("#problem")).to_be_empty()
        page.screenshot(path=tmp_path / "done.png")
        page.click("#show-trace")
        expect(page.locator("dialog[open]")).to_contain_text("pay")
    assert (len(cluster.payers("moe")), faults) == (1, [])
