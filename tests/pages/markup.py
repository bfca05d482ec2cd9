"""Text that would add an element to the page, wherever it were not escaped."""

ELEMENT = "<u x='1'>"  # no slash, so that a file can have it in its name
MARKUP = f"\"'></script></title></option>{ELEMENT}&amp;{{{{7*7}}}}"


def fits_the_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def least_contrast(page):
    """WCAG's ratio, over every visible element that holds text."""
    return page.evaluate("""() => {
        const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
        const paper = (node) => {
            if (!node) return [255, 255, 255];
            const [r, g, b, alpha = 1] = parts(getComputedStyle(node).backgroundColor);
            return paper(node.parentElement).map((c, n) => c + alpha * ([r, g, b][n] - c));
        };
        const linear = (c) => c <= 10 ? c / 3294 : (c / 269 + 0.0521) ** 2.4;
        const light = ([r, g, b]) =>
            0.05 + 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b);
        const hasText = (node) => [...node.childNodes].some((one) => one.data?.trim());
        return Math.min(...[...document.querySelectorAll("main *")]
            .filter((node) => hasText(node) && node.checkVisibility())
            .map((node) => light(parts(getComputedStyle(node).color)) / light(paper(node)))
            .map((ratio) => Math.max(ratio, 1 / ratio)));
    }""")
