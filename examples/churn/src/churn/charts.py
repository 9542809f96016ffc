"""A bar chart as SVG."""

from html import escape


def bars(values: dict[str, float]) -> str:
    scale, rows = 140 / max(map(abs, values.values())), []
    for index, (name, value) in enumerate(values.items()):
        top, width, colour = 8 + 28 * index, abs(value) * scale, "#d95f02" if value > 0 else "#1b9e77"
        left = 270 if value > 0 else 270 - width
        rows.append(
            f'<text x="8" y="{top + 15}" font-family="sans-serif" font-size="13">{escape(name)}</text>'
        )
        rows.append(f'<rect x="{left:.1f}" y="{top}" width="{width:.1f}" height="20" fill="{colour}"/>')
    size = f'width="420" height="{8 + 28 * len(values)}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}><rect {size} fill="white"/>{"".join(rows)}</svg>'
