"""The exported app in real Chromium at phone size."""

import asyncio
import base64
import json
import shutil
import threading

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms
from PIL.TiffImagePlugin import IFDRational
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import RedirectResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from web.page_object import (
    PHONE,
    AppPage,
    encode_image,
    make_exif,
    make_image,
    read_csv_rows,
)

import leafscout
from leafscout.diagnosis.model_file import BLANK_CHECKSUM, open_model_file, write_checksum
from leafscout.images import compute_content_hash, read_capture_metadata, read_pixels
from leafscout.survey import read_results, run_survey
from leafscout.web import export
from leafscout.web.export import export_web

OFFLINE_STATUS = "Works with no signal"


class StaticHost:
    """A static host with the app in a subdirectory. Like many, it redirects index.html."""

    def __init__(self, directory):
        self.directory = directory
        self.is_reachable = True
        self.methods = set()
        self.wasm_requested, self.may_send_wasm = threading.Event(), threading.Event()
        self.may_send_wasm.set()
        redirect = Route("/scout/index.html", RedirectResponse("/scout/"))
        self._app = Starlette(
            routes=[redirect, Mount("/scout", StaticFiles(directory=directory, html=True))]
        )

    async def __call__(self, scope, receive, send):
        self.methods.add(scope.get("method", "GET"))
        if scope.get("path", "").endswith(".wasm"):
            self.wasm_requested.set()
            await asyncio.to_thread(self.may_send_wasm.wait, 60)
        await (self._app if self.is_reachable else Starlette())(scope, receive, send)


@pytest.fixture
def host(chromium, cached_npm_packages, stub_model_path, start_server, tmp_path):
    export_web(tmp_path / "app", stub_model_path)
    host = StaticHost(tmp_path / "app")
    host.url = f"http://127.0.0.1:{start_server(host)}/scout/"
    yield host
    shutil.rmtree(host.directory)


@pytest.fixture
def other_model_path(stub_model_path, tmp_path):
    """The stub model, with the label `smut` instead of `rust`."""
    checksum = open_model_file(stub_model_path, "classifier").checksum
    renamed = stub_model_path.read_bytes().replace(b'"rust"', b'"smut"')
    path = tmp_path / "other.onnx"
    path.write_bytes(write_checksum(renamed.replace(checksum.encode(), BLANK_CHECKSUM.encode())))
    return path


def wait_until_offline_ready(app_page):
    expect(app_page.page.get_by_text(OFFLINE_STATUS)).to_be_visible()


def resume_app(app_page):
    app_page.page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")


def examine_image(page, content, **options):
    """Call the phone's `source.js` directly, and return its result without the preview."""
    return page.evaluate(
        """async ([content, options]) => {
          const { examine } = await import("./source.js");
          const bytes = Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0));
          return { ...(await examine(new Blob([bytes]), options)), preview: null };
        }""",
        [base64.b64encode(content).decode(), options],
    )


def test_offline_results_match_python_and_can_be_surveyed(chromium, host, model, tmp_path):
    browser_type, options = chromium

    def launch_browser(offline):
        profile = tmp_path / "profile"
        return browser_type.launch_persistent_context(profile, offline=offline, **options, **PHONE)

    images = {
        "a.jpg": make_image("scab", exif=make_exif("<")),
        "b.jpg": make_image("unsure", exif=make_exif(">")),
        "c.png": make_image("not_apple_leaf", "PNG"),
        "d.webp": make_image("healthy", "WEBP"),
    }
    with launch_browser(offline=False) as context:
        app_page = AppPage(context.pages[0], host.url)
        wait_until_offline_ready(app_page)
        report = context.new_cdp_session(app_page.page).send("Page.getInstallabilityErrors")
        assert report["installabilityErrors"] == []
        host.is_reachable = False
        context.set_offline(True)
        app_page.reload_page()
        app_page.page.get_by_label("Block").fill("north")
        for name in ["a.jpg", "b.jpg"]:
            app_page.click_button("Next tree")
            app_page.add_images({name: images[name]}, "#take")
        app_page.correct_result("b.jpg", "Healthy")
        app_page.wait_until_saved()
        assert app_page.errors == []

    with launch_browser(offline=True) as context:
        app_page = AppPage(context.pages[0], host.url)
        wait_until_offline_ready(app_page)
        for name in ["c.png", "d.webp"]:
            app_page.add_images({name: images[name]}, "#take")
        app_page.add_images(
            {"e.heic": make_image("scab", "HEIF"), "f.jpg": make_image("scab")[:-40], "g.jpg": b""}
        )
        expect(app_page.get_card("e.heic")).to_contain_text(
            "can’t read HEIC photos. Use Take photo"
        )
        expect(app_page.get_card("a.jpg").locator("canvas")).to_be_visible()
        expect(app_page.page.locator("#count tbody td")).to_have_text(list("100100"))
        expect(app_page.page.locator("#block-status")).to_contain_text("not counted: 2 leaves")
        results = app_page.download_file("Results CSV", tmp_path / "results.csv")
        assert app_page.errors == []

    assert host.methods == {"GET"}
    rows = read_results(results)
    assert [row.record.status for row in rows[4:]] == ["error"] * 3
    for row, content in zip(rows, images.values(), strict=False):
        record = model.examine(content).record
        assert (row.record.status, row.record.labels) == (record.status, record.labels)
        assert row.record.unsure_reason == record.unsure_reason
        assert row.record.scores == pytest.approx(record.scores, abs=0.03)
        assert (row.sha256, row.model, row.block) == (
            compute_content_hash(content),
            model.id,
            "north",
        )
    assert [row.capture for row in rows[:2]] == [read_capture_metadata(images["a.jpg"])] * 2
    assert rows[2].capture.time is not None  # from the phone's clock
    assert [(row.tree, row.correction) for row in rows[:2]] == [("1", ()), ("2", ("healthy",))]
    assert [b.name for b in run_survey(results, tmp_path / "out", model=model).blocks] == ["north"]


