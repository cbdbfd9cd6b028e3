// All output goes through here, so that text from a model or a file can never act on the terminal.

import { clearScreenDown, cursorTo, moveCursor, type Interface } from 'node:readline';
import type { Writable } from 'node:stream';

const STYLES = { plain: 0, bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };
export type Style = keyof typeof STYLES;
export type Output = Writable & { columns?: number; hasColors?(): boolean };

// Control characters, and those that reorder text. One at a time, so a sequence split between deltas is caught too.
const ACTIVE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

export const inert = (text: string): string =>
  text
    .replaceAll(/\r(?=\n|$)/g, '')
    .replaceAll(ACTIVE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** Keeps an input line, if there is one, below the output. */
export class Screen {
  readonly #output: Output;
  #input: Interface | undefined;
  #label = '> ';
  /** The line that is still being written. It is drawn as part of the input's prompt, which readline can redraw. */
  #open = '';
  #style: Style = 'plain';

  constructor(output: Output) {
    this.#output = output;
  }

  attach(input: Interface): void {
    this.#input = input;
    // Enter leaves the prompt on the screen, and the open line with it.
    input.prependListener('line', () => {
      this.#open = '';
      input.setPrompt('');
      this.#redraw();
    });
    input.on('close', () => {
      this.#eraseInput(input);
      this.#input = undefined;
      this.#output.write(this.#paint(this.#open));
    });
    input.setPrompt('');
    this.#redraw();
  }

  /** Sets what stands before the user's typing. */
  ask(label: string): void {
    this.#label = inert(label);
    this.#redraw();
  }

  /** Adds to the open line if that has the same style, after `joiner`, and else starts a line. */
  append(text: string, style: Style = 'plain', joiner = ''): void {
    if (style !== this.#style) this.endLine();
    this.#style = style;
    const added = inert(this.#open ? joiner + text : text);
    const all = this.#open + added;
    const laidOut = this.#input ? wrap(all, this.#output.columns || 80) : all;
    const end = laidOut.lastIndexOf('\n') + 1;
    this.#open = laidOut.slice(end);
    if (this.#input) this.#redraw(this.#paint(laidOut.slice(0, end)));
    else this.#output.write(this.#paint(added));
  }

  endLine(): void {
    if (this.#open) this.append('\n', this.#style);
  }

  line(text: string, style: Style = 'plain'): void {
    this.endLine();
    this.#style = style;
    const line = this.#paint(`${inert(text)}\n`);
    if (this.#input) this.#redraw(line);
    else this.#output.write(line);
  }

  #paint(text: string): string {
    return text && this.#output.hasColors?.() ? `\x1b[${STYLES[this.#style]}m${text}\x1b[0m` : text;
  }

  #eraseInput(input: Interface): void {
    moveCursor(this.#output, 0, -input.getCursorPos().rows);
    cursorTo(this.#output, 0);
    clearScreenDown(this.#output);
  }

  #redraw(finished = ''): void {
    const input = this.#input;
    if (!input) return;
    this.#eraseInput(input);
    this.#output.write(finished);
    // Readline would go up by this many rows to erase a prompt that is already gone.
    Object.assign(input, { prevRows: 0 });
    input.setPrompt((this.#open && `${this.#paint(this.#open)}\n`) + this.#label);
    input.prompt(true);
  }
}

/** Breaks between words, which also keeps the part that is redrawn short. */
const wrap = (text: string, columns: number): string =>
  text.replaceAll(
    new RegExp(`(?=[^\\n]{${columns}})(?:([^\\n]{1,${columns - 1}}) |([^\\n]{${columns}}))`, 'gu'),
    '$1$2\n',
  );
