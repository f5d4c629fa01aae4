"""Adding and reviewing images on the served page, in Chromium over plain HTTP as on a LAN."""

import base64
import json
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect
from web.page_object import DESKTOP, PHONE, make_exif, make_image

from leafscout.datasets.loading import read_datasets
from leafscout.results.building import result_rows
from leafscout.results.csv_writer import format_results_csv
from leafscout.survey.copies import resolve_copies

FIXTURES = Path(__file__).parents[1] / "fixtures"


def write_files(root, contents_by_path):
    for path, content in contents_by_path.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)
    return root


@pytest.mark.parametrize("device", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_from_upload_to_download(open_page, lan_url, device, tmp_path):
    app_page = open_page(lan_url, device)
    page = app_page.page
    assert not page.evaluate("() => isSecureContext")
    markup = f"<img src=x onerror=alert(1)>{'long' * 30}.jpg"
    app_page.add_images(
        {
            markup: make_image("scab"),
            "b.heic": make_image("rust", "HEIF"),
            "notes.jpg": b"not an image",
            "blurred.jpg": make_image("unsure"),
            "sky.jpg": make_image("not_apple_leaf"),
        }
    )
    titles = ["Scab", "Rust", "Unreadable", "Unsure", "Not an apple leaf"]
    expect(app_page.cards.get_by_role("heading")).to_have_text(titles)
    expect(app_page.get_card(markup)).to_contain_text(markup)
    expect(app_page.get_card(markup)).to_contain_text("% sure")
    expect(app_page.get_card("b.heic").locator("canvas")).to_be_visible()
    expect(app_page.get_card("notes.jpg")).to_contain_text("Not a photo")
    expect(app_page.get_card("blurred.jpg")).to_contain_text("Low confidence")
    for name in ["blurred.jpg", "sky.jpg"]:
        expect(app_page.get_card(name)).to_contain_text("retake the photo")
    expect(page.locator("#count tbody td")).to_have_text(["3", "2", "1"])
    page_width = page.evaluate("() => document.documentElement.scrollWidth")
    assert page_width == device["viewport"]["width"]

    app_page.correct_result(markup, "Rust")
    app_page.correct_result("blurred.jpg", "Scab", "Healthy")  # Healthy clears the other labels.
    app_page.click_button("Confirm", app_page.get_card("b.heic"))
    app_page.wait_until_saved()
    app_page.reload_page()
    expect(app_page.get_card(markup)).to_contain_text("Corrected by you")
    expect(app_page.get_card(markup).get_by_role("heading")).to_have_text("Scab + Rust")
    expect(app_page.get_card("b.heic")).to_contain_text("Confirmed by you")
    expect(app_page.get_card("b.heic").locator("canvas")).to_be_visible()
    expect(page.locator("#count tbody td")).to_have_text(["3", "2", "0"])
    rows = app_page.download_rows(tmp_path)
    assert [row["correction"] for row in rows] == ["rust scab", "rust", "", "healthy", ""]
    assert rows[0]["labels"] == "scab"


def test_csv_of_a_directory_equals_pythons_and_its_labels_pass_the_audit(
    open_page, lan_url, model, run_command, tmp_path, monkeypatch
):
    scab = make_image("scab", exif=make_exif())
    files = {
        "=north, old/-1/a.jpg": scab,
        "=north, old/-1/b é.jpg": make_image("healthy"),
        "=north, old/2/a.jpg": make_image("rust"),
        "=north, old/2/a_edited.jpg": make_image("rust"),
        "loose.png": make_image("not_apple_leaf", "PNG"),
        "south/#recycle/a.jpg": make_image("scab"),
        "south/._copy.jpg": b"AppleDouble metadata",
        "south/copy.0123456789ab.heatmap.jpg": make_image("scab"),
        "south/copy.jpg": scab,
        "south/notes.txt": b"not an image",
        "tree 7/c.jpg": make_image("unsure"),
        "west/2026-06-22/d.jpg": make_image("healthy"),
    }
    monkeypatch.chdir(tmp_path)
    app_page = open_page(lan_url, DESKTOP)
    app_page.add_directory(write_files(tmp_path / "farm", files))
    expect(app_page.cards).to_have_count(8)
    expect(app_page.notices).to_contain_text("notes.txt")
    expect(app_page.page.locator("#filters button")).to_contain_text(["Rust 1", "Duplicate 2"])
    app_page.correct_result("farm/south/copy.jpg", "Rust")
    app_page.click_button("Confirm", app_page.get_card("farm/=north, old/-1/b é.jpg"))

    rows = resolve_copies(list(result_rows(model, ["farm"])))
    corrections = {rows[0].sha256: ("rust", "scab"), rows[1].sha256: ("healthy",)}
    expected = format_results_csv(
        [replace(row, correction=corrections.get(row.sha256, ())) for row in rows]
    )
    downloaded = app_page.download_file("Results CSV", tmp_path / "results.csv").read_bytes()
    assert downloaded.decode() == expected.decode().replace("\\", "/")

    labels_path = app_page.download_file("labels.csv", tmp_path / "labels.csv")
    first, second = read_datasets([labels_path]).samples
    assert (first.path.read_bytes(), first.labels) == (scab, ("rust", "scab"))
    assert (second.labels, second.group) == (("healthy",), first.group)
    assert run_command("audit", labels_path).status == 0


def test_location_rule_equals_pythons(open_page, lan_url):
    cases = json.loads((FIXTURES / "locations.json").read_bytes())
    locations = open_page(lan_url).page.evaluate(
        """async (cases) => {
          const { parseLocation } = await import("./locations.js");
          return cases.map(({ root, directories }) => {
            try { return parseLocation(root, directories); } catch { return null; }
          });
        }""",
        cases,
    )
    assert locations == [case["expected"] for case in cases]


def test_directory_names_override_the_typed_block_and_are_shown_first(open_page, lan_url, tmp_path):
    app_page = open_page(lan_url, DESKTOP)
    app_page.set_location("south", "9")
    north = write_files(tmp_path / "north", {f"{n}/a.jpg": make_image("scab") for n in (1, 2)})
    app_page.choose_files(north, "#choose-folder")
    dialog = app_page.page.locator("#directory")
    expect(dialog.get_by_label("Block")).to_have_value("north")
    expect(dialog).to_contain_text("2 photos · trees 1, 2")
    expect(app_page.cards).to_have_count(0)
    dialog.get_by_label("Block").fill("north field")
    app_page.click_button("Add 2 photos")
    expect(app_page.cards).to_have_count(2)
    locations = [(row["block"], row["tree"]) for row in app_page.download_rows(tmp_path)]
    assert locations == [("north field", "1"), ("north field", "2")]

    app_page.choose_files(write_files(tmp_path / "x", {"01-06-2026/a.jpg": b""}), "#choose-folder")
    expect(app_page.notices).to_contain_text("day or the month first")
    app_page.choose_files(write_files(tmp_path / "empty", {".DS_Store": b""}), "#choose-folder")
    expect(app_page.notices).to_contain_text("No photos were added")


def test_empty_directory_is_reported_but_a_cancelled_picker_is_not(open_page, lan_url, tmp_path):
    app_page = open_page(lan_url, DESKTOP)
    page = app_page.page
    # Playwright can neither cancel a picker nor select an empty directory.
    session = page.context.new_cdp_session(page)
    session.send("Page.enable")
    session.send("Page.setInterceptFileChooserDialog", {"enabled": True, "cancel": True})
    page.evaluate("addEventListener('cancel', () => (document.body.id = 'cancelled'))")
    page.click("#choose-folder")
    expect(page.locator("#cancelled")).to_be_attached()
    expect(app_page.notices).to_be_empty()

    element = session.send("Runtime.evaluate", {"expression": "window['folder-input']"})["result"]
    selection = {"objectId": element["objectId"], "files": [str(tmp_path)]}
    session.send("DOM.setFileInputFiles", selection)
    expect(app_page.notices).to_contain_text("No photos were added")


def test_dropped_images_are_paged_and_filtered(open_page, lan_url):
    app_page = open_page(lan_url, DESKTOP)
    contents = [base64.b64encode(make_image(a)).decode() for a in ["scab"] * 49 + ["rust"]]
    app_page.page.evaluate(
        """(contents) => {
          const dataTransfer = new DataTransfer();
          contents.forEach((content, index) => dataTransfer.items.add(new File(
            [Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], `${index}.jpg`)));
          document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        contents,
    )
    expect(app_page.page.get_by_role("button", name="All 50")).to_be_visible()
    app_page.click_button("Show more")
    expect(app_page.cards).to_have_count(50)
    app_page.click_button("Rust 1")
    expect(app_page.cards).to_have_count(1)


def test_dragging_a_preview_starts_no_drag(open_page, lan_url):
    script = "addEventListener('dragstart', (e) => { window.isDragging = !e.defaultPrevented; })"
    app_page = open_page(lan_url, DESKTOP, script)
    app_page.add_images({"a.jpg": make_image("scab")})
    app_page.page.uncheck("#show-heat")
    box = app_page.cards.locator("img").bounding_box()
    session = app_page.page.context.new_cdp_session(app_page.page)
    # Playwright's mouse intercepts drags, so these are raw input events.
    for index, event_type in enumerate(["mousePressed", *["mouseMoved"] * 4, "mouseReleased"]):
        position = {"x": box["x"] + 40 + 5 * index, "y": box["y"] + 40}
        event = {"type": event_type, "button": "left", "buttons": 1, "clickCount": 1}
        session.send("Input.dispatchMouseEvent", event | position)
    assert not app_page.page.evaluate("() => window.isDragging")
    expect(app_page.cards).to_have_count(1)


def test_keyboard_operation(open_page, lan_url):
    app_page = open_page(lan_url, DESKTOP)
    app_page.add_images({"a.jpg": make_image("scab")})
    keyboard, focused = app_page.page.keyboard, app_page.page.locator(":focus")

    def focus_with_tab(text):
        for _ in range(30):
            keyboard.press("Tab")
            name = "() => (document.activeElement.labels?.[0] ?? document.activeElement).innerText"
            if app_page.page.evaluate(name) == text:
                return
        pytest.fail(f"Tab never reaches {text}")

    focus_with_tab("Confirm")
    keyboard.press("Enter")
    expect(focused).to_have_text("Checked")
    focus_with_tab("Review")
    keyboard.press("Enter")
    expect(app_page.page.locator("#detail")).to_contain_text("Venturia")
    expect(app_page.page.locator("#detail")).to_contain_text("Rule out brown spot")
    focus_with_tab("Healthy")
    keyboard.press("Space")
    keyboard.press("Enter")
    expect(app_page.cards.get_by_role("heading")).to_have_text("Healthy")
    expect(focused).to_have_text("Review")


def test_double_tap_confirms_and_back_closes_review(open_page, lan_url):
    app_page = open_page(lan_url)
    app_page.add_images({"a.jpg": make_image("scab")})
    advice = app_page.cards.locator(".advice").inner_text()
    app_page.cards.get_by_role("button", name="Confirm").dblclick(delay=60)
    expect(app_page.cards).to_contain_text("Confirmed by you")
    expect(app_page.cards.locator(".advice")).to_have_text(advice)
    app_page.click_button("Undo", app_page.cards)
    expect(app_page.cards).to_contain_text("% sure")

    app_page.click_button("Review")
    dialog = app_page.page.locator("#detail")
    for control in [dialog.get_by_label("Block"), dialog.get_by_role("button", name="Remove")]:
        expect(control).to_be_in_viewport(ratio=1)
    app_page.page.go_back()
    expect(dialog).to_be_hidden()
    assert app_page.page.url == lan_url


@pytest.mark.parametrize(("width", "height"), [(360, 640), (844, 390), (667, 375)])
def test_new_result_and_camera_button_are_visible(open_page, lan_url, width, height):
    app_page = open_page(lan_url, PHONE | {"viewport": {"width": width, "height": height}})
    content = make_image("scab")
    app_page.add_images({"a.jpg": content}, "#take")
    is_uncovered = """(element) => {
      const { left, bottom } = element.getBoundingClientRect();
      return element.contains(document.elementFromPoint(left + 10, bottom - 10));
    }"""
    for selector in [".card h3", ".card .actions", "#take"]:
        assert app_page.page.locator(selector).evaluate(is_uncovered), selector

    app_page.set_location("north", "1")
    app_page.cards.last.evaluate("(card) => card.scrollIntoView()")
    app_page.add_images({"copy.jpg": content})
    expect(app_page.notices).to_contain_text("already counted")
    assert app_page.page.locator(".card h3").first.evaluate(is_uncovered)


def test_layout_respects_the_safe_area(open_page, lan_url):
    page = open_page(lan_url).page
    insets = {"insets": {"top": 59, "bottom": 34}}
    page.context.new_cdp_session(page).send("Emulation.setSafeAreaInsetsOverride", insets)
    page.click("#open-guide")
    for selector in ["h1", "#open-guide", "#guide header button"]:
        assert page.locator(selector).bounding_box()["y"] >= 59


def test_retake_and_readable_file_replace_their_results(open_page, lan_url, tmp_path):
    app_page = open_page(lan_url)
    app_page.set_location("north", "1")
    app_page.add_images({"a.jpg": b"truncated", "b.jpg": make_image("unsure")})
    app_page.choose_files({"a.jpg": make_image("rust")})
    expect(app_page.cards.get_by_role("heading")).to_have_text(["Rust", "Unsure"])
    app_page.click_button("Next tree")
    app_page.choose_files({"image.jpg": make_image("scab")}, "text=Retake >> nth=-1")
    expect(app_page.cards.get_by_role("heading")).to_have_text(["Scab", "Rust"])
    assert [row["tree"] for row in app_page.download_rows(tmp_path)] == ["1", "1"]
    app_page.click_button("Confirm", app_page.get_card("a.jpg"))
    labels_path = app_page.download_file("labels.csv", tmp_path / "labels.csv")
    assert "a.jpg,rust" in labels_path.read_text("utf-8")


def test_name_shared_by_two_images_is_omitted_from_the_label_table(open_page, lan_url, tmp_path):
    app_page = open_page(lan_url)
    app_page.add_images({"image.jpg": make_image("scab"), "own.jpg": make_image("rust")})
    app_page.click_button("Confirm", app_page.get_card("image.jpg"))
    app_page.click_button("Confirm", app_page.get_card("own.jpg"))
    app_page.add_images({"image.jpg": make_image("healthy")})
    table = app_page.download_file("labels.csv", tmp_path / "labels.csv").read_text("utf-8")
    assert [line.split(",")[0] for line in table.splitlines()[1:]] == ["own.jpg"]
