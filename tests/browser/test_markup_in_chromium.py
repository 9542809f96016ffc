"""Chromium's own parser judges sanitised tag soup, in case it reads the markup differently from nh3."""

import random

from cellwall.outputs import Output, OutputFilter
from fuzz.fuzz_filter import FRAGMENTS

FIND_ACTIVE = r"""pages => pages.filter(html => {
    const host = document.implementation.createHTMLDocument().createElement('div');
    host.innerHTML = html;
    const styled = node => node.matches('style, [style], [class]') && !node.matches('.cellwall-note');
    const selectors = rules =>
        [...rules].flatMap(rule => rule.selectorText?.split(',') ?? selectors(rule.cssRules));
    const escapes = css => {
        const sheet = new CSSStyleSheet();
        sheet.replaceSync(css);
        return selectors(sheet.cssRules).some(one => !/^\s*\.cellwall-\w+($| [^+~])/.test(one));
    };
    return [...host.querySelectorAll('*')].some(node =>
        node.matches('script, iframe, object, link, form, svg, math, [src]:not([src^="data:"])')
        || node.getAttributeNames().some(name => /^(on|data-)/.test(name))
        || node.protocol === 'javascript:'
        || /\burl\(/.test(node.style.cssText)
        || (styled(node) && !node.closest('article'))
        || (node.matches('style') && escapes(node.textContent)));
})"""


def test_chromium_finds_nothing_active_in_sanitised_tag_soup(chromium):
    chooser, guard = random.Random(1), OutputFilter("block")
    soups = ["".join(chooser.choices(FRAGMENTS, k=chooser.randint(3, 30))) for _ in range(3000)]
    soups += [f"<style>{soup}{{color:red}}</style><p>" for soup in soups[:1000]]
    cleaned = [
        guard.published(Output("display_data", {"data": {"text/html": soup}}))[0].content["data"]["text/html"]
        for soup in soups
    ]
    page = chromium.new_page()
    assert page.evaluate(FIND_ACTIVE, ["<img onerror=f()>", "<b>"]) == ["<img onerror=f()>"]
    assert page.evaluate(FIND_ACTIVE, cleaned) == []
