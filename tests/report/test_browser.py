"""Tests of the report page in headless Chromium, offline."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest

import simkit
from helpers.dependencies import require_dependency
from simkit.io.lammps_write import write_data
from simkit.report.writing import write_report

HTML_UNSAFE_NAME = "<img src=x onerror=alert(1)> \"$a_$' &amp; {{ 7 }}.data"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require_dependency(program, "needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    flags = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def open_page(browser, path):
    """Open the page, and fail on any console error, dialog or request for another file."""
    errors = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog), dialog.dismiss()))
        allowed_prefixes = (path.as_uri()[:12], "data:", "blob:")
        page.on(
            "request",
            lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url),
        )
        page.goto(path.as_uri())
        page.wait_for_selector("#landscape .trace")
        yield page
    assert errors == []


def get_traces(page, plot):
    return page.evaluate(f"document.getElementById('{plot}').data")


def get_points(trace):
    return np.transpose([trace[axis] for axis in "xyz"])


def test_selected_threading_shows_rings_surface_piercings_and_landscape(browser, tmp_path):
    angle = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    flat = 5 * np.c_[np.cos(angle), np.sin(angle), 0.1 * np.cos(2 * angle)]
    upright = 3 * np.c_[np.cos(angle), 0 * angle, np.sin(angle)]
    rod = np.linspace([0, -2, -1.3], [0.5, -2, 9], 12)
    # Ring 2 threads ring 1 from the next periodic image, and ring 3 is linked with it.
    rings = [flat, upright + np.array([40, 2, 1]), upright + np.array([4.5, 0.1, 0])]
    write_data(tmp_path / HTML_UNSAFE_NAME, simkit.Frame(rings, [40, 40, 40], linear=[rod]))
    write_report(tmp_path / HTML_UNSAFE_NAME, tmp_path / "r.html")
    frame = simkit.load(tmp_path / HTML_UNSAFE_NAME)[0]
    result = simkit.analyse_threading(frame)

    with open_page(browser, tmp_path / "r.html") as page:
        assert page.inner_text("h1") == HTML_UNSAFE_NAME
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.locator("#threading option").count() == len(result.threadings) == 4
        assert page.locator("#rings canvas").count() > 0
        assert "linking number" in page.inner_text("#caption")
        for active, closed in ((2, True), (4, False)):
            page.fill("#ring", str(active))
            page.click("#threading option")
            (row,) = result.threadings.query(f"active == {active}").itertuples()
            assert f"threads ring 1: {row.depth:.1f} bonds deep" in page.inner_text("#caption")

            curves = frame.chain(1), frame.chain(active, (row.image_x, row.image_y, row.image_z))
            passive, active_trace, mesh, piercings = get_traces(page, "rings")
            np.testing.assert_allclose(get_points(passive)[:-1], curves[0], atol=0.01)
            np.testing.assert_allclose(
                get_points(active_trace)[: -closed or None], curves[1], atol=0.01
            )
            surface = simkit.minimal_surface(curves[0])
            np.testing.assert_allclose(get_points(mesh), surface.vertices, atol=0.01)
            assert np.array_equal(np.transpose([mesh[k] for k in "ijk"]), surface.triangles)
            expected_points = result.piercings.query(f"active == {active}")[["x", "y", "z"]]
            np.testing.assert_allclose(get_points(piercings), expected_points)
            matrix = simkit.writhe_matrix(*curves)[:, : None if closed else -1]
            for trace, sums in zip(
                get_traces(page, "landscape"), (matrix.sum(1), matrix.sum(0)), strict=True
            ):
                np.testing.assert_allclose(trace["y"][:-1], sums, atol=np.ptp(sums) / 400)

        page.fill("#ring", "")
        page.select_option("#threading", index=3)
        assert page.inner_text("#caption").startswith("Chain 4 threads ring 1")
        page.fill("#ring", "99")
        assert "no threading" in page.inner_text("#caption")


@pytest.mark.reference
def test_melt_page_with_all_threadings_is_under_15_mb(browser, reference, tmp_path):
    melt = reference / "melts" / "melt_200x400.data.gz"
    write_report(melt, tmp_path / "melt.html")
    assert (tmp_path / "melt.html").stat().st_size < 15e6
    threadings = simkit.find_threadings(simkit.load(melt)[0])
    with open_page(browser, tmp_path / "melt.html") as page:
        assert page.locator("#threading option").count() == len(threadings) > 1000
        page.select_option("#threading", index=len(threadings) - 1)
        shallowest = threadings.loc[threadings["depth"].idxmin()]
        assert f"threads ring {shallowest['passive']:.0f}:" in page.inner_text("#caption")
