"""`report.html` in a real browser. Set SCREENSHOTS to a folder to keep pictures of it."""

import io
import os
import shutil

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

from support.workspace import sentences

pytestmark = pytest.mark.slow
CORPUS = "fineweb_edu_deduplicated_and_filtered_for_the_second_ablation"
SPLIT = "validation_held_out_from_the_crawls_of_2024"
MARKUP = '"><img src=x><b>bold</b>'
PHONE, DESKTOP = 375, 1280
# The smallest text in a plot is 9 points at 110 dots per inch.
LABEL_PIXELS = 9 * 110 / 72


@pytest.fixture
def page(space):
    labels = ["web", MARKUP, *(f"{'crawl_' * 20}{year}" for year in (2023, 2024))]
    texts = [f"{MARKUP}{'W' * 200} {text}" for text in sentences(250, words=300)]
    records = [{"text": text, "source": labels[n % 4]} for n, text in enumerate(texts)]
    space.write(f"in/{'folder_' * 20}/part-07.jsonl", records)
    space.write("val.jsonl", records[:3])
    splits = {"train": {"files": "in/*/*"}, SPLIT: {"files": "val.jsonl"}}
    space.configure_all({CORPUS: {"tokenizer": "bytes", "snapshot_every": 100, "splits": splits}})
    space.cli("build")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.goto((space.folder / "data" / CORPUS / "latest" / "report.html").as_uri())
        page.get_by_text("The histogram at each snapshot").click()
        yield page
        browser.close()


@pytest.mark.parametrize("width", [320, PHONE, 768, DESKTOP])
def test_the_page_fits_and_what_scrolls_says_so(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    scales = page.locator("img").evaluate_all("plots => plots.map(plot => plot.width / plot.naturalWidth)")
    assert len(scales) == 5
    assert all(scale * LABEL_PIXELS >= 11 and scale <= 1 for scale in scales)
    boxes = page.locator(".scroll").evaluate_all("""boxes => boxes.map(box => ({
        clipped: box.scrollWidth > box.clientWidth,
        hinted: parseFloat(getComputedStyle(box.firstElementChild, "::before").paddingBottom) > 10,
    }))""")
    assert [box["hinted"] for box in boxes] == [box["clipped"] for box in boxes]
    assert any(box["clipped"] for box in boxes) == (width != DESKTOP)


def test_labels_stay_text_and_can_be_told_apart(page):
    for text in (MARKUP, "crawl_2023", "crawl_2024"):
        assert page.get_by_role("cell", name=text).count() >= 1
    assert page.locator(".examples pre", has_text=MARKUP).count() == 15
    assert page.locator("b").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_and_its_plots_follow_the_readers_color_scheme(page, scheme):
    page.emulate_media(color_scheme=scheme)
    for part in ("h1", "table", "pre", "img"):
        brightness = imread(io.BytesIO(page.locator(part).first.screenshot()))[:, :, :3].mean(axis=2)
        assert (np.median(brightness) < 0.5) == (scheme == "dark")
        assert np.ptp(brightness) > 0.6
    if folder := os.environ.get("SCREENSHOTS"):
        for width in (PHONE, DESKTOP):
            page.set_viewport_size({"width": width, "height": 800})
            page.screenshot(path=f"{folder}/report-{width}-{scheme}.png", full_page=True)