def test_new_release_replaces_the_cached_one_only_when_complete(
    open_page, host, other_model_path, tmp_path
):
    app_page = open_page(host.url)
    wait_until_offline_ready(app_page)
    app_page.add_images({"a.jpg": make_image("scab")})
    app_page.wait_until_saved()

    export_web(host.directory, other_model_path)
    [graph] = host.directory.glob("model-*.onnx")
    graph.write_bytes(graph.read_bytes()[:100])  # a truncated upload
    app_page.page.evaluate("""async () => {
      const { installing } = await (await navigator.serviceWorker.ready).update();
      while (installing?.state === "installing") await new Promise(requestAnimationFrame);
    }""")
    app_page.reload_page()
    app_page.add_images({"b.jpg": make_image("rust")})
    expect(app_page.get_card("b.jpg")).to_contain_text("Rust")

    export_web(host.directory, other_model_path)
    # An update check joins one that is in progress, which may have fetched the truncated file.
    for _ in range(20):
        resume_app(app_page)
        app_page.page.wait_for_timeout(1000)
        if app_page.notices.inner_text():
            break
    # Activation may have to wait for the previous worker's idle timeout of 30 s.
    expect(app_page.notices).to_contain_text("A new version is ready", timeout=90_000)
    host.is_reachable = False
    with app_page.page.expect_navigation():
        app_page.click_button("Reload")
    expect(app_page.cards).to_have_count(2)
    app_page.add_images({"c.jpg": make_image("rust")})
    rows = read_csv_rows(app_page.download_file("Results CSV", tmp_path / "results.csv"))
    assert [row["labels"] for row in rows] == ["scab", "rust", "smut"]
    assert len(app_page.page.evaluate("() => caches.keys()")) == 1


def test_failed_download_is_reported(open_page, host):
    next(host.directory.glob("*.wasm")).unlink()
    app_page = open_page(host.url)
    expect(app_page.notices).to_contain_text("not saved for use with no signal")
    app_page.choose_files({"a.jpg": make_image("scab")})
    expect(app_page.notices).to_contain_text("The model could not run")


def test_evicted_cache_is_reported_and_downloaded_again(open_page, host):
    app_page = open_page(host.url)
    wait_until_offline_ready(app_page)
    host.is_reachable = False
    app_page.page.evaluate("async () => caches.delete((await caches.keys())[0])")
    resume_app(app_page)
    expect(app_page.page.locator("#source-status")).to_have_text("Needs a connection")

    host.is_reachable = True
    app_page.page.evaluate("() => dispatchEvent(new Event('online'))")
    wait_until_offline_ready(app_page)
    expect(app_page.notices).not_to_contain_text("not saved")
    host.is_reachable = False
    app_page.reload_page()
    app_page.add_images({"a.jpg": make_image("scab")})
    expect(app_page.get_card("a.jpg")).to_contain_text("Scab")


@pytest.mark.parametrize("is_installed", [False, True])
def test_update_during_the_first_visit_is_not_a_failure(
    open_page, host, other_model_path, is_installed
):
    if not is_installed:
        host.may_send_wasm.clear()
    app_page = open_page(host.url)
    app_page.page.keyboard.press("Shift")  # in use, so that it does not reload itself
    if is_installed:
        wait_until_offline_ready(app_page)
    else:
        expect(app_page.page.locator("#source-status")).to_contain_text("Saving")
        assert host.wasm_requested.wait(60)
    export_web(host.directory, other_model_path)
    host.may_send_wasm.set()
    resume_app(app_page)
    expect(app_page.notices).to_contain_text("A new version is ready")
    expect(app_page.notices).not_to_contain_text("not saved")
    with app_page.page.expect_navigation():
        app_page.click_button("Reload", app_page.page.locator("#notice-release"))
    wait_until_offline_ready(app_page)


def test_wrong_model_output_blocks_results_and_the_offline_status(
    open_page, host, stub_model_path, monkeypatch
):
    build_self_test = export._build_self_test

    def build_failing_self_test(graph, size):
        pixels, self_test = build_self_test(graph, size)
        return bytes(len(pixels)), self_test

    monkeypatch.setattr(export, "_build_self_test", build_failing_self_test)
    export_web(host.directory, stub_model_path)
    app_page = open_page(host.url)
    expect(app_page.page.locator("#source-status")).to_have_text("The model can’t run")
    expect(app_page.notices).to_contain_text("wrong results in this browser")
    with pytest.raises(Exception, match="wrong results in this browser"):
        examine_image(app_page.page, make_image("scab"))


