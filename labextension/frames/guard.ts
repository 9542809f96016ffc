/**
 * For a library that makes markup from a chart's text. Templates can assemble that text from pieces, so it
 * is stopped where it would enter the document. A policy alone still lets a link open a connection.
 */

/* eslint-disable @typescript-eslint/unbound-method */
{
  const LOADS = /^(link|meta|base|i?frame|object|embed|form|area|template|set|animate\w*)$/i;
  const NAMES_PLACE = /(^|:)(href|src|srcset|srcdoc|action|formaction|ping|poster|background|data|on\w+)$/i;
  const isSafe = (name: string, value: unknown) =>
    !NAMES_PLACE.test(name) || /^data:image\/|^blob:/.test(String(value));
  const element = Element.prototype;
  const { setAttribute, setAttributeNS } = element;
  const markup = Object.getOwnPropertyDescriptor(element, 'innerHTML') as Required<PropertyDescriptor>;

  element.setAttribute = function (name, value) {
    if (isSafe(name, value) || (this.localName !== 'a' && /^#/.test(value))) {
      setAttribute.call(this, name, value);
    }
  };
  element.setAttributeNS = function (space, name, value) {
    if (isSafe(name, value) || (this.localName !== 'a' && /^#/.test(value))) {
      setAttributeNS.call(this, space, name, value);
    }
  };
  Object.defineProperty(element, 'innerHTML', {
    ...markup,
    set(this: Element, text: string) {
      const inert = document.createElement('template');
      const isDrawing = this instanceof SVGElement;
      markup.set.call(inert, isDrawing ? `<svg>${text}</svg>` : text);
      for (const each of inert.content.querySelectorAll('*')) {
        const unsafe = [...each.attributes].filter(({ name, value }) => !isSafe(name, value));
        unsafe.forEach(attribute => each.removeAttributeNode(attribute));
        if (LOADS.test(each.localName)) {
          each.remove();
        }
      }
      this.replaceChildren(...((isDrawing && inert.content.firstChild) || inert.content).childNodes);
    }
  });
  addEventListener('click', event => (event.target as Element).closest('a') && event.preventDefault(), true);
}
