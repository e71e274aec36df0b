"""Scripts that find, in a browser, what is wrong with the figures on a page."""

from playwright.sync_api import Page

# Text that leaves its figure, or lies on other text.
MISPLACED_TEXT = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")].filter(text => text.textContent.trim());
    const boxes = texts.map(text => text.getBoundingClientRect());
    const escapes = box => box.left < frame.left - 1 || box.right > frame.right + 1
        || box.top < frame.top - 1 || box.bottom > frame.bottom + 1;
    const overlap = (a, b) => a !== b && a.left + 1 < b.right && b.left + 1 < a.right
        && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    return texts.filter((_, at) => escapes(boxes[at]) || boxes.some(other => overlap(boxes[at], other)))
        .map(text => text.textContent.trim());
})"""
# A path that cannot be parsed has no length.
UNDRAWN_PATHS = """() => [...document.querySelectorAll("path")]
    .filter(path => path.getAttribute("d") && !path.getTotalLength()).length"""
# Labels of points that a bar, a leader or any other line of the plot passes through.
STRUCK_LABELS = """() => [...document.querySelectorAll(".label text")].filter(text => {
    const box = text.getBBox();
    const lines = [...text.parentNode.parentNode.querySelectorAll(":scope > path[stroke-linecap], .leader")];
    return lines.some(line => Array.from({length: line.getTotalLength()}, (_, at) => line.getPointAtLength(at))
        .some(({x, y}) => x > box.x && x < box.x + box.width && y > box.y + 1 && y < box.y + box.height - 1));
}).map(text => text.textContent)"""


def check_figures(page: Page) -> None:
    for script in [MISPLACED_TEXT, UNDRAWN_PATHS, STRUCK_LABELS]:
        faults = page.evaluate(script)
        assert not faults, (page.url, faults)
