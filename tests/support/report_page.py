"""Measuring what a reader of the report sees, in a Playwright page."""

from playwright.sync_api import expect

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 800}

# Each text's contrast with its background, by the formula of WCAG 2. A canvas blends the translucent backgrounds.
_CONTRASTS = """() => {
  const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data]
      .map((v) => (v <= 10 ? v / 255 / 12.92 : ((v / 255 + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  return [...document.body.querySelectorAll("*")].filter((node) => hasText(node) && node.checkVisibility())
    .map((node) => {
      const behind = node.matches(".node text") ? [getComputedStyle(node.previousSibling).fill] : [];
      for (let each = node; each; each = each.parentElement) behind.unshift(getComputedStyle(each).backgroundColor);
      const style = getComputedStyle(node), ink = node.matches("text") ? style.fill : style.color;
      const ratio = luminance(behind) / luminance([...behind, ink]);
      return { text: node.textContent, ratio: Math.max(ratio, 1 / ratio), size: parseFloat(style.fontSize) };
    });
}"""

_NODES = """(drawing) => [...drawing.querySelectorAll(".node")].map((node) => {
  const box = (part) => part?.getBoundingClientRect().toJSON();
  const text = node.querySelector("text");
  return { name: text?.textContent, shape: box(node.querySelector("rect")), text: box(text), frame: box(drawing),
    size: 11 * drawing.getScreenCTM().a };
})"""


def faint_or_tiny_texts(page):
    """The texts whose contrast is below WCAG's 4.5, or whose size is below 11 pixels."""
    texts = page.evaluate(_CONTRASTS)
    assert len(texts) > 50
    return [each for each in texts if each["ratio"] < 4.5 or each["size"] < 11]


def cut_texts(page, selector):
    """The texts of these elements that run out of their boxes."""
    assert page.locator(selector).count()
    script = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.textContent)"
    return page.locator(selector).evaluate_all(script)


def legible_names(drawing):
    """The names in a drawing, after checking that each is whole and readable, and that no two nodes overlap."""
    nodes = drawing.evaluate(_NODES)
    for number, node in enumerate(nodes):
        assert _holds(node["frame"], node["shape"]), f"{node['name']} is cut off"
        assert not node["name"] or (_holds(node["shape"], node["text"]) and node["size"] >= 9), node
        assert [other["name"] for other in nodes[:number] if _overlap(node["shape"], other["shape"])] == [], node
    return {node["name"] for node in nodes if node["name"]}


def _holds(outer, inner):
    return all(outer[low] <= inner[low] and inner[high] <= outer[high] for low, high in _SIDES)


def _overlap(one, other):
    return all(one[low] < other[high] and other[low] < one[high] for low, high in _SIDES)


_SIDES = [("left", "right"), ("top", "bottom")]


def expect_episode(page, number):
    expect(page.locator("#episode h2")).to_contain_text(f"Episode #{number} ")


def follow(page, address):
    """Enter an address in the page that is open."""
    page.evaluate("(address) => { location.hash = address; }", address)


def marked(page, mark):
    titles = page.locator(f"figure .topology .{mark} title").all_text_contents()
    return {title.rpartition(": ")[0] for title in titles}