def test_abort_while_the_model_loads_leaves_the_app_usable(open_page, host):
    app_page = open_page(host.url)
    message = app_page.page.evaluate("""async () => {
      const { examine } = await import("./source.js");
      const controller = new AbortController();
      const result = examine(new Blob(["x"]), { signal: controller.signal });
      controller.abort();
      return result.catch((error) => error.message);
    }""")
    assert message == "The diagnosis was stopped."
    app_page.add_images({"a.jpg": make_image("scab")})
    wait_until_offline_ready(app_page)


def test_capture_metadata_matches_python_in_every_format(open_page, host):
    edited, hidden_position = Image.Exif(), make_exif()
    edited[ExifTags.Base.DateTime] = "2026:07:01 10:00:00"
    hidden_position[ExifTags.IFD.GPSInfo] = {
        **dict.fromkeys([2, 4], (IFDRational(0, 0),) * 3),
        1: "N",
        3: "E",
    }
    page = open_page(host.url).page
    for image_format in ["JPEG", "PNG", "WEBP", "HEIF"]:
        for exif in [make_exif("<"), make_exif(">"), edited, hidden_position]:
            content = make_image("scab", image_format, exif=exif.tobytes())
            result, expected = examine_image(page, content), read_capture_metadata(content)
            assert [result.get(key) for key in ("time", "latitude", "longitude")] == [
                expected.time and expected.time.isoformat(),
                expected.latitude,
                expected.longitude,
            ], image_format


def test_bundled_models_pass_their_self_tests_and_measure_offline(open_page, host, sample_data):
    from leafscout.segmentation import Measurer

    export_web(host.directory)
    assert json.loads((host.directory / "config.json").read_bytes())["features"]["measure"]
    app_page = open_page(host.url)
    wait_until_offline_ready(app_page)
    host.is_reachable = False
    app_page.reload_page()
    content = min((sample_data / "atldsd").rglob("*.jpg")).read_bytes()
    leaves = examine_image(app_page.page, content, measure=True)["leaves"]
    expected = [leaf.record for leaf in Measurer(leafscout.load()).examine(content)]
    assert [leaf["leaf_index"] for leaf in leaves] == [record.leaf_index for record in expected]
    assert leaves[0]["bbox"] == pytest.approx(expected[0].bbox, abs=0.03)
    assert leaves[0]["severity"] == pytest.approx(expected[0].severity, abs=0.003)
    assert leaves[0]["mask"]["runs"]


def make_texture(width, height, mode="RGB"):
    """Has detail at every scale, so that a different filter, grid or rotation changes pixels."""
    random = np.random.default_rng(0)
    layers = [
        Image.frombytes(mode, (n, n), random.bytes(n * n * len(mode))).resize((width, height))
        for n in (5, 300)
    ]
    return Image.blend(*layers, 0.4)


def make_orientation_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def test_browser_pixels_match_python(open_page, host):
    large, odd = make_texture(1600, 1200), make_texture(1001, 603)
    # A profile that swaps red and green, so that ignoring it gives a large error.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"temp").replace(b"gXYZ", b"rXYZ").replace(b"temp", b"gXYZ")
    cases = {
        f"orientation {n}": encode_image(large, exif=make_orientation_exif(n)) for n in range(1, 9)
    } | {
        "odd size": encode_image(odd),
        "odd size, rotated": encode_image(odd, exif=make_orientation_exif(6)),
        "progressive": encode_image(large, progressive=True),
        "grey": encode_image(large.convert("L")),
        "profile": encode_image(large, icc_profile=swapped),
        "profile, odd size": encode_image(odd, icc_profile=swapped),
        "png": encode_image(odd, "PNG", compress_level=0),
        "transparent": encode_image(make_texture(300, 200, "RGBA"), "PNG"),
        "tiny": encode_image(make_texture(20, 30), "PNG"),
    }
    page = open_page(host.url).page

    def read_browser_pixels(content):
        pixels = page.evaluate(
            """async (content) => {
              const { decode } = await import("./decoding.js");
              const { squash } = await import("./pixels.js");
              const bytes = Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0));
              const photo = await decode(bytes, 96, 400).catch(() => null);
              return photo && squash(photo.bitmap, 96, photo.isJpeg).join();
            }""",
            base64.b64encode(content).decode(),
        )
        return pixels and np.array(pixels.split(","), int).reshape(96, 96, 3)

    errors = {
        n: np.abs(read_browser_pixels(c) - read_pixels(c, 96)).mean() for n, c in cases.items()
    }
    # In levels of 255. An odd size, rotated, is the worst: its blocks start from the other edge.
    assert {name: error for name, error in errors.items() if error > 1.5} == {}
    for name in ["orientation 1", "odd size", "progressive"]:
        assert read_browser_pixels(cases[name][: len(cases[name]) // 2]) is None, (
            f"truncated: {name}"
        )
