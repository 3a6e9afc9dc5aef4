import os
import shutil
import subprocess
from pathlib import Path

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


def test_a_finding_opens_at_its_line_and_a_race_shows_both_accesses(command, examples, open_page):
    command("explain", examples / "matmul.cu", "--html", "report.html")
    page = open_page()
    expect(page.locator(".line.now .number")).to_have_text(["10"])
    expect(page.locator("#picture .call:not(.barrier)")).to_have_text(["write\nline 10", "read\nline 13"])
    expect(page.locator("#detail h2 code")).to_contain_text("left[")
    assert "`" not in page.locator("#detail").inner_text()


def test_the_timeline_tells_intended_steps_from_real_ones(command, examples, open_page):
    command("explain", examples / "scan.cu", "--html", "report.html")
    statuses = open_page().locator("#statuses th[scope]").all_text_contents()
    assert (statuses[0], statuses[-1]) == ("intended", "happens")


def test_a_copied_or_selected_patch_applies(command, examples, open_page, tmp_path):
    # The blank lines end the patch's context.
    source = (
        (examples / "matmul.cu").read_text().replace("  c[row * n + col] = sum;", "\n\n\n  c[row * n + col] = sum;")
    )
    (tmp_path / "k.cu").write_text(source)
    command("check", "k.cu", "--html", "report.html")
    page = open_page()
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy patch").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#patch pre'))")
    page.keyboard.press("Control+c")
    for patch in (copied, page.evaluate("navigator.clipboard.readText()")):
        assert "\n \n" in patch
        subprocess.run(["git", "apply", "--check"], input=patch, text=True, cwd=tmp_path, check=True)


@pytest.mark.parametrize("width", [1280, 960, 420])
def test_links_move_a_pane_on_screen_and_labels_are_whole(command, examples, open_page, width):
    command("explain", examples / "matmul.cu", "--html", "report.html")
    page = open_page()
    page.set_viewport_size({"width": width, "height": 720})
    page.locator("#detail .link").nth(1).click()
    expect(page.locator(".line.now .number")).to_have_text(["13"])
    expect(page.locator(".line.now .number")).to_be_in_viewport()
    for label in page.locator(".label").all():
        box = label.bounding_box()
        assert box["x"] + box["width"] <= width and label.evaluate("label => label.scrollWidth <= label.clientWidth")


def test_items_have_addresses_and_a_kernel_lists_only_its_own_findings(command, examples, open_page, tmp_path):
    (tmp_path / "a.cu").write_text((examples / "scan.cu").read_text())
    (tmp_path / "b.cu").write_text("__global__ void scan(int* data, int width) { __syncthreads(); }")
    command("check", ".", "--html", "report.html")
    page = open_page()
    first = page.url
    page.locator("#kernels .item", has_text="b.cu").click()
    expect(page.locator("#detail")).not_to_contain_text("divergent-barrier")
    page.locator("#kernels .item", has_text="a.cu").click()
    page.locator("#detail a").click()
    expect(page.locator("#detail h2")).to_contain_text("error[divergent-barrier]")
    assert "#finding-" in first and page.url == first
    page.go_back()
    expect(page.locator("#detail h2")).to_have_text("fault: scan")

    page.select_option("#status", "proved")
    expect(page.locator("#detail h2")).to_have_text("proved: scan")
    page.fill("#filter", "nothing of the kind")
    expect(page.locator("#detail")).to_have_text("Nothing matches.")


def test_an_unproven_kernel_has_a_link_and_a_next_step(command, open_page, tmp_path):
    body = ".reg .b32 %r; .reg .pred %p; novel.b32 %r, 1; setp.eq.u32 %p, %r, 0; @%p ret;\nbar.sync 0;"
    (tmp_path / "k.ptx").write_text(f".version 8.0\n.target sm_90\n.address_size 64\n.entry k() {{ {body} }}")
    command("check", "k.ptx", "--html", "report.html")
    page = open_page()
    page.locator("#kernels .item").click()
    page.locator("#detail .link").click()
    expect(page.locator(".line.now")).to_have_count(1)
    expect(page.locator("#detail")).to_contain_text("What to try")


def test_a_pipeline_has_a_lane_for_each_role(command, open_page, tmp_path):
    kernels = Path(__file__).parent / "kernels"
    shutil.copy(kernels / "pipeline.cuh", tmp_path)
    (tmp_path / "k.cu").write_text(
        (kernels / "ring.cu").read_text().replace("init(&empty[t], 128)", "init(&empty[t], 129)")
    )
    command("check", "k.cu", "--arch", "sm_90a", "--block", "256", "--html", "report.html")
    page = open_page()
    expect(page.locator("#picture th[scope=row]")).to_have_text(["thread 0 (load)", "threads 128..255 (multiply)"])
    expect(page.locator("#picture .hang")).to_have_text(["stuck\nempty[0] #0\nline 13", "stuck\nfull[0] #1\nline 21"])
