"""`dagster dev` in a real browser. Set SCREENSHOTS to a folder to keep pictures of each page."""

import os
import re
import shutil
import signal
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

import dagster as dg
import pytest
from playwright.sync_api import TimeoutError, expect, sync_playwright

from support.graph import changes, problem
from support.hub import Hub
from support.workspace import ROOT, free_port, wait_for

pytestmark = pytest.mark.slow
SETTINGS = """
telemetry: {enabled: false}
nux: {enabled: false}
run_queue: {max_concurrent_runs: 2, dequeue_interval_seconds: 1}
"""


@contextmanager
def dagster_dev(space):
    shutil.copy(ROOT / "workspace.yaml", space.folder)
    space.environment |= {"DAGSTER_HOME": str(space.write("home/dagster.yaml", SETTINGS).parent)}
    url = f"http://127.0.0.1:{(port := free_port())}"

    def is_up():
        with suppress(OSError), urllib.request.urlopen(f"{url}/server_info"):
            return True

    with open("dev.log", "w") as log:
        options = {"stdout": log, "stderr": subprocess.STDOUT, "start_new_session": True}
        server = space.start("dagster", "dev", "--host", "127.0.0.1", "--port", port, **options)
    try:
        wait_for(is_up, every=0.5)
        with dg.DagsterInstance.from_config(space.environment["DAGSTER_HOME"]) as instance:
            yield url, instance
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def browser_page(url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1900, "height": 950}, base_url=url)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        page.set_default_timeout(30_000)
        try:
            yield page
        finally:
            screenshot(page, "last")
            browser.close()


def screenshot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(2500)
        page.screenshot(path=f"{folder}/{name}.png")


def test_the_whole_graph_materializes_from_the_ui(space):
    with dagster_dev(space) as (url, instance), browser_page(url) as page:
        page.goto("/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch").click()
        backfill = wait_for(
            lambda: [b for b in instance.get_backfills() if b.status.name.startswith("COMPLETED")], 280, 1
        )
        assert backfill[0].status.name == "COMPLETED_SUCCESS"
        assert {run.status.value for run in instance.get_runs()} == {"SUCCESS"}
        page.goto("/asset-groups")
        expect(page.get_by_text("100% filled")).to_have_count(5, timeout=30_000)
        expect(page.get_by_text("7 / 7 Passed")).to_be_visible(timeout=30_000)
        screenshot(page, "lineage")
        page.goto("/assets/demo/tokenized_shard?view=partitions")
        expect(page.get_by_text("Materialized (7)")).to_be_visible(timeout=30_000)
        page.goto("/assets/demo/length_histogram?view=partitions&partition=train")
        page.get_by_text("[Show Markdown]").click()
        expect(page.get_by_alt_text("plot")).to_have_js_property("naturalWidth", 990, timeout=30_000)
        screenshot(page, "histogram")
    assert (space.folder / "data/demo/latest/DONE").exists()


def test_a_remote_corpus_is_built_through_a_failed_download_and_an_edit_shows_without_a_reload(space):
    hub = Hub()
    hub.commit("owner/texts", {f"data/{name}.jsonl": b'{"text": "%s"}\n' % name.encode() for name in "ab"})
    hub.faults = {"GET .*/b.jsonl": [(403, {})] * 99}
    space.environment = {"HF_ENDPOINT": hub.url, "HF_HOME": str(space.folder / "hf"), "HF_TOKEN": ""}
    space.write("新闻.jsonl", ["v"])
    space.configure({"train": "hf://datasets/owner/texts/data/*", "val": "新闻.jsonl"})

    def run_dataset(number):
        page.goto("/assets/c/dataset")
        page.get_by_role("button", name="Materialize").first.click()
        with suppress(TimeoutError):
            page.get_by_role("button", name="Confirm").wait_for(timeout=15_000)
            screenshot(page, "dialog")
            page.get_by_role("button", name="Confirm").click()
        return wait_for(lambda: [run for run in instance.get_runs(ascending=True)[number:] if run.is_finished], 200, 1)

    with dagster_dev(space) as (url, instance), browser_page(url) as page:
        assert run_dataset(0)[0].is_failure
        assert "data/b.jsonl" in problem(instance)
        page.goto("/assets/c/sources?view=checks")
        expect(page.get_by_text("data/b.jsonl").first).to_be_visible(timeout=60_000)
        screenshot(page, "failure")
        hub.faults = {}
        assert run_dataset(1)[0].is_success
        assert (space.texts(), problem(instance)) == (["a", "b"], None)
        page.goto("/assets/c/dataset")
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.get_by_text("--train-data-path").first.click()
        built = space.latest.resolve()
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied == f"--train-data-path {built}/train --valid-data-path {built}/val"
        screenshot(page, "dataset")
        space.write("新闻.jsonl", ["edited"])
        wait_for(lambda: "新闻.jsonl (edited)" in changes(instance), 120, 1)
        page.goto("/asset-groups")
        expect(page.get_by_text("Unsynced").first).to_be_visible(timeout=60_000)
        screenshot(page, "unsynced")
    hub.close()
