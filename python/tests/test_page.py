import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

HOSTILE = '</script><script>window.ran = 1</script><img src=x onerror="window.ran = 1"> <!-- "DATA"'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="there is no Chromium on PATH")


@pytest.fixture
def open_page(tmp_path):
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_page()
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        address = (tmp_path / "report.html").as_uri()
        yield lambda: page.goto(address) and page
        assert (errors, requests) == ([], [address])


def test_filtering_and_stepping_from_the_keyboard(command, examples, open_page):
    command("check", examples, "--html", "report.html")
    page = open_page()
    kernels = page.locator("#kernels .item:visible")
    expect(kernels).to_have_count(3)
    page.select_option("#status", "proved")
    expect(kernels).to_contain_text(["row_sums"])
    page.select_option("#status", "")
    page.keyboard.press("/")
    page.keyboard.type("scan")
    expect(kernels).to_have_count(1)
    page.locator("#findings .item:visible").press("Enter")

    highlighted = page.locator(".line.now .number")
    expect(highlighted).to_have_text(["8"])
    expect(page.locator("#patch")).to_contain_text("+  const bool in_range = t < width;")
    for _ in range(25):
        page.locator("#picture").press("ArrowRight")
    assert "14" in highlighted.all_text_contents()
    page.get_by_role("button", name="1", exact=True).click()
    expect(highlighted).to_have_text(["8"])
    page.locator("#source").press("ArrowUp")
    expect(page.locator("#causes")).to_contain_text("must not be unrolled")


def test_source_and_names_stay_text(command, examples, open_page, tmp_path):
    name = '<b id="x">&amp;.cu'
    (tmp_path / name).write_text((examples / "scan.cu").read_text().replace("from = 0;", f"from = 0; // {HOSTILE}"))
    command("explain", name, "--html", "report.html")
    page = open_page()
    expect(page.locator("#source")).to_contain_text(HOSTILE)
    expect(page.locator("#file")).to_have_text(name)
    assert page.evaluate("[window.ran, document.querySelector('img, #x')]") == [None, None]


def test_dark_and_a_thousand_kernels(command, open_page, tmp_path):
    entries = "".join(f".entry k{number}() {{ bar.sync 0; }}\n" for number in range(1000))
    (tmp_path / "many.ptx").write_text(f".version 8.0\n.target sm_90\n.address_size 64\n{entries}")
    command("check", "many.ptx", "--no-search", "--html", "report.html")
    page = open_page()
    page.fill("#filter", "k99")
    expect(page.locator("#kernels-title")).to_have_text("11 of 1000 kernels")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
