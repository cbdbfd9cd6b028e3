// Builds elements. Strings only ever become text nodes or attribute values, never markup.

export type Child = Node | string | false | undefined;
type Attributes = Record<string, string | number | undefined>;

function fill<T extends Element>(element: T, attributes: Attributes, children: Child[]): T {
  for (const [name, value] of Object.entries(attributes)) set(element, name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

export function set(element: Element, name: string, value: string | number | false | undefined): void {
  if (value === undefined || value === false) element.removeAttribute(name);
  else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, String(value));
}

export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

export const html = <Tag extends keyof HTMLElementTagNameMap>(tag: Tag, attributes: Attributes, ...children: Child[]) =>
  fill(document.createElement(tag), attributes, children);

export const svg = <Tag extends keyof SVGElementTagNameMap>(tag: Tag, attributes: Attributes, ...children: Child[]) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const div = (name: string, ...children: Child[]): HTMLElement => html('div', { class: name }, ...children);
export const span = (name: string, ...children: Child[]): HTMLElement => html('span', { class: name }, ...children);

export function button(
  attributes: Attributes,
  onClick: (event: Event) => void,
  ...children: Child[]
): HTMLButtonElement {
  const element = html('button', { type: 'button', ...attributes }, ...children);
  element.addEventListener('click', onClick);
  return element;
}

export const icon = (path: string): SVGElement =>
  svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': 'true' }, svg('path', { d: path }));

/** The first element of a class that `element` was made with. */
export const part = (element: Element, name: string): Element => element.querySelector(`.${name}`) as Element;

/** Scrolls `pane` until `element` shows. `scrollIntoView` would scroll the whole page too, where the window is narrow. */
export function reveal(pane: Element, element: Element | null | undefined, margin = 0): void {
  if (!element) return;
  const inner = element.getBoundingClientRect();
  const outer = pane.getBoundingClientRect();
  pane.scrollTop += Math.min(inner.top - margin - outer.top, Math.max(0, inner.bottom + margin - outer.bottom));
  pane.scrollLeft += Math.min(inner.left - margin - outer.left, Math.max(0, inner.right + margin - outer.right));
}

export interface Row {
  /** Says all that `make` shows. While it is the same, so is the element, with its focus and selected text. */
  key: string;
  make: () => Element;
  /** Brings the element up to date in place, for one that changes while a user may be clicking it. */
  update?: (element: Element) => void;
}

const drawn = new WeakMap<Element, Map<string, Element>>();

/** Makes `rows` the children of `parent`, touching only those that changed. */
export function showRows(parent: Element, rows: (Row | false | undefined)[]): void {
  const before = drawn.get(parent);
  const after = new Map<string, Element>();
  for (const row of rows) {
    if (!row) continue;
    const element = before?.get(row.key) ?? row.make();
    row.update?.(element);
    after.set(row.key, element);
  }
  for (const [key, element] of before ?? []) if (!after.has(key)) element.remove();
  let next = parent.firstElementChild;
  for (const element of after.values())
    if (element === next) next = element.nextElementSibling;
    else parent.insertBefore(element, next);
  drawn.set(parent, after);
}

const ids = new WeakMap<object, number>();
let count = 0;

/** A number that stands for an object in a key. */
export function idOf(object: object | undefined): number {
  if (object && !ids.has(object)) ids.set(object, ++count);
  return (object && ids.get(object)) ?? 0;
}
